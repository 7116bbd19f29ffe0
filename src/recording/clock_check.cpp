#include "recording/clock_check.h"

#include "base/descriptor.h"

namespace weft::recording {
namespace {

// Some milliseconds, which is far more than the counters of two sound cores differ by.
constexpr uint64_t kMostTicksBehind = 1 << 24;

// The kernel takes a counter that it has found unstable off this list.
bool kernel_distrusts_counter() {
  const auto sources = read_file("/sys/devices/system/clocksource/clocksource0/available_clocksource");
  return sources && !sources->starts_with("tsc") && sources->find(" tsc") == std::string::npos;
}

class ClockCheck final : public trace::Sink {
 public:
  explicit ClockCheck(std::unique_ptr<trace::Sink> output) : output_(std::move(output)) {}

  Result<void> accept(const trace::Item& item) override {
    return std::visit(
        [&]<typename Content>(const Content& content) {
          if constexpr (requires(Content& timed) { this->check(timed); }) {
            Content checked = content;
            check(checked);
            return output_->accept(std::move(checked));
          } else {
            return output_->accept(item);
          }
        },
        item);
  }

  Result<void> finish() override { return output_->finish(); }

  void check(trace::Run& run) {
    start_ns_ = run.start.nanoseconds;
    check(run.start);
  }
  void check(trace::Watermark& watermark) { check(watermark.clock); }
  void check(trace::Reset& reset) { check(reset.watermark); }
  void check(trace::Loss& loss) const { loss.seen_ns += offset_ns_; }

  void check(trace::Interim& interim) {
    check(interim.watermark);
    if (interim.summary) check(*interim.summary);
  }

  void check(trace::Summary& summary) {
    check(summary.end);
    if (first_jump_ns_) {
      summary.notices.push_back(
          error("clock.went_back", {{"milliseconds", (*first_jump_ns_ - start_ns_) / 1'000'000}}));
    } else if (kernel_distrusts_counter()) {
      summary.notices.push_back(error("clock.unstable"));
    }
  }

 private:
  // A flight recorder's snapshot repeats old samples, in which both clocks are behind.
  void check(ClockSample& sample) {
    if (sample.nanoseconds > latest_.nanoseconds) {
      if (sample.ticks + kMostTicksBehind < latest_.ticks && !first_jump_ns_)
        first_jump_ns_ = latest_.nanoseconds;
      latest_ = sample;
    }
    sample.nanoseconds += offset_ns_;
  }

  std::unique_ptr<trace::Sink> output_;
  uint64_t offset_ns_ = static_cast<uint64_t>(time_namespace_offset_ns());
  uint64_t start_ns_ = 0;
  ClockSample latest_;
  std::optional<uint64_t> first_jump_ns_;
};

}  // namespace

std::unique_ptr<trace::Sink> with_clock_check(std::unique_ptr<trace::Sink> output) {
  return std::make_unique<ClockCheck>(std::move(output));
}

}  // namespace weft::recording

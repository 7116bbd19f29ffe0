// A ring holds few copies of a stack, and reading debug information can take seconds. So a thread of its own
// empties the rings, and keeps only the part of each copy that the kernel filled.
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "features/profile/own_timers.h"
#include "features/profile/perf_records.h"
#include "features/profile/uneven_clock.h"
#include "kernel/perf/rings.h"

namespace weft::profiling {
namespace {

constexpr size_t kUsualRingSize = 8 << 20;
constexpr size_t kAllRingsSize = 256 << 20;
// Room for three samples.
constexpr size_t kSmallestRingSize = 256 << 10;
constexpr size_t kMostWaitingBytes = 256 << 20;
constexpr int kDrainIntervalMs = 8;

size_t held_bytes_of(const Observation& observation) {
  const auto* sample = std::get_if<RawSample>(&observation.what);
  return sizeof observation + (sample != nullptr ? sample->user_stack.size() : 0);
}

class PerfSampler final : public Sampler {
 public:
  PerfSampler(const perf_event_attr& attributes, const std::optional<UnevenClock>& clock)
      : attributes_(attributes), clock_(clock) {}
  PerfSampler(const PerfSampler&) = delete;
  PerfSampler& operator=(const PerfSampler&) = delete;
  ~PerfSampler() override { stop(); }

  // How much a user may lock depends on what else they run, so the size is found by trying.
  Result<void> start(const kernel::SourceContext& context, size_t ring_size) {
    WEFT_TRY(rings_.open(attributes_, context));
    for (Result<void> mapped; !(mapped = rings_.map(ring_size)); ring_size /= 2) {
      if (mapped.error().name != "kernel.perf_memory" || context.buffer_size ||
          ring_size <= kSmallestRingSize)
        return mapped;
    }
    if (!waiter_ || !wake_) return system_error("epoll_create1");
    WEFT_TRY(watch(wake_.get()));
    for (const kernel::OpenEvent& event : events_.events()) WEFT_TRY(watch(event.descriptor.get()));
    live_events_ = events_.events().size();
    thread_ = std::thread([this] { run(); });
    if (!context.is_launched) events_.set_enabled(true);
    return {};
  }

  // It is its recording's only source, and waiting for a round spares a busy machine most wake-ups.
  kernel::Source::Progress read(std::vector<Observation>& observations) override {
    std::unique_lock lock(mutex_);
    if (ready_.empty() && !is_stopping_)
      handed_over_.wait_for(lock, std::chrono::milliseconds(2 * kDrainIntervalMs));
    std::ranges::move(std::exchange(ready_, {}), std::back_inserter(observations));
    ready_bytes_ = 0;
    return {ready_until_ns_};
  }

  void set_paused(bool paused) override { events_.set_enabled(!(is_paused_ = paused)); }

  Result<bool> add_process(int32_t pid) override {
    const std::lock_guard lock(rings_mutex_);
    drain();
    if (is_stopping_ || rings_.has_process(pid)) return false;
    for (const kernel::OpenEvent& event : WEFT_TRY(rings_.add_process(pid))) {
      WEFT_TRY(watch(event.descriptor.get()));
      live_events_++;
    }
    events_.set_enabled(!is_paused_);
    return true;
  }

  void stop() final {
    if (!thread_.joinable()) return;
    events_.set_enabled(false);
    is_stopping_ = true;
    eventfd_write(wake_.get(), 1);
    thread_.join();
  }

  [[nodiscard]] bool has_live_thread() const override { return live_events_ != 0; }

  [[nodiscard]] uint64_t lost() const override {
    const uint64_t by_kernel = rings_.read_counts().lost;
    return (clock_ ? clock_->kept_of(by_kernel) : by_kernel) + lost_elsewhere_;
  }

  // A clock counts in both modes, whichever it samples, and on a whole CPU it counts idle time too.
  [[nodiscard]] std::optional<uint64_t> unsampled_ns() const override {
    if (!Event{.attributes = attributes_}.is_clock() || attributes_.exclude_kernel ||
        attributes_.exclude_user || !events_.is_inherited())
      return std::nullopt;
    const kernel::PerfRings::Counts totals = rings_.read_counts();
    return totals.count -
           std::min<uint64_t>(totals.count, (fired_ + totals.lost) * attributes_.sample_period);
  }

  void add_notices(std::vector<Error>& notices) const override {
    if (throttled_ != 0) notices.push_back(error("profile.throttled", {{"times", throttled_.load()}}));
    if (events_.doubtful_threads() != 0)
      notices.push_back(error("profile.threads_missed", {{"threads", events_.doubtful_threads()}}));
    if (!events_.cores_left_out().empty())
      notices.push_back(error("profile.cores_left_out", {{"cores", events_.cores_left_out()}}));
  }

 private:
  Result<void> watch(int descriptor) const {
    epoll_event wanted{EPOLLIN, {.fd = descriptor}};
    if (epoll_ctl(waiter_.get(), EPOLL_CTL_ADD, descriptor, &wanted) != 0) return system_error("epoll_ctl");
    return {};
  }

  // An event hangs up once its thread, and all that have inherited it, have ended.
  void await_records() {
    std::array<epoll_event, 64> ready{};
    const int count = epoll_wait(waiter_.get(), ready.data(), ready.size(), kDrainIntervalMs);
    for (const epoll_event& event : std::span(ready).first(static_cast<size_t>(std::max(count, 0)))) {
      if ((event.events & EPOLLHUP) != 0 &&
          epoll_ctl(waiter_.get(), EPOLL_CTL_DEL, event.data.fd, nullptr) == 0)
        live_events_--;
    }
  }

  void run() {
    for (bool is_last_round = false; !is_last_round;) {
      await_records();
      is_last_round = is_stopping_;
      const uint64_t until_ns = is_last_round ? UINT64_MAX : monotonic_ns() - kernel::kPerfWritingMarginNs;
      const std::lock_guard lock(rings_mutex_);
      drain();
      hand_over(until_ns);
    }
  }

  void drain() { rings_.drain(std::bind_front(&PerfSampler::take, this)); }

  void take(const perf_event_header& header, ByteView record) {
    if (header.type == PERF_RECORD_THROTTLE) throttled_++;
    // The processor had these, and could not tell which event they were of.
    if (header.type == PERF_RECORD_LOST_SAMPLES)
      lost_elsewhere_ += read_at<uint64_t>(record, sizeof header).value_or(0);
    if (header.type == PERF_RECORD_SAMPLE) {
      fired_++;
      if (clock_ && !clock_->keeps_sample()) return;
      if (ready_bytes_ > kMostWaitingBytes) return void(lost_elsewhere_++);
    }
    std::optional<Observation> observation = decode_record(record, attributes_);
    if (!observation) return;
    if (auto* sample = clock_ ? std::get_if<RawSample>(&observation->what) : nullptr)
      sample->weight = clock_->mean_period_ns();
    if (attributes_.sample_period != 0 && events_.is_inherited()) own_timers_.follow(*observation);
    unsorted_.push_back(std::move(*observation));
  }

  void hand_over(uint64_t until_ns) {
    std::ranges::stable_sort(unsorted_, {}, &Observation::time_ns);
    const auto later = std::ranges::upper_bound(unsorted_, until_ns, {}, &Observation::time_ns);
    const std::lock_guard lock(mutex_);
    for (Observation& observation : std::span(unsorted_.begin(), later)) {
      ready_bytes_ += held_bytes_of(observation);
      ready_.push_back(std::move(observation));
    }
    unsorted_.erase(unsorted_.begin(), later);
    ready_until_ns_ = until_ns;
    handed_over_.notify_one();
  }

  perf_event_attr attributes_;
  std::mutex rings_mutex_;  // for all that their thread uses to empty them
  kernel::PerfRings rings_;
  const kernel::EventSet& events_ = rings_.events();
  std::optional<UnevenClock> clock_;
  OwnTimers own_timers_;
  Descriptor waiter_{epoll_create1(EPOLL_CLOEXEC)};
  Descriptor wake_{eventfd(0, EFD_CLOEXEC)};
  std::thread thread_;
  std::vector<Observation> unsorted_;

  bool is_paused_ = false;
  std::atomic<bool> is_stopping_ = false;
  std::atomic<size_t> live_events_ = 0;
  std::atomic<uint64_t> fired_ = 0;
  std::atomic<uint64_t> lost_elsewhere_ = 0;
  std::atomic<uint64_t> throttled_ = 0;
  std::atomic<size_t> ready_bytes_ = 0;
  std::mutex mutex_;
  std::condition_variable handed_over_;
  std::vector<Observation> ready_;
  uint64_t ready_until_ns_ = 0;
};

size_t ring_size_for(const perf_event_attr& attributes, const kernel::SourceContext& context) {
  constexpr size_t kRingSizeWithoutSamples = 64 << 10;
  if (attributes.sample_period == 0) return kRingSizeWithoutSamples;
  const size_t share = kAllRingsSize / static_cast<size_t>(sysconf(_SC_NPROCESSORS_CONF));
  return std::bit_floor(
      std::max(context.buffer_size.value_or(std::min(kUsualRingSize, share)), kSmallestRingSize));
}

}  // namespace

Result<std::unique_ptr<Sampler>> sample_with_perf(perf_event_attr attributes, Period period,
                                                  const kernel::SourceContext& context) {
  std::optional<UnevenClock> clock;
  if (period == Period::varying)
    attributes.sample_period =
        clock.emplace(attributes.sample_period, std::random_device()()).timer_period_ns();
  ask_for_records(attributes);
  auto capture = std::make_unique<PerfSampler>(attributes, clock);
  WEFT_TRY(capture->start(context, ring_size_for(attributes, context)));
  return capture;
}

}  // namespace weft::profiling

// As much of a timeline as a browser draws with ease, however long the trace is.
#pragma once

#include "analysis/slow_calls.h"
#include "outputs/json_writer.h"

namespace weft::outputs {

class TimelineSummary final : public analysis::ActivityObserver {
 public:
  using OnInstant = std::function<void(const analysis::Occurrence& occurrence, uint64_t elapsed_ns)>;

  explicit TimelineSummary(OnInstant on_instant);

  analysis::ActivityReader& reader() { return reader_; }
  analysis::SlowCallFinder& slow_calls() { return slow_calls_; }
  // The Timeline of types.js.
  void write(JsonWriter& json);

  void on_span(const analysis::Span& span, const analysis::Occurrence* closing) override;
  void on_stretch(const analysis::Stretch& stretch) override;
  void on_instant(analysis::NameId name, const analysis::Occurrence& occurrence) override;

 private:
  static constexpr size_t kBins = 1024;

  using Bins = std::vector<uint64_t>;

  struct Lane {
    analysis::ThreadId thread;
    // Its events, and then its time in each analysis::RunState.
    std::vector<Bins> bins = std::vector<Bins>(4, Bins(kBins));
    std::optional<analysis::Stretch> running;  // it may still grow
  };

  struct Drawn {
    uint64_t duration_ns = 0;
    std::string json;
  };
  struct Durations {
    uint64_t total_ns = 0;
    uint64_t max_ns = 0;
    std::array<uint64_t, kHistogramBuckets> buckets{};
  };

  [[nodiscard]] uint64_t elapsed(uint64_t time_ns) const;
  // Since the start of what the filter lets through.
  [[nodiscard]] uint64_t into_window(uint64_t time_ns) const;
  std::optional<size_t> lane_of(analysis::ThreadId thread);
  void make_room_for(uint64_t offset_ns);
  void count_event(size_t lane, uint64_t time_ns);
  void keep(size_t lane, const analysis::Stretch& stretch);

  OnInstant on_instant_;
  JsonWriter row_;
  analysis::ActivityReader reader_{*this};
  analysis::SlowCallFinder slow_calls_;
  std::vector<Lane> lanes_;
  std::map<analysis::ThreadId, size_t> lane_numbers_;
  size_t last_lane_ = 0;
  unsigned bin_shift_ = 4;
  uint64_t events_without_lane_ = 0;
  analysis::Longest<Drawn> spans_;
  analysis::Longest<Drawn> states_;
  std::vector<std::string> instants_;
  std::vector<std::string> marks_;
  uint64_t instant_count_ = 0;
  uint64_t instant_stride_ = 1;
  std::unordered_map<uint64_t, Durations> durations_;  // by name and kind
  std::pair<const uint64_t, Durations>* last_durations_ = nullptr;
};

}  // namespace weft::outputs

// As much of a timeline as a browser draws with ease, however long the trace is.
#pragma once

#include "analysis/slow_calls.h"

namespace weft::outputs {

class TimelineSummary final : public analysis::ActivityObserver {
 public:
  TimelineSummary();

  analysis::ActivityReader& reader() { return reader_; }
  analysis::SlowCallFinder& slow_calls() { return slow_calls_; }
  // The Timeline of types.js.
  std::string take_json();

  void on_span(const analysis::Span& span, const analysis::Occurrence* closing) override;
  void on_stretch(const analysis::Stretch& stretch) override;
  void on_instant(analysis::NameId name, const analysis::Occurrence& occurrence) override;

 private:
  static constexpr size_t kBins = 1024;

  struct Lane {
    analysis::ThreadId thread;
    uint64_t first_ns = UINT64_MAX;
    uint64_t last_ns = 0;
    uint64_t events = 0;
    std::vector<uint64_t> bins = std::vector<uint64_t>(kBins);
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
  std::optional<size_t> lane_of(analysis::ThreadId thread, uint64_t begin_ns, uint64_t end_ns);
  void count_event(size_t lane, uint64_t time_ns);
  [[nodiscard]] std::string lanes_as_json() const;
  [[nodiscard]] std::string durations_as_json() const;

  analysis::ActivityReader reader_{*this};
  analysis::SlowCallFinder slow_calls_;
  std::vector<Lane> lanes_;
  std::map<analysis::ThreadId, size_t> lane_numbers_;
  size_t last_lane_ = 0;
  unsigned bin_shift_ = 4;
  uint64_t events_without_lane_ = 0;
  analysis::Longest<Drawn> spans_;
  analysis::Longest<Drawn> waits_;
  std::vector<std::string> instants_;
  std::vector<std::string> marks_;
  uint64_t instant_count_ = 0;
  uint64_t instant_stride_ = 1;
  std::unordered_map<uint64_t, Durations> durations_;  // by name and kind
  std::pair<const uint64_t, Durations>* last_durations_ = nullptr;
};

}  // namespace weft::outputs

// What the user has chosen for text.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "trace/items.h"

namespace weft::outputs {

struct TextSettings {
  std::optional<size_t> most_rows;  // of each table
  bool shows_time_of_day = false;
};

// The first column of events: the seconds since the start, or the local time of day.
class TimeColumn {
 public:
  TimeColumn() = default;
  TimeColumn(const trace::Run& run, const TextSettings& settings);

  // `digits` are those after the point.
  void append(std::string& out, uint64_t time_ns, size_t digits) const;
  [[nodiscard]] std::string title(size_t digits) const;
  // For a sentence.
  [[nodiscard]] std::string words(uint64_t time_ns) const;

 private:
  uint64_t start_ns_ = 0;
  std::optional<uint64_t> start_unix_ns_;
  mutable int64_t last_second_ = -1;
  mutable std::string last_time_of_day_;
};

}  // namespace weft::outputs

// What a map holds, and how the bytes of an entry are laid out.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/map_entry.h"

namespace weft::ir {

// All but the last two are integers, and differ only in how they are shown.
enum class Datum : uint8_t { signed_integer, unsigned_integer, pointer, duration, floating, text };

struct MapShape {
  uint32_t id = 0;
  std::string name;
  std::vector<Datum> keys;
  Datum value = Datum::signed_integer;
  uint32_t longest_key_text = 0;
  bool is_span = false;
  bool is_by_thread = false;      // of a span: its one key is the thread's id
  std::optional<uint32_t> local;  // such a span is then kept in that word of each thread, and in no map

  // Where the key is if all texts have their greatest length. For `keys.size()`, where the value is.
  [[nodiscard]] uint32_t offset_of(size_t key) const;
  // With the header. The texts follow.
  [[nodiscard]] uint32_t size_of_words() const;
  [[nodiscard]] bool has_text_keys() const { return size_of_words() != offset_of(keys.size()); }
  [[nodiscard]] uint32_t greatest_value_size() const { return value == Datum::text ? kTextBufferSize : 8; }
};

// A span's value is when it began, above the low bits of a count of pauses. It is never 0.
constexpr unsigned kSpanTimeShift = 10;
constexpr uint64_t kSpanEpochMask = (1U << kSpanTimeShift) - 1;
constexpr uint64_t span_epoch(uint64_t pauses) { return (pauses << 1 | 1) & kSpanEpochMask; }

}  // namespace weft::ir

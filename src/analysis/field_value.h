// Reads the values in a record. Neither the record nor its schema is trusted: what does not fit is missing.
#pragma once

#include <optional>
#include <string_view>
#include <variant>

#include "base/bytes.h"
#include "trace/schema.h"

namespace weft::analysis {

using Int128 = __int128;
using Uint128 = unsigned __int128;

struct SlotValue {
  trace::ValueStatus status = trace::ValueStatus::present;
  ByteView bytes;

  [[nodiscard]] bool is_missing() const { return status > trace::ValueStatus::truncated; }
  [[nodiscard]] bool is_truncated() const { return status == trace::ValueStatus::truncated; }
};

SlotValue read_slot(const trace::Slot& slot, ByteView record);

// A field's whole value, or a member or an element somewhere inside it.
struct Part {
  const trace::Type* type = nullptr;
  uint64_t bit_offset = 0;
  uint32_t bit_field_size = 0;

  [[nodiscard]] uint64_t bit_size() const;
  [[nodiscard]] Part member(const trace::Member& member) const;
  [[nodiscard]] Part element(uint64_t index) const;
  // An array of unknown length, or of empty elements, has none.
  [[nodiscard]] uint64_t element_count() const;
  [[nodiscard]] bool is_char_array() const;
};

enum class Presence : uint8_t {
  present,  // for a struct or an array, at least in part
  optimised_out,
  cut,  // past the bytes that were recorded
};

using Floating = std::variant<float, double, long double>;

class FieldValue {
 public:
  FieldValue(const trace::Field& field, ByteView record)
      : field_(field), record_(record), slot_(read_slot(field.slot, record)) {}

  [[nodiscard]] const trace::Field& field() const { return field_; }
  [[nodiscard]] const SlotValue& slot() const { return slot_; }
  [[nodiscard]] Part whole() const { return {field_.type.get()}; }
  // For Encoding::elements: the field's type, with the length that this record has.
  [[nodiscard]] trace::Type sized_array() const;
  [[nodiscard]] Presence presence(Part part) const;

  // These read parts that are present.
  // Sign-extended if the type is signed.
  [[nodiscard]] Uint128 integer(Part part) const;
  // Empty for a format that weft does not know.
  [[nodiscard]] std::optional<Floating> floating(Part part) const;
  [[nodiscard]] const trace::Enumerator* enumerator(Part part) const;
  // The variant that an enum holds. Null if its tag is not present, or is that of none.
  [[nodiscard]] const trace::Member* variant(Part part) const;
  [[nodiscard]] SlotValue char_array(Part part) const;
  // The text behind a pointer or a string object, if it was recorded.
  [[nodiscard]] std::optional<SlotValue> inner_string(Part part) const;
  // Whether two parts of one type are sure to read the same.
  [[nodiscard]] bool same(Part left, Part right) const;

 private:
  [[nodiscard]] ByteView bytes(Part part) const;

  const trace::Field& field_;
  ByteView record_;
  SlotValue slot_;
};

// Bounds the walk over one value: a type from a file can have far more parts than bytes.
class WalkBudget {
 public:
  bool enter(unsigned depth) {
    if (depth > kMaxDepth || is_spent()) return false;
    parts_++;
    return true;
  }
  [[nodiscard]] bool is_spent() const { return parts_ >= kMaxParts; }

 private:
  static constexpr unsigned kMaxDepth = 64;
  static constexpr unsigned kMaxParts = 1 << 15;

  unsigned parts_ = 0;
};

}  // namespace weft::analysis

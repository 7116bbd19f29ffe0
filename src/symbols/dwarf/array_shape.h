// The bounds, the strides and the order of an array or of a Fortran string.
#pragma once

#include <optional>
#include <vector>

#include "symbols/dwarf/debug_information.h"

namespace weft::symbols {

// A number in a type's description: a constant, one that only the running program knows, or absent.
struct Property {
  std::optional<int64_t> constant;
  std::optional<Dwarf_Attribute> computed;  // an expression, or a reference to a variable

  explicit operator bool() const { return constant || computed; }
};

struct Subrange {
  Property lower;  // never absent: each language has a default
  Property upper;
  Property count;
  Property byte_stride;

  [[nodiscard]] std::optional<uint64_t> constant_count() const;
};

struct ArrayShape {
  std::vector<Subrange> subranges;  // in the order of the source's subscripts; at least one
  bool is_column_major = false;
  Property data_location;  // the elements are not in the object, which only describes them
  Property is_present;     // allocated, or associated

  // Whether the elements lie one after another in the object, within bounds that never change.
  [[nodiscard]] bool is_plain(uint64_t element_size) const;
};

// Nothing for any other type, and for an array that weft does not understand, such as a packed one.
std::optional<ArrayShape> shape_of(DebugInformation& debug, const Die& type);

}  // namespace weft::symbols

#include "symbols/dwarf/array_shape.h"

#include <algorithm>

#include "symbols/dwarf/attributes.h"

namespace weft::symbols {
namespace {

Property property_of(const Die& die, unsigned name) {
  if (const auto constant = constant_of(die, name)) return {constant};
  return {std::nullopt, die.attribute(name)};
}

// Nothing if the elements do not start at whole bytes.
std::optional<Property> stride_of(const Die& die) {
  if (!die.attribute(DW_AT_bit_stride)) return property_of(die, DW_AT_byte_stride);
  const auto bits = constant_of(die, DW_AT_bit_stride);
  return bits && *bits % 8 == 0 ? std::optional(Property{*bits / 8}) : std::nullopt;
}

// A unit that dwz made may name no language. Then all the module's languages must agree.
std::optional<Language> language_of(DebugInformation& debug, const Die& type) {
  if (const uint64_t own = debug.unit_of(type.unit()).language(); own != 0) return language_numbered(own);
  return debug.common_language();
}

std::optional<Subrange> subrange_of(const Die& range, const std::optional<Language>& language) {
  // The size is that of the index.
  const bool is_understood =
      range.tag() == DW_TAG_subrange_type &&
      has_only(range, {DW_AT_type, DW_AT_byte_size, DW_AT_lower_bound, DW_AT_upper_bound, DW_AT_count,
                       DW_AT_byte_stride, DW_AT_bit_stride});
  const std::optional<Property> stride = stride_of(range);
  if (!is_understood || !stride) return std::nullopt;
  Subrange subrange{property_of(range, DW_AT_lower_bound), property_of(range, DW_AT_upper_bound),
                    property_of(range, DW_AT_count), *stride};
  if (!subrange.lower && language) subrange.lower.constant = language->first_index;
  return subrange.lower ? std::optional(subrange) : std::nullopt;
}

std::optional<ArrayShape> shape_of_string(const Die& type) {
  // Beside a length, a size would be that of the length.
  const bool is_fixed = has_only(type, {DW_AT_byte_size, DW_AT_data_location});
  if (!is_fixed && !has_only(type, {DW_AT_string_length, DW_AT_data_location})) return std::nullopt;
  const Property count = property_of(type, is_fixed ? DW_AT_byte_size : DW_AT_string_length);
  return ArrayShape{.subranges = {{.lower = {1}, .count = count}},
                    .data_location = property_of(type, DW_AT_data_location)};
}

}  // namespace

std::optional<uint64_t> Subrange::constant_count() const {
  if (count.constant) return *count.constant >= 0 ? std::optional<uint64_t>(*count.constant) : std::nullopt;
  if (!lower.constant || !upper.constant) return std::nullopt;
  if (*upper.constant < *lower.constant) return 0;
  return static_cast<uint64_t>(*upper.constant) - static_cast<uint64_t>(*lower.constant) + 1;
}

bool ArrayShape::is_plain(uint64_t element_size) const {
  uint64_t stride = element_size;
  for (size_t step = 0; step < subranges.size(); step++) {
    const Subrange& range = subranges[is_column_major ? step : subranges.size() - 1 - step];
    if (range.lower.computed || range.upper.computed || range.count.computed) return false;
    if (range.byte_stride && range.byte_stride.constant != static_cast<int64_t>(stride)) return false;
    stride *= range.constant_count().value_or(0);
  }
  return !data_location && !is_present;
}

std::optional<ArrayShape> shape_of(DebugInformation& debug, const Die& type) {
  if (type.tag() == DW_TAG_string_type) return shape_of_string(type);
  if (type.tag() != DW_TAG_array_type) return std::nullopt;
  const bool is_understood =
      has_only(type, {DW_AT_type, DW_AT_byte_size, DW_AT_ordering, DW_AT_byte_stride, DW_AT_bit_stride,
                      DW_AT_data_location, DW_AT_allocated, DW_AT_associated}) &&
      !(type.has_own(DW_AT_allocated) && type.has_own(DW_AT_associated));
  const std::optional<Property> element_stride = stride_of(type);
  if (!is_understood || !element_stride) return std::nullopt;

  const std::optional<Language> language = language_of(debug, type);
  ArrayShape shape{
      .data_location = property_of(type, DW_AT_data_location),
      .is_present = property_of(type, type.has_own(DW_AT_allocated) ? DW_AT_allocated : DW_AT_associated)};
  for (const Die& child : type.children()) {
    const std::optional<Subrange> range = subrange_of(child, language);
    if (!range || shape.subranges.size() > kDeepestNesting) return std::nullopt;
    shape.subranges.push_back(*range);
  }
  if (shape.subranges.empty()) shape.subranges.push_back({.lower = {0}});
  const std::optional<uint64_t> ordering = type.number(DW_AT_ordering);
  shape.is_column_major = shape.subranges.size() > 1 &&
                          (ordering ? *ordering == DW_ORD_col_major : language && language->is_column_major);
  Subrange& fastest = shape.is_column_major ? shape.subranges.front() : shape.subranges.back();
  if (!fastest.byte_stride) fastest.byte_stride = *element_stride;
  return shape;
}

}  // namespace weft::symbols

#include "analysis/field_value.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace weft::analysis {
namespace {

using trace::TypeKind;
using trace::ValueStatus;

// Beyond any record. Sizes and offsets are capped here, so that no sum or product of them overflows.
constexpr uint64_t kFar = uint64_t{1} << 24;

bool has_parts(const trace::Type& type) {
  return type.kind == TypeKind::array || type.kind == TypeKind::structure ||
         type.kind == TypeKind::union_type || type.kind == TypeKind::variant;
}

long double read_x87(ByteView bytes) {
  // The processor rejects a nonzero exponent without the integer bit.
  const bool has_exponent = (*read_at<uint16_t>(bytes, 8) & 0x7fff) != 0;
  if (has_exponent && *read_at<int64_t>(bytes, 0) >= 0) return std::numeric_limits<long double>::quiet_NaN();
  long double value = 0;
  std::memcpy(&value, bytes.data(), 10);
  return value;
}

}  // namespace

SlotValue read_slot(const trace::Slot& slot, ByteView record) {
  constexpr SlotValue kUnreadable{ValueStatus::unreadable};
  const std::optional<ValueStatus> status =
      slot.status_offset ? read_at<ValueStatus>(record, *slot.status_offset) : slot.status;
  if (!status || *status > ValueStatus::bad_key) return kUnreadable;
  if (*status > ValueStatus::truncated) return {*status};
  if (slot.encoding > trace::Encoding::packed) return {ValueStatus::unsupported};

  const std::optional<TailSpan> span = slot.encoding == trace::Encoding::bytes
                                           ? TailSpan{slot.offset, slot.size}
                                           : read_at<TailSpan>(record, slot.offset);
  if (!span) return kUnreadable;
  if (span->size == 0) return {*status};
  const std::optional<ByteView> bytes = slice(record, span->offset, span->size);
  return bytes ? SlotValue{*status, *bytes} : kUnreadable;
}

uint64_t Part::bit_size() const {
  return bit_field_size != 0 ? bit_field_size : std::min(type->size, kFar) * 8;
}

Part Part::member(const trace::Member& member) const {
  // Where a virtual base lies is in the vtable, which was not recorded.
  const uint64_t offset = member.virtual_base_slot != 0 ? kFar : std::min(member.bit_offset, kFar);
  return {member.type.get(), bit_offset + offset, member.bit_size};
}

Part Part::element(uint64_t index) const {
  const trace::Type* element_type = type->element.get();
  return {element_type, bit_offset + std::min(index, kFar) * std::min(element_type->size, kFar) * 8};
}

uint64_t Part::element_count() const { return type->element->size == 0 ? 0 : type->count; }

bool Part::is_char_array() const {
  return type->kind == TypeKind::array && type->element->kind == TypeKind::character;
}

trace::Type FieldValue::sized_array() const {
  trace::Type array = *field_.type;
  if (array.kind != TypeKind::array || array.element->size == 0) return array;
  // One more than was recorded is then seen to be cut.
  array.count = slot_.bytes.size() / array.element->size + (slot_.is_truncated() ? 1 : 0);
  array.size = array.count * array.element->size;
  return array;
}

Presence FieldValue::presence(Part part) const {
  const uint64_t begin = part.bit_offset;
  const uint64_t end = begin + part.bit_size();
  const bool in_parts = has_parts(*part.type);
  const uint64_t needed = in_parts ? std::min(end, begin + 1) : end;
  if (needed > slot_.bytes.size() * 8) return Presence::cut;
  for (const trace::BitRange& range : field_.optimised_out) {
    const uint64_t range_end = uint64_t{range.offset} + range.size;
    const bool overlaps = range.offset < end && begin < range_end;
    const bool covers = range.offset <= begin && end <= range_end;
    if (overlaps && (covers || !in_parts || part.is_char_array())) return Presence::optimised_out;
  }
  return Presence::present;
}

ByteView FieldValue::bytes(Part part) const {
  const ByteView rest = slot_.bytes.subspan(std::min<uint64_t>(part.bit_offset / 8, slot_.bytes.size()));
  return rest.first(std::min<uint64_t>((part.bit_offset % 8 + part.bit_size() + 7) / 8, rest.size()));
}

Uint128 FieldValue::integer(Part part) const {
  const ByteView content = bytes(part);
  if (content.empty() || part.bit_size() == 0) return 0;
  if (part.bit_size() == 64 && content.size() == sizeof(uint64_t)) {
    const uint64_t word = *read_at<uint64_t>(content, 0);
    return part.type->is_signed ? static_cast<Uint128>(Int128{static_cast<int64_t>(word)}) : word;
  }
  Uint128 bits = 0;
  std::memcpy(&bits, content.data(), std::min(content.size(), sizeof bits));
  bits >>= part.bit_offset % 8;
  const uint64_t spare = 128 - std::min<uint64_t>(part.bit_size(), 128);
  bits <<= spare;
  return part.type->is_signed ? static_cast<Uint128>(static_cast<Int128>(bits) >> spare) : bits >> spare;
}

std::optional<Floating> FieldValue::floating(Part part) const {
  const ByteView content = bytes(part);
  if (content.size() != part.type->size) return std::nullopt;
  if (content.size() == sizeof(float)) return *read_at<float>(content, 0);
  if (content.size() == sizeof(double)) return *read_at<double>(content, 0);
  if (content.size() != sizeof(long double)) return std::nullopt;
  return read_x87(content);
}

const trace::Enumerator* FieldValue::enumerator(Part part) const {
  // Debug information does not always say whether an enumerator is signed, so only the type's bits count.
  const uint64_t mask = part.type->size >= 8 ? UINT64_MAX : (uint64_t{1} << part.type->size * 8) - 1;
  const auto value = static_cast<uint64_t>(integer(part));
  for (const trace::Enumerator& candidate : part.type->enumerators) {
    if (((static_cast<uint64_t>(candidate.value) ^ value) & mask) == 0) return &candidate;
  }
  return nullptr;
}

const trace::Member* FieldValue::variant(Part part) const {
  const trace::Member* tag = trace::tag_of(*part.type);
  if (tag != nullptr && presence(part.member(*tag)) != Presence::present) return nullptr;
  const trace::Member* fallback = nullptr;
  for (const trace::Member& member : part.type->members) {
    if (&member == tag) continue;
    const trace::Enumerator* own = tag != nullptr ? trace::tag_value_of(*part.type, member) : nullptr;
    if (own == nullptr) {
      fallback = &member;
      continue;
    }
    const Uint128 wanted =
        tag->type->is_signed ? static_cast<Uint128>(own->value) : static_cast<uint64_t>(own->value);
    if (integer(part.member(*tag)) == wanted) return &member;
  }
  return fallback;
}

SlotValue FieldValue::char_array(Part part) const {
  const std::string_view text = as_text(bytes(part));
  // An array of unsigned char is often binary, so only the zeros at its end are dropped.
  const bool ends_at_zero = part.type->element->is_signed;
  const size_t length =
      ends_at_zero ? std::min(text.find('\0'), text.size()) : text.find_last_not_of('\0') + 1;
  const bool is_cut = text.size() < part.type->size && (!ends_at_zero || length == text.size());
  return {is_cut ? ValueStatus::truncated : ValueStatus::present, as_bytes(text.substr(0, length))};
}

std::optional<SlotValue> FieldValue::inner_string(Part part) const {
  if (part.type->kind != TypeKind::pointer && part.type->text == trace::Type::Text::none) return std::nullopt;
  for (const trace::InnerString& inner : field_.inner_strings) {
    if (uint64_t{inner.value_offset} * 8 != part.bit_offset) continue;
    // The strings of the variants that an enum does not hold are not in scope.
    const SlotValue text = read_slot(inner.slot, record_);
    if (text.status != ValueStatus::not_in_scope) return text;
  }
  return std::nullopt;
}

bool FieldValue::same(Part left, Part right) const {
  return field_.optimised_out.empty() && std::ranges::equal(bytes(left), bytes(right));
}

}  // namespace weft::analysis

#include "lang/record_plan.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "lang/access.h"
#include "lang/arrays.h"
#include "lang/library/shapes.h"
#include "lang/limits.h"
#include "lang/packing_writer.h"

namespace weft::lang {
namespace {

using trace::Encoding;
using trace::TypeKind;
using trace::ValueStatus;
using CaptureKind = Capture::Kind;

// How many members and elements are looked at in search of the strings inside one value.
constexpr size_t kInnerSearchBudget = 512;

struct Limits {
  uint16_t string = kMaxStringSize;
  uint16_t object = kMaxObjectSize;
  uint16_t large = kMaxStatedSize;  // of what has a stated length, or is packed

  // False if they are as low as they go.
  bool lower() {
    if (large > std::max<uint16_t>(string, 2 * kLeastObjectSize)) {
      large = static_cast<uint16_t>(round_down(large * 3U / 4, kRecordAlignment));
      return true;
    }
    const bool lowers_string =
        string > kLeastStringSize && (4 * string >= object || object == kLeastObjectSize);
    if (!lowers_string && object == kLeastObjectSize) return false;
    (lowers_string ? string : object) /= 2;
    return true;
  }
};

Capture absent(ValueStatus status) { return {.slot = {.status = status}}; }

Capture string_capture(const Text& text, uint16_t limit) {
  if (text.address->is_missing()) return absent(text.address->status);
  if (text.length && text.length->is_missing()) return absent(text.length->status);
  if (text.length && text.length->is_constant())
    limit = static_cast<uint16_t>(std::clamp<uint64_t>(text.length->value, 1, limit));
  return {.kind = CaptureKind::string, .slot = {.encoding = Encoding::string, .size = limit}, .source = text};
}

bool has_dynamic_length(const Value& value) {
  return value.type->kind == TypeKind::array && !value.dimensions.empty();
}

Capture elements_capture(const Value& array, uint16_t limit) {
  Capture capture = string_capture({address_of(array), dynamic_size_of(array), true}, limit);
  if (capture.kind != CaptureKind::nothing) capture.slot.encoding = Encoding::elements;
  return capture;
}

// An array of unsigned char is often binary, so a zero does not end it.
bool is_byte_array(const Value& value) {
  const trace::Type& type = *value.type;
  return type.kind == TypeKind::array && !type.element->is_signed && type.first_index == 0 &&
         (type.count > 1 || has_dynamic_length(value));
}

Capture scalar_capture(const Value& value) {
  const NodeRef bits = read_scalar(value);
  if (bits->is_missing()) return absent(bits->status);
  const auto width = static_cast<uint8_t>(value.type->size);
  return {.kind = CaptureKind::chunks,
          .slot = {.size = width},
          .chunks = {{0, width, node::low_bytes(bits, width)}}};
}

void add_range(std::vector<trace::BitRange>& ranges, uint32_t offset, uint32_t size) {
  if (!ranges.empty() && ranges.back().offset + ranges.back().size == offset)
    ranges.back().size += size;
  else
    ranges.push_back({offset, size});
}

// The parts that are gone are written as zeros.
std::vector<Capture::Chunk> chunks_of(const Value& value, uint16_t size, std::vector<trace::BitRange>& gone) {
  Value filled{.type = value.type, .parts = loaded_parts(value, 8U * size)};
  uint32_t bit_offset = 0;
  for (Part& part : filled.parts) {
    if (part.node->is_missing()) {
      add_range(gone, bit_offset, static_cast<uint32_t>(part.bit_size));
      part.node = node::constant(0);
    }
    bit_offset += static_cast<uint32_t>(part.bit_size);
  }
  std::vector<Capture::Chunk> chunks;
  for (unsigned offset = 0; offset < size; offset += chunks.back().width) {
    const unsigned width = std::bit_floor(std::min(size - offset, 8U));
    chunks.push_back({static_cast<uint16_t>(offset), static_cast<uint8_t>(width),
                      node::low_bytes(read_bits(filled, 8 * offset, 8 * width), width)});
  }
  return chunks;
}

bool needs_status(const Capture& capture) {
  if (capture.kind != CaptureKind::chunks) return capture.kind != CaptureKind::nothing;
  return std::ranges::any_of(capture.chunks,
                             [](const Capture::Chunk& chunk) { return chunk.bits->can_fail; });
}

// It may have padding.
bool is_packed_as_key(const Value& value) {
  const trace::Type& type = *value.type;
  return type.kind == TypeKind::structure || type.kind == TypeKind::variant ||
         (type.kind == TypeKind::array && type.element->kind != TypeKind::character);
}

class Planner {
 public:
  explicit Planner(Limits limits) : limits_(limits) {}

  void add(const RecordItem& item) {
    const Value& value = item.value;
    plan_.fields.push_back({.name = item.name, .type = value.type, .is_duration = value.is_duration});
    if (item.is_stack) {
      plan_.fields.back().type = trace::void_type();
      push({.kind = CaptureKind::stack,
            .slot = {.encoding = Encoding::stack, .size = 8 * kMaxStackDepth},
            .source = {read_scalar(value)}});
    } else if (const std::optional<ValueStatus> status = value.slice ? std::nullopt : absence_of(value)) {
      push(absent(*status));
    } else if (value.type->kind == TypeKind::unsupported) {
      push(absent(ValueStatus::unsupported));
    } else if (const std::optional<Text> text =
                   is_byte_array(value) || value.slice ? std::nullopt : text_of(value)) {
      const uint16_t large = std::max(limits_.large, limits_.string);
      push(string_capture(*text, value.is_buffered  ? std::min<uint16_t>(large, kMaxHeldText)
                                 : value.str_length ? large
                                                    : limits_.string));
    } else if (has_dynamic_length(value)) {
      push(
          elements_capture(value, value.type->style == trace::Style::bytes ? limits_.large : limits_.object));
    } else if (is_computable(*value.type)) {
      push(scalar_capture(value));
    } else if (needs_packing(value) || (item.is_key && is_packed_as_key(value))) {
      add_packed(value, item.is_key);
    } else {
      add_object(value);
    }
  }

  // Empty if the record is too large; `size` then tells by how much.
  std::optional<RecordPlan> finish(size_t& size) {
    plan_.fixed_size = place_slots();
    size = plan_.fixed_size;
    for (const Capture& capture : plan_.captures)
      if (capture.slot.encoding != Encoding::bytes) size += round_up(capture.slot.size, kRecordAlignment);
    if (size > kMaxRecordSize) return std::nullopt;
    plan_.max_size = size;
    for (const Capture& capture : plan_.captures) {
      trace::Field& field = plan_.fields[capture.field];
      if (capture.inner_offset)
        field.inner_strings.push_back({*capture.inner_offset, capture.slot});
      else
        field.slot = capture.slot;
    }
    return std::move(plan_);
  }

 private:
  void push(Capture capture, std::optional<uint32_t> inner_offset = std::nullopt) {
    capture.field = plan_.fields.size() - 1;
    capture.inner_offset = inner_offset;
    plan_.captures.push_back(std::move(capture));
  }

  void add_packed(const Value& value, bool is_key) {
    const uint16_t size = std::min(limits_.large, kMaxPackedSize);
    auto packing =
        std::make_shared<const Packing>(plan_packing(value, size - PackingWriter::kSpareBytes, is_key));
    plan_.fields.back().type = packing->type;
    push({.kind = CaptureKind::packed,
          .slot = {.encoding = Encoding::packed, .size = size},
          .packing = std::move(packing)});
  }

  void add_object(const Value& value) {
    const auto size = static_cast<uint16_t>(std::min<uint64_t>(value.type->size, limits_.object));
    Capture capture{
        .slot = {.size = size,
                 .status = size < value.type->size ? ValueStatus::truncated : ValueStatus::present}};
    capture.source.address = size == 0 ? nullptr : address_of(value);
    capture.kind = capture.source.address ? CaptureKind::memory : CaptureKind::chunks;
    std::vector<trace::BitRange>& gone = plan_.fields.back().optimised_out;
    if (!capture.source.address) capture.chunks = chunks_of(value, size, gone);
    if (!gone.empty() && !has_members(*value.type) && value.type->kind != TypeKind::array &&
        value.type->kind != TypeKind::variant) {
      gone.clear();
      return push(absent(ValueStatus::optimised_out));
    }
    push(std::move(capture));
    InnerSearch search{value, size};
    find_inner_strings(search, value.type, 0);
  }

  struct InnerSearch {
    const Value& whole;
    uint64_t collected_size;
    size_t budget = kInnerSearchBudget;
    size_t found = 0;
    NodeRef is_meant =
        node::constant(1);  // whether the enums around the place hold the variants that lead to it
  };

  // Not in unions, where a pointer may be something else.
  void find_inner_strings(InnerSearch& search, const trace::TypeRef& type, uint64_t offset) {
    if (!type || search.budget == 0 || search.found == kMaxInnerStrings || offset >= search.collected_size)
      return;
    search.budget--;
    if (type->kind == TypeKind::pointer || type->text != trace::Type::Text::none) {
      std::optional<Text> text = text_of(value_within(search.whole, 8 * offset, type));
      if (!text || text->address->is_missing() || offset + type->size > search.collected_size) return;
      text->address = node::select(search.is_meant, text->address, node::missing(ValueStatus::not_in_scope));
      push(string_capture(*text, limits_.string), static_cast<uint32_t>(offset));
      search.found++;
    } else if (type->kind == TypeKind::structure) {
      for (const trace::Member& member : type->members)
        if (member.virtual_base_slot == 0)
          find_inner_strings(search, member.type, offset + member.bit_offset / 8);
    } else if (type->kind == TypeKind::variant) {
      const NodeRef outer = search.is_meant;
      const library::Shape shape = library::shape_of(value_within(search.whole, 8 * offset, type));
      for (const auto& [name, is_held, variant] : std::get<library::Choice>(shape).alternatives) {
        search.is_meant = node::select(outer, is_held, node::constant(0));
        find_inner_strings(search, variant->type, (variant->bit_offset - search.whole.bit_offset) / 8);
      }
      search.is_meant = outer;
    } else if (type->kind == TypeKind::array && type->element && type->element->size >= 8) {
      for (uint64_t index = 0; index < std::min(type->count, search.collected_size / 8); index++)
        find_inner_strings(search, type->element, offset + index * type->element->size);
    }
  }

  // Two single bytes fill the header's last word. The rest go by falling alignment, which leaves no gaps.
  size_t place_slots() {
    struct Space {
      uint16_t* offset;
      size_t size;
      [[nodiscard]] size_t alignment() const { return size_t{1} << std::countr_zero(size | 8); }
    };
    std::vector<Space> spaces;
    for (Capture& capture : plan_.captures) {
      trace::Slot& slot = capture.slot;
      if (needs_status(capture)) spaces.push_back({&slot.status_offset.emplace(), 1});
      spaces.push_back({&slot.offset, slot.encoding == Encoding::bytes ? slot.size : sizeof(TailSpan)});
    }
    std::ranges::stable_sort(spaces, std::greater(), &Space::alignment);
    const size_t header_end = round_up(sizeof(RecordHeader), kRecordAlignment);
    size_t in_header = sizeof(RecordHeader);
    size_t end = header_end;
    for (const Space& space : spaces) {
      size_t& next = in_header + space.size <= header_end ? in_header : end;
      *space.offset = static_cast<uint16_t>(next);
      next += space.size;
    }
    return round_up(end, kRecordAlignment);
  }

  Limits limits_;
  RecordPlan plan_;
};

// Adding zero turns -0.0 into 0.0, and all NaNs become one.
NodeRef canonical_float(const NodeRef& bits, unsigned width) {
  const uint64_t nan = width == 4 ? std::bit_cast<uint32_t>(std::numeric_limits<float>::quiet_NaN())
                                  : std::bit_cast<uint64_t>(std::numeric_limits<double>::quiet_NaN());
  return node::select(node::compare(ir::Condition::float_equal, bits, bits, width),
                      node::floating(ir::Op::float_add, width, bits, node::constant(0)), node::constant(nan));
}

}  // namespace

Result<Value> as_collected(const Value& given) {
  Value value = library::plain(given);
  const trace::Type& type = *value.type;
  if (has_dynamic_length(value) || value.slice) return value;
  const bool is_endless =
      type.kind == TypeKind::array && (type.is_incomplete || type.count == 0) && !text_of(value);
  if (type.kind == TypeKind::function || is_endless) return WEFT_TRY(to_scalar(value)).value();
  if (type.kind == TypeKind::void_type || (type.is_incomplete && has_members(type) && !text_of(value)))
    return error("probe.incomplete_type", {{"type", type.name}});
  return value;
}

Result<Value> as_key(const Value& value) {
  Value key = WEFT_TRY(as_collected(value));
  const trace::Type& type = *key.type;
  if (type.kind == TypeKind::floating && is_computable(type))
    return computed_value(key.type, canonical_float(read_scalar(key), static_cast<unsigned>(type.size)));
  if (type.kind == TypeKind::unsupported) return error("probe.unsupported_type", {{"type", type.name}});
  const bool is_text =
      type.text != trace::Type::Text::none || (type.element && type.element->kind == TypeKind::character);
  if (is_text || is_computable(type) || type.kind == TypeKind::integer ||
      (is_packed_as_key(key) && !has_dynamic_length(key)))
    return key;
  return error("probe.bad_key", {{"type", type.name}});
}

Result<RecordPlan> plan_record(std::span<const RecordItem> items) {
  Limits limits;
  size_t size = 0;
  do {
    Planner planner(limits);
    for (const RecordItem& item : items) planner.add(item);
    if (std::optional<RecordPlan> plan = planner.finish(size)) return std::move(*plan);
  } while (limits.lower());
  return error("probe.record_too_large", {{"size", size}, {"limit", kMaxRecordSize}});
}

}  // namespace weft::lang

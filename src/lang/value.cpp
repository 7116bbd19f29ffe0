#include "lang/value.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace weft::lang {
namespace {

using ir::Op;

// More than any object has, and far from overflow.
constexpr uint64_t kEndless = uint64_t{1} << 60;

// A place in a value's parts.
struct Cursor {
  const Part* part = nullptr;  // null past the last
  uint64_t offset = 0;

  [[nodiscard]] uint64_t remaining() const { return part == nullptr ? kEndless : part->bit_size - offset; }
};

Cursor find_bit(const Value& value, uint64_t offset) {
  offset += value.bit_offset;
  for (const Part& part : value.parts) {
    if (offset < part.bit_size) return {&part, offset};
    offset -= part.bit_size;
  }
  return {};
}

uint64_t size_in_bits(const Value& value) {
  return value.bit_field_size != 0 ? value.bit_field_size : std::min(value.type->size, kEndless / 16) * 8;
}

NodeRef bit_field(const NodeRef& bits, unsigned shift, unsigned size, bool is_signed) {
  const bool is_whole = size >= 8 && std::has_single_bit(size);
  if (is_signed && !is_whole)
    return node::binary(Op::shift_right_signed, node::binary(Op::shift_left, bits, 64 - shift - size),
                        64 - size);
  const NodeRef lowered = node::binary(Op::shift_right_unsigned, bits, shift);
  if (is_whole) return node::extend(lowered, size / 8, is_signed);
  return node::binary(Op::bit_and, lowered, (uint64_t{1} << size) - 1);
}

// As many of the `wanted` bits as one load or one part gives. They are sign-extended only if that is all.
Part read_fragment(Cursor at, unsigned wanted, bool is_signed) {
  if (at.part == nullptr) return {wanted, node::missing(trace::ValueStatus::optimised_out)};
  auto size = static_cast<unsigned>(std::min<uint64_t>(wanted, at.remaining()));
  if (at.part->node->is_missing()) return {size, at.part->node};
  if (!at.part->in_memory)
    return {size,
            bit_field(at.part->node, static_cast<unsigned>(at.offset), size, is_signed && size == wanted)};
  const auto shift = static_cast<unsigned>(at.offset % 8);
  const unsigned width = std::bit_floor((shift + size + 7) / 8);
  size = std::min(size, 8 * width - shift);
  const NodeRef loaded = node::load(node::binary(Op::add, at.part->node, at.offset / 8), width);
  return {size, bit_field(loaded, shift, size, is_signed && size == wanted)};
}

}  // namespace

Value computed_value(trace::TypeRef type, NodeRef node) {
  const uint64_t bit_size = node->is_missing() ? kEndless : 64;
  return {.type = std::move(type), .parts = {{bit_size, std::move(node)}}};
}

Value value_in_memory(trace::TypeRef type, NodeRef address) {
  return {.type = std::move(type), .parts = {{kEndless, std::move(address), true}}};
}

std::vector<Part> constant_parts(std::string_view bytes) {
  std::vector<Part> parts;
  for (size_t offset = 0; offset < bytes.size(); offset += 8) {
    const std::string_view chunk = bytes.substr(offset, 8);
    uint64_t bits = 0;
    std::memcpy(&bits, chunk.data(), chunk.size());
    parts.push_back({8 * chunk.size(), node::constant(bits)});
  }
  return parts;
}

Value value_within(const Value& whole, uint64_t bit_offset, trace::TypeRef type) {
  return {.type = std::move(type),
          .parts = whole.parts,
          .bit_offset = whole.bit_offset + bit_offset,
          .is_recalled = whole.is_recalled};
}

Value only_if(const NodeRef& condition, Value value, trace::ValueStatus status) {
  for (Part& part : value.parts)
    if (!part.node->is_missing()) part.node = node::only_if(condition, part.node, status);
  return value;
}

NodeRef address_of(const Value& value) {
  const Cursor at = find_bit(value, 0);
  if (at.part == nullptr || value.bit_field_size != 0 || at.remaining() < size_in_bits(value)) return nullptr;
  if (at.part->node->is_missing()) return at.part->node;
  if (!at.part->in_memory || at.offset % 8 != 0) return nullptr;
  return node::binary(Op::add, at.part->node, at.offset / 8);
}

NodeRef read_bits(const Value& value, uint64_t offset, unsigned size, bool is_signed) {
  const Part first = read_fragment(find_bit(value, offset), size, is_signed);
  if (first.bit_size == size) return first.node;
  NodeRef bits = first.node;
  for (auto done = static_cast<unsigned>(first.bit_size); done < size;) {
    const Part next = read_fragment(find_bit(value, offset + done), size - done, false);
    bits = node::binary(Op::bit_or, bits, node::binary(Op::shift_left, next.node, done));
    done += static_cast<unsigned>(next.bit_size);
  }
  return bit_field(bits, 0, size, is_signed);
}

std::vector<Part> loaded_parts(const Value& value, uint64_t bits) {
  std::vector<Part> parts;
  for (uint64_t done = 0; done < bits; done += parts.back().bit_size) {
    const auto wanted = static_cast<unsigned>(std::min<uint64_t>(bits - done, 64));
    parts.push_back(read_fragment(find_bit(value, done), wanted, false));
  }
  return parts;
}

const Value* target_of(const Value& pointer) {
  const Cursor at = find_bit(pointer, 0);
  return at.part != nullptr && at.offset == 0 ? at.part->target.get() : nullptr;
}

std::optional<trace::ValueStatus> absence_of(const Value& value) {
  std::optional<trace::ValueStatus> status;
  for (uint64_t done = 0; done < std::max<uint64_t>(size_in_bits(value), 1);) {
    const Cursor at = find_bit(value, done);
    if (at.part != nullptr && (!at.part->node->is_missing() || at.part->target)) return std::nullopt;
    if (at.part == nullptr && size_in_bits(value) == 0) return std::nullopt;
    if (!status) status = at.part != nullptr ? at.part->node->status : trace::ValueStatus::optimised_out;
    done += at.remaining();
  }
  return status;
}

}  // namespace weft::lang

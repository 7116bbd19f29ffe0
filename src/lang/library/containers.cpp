#include "lang/library/containers.h"

#include "lang/library/object.h"
#include "lang/limits.h"

namespace weft::lang::library {
namespace {

using ir::Op;
using trace::ValueStatus;

struct PayloadOffsets {
  uint64_t key = 0;
  uint64_t value = 0;
  uint64_t end = 0;
};

PayloadOffsets offsets_in(const Payload& payload) {
  const uint64_t value_alignment = payload.value ? alignment_of(*payload.value) : 1;
  const uint64_t alignment = std::max(value_alignment, payload.key ? alignment_of(*payload.key) : 1);
  const uint64_t key = round_up(payload.links_size, alignment);
  const uint64_t value = round_up(key + (payload.key ? payload.key->size : 0), value_alignment);
  return {key, value, round_up(value + (payload.value ? payload.value->size : 0), alignment)};
}

}  // namespace

uint64_t Payload::end() const { return offsets_in(*this).end; }

void Payload::put_in(Container& container) const {
  const auto part_at = [](const trace::TypeRef& type, uint64_t offset) -> ValueAt {
    return [=](const NodeRef& node) { return value_in_memory(type, node + offset); };
  };
  const PayloadOffsets offsets = offsets_in(*this);
  container.kind = !key ? Container::Kind::sequence : !value ? Container::Kind::set : Container::Kind::map;
  if (key) container.key = part_at(key, offsets.key);
  container.element = value ? part_at(value, offsets.value) : container.key;
}

Container indexed(const NodeRef& size, ValueAt element) {
  return {.size = size,
          .first = node::constant(0),
          .next = [](const NodeRef& index) { return index + 1; },
          .is_end = [=](const NodeRef& index) { return at_most(size, index); },
          .element = std::move(element),
          .is_indexed = true};
}

Container contiguous(const NodeRef& start, const NodeRef& size, const trace::TypeRef& element) {
  Container container = indexed(
      size, [=](const NodeRef& index) { return value_in_memory(element, start + index * element->size); });
  container.start = start;
  // No object is larger than the address space.
  if (element->size != 0)
    container.is_sound = at_most(size, node::constant((uint64_t{1} << 56) / element->size));
  return container;
}

Container between(const NodeRef& start, const NodeRef& finish, const trace::TypeRef& element) {
  const NodeRef size = (finish - start) / std::max<uint64_t>(element->size, 1);
  Container container =
      contiguous(start, node::only_if(at_most(start, finish), size, ValueStatus::inconsistent), element);
  container.is_sound = node::both(container.is_sound, equal(start + container.size * element->size, finish));
  return container;
}

Container in_blocks(const NodeRef& blocks, uint64_t per_block, const NodeRef& skipped, const NodeRef& size,
                    const trace::TypeRef& element) {
  Container container = indexed(size, [=](const NodeRef& index) {
    const NodeRef place = skipped + index;
    return value_in_memory(element,
                           word_at(blocks + place / per_block * 8) + place % per_block * element->size);
  });
  container.is_sound = at_most(size, node::constant(uint64_t{1} << 48));
  return container;
}

Container bits(const NodeRef& start, const NodeRef& size) {
  Container container = indexed(size, [=](const NodeRef& index) {
    const NodeRef shifted =
        node::binary(Op::shift_right_unsigned, node::load(start + index / 8, 1), index % 8);
    return computed_value(trace::bool_type(), node::binary(Op::bit_and, shifted, 1));
  });
  container.is_sound = at_most(size, node::constant(uint64_t{1} << 56));
  return container;
}

Container linked(const NodeRef& first, const NodeRef& end, uint64_t next_offset, const NodeRef& size,
                 const Payload& payload) {
  Container container{.size = size,
                      .first = first,
                      .next = [=](const NodeRef& node) { return word_at(node + next_offset); },
                      .is_end = [=](const NodeRef& node) { return equal(node, end); },
                      .is_linked = true};
  payload.put_in(container);
  return container;
}

Container binary_tree(const NodeRef& root, TreeLinks links, const NodeRef& size, const Payload& payload,
                      KeyOrder order) {
  const auto leftmost = [=](const NodeRef& top) {
    return node::search(
        top, [=](const NodeRef& node) { return node::is_zero(word_at(node + links.left)); },
        [=](const NodeRef& node) { return word_at(node + links.left); }, kMaxTreeRounds);
  };
  const auto parent = [=](const NodeRef& node) { return word_at(node + links.parent); };
  const auto is_root_or_left_child = [=](const NodeRef& node) {
    return node::either(equal(node, root), equal(word_at(parent(node) + links.left), node));
  };
  Container tree{.size = size,
                 .first = node::select(root, leftmost(root), node::constant(0)),
                 .is_end = node::is_zero,
                 .is_linked = true};
  tree.next = [=](const NodeRef& node) {
    const NodeRef right = word_at(node + links.right);
    const NodeRef top = node::search(node, is_root_or_left_child, parent, kMaxTreeRounds);
    return node::select(right, leftmost(right),
                        node::select(equal(top, root), node::constant(0), parent(top)));
  };
  payload.put_in(tree);
  if (order == KeyOrder::unknown) return tree;
  if (order == KeyOrder::falling) std::swap(links.left, links.right);
  tree.find = [=, key_at = tree.key](const Key& key) -> NodeRef {
    if (!key.has_natural_order()) return nullptr;
    return node::search(
        root,
        [&](const NodeRef& node) { return node::either(node::is_zero(node), key.equals(key_at(node))); },
        [&](const NodeRef& node) {
          return node::select(key.follows(key_at(node)), word_at(node + links.right),
                              word_at(node + links.left));
        },
        kMaxTreeRounds, key.invariant());
  };
  return tree;
}

NodeRef find_in_buckets(const Container& list, const Buckets& buckets, const NodeRef& hash, const Key& key) {
  const NodeRef none = node::constant(0);
  const NodeRef bucket = hash % buckets.count;
  const NodeRef before = word_at(buckets.start + bucket * 8);
  const auto next_in_bucket = [&](const NodeRef& node) {
    const NodeRef next = list.next(node);
    return node::select(node::both(next, equal(buckets.hash_in_node(next) % buckets.count, bucket)), next,
                        none);
  };
  return node::search(
      node::select(node::both(buckets.count, before), list.next(before), none),
      [&](const NodeRef& node) { return node::either(node::is_zero(node), key.equals(list.key(node))); },
      next_in_bucket, kMaxScanRounds, key.invariant());
}

Value duration_of(const Scalar& ticks, uint64_t nanoseconds_per_tick) {
  static const trace::TypeRef kType = trace::styled(long_type(), trace::Style::duration);
  NodeRef nanoseconds;
  if (ticks.is_floating()) {
    const NodeRef factor = convert({long_type(), node::constant(nanoseconds_per_tick)}, double_type()).node;
    const NodeRef whole =
        node::floating(Op::float_to_signed, 8,
                       node::floating(Op::float_multiply, 8, convert(ticks, double_type()).node, factor));
    nanoseconds =
        node::only_if(node::compare(ir::Condition::not_equal, whole, node::constant(uint64_t{1} << 63)),
                      whole, ValueStatus::out_of_range);
  } else {
    const uint64_t most = INT64_MAX / nanoseconds_per_tick;
    const NodeRef fits = ticks.type->is_signed ? at_most(ticks.node + most, node::constant(2 * most))
                                               : at_most(ticks.node, node::constant(most));
    nanoseconds = node::only_if(fits, ticks.node * nanoseconds_per_tick, ValueStatus::out_of_range);
  }
  Value value = computed_value(kType, nanoseconds);
  value.is_duration = true;
  return value;
}

}  // namespace weft::lang::library

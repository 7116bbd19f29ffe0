// The few ways in which containers are built. A description says which one, and where its parts are.
#pragma once

#include "lang/library/key.h"

namespace weft::lang::library {

// Arithmetic on unsigned words, so that a description reads like the library's own code.
inline NodeRef operator+(const NodeRef& a, const NodeRef& b) { return node::binary(ir::Op::add, a, b); }
inline NodeRef operator+(const NodeRef& a, uint64_t b) { return node::binary(ir::Op::add, a, b); }
inline NodeRef operator-(const NodeRef& a, const NodeRef& b) { return node::binary(ir::Op::subtract, a, b); }
inline NodeRef operator-(const NodeRef& a, uint64_t b) { return node::binary(ir::Op::subtract, a, b); }
inline NodeRef operator*(const NodeRef& a, uint64_t b) { return node::binary(ir::Op::multiply, a, b); }
inline NodeRef operator/(const NodeRef& a, uint64_t b) { return node::binary(ir::Op::divide_unsigned, a, b); }
inline NodeRef operator%(const NodeRef& a, uint64_t b) {
  return node::binary(ir::Op::remainder_unsigned, a, b);
}
inline NodeRef operator%(const NodeRef& a, const NodeRef& b) {
  return node::binary(ir::Op::remainder_unsigned, a, b);
}
inline NodeRef equal(const NodeRef& a, const NodeRef& b) { return node::compare(ir::Condition::equal, a, b); }
inline NodeRef below(const NodeRef& a, const NodeRef& b) {
  return node::compare(ir::Condition::less_unsigned, a, b);
}
inline NodeRef at_most(const NodeRef& a, const NodeRef& b) {
  return node::compare(ir::Condition::less_or_equal_unsigned, a, b);
}
inline NodeRef word_at(const NodeRef& address) { return node::load(address, 8); }

// What a node of a linked container holds. It follows the node's own members, as in a derived class.
struct Payload {
  trace::TypeRef key;    // null in a sequence
  trace::TypeRef value;  // null in a set
  uint64_t links_size = 0;

  [[nodiscard]] uint64_t end() const;
  // For a container whose cursors are its nodes.
  void put_in(Container& container) const;
};

Container indexed(const NodeRef& size, ValueAt element);
Container contiguous(const NodeRef& start, const NodeRef& size, const trace::TypeRef& element);
Container between(const NodeRef& start, const NodeRef& finish, const trace::TypeRef& element);
// Equal blocks, whose addresses are in an array. The first element is `skipped` into the first block.
Container in_blocks(const NodeRef& blocks, uint64_t per_block, const NodeRef& skipped, const NodeRef& size,
                    const trace::TypeRef& element);
Container bits(const NodeRef& start, const NodeRef& size);
Container linked(const NodeRef& first, const NodeRef& end, uint64_t next_offset, const NodeRef& size,
                 const Payload& payload);

struct TreeLinks {
  uint64_t left = 0;
  uint64_t right = 0;
  uint64_t parent = 0;
};
enum class KeyOrder : uint8_t { unknown, rising, falling };
Container binary_tree(const NodeRef& root, TreeLinks links, const NodeRef& size, const Payload& payload,
                      KeyOrder order);

// For one list of nodes whose buckets each point to the node before their first.
struct Buckets {
  NodeRef start;
  NodeRef count;
  Step hash_in_node;
};
NodeRef find_in_buckets(const Container& list, const Buckets& buckets, const NodeRef& hash, const Key& key);

// Nanoseconds, from ticks of `nanoseconds_per_tick` each.
Value duration_of(const Scalar& ticks, uint64_t nanoseconds_per_tick);

}  // namespace weft::lang::library

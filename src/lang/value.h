// A typed value, and where its bits come from.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lang/node.h"

namespace weft::lang {

struct Value;
namespace library {
struct Container;
}

struct Part {
  uint64_t bit_size = 0;
  NodeRef node;  // at most 64 bits, unless it is missing or an address
  bool in_memory = false;
  std::shared_ptr<const Value> target;  // what a pointer that is optimised out would point to
};

// One subscript of an array whose type does not give its shape.
struct Dimension {
  NodeRef first_index;
  NodeRef count;
  NodeRef byte_stride;
};

struct Value {
  trace::TypeRef type;
  std::vector<Part> parts;  // of the whole object that the value lies in
  uint64_t bit_offset = 0;
  uint32_t bit_field_size = 0;
  bool is_duration = false;
  std::optional<std::string> literal;               // the text of a string literal
  bool is_str = false;                              // the result of str()
  NodeRef str_length;                               // its second argument
  std::vector<Dimension> dimensions;                // as in symbols::Variable
  std::shared_ptr<const library::Container> slice;  // the result of `v[a..b]`, unless it is a plain array
  bool is_recalled = false;  // it is a copy from the function's entry, and what it owned may be gone
  bool is_time = false;      // $now, from which a difference is a duration
  bool is_buffered = false;  // a text that weft has copied or made, and that lasts for one expression
};

Value computed_value(trace::TypeRef type, NodeRef node);
Value value_in_memory(trace::TypeRef type, NodeRef address);
std::vector<Part> constant_parts(std::string_view bytes);
// The member or element of `type` that starts `bit_offset` into `whole`.
Value value_within(const Value& whole, uint64_t bit_offset, trace::TypeRef type);

// Where the condition is false, reading the value fails with `status`.
Value only_if(const NodeRef& condition, Value value, trace::ValueStatus status);

// Null if the value is not in memory as a whole.
NodeRef address_of(const Value& value);
// 1 to 64 bits, extended. Memory outside the bytes that hold them is not read.
NodeRef read_bits(const Value& value, uint64_t offset, unsigned size, bool is_signed = false);
// The value's first `bits`, with those in memory split into loads.
std::vector<Part> loaded_parts(const Value& value, uint64_t bits);
// Null unless the value is a pointer that is optimised out, and whose target is not.
const Value* target_of(const Value& pointer);
// Why there is nothing of the value, if that is so on every hit.
std::optional<trace::ValueStatus> absence_of(const Value& value);

}  // namespace weft::lang

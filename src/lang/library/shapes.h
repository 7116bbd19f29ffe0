// What an object of a library's type holds, in the terms in which its users think of it.
#pragma once

#include <variant>

#include "lang/texts.h"

namespace weft::lang::library {

class Key;
using node::Step;
using ValueAt = std::function<Value(const NodeRef& cursor)>;

// A cursor is one number that stands for one of its elements: an index, or the address of a node.
struct Container {
  enum class Kind : uint8_t { sequence, set, map };

  Kind kind = Kind::sequence;
  NodeRef size;
  NodeRef first;
  Step next;
  Step is_end;
  ValueAt element;  // of a map, the value
  ValueAt key;      // of a set, the same

  bool is_indexed = false;               // the cursors count from 0
  bool is_linked = false;                // it is cheap to see that the end follows the last element
  bool is_view = false;                  // it does not own its elements
  NodeRef start;                         // their address, if they lie one after another
  NodeRef last;                          // a cursor, if the indexes do not give it
  NodeRef is_sound = node::constant(1);  // a further test, before all of it is collected
  // The key's cursor, or one that is the end. Null for a key that only a scan can find.
  std::function<NodeRef(const Key&)> find;
};

struct Choice {
  enum class Kind : uint8_t { optional, variant, rust_enum };
  struct Alternative {
    std::string name;
    NodeRef is_held;
    std::optional<Value> value;
  };

  Kind kind = Kind::optional;
  std::vector<Alternative> alternatives;  // an optional has its value first
};

struct Tuple {
  std::vector<Value> parts;
};

// The object is taken for another value: an atomic for what it holds, a smart pointer for a plain one.
struct StandIn {
  Value value;
  std::optional<Value> ticks;  // of a duration
};

using Shape = std::variant<std::monostate, Text, Container, Choice, Tuple, StandIn>;

// Nothing for a type that has no description, or whose members are not as described.
Shape shape_of(const Value& value);
// Follows all stand-ins.
Value plain(Value value);

}  // namespace weft::lang::library

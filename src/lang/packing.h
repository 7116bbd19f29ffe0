// How a value is written with the contents of its containers, as Encoding::packed.
#pragma once

#include "lang/record_plan.h"

namespace weft::lang {

struct Packing {
  enum class Kind : uint8_t { chunks, memory, text, list, group, choice, guarded };

  struct List {
    NodeRef size;
    NodeRef is_sound;
    NodeRef start;  // if one copy from here gives all elements
    NodeRef first;
    NodeRef cursor;  // the element and the next two depend on it
    NodeRef next;
    NodeRef is_end;  // null if only the size tells
    bool is_linked = false;
  };

  Kind kind = Kind::group;
  trace::TypeRef type;    // tells a reader what is written
  size_t least_size = 0;  // with all its containers and strings cut to nothing
  std::vector<Capture::Chunk> chunks;
  Text source;  // of memory and text
  List list;
  // It is read first, so that at a wild address the whole is missing, and its parts do not each fault.
  NodeRef first_byte;
  std::vector<Packing> parts;      // a list has its element, unless none is to be written
  std::vector<NodeRef> is_chosen;  // for each part of a choice
};

constexpr size_t kTextHeadSize = 3;
constexpr size_t kListHeadSize = 10;

// Whether it is or holds a library's object that its own bytes do not show.
bool needs_packing(const Value& value);
// A key has no padding. The result is guarded, and its least size is at most `room`.
Packing plan_packing(const Value& value, size_t room, bool is_key);

}  // namespace weft::lang

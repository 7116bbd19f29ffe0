// What is left in a map, whichever back end has kept it.
#pragma once

#include "base/bytes.h"
#include "lang/map_shape.h"
#include "trace/table.h"

namespace weft::ir {

struct MapContents {
  struct Entry {
    int32_t pid = 0;  // 0 in the kernel, where all processes share a map
    std::vector<trace::Cell> keys;
    trace::Cell value;  // of a span, for how long it has been open
    bool is_cut = false;
    bool is_abandoned = false;  // a span whose process ended before the recording did
  };

  // What a span's value is read by.
  struct Clock {
    uint64_t steady_ns = 0;
    uint64_t pauses = 0;
  };

  // An entry is passed over unless it has the shape. In the kernel, its keys `are_padded`.
  void add(int32_t pid, ByteView key, ByteView value, Clock clock, bool are_padded = false);
  void add(Entry entry);

  MapShape shape;
  std::vector<Entry> entries;
  uint64_t left_out = 0;  // of the list, which would be too long
  bool may_lack_entries = false;
};

}  // namespace weft::ir

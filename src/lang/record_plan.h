// Lays out the record for a list of values, and says how each slot is filled.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "lang/conversions.h"
#include "lang/texts.h"

namespace weft::lang {

struct RecordItem {
  std::string name;
  Value value;  // for the stack: the site's address
  bool is_stack = false;
  bool is_key = false;
};

struct Packing;

struct Capture {
  enum class Kind : uint8_t { nothing, chunks, memory, string, stack, packed };

  struct Chunk {
    uint16_t offset = 0;  // in the slot
    uint8_t width = 0;
    NodeRef bits;
  };

  Kind kind = Kind::nothing;
  trace::Slot slot;  // its `status` is also the one to write on success
  std::vector<Chunk> chunks;
  Text source;  // the address for all other kinds, and a string's length
  size_t field = 0;
  std::optional<uint32_t> inner_offset;  // of a string inside the field's value
  std::shared_ptr<const Packing> packing;
};

struct RecordPlan {
  std::vector<trace::Field> fields;
  std::vector<Capture> captures;
  size_t fixed_size = 0;
  size_t max_size = 0;
  std::optional<trace::Scene> scene;
  bool follows_event = false;
};

// Refuses what has nothing to show, and gives a function or an array of unknown length as its address.
Result<Value> as_collected(const Value& value);
// Also refuses what cannot be compared, and gives equal numbers equal bits.
Result<Value> as_key(const Value& value);
Result<RecordPlan> plan_record(std::span<const RecordItem> items);

}  // namespace weft::lang

// The reference for what an IR program does. Tests hold native code against it.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "base/bytes.h"
#include "lang/ir.h"

namespace weft::ir {

// What an entry program left for the rest of its call.
struct CallEntry {
  std::array<std::optional<uint64_t>, kMaxEntrySlots> slots;
  uint64_t time_ns = 0;
};

// One thread at a site, and the state that programs keep between hits.
struct Machine {
  std::array<uint64_t, 16> registers{};               // by Register
  std::array<std::array<uint64_t, 2>, 16> vectors{};  // the low and the high half of each xmm register
  std::array<std::array<uint64_t, 2>, 8> x87{};       // the same of st(0) to st(7)
  std::optional<uint64_t> thread_pointer;
  // Empty where memory is unreadable; without the function, all of it is.
  std::function<std::optional<uint8_t>(uint64_t address)> read_byte;
  std::map<Builtin, uint64_t> builtins;
  std::map<uint32_t, uint64_t> variables;
  std::array<uint64_t, kLocals> locals{};
  // The values by their keys, which begin with the map's id. Both are as in base/map_entry.h.
  std::map<Bytes, Bytes> maps;
  size_t most_entries = SIZE_MAX;
  // By the address of the call's return address, which an entry program finds in rsp.
  std::map<uint64_t, CallEntry> calls;
  std::vector<uint64_t> callers;  // the return addresses that unwinding finds, innermost first
  bool stack_is_cut = false;
  uint64_t ticks = 0;
  uint64_t time_ns = 0;
  bool ring_is_full = false;
};

struct AggregateUpdate {
  uint32_t schema = 0;
  Bytes key;  // a record; empty without `by`
  uint64_t value = 0;
  uint64_t bucket = 0;  // for quantiles

  friend bool operator==(const AggregateUpdate&, const AggregateUpdate&) = default;
};

struct Effects {
  std::vector<Bytes> events;  // records, with zero wherever native code may leave anything
  std::vector<AggregateUpdate> updates;
  uint64_t lost = 0;
  uint64_t lost_entries = 0;
  uint64_t faults = 0;
  bool stopped = false;
  bool libraries_changed = false;
};

// Runs one hit.
Effects interpret(const Program& program, Machine& machine);

}  // namespace weft::ir

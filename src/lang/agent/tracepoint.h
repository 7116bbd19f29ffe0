// Compiles a GDB tracepoint, with its condition, its actions and its pass count, to one IR program.
#pragma once

#include <bitset>
#include <map>
#include <optional>
#include <variant>
#include <vector>

#include "lang/agent/bytecode.h"
#include "lang/agent/frame.h"
#include "lang/ir.h"

namespace weft::agent {

// Any of them brings all general registers and the flags, as GDB's unwinder expects.
struct CollectRegisters {
  std::bitset<16> vectors;
};

struct CollectMemory {
  std::optional<uint16_t> base;  // a register that bytecode could read
  uint64_t offset = 0;
  uint64_t size = 0;
};

using TracepointAction = std::variant<CollectRegisters, CollectMemory, Bytecode>;

struct Tracepoint {
  RuntimeAddress address;
  std::optional<Bytecode> condition;
  std::vector<TracepointAction> actions;
  uint64_t pass_count = 0;
};

// The state variable that gives the microseconds since 1970.
struct Timestamp {
  uint16_t number = 0;
  uint64_t ticks = 0;  // at `microseconds`
  uint64_t microseconds = 0;
  double ticks_per_microsecond = 1;
};

struct TracepointSettings {
  uint32_t probe = 1;
  uint32_t first_schema = 1;  // each part of the frame takes one
  bool in_kernel = false;
  // Each tracepoint of a run has a bit in these IR variables, and does nothing unless that is set. A last
  // pass clears them all.
  uint32_t first_switch = 0;
  uint32_t switch_count = 1;
  uint32_t own_switch = 0;  // counted in bits
  uint32_t pass_counter = 0;
  std::map<uint16_t, uint32_t> variables;  // the IR variable for each number that the bytecode names
  std::optional<Timestamp> timestamp;
};

struct CompiledTracepoint {
  ir::Program program;
  std::vector<FramePart> parts;
};

// An unreadable value or a division by zero makes the condition false, or ends its action, and is a fault.
Result<CompiledTracepoint> compile(const Tracepoint& tracepoint, const TracepointSettings& settings);

}  // namespace weft::agent

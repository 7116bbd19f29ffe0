// What the code generator works out about a program before it emits it.
#pragma once

#include <bitset>
#include <optional>
#include <span>
#include <vector>

#include "lang/ir.h"

namespace weft::codegen {

// The parts of the thread's state that programs use.
struct StateUse {
  std::bitset<16> registers;
  bool flags = false;
  bool name = false;

  void add(const ir::Program& program);
};

bool computes_with_floats(const ir::Program& program);
bool contains(const ir::Program& program, ir::Op op);

// For each instruction, whether it runs only after another has failed.
std::vector<bool> find_failure_paths(const ir::Program& program);

// A temporary's one place for all of its life.
struct Home {
  bool spilled = false;
  uint32_t number = 0;  // of a register, or of a spill slot
};

struct Allocation {
  std::vector<Home> temps;
  // For each begin_event in turn, the register that holds the record's place until its end.
  std::vector<uint8_t> record_registers;
  uint32_t spill_count = 0;
};

// A linear scan. A result may share its home with an operand that
// is read for the last time.
Allocation allocate_registers(const ir::Program& program, std::span<const uint8_t> registers);

}  // namespace weft::codegen

// Follows a function from its entry to every place where a call of it ends.
#pragma once

#include <optional>
#include <vector>

#include "patch/instruction_map.h"

namespace weft::patch {

struct FunctionFlow {
  std::vector<FileRange> code;     // all that a call runs; the entry's unit first
  std::vector<Instruction> exits;  // by address
  std::vector<Instruction> falls;  // after each, it runs on into the entry of another function
  std::vector<FileAddress> loops;  // its own direct jumps to its entry, sorted
  bool table_leads_to_entry = false;
  bool shares_code = false;           // calls of another function may leave by its exits
  std::optional<Error> why_no_exits;  // set if `exits` cannot be trusted
};

// An instruction starts at `entry`.
FunctionFlow follow_function(InstructionMap& code, FileAddress entry);

}  // namespace weft::patch

// Where indirect jumps lead.
#pragma once

#include <optional>
#include <vector>

#include "patch/instruction_map.h"

namespace weft::patch {

constexpr size_t kLongestTable = 1 << 16;

// How an indirect jump gets its target.
struct JumpForm {
  enum class Kind : uint8_t {
    pointer,         // from somewhere else
    absolute_table,  // from `table`
    relative_table,  // as a base plus a 32-bit entry
    computed,        // by other arithmetic
  };

  Kind kind = Kind::pointer;
  FileAddress table;
};

JumpForm form_of_jump(const CodeStretch& stretch, size_t index);

// `origin` plus the table's signed 32-bit entry.
std::optional<FileAddress> relative_entry(ByteView table, size_t index, FileAddress origin);
// The code that entries relative to `base` lead to, up to the next thing whose address is taken.
std::vector<FileAddress> relative_table(const InstructionMap& code, FileAddress base);
// The addresses that the stretch's instructions put in registers or index from. Sorted.
std::vector<FileAddress> addresses_taken(const InstructionMap& code, const CodeStretch& stretch);
// What the stretch's tables of `&&label - &&base` lead to.
std::vector<FileAddress> label_table_targets(InstructionMap& code, const CodeStretch& stretch);
// Its own addresses that it stores for a later jump, as __builtin_setjmp does.
std::vector<FileAddress> stored_labels(const InstructionMap& code, const CodeStretch& stretch);
// Whether it has a jump whose targets no table and no pointer gives away.
bool has_computed_jump(InstructionMap& code, const CodeStretch& stretch);

}  // namespace weft::patch

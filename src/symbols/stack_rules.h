// How to find the caller of any code: by the module's own unwind rules, and else by what the ABI and the
// instructions say. That is good enough for a stack; patching goes by Module::unwind_row_at alone.
#pragma once

#include <optional>
#include <vector>

#include "symbols/module.h"

namespace weft::symbols {

UnwindRow stack_rule_at(const Module& module, FileAddress address);
// All of them, by address.
std::vector<UnwindRow> stack_rules(const Module& module);

// Of code without rules of its own, whether or not it has a symbol.
std::optional<FileAddress> inferred_function_at(const Module& module, FileAddress address);
// Whether a signal handler returns here, or to the next byte.
bool is_at_signal_return(const Module& module, FileAddress address);

// Appends it, unless it changes nothing. It replaces a row at the same address.
void add_unwind_row(std::vector<UnwindRow>& table, const UnwindRow& row);

}  // namespace weft::symbols

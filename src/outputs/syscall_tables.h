// The totals of system calls, by call and by file. Nothing is written if there were none.
#pragma once

#include <string>

#include "analysis/syscall_totals.h"

namespace weft::outputs {

// Unless `in_full`, the table of files has only its first rows.
void append_text_totals(std::string& out, const analysis::SyscallTotals& totals, bool in_full);
void append_json_totals(std::string& out, const analysis::SyscallTotals& totals);

}  // namespace weft::outputs

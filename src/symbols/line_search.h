// From a source file's name to the rows at which its statements start.
#pragma once

#include <span>
#include <vector>

#include "symbols/module_state.h"

namespace weft::symbols {

struct Statement {
  const LineTable* table = nullptr;
  const LineRow* row = nullptr;

  [[nodiscard]] uint32_t line() const { return row->line; }
};

// Of the files whose paths end so, in the order of lines and then of addresses. Fails if there is no such
// file.
Result<std::vector<Statement>> statements_of_file(const Module& module, std::string_view file_tail);

// With the nearest other lines.
Error no_code_at_line(std::span<const Statement> statements, std::string_view file_tail, uint32_t line);

}  // namespace weft::symbols

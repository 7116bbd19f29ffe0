// Tables as text.
#pragma once

#include "outputs/totals.h"

namespace weft::outputs {

using TextRows = std::vector<std::vector<std::string>>;

// The cells are escaped already. The first `numbers` columns are aligned to the right, and stacks go below.
void append_columns(std::string& out, const TextRows& rows, size_t numbers, size_t widest = SIZE_MAX);

// "-" for 0.
std::string duration_or_dash(uint64_t nanoseconds);

// Safe for a terminal. A stack is lines, each with a line break before it.
std::string cell_text(const trace::Table& table, size_t column, const trace::Cell& cell);

// The columns that have titles, and something in them: first the amounts, with "-" for 0.
void append_table_rows(std::string& out, const trace::Table& table, size_t most);
constexpr size_t kMostRowsInText = 40;
// Says how many rows were left out, and gives the table's warning.
void append_table_end(std::string& out, const trace::Table& table, size_t left_out);

// The feature's tables and the aggregations, with an empty line between two.
std::string results_text(const Results& results, const Palette& palette);
// Lines that start with "weft: ". Brief ones have no sites, no advice and no costs.
std::string closing_text(const Results& results, bool is_brief = false);

}  // namespace weft::outputs

// What follows the events in text.
#pragma once

#include <string>

#include "outputs/style.h"

namespace weft::outputs {

// "malloc: hist $arg0 by $caller"
std::string table_title(const analysis::Table& table, std::string_view location);
// Columns, or a bar chart for each row of a `hist`.
void append_table_rows(std::string& out, const analysis::Table& table);

// Lines that start with "weft: ".
void append_closing_summary(std::string& out, const ProbeOutcome& outcome);
void append_closing_summary(std::string& out, const trace::KernelTotals& totals);

}  // namespace weft::outputs

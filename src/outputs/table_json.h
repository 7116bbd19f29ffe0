// Tables and the closing summary as JSON Lines.
#pragma once

#include "outputs/line_output.h"
#include "outputs/totals.h"

namespace weft::outputs {

void write_results(LineOutput& output, JsonWriter& json, const Results& results);
// Brief ones have no sites and no costs.
void write_closing(LineOutput& output, JsonWriter& json, const Results& results, bool is_brief = false);

// These leave their lines open for more members.
void open_probe_line(JsonWriter& json, const ProbeOutcome& outcome, bool is_brief = false);
void open_category_line(JsonWriter& json, const trace::KernelTotals& totals);

}  // namespace weft::outputs

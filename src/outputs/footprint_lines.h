// What a recording has cost its target: the longest pause of a thread, and memory.
#pragma once

#include <string>

#include "trace/items.h"

namespace weft::outputs {

// Both do nothing for a summary that does not say.
void append_footprint(std::string& out, const trace::Summary& summary);
// To the JSON line at the end of `out`.
void add_footprint_keys(std::string& out, const trace::Summary& summary);

}  // namespace weft::outputs

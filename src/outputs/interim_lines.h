// What sets the totals so far apart from the events around them, and from the totals at the end.
#pragma once

#include <string>

#include "outputs/printers.h"

namespace weft::outputs {

// `totals` are lines as they would be printed at the end.
void append_interim(std::string& out, Format format, uint64_t time_ns, uint64_t elapsed_ns,
                    std::string_view totals);

}  // namespace weft::outputs

#include "outputs/footprint_lines.h"

#include <fmt/format.h>

#include "outputs/spelling.h"

namespace weft::outputs {

void append_footprint(std::string& out, const trace::Summary& summary) {
  if (!summary.longest_pause_ns) return;
  out += summary.memory_added == 0 ? "weft: added no memory"
                                   : fmt::format("weft: added {:.1f} MB of address space",
                                                 static_cast<double>(summary.memory_added) / (1 << 20));
  if (*summary.longest_pause_ns == 0) {
    out += ", and paused no thread";
  } else {
    out += ", and paused a thread for at most ";
    append_duration(out, *summary.longest_pause_ns);
  }
  out += '\n';
}

void add_footprint_keys(std::string& out, const trace::Summary& summary) {
  constexpr std::string_view kEnd = "}\n";
  if (!summary.longest_pause_ns || !out.ends_with(kEnd)) return;
  out.insert(out.size() - kEnd.size(), fmt::format(R"(,"memory_added":{},"longest_pause_ns":{})",
                                                   summary.memory_added, *summary.longest_pause_ns));
}

}  // namespace weft::outputs

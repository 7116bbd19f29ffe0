#include "outputs/interim_lines.h"

#include <fmt/format.h>

#include <algorithm>

namespace weft::outputs {
namespace {

void append_interim_as_text(std::string& out, uint64_t elapsed_ns, std::string_view totals) {
  constexpr int kRuleWidth = 80;
  const std::string title = fmt::format("--- totals after {:.2f} s ", static_cast<double>(elapsed_ns) / 1e9);
  totals.remove_prefix(std::min(totals.size(), totals.find_first_not_of('\n')));
  out += fmt::format("\n{:-<{}}\n{}{:-<{}}\n", title, kRuleWidth, totals, "", kRuleWidth);
}

void append_interim_as_json(std::string& out, uint64_t time_ns, uint64_t elapsed_ns,
                            std::string_view totals) {
  out += fmt::format("{{\"type\":\"interval\",\"time_ns\":{},\"elapsed_ns\":{}}}\n", time_ns, elapsed_ns);
  for (size_t end = totals.find("}\n"); end != std::string_view::npos; end = totals.find("}\n")) {
    out.append(totals.substr(0, end)) += ",\"interim\":true}\n";
    totals.remove_prefix(end + 2);
  }
}

}  // namespace

void append_interim(std::string& out, Format format, uint64_t time_ns, uint64_t elapsed_ns,
                    std::string_view totals) {
  if (format == Format::json) return append_interim_as_json(out, time_ns, elapsed_ns, totals);
  append_interim_as_text(out, elapsed_ns, totals);
}

}  // namespace weft::outputs

#include <fmt/format.h>

#include <map>

#include "analysis/call_table.h"
#include "analysis/field_value.h"
#include "outputs/call_lines.h"
#include "outputs/doubts.h"
#include "outputs/escape.h"
#include "outputs/spelling.h"

namespace weft::outputs {
namespace {

// Namesakes share a key.
void append_by_function_name(std::string& out, std::string_view key,
                             const std::vector<analysis::CallNeighbour>& neighbours,
                             uint64_t analysis::CallTally::*counter) {
  std::map<std::string, uint64_t> sums;
  for (const auto& [function, tally] : neighbours) sums[json_string(function->name)] += tally.*counter;
  out += fmt::format(R"(,"{}":{{)", key);
  for (const auto& [name, sum] : sums) out += fmt::format("{}{}:{}", out.back() == '{' ? "" : ",", name, sum);
  out += '}';
}

}  // namespace

void append_json_functions(std::string& out, const trace::CallGraph& graph) {
  for (const auto& [function, tally, callers, callees] : analysis::call_rows(graph)) {
    out += fmt::format(R"({{"type":"function","name":{},"module":{},"calls":{},"self_ns":{},"total_ns":{})",
                       json_string(function->name), json_string(analysis::module_name_of(*function)),
                       tally.calls, tally.self_ns, tally.total_ns);
    append_by_function_name(out, "callers", callers, &analysis::CallTally::calls);
    append_by_function_name(out, "callees", callees, &analysis::CallTally::calls);
    append_by_function_name(out, "total_ns_by_caller", callers, &analysis::CallTally::total_ns);
    out += fmt::format(R"(,"address":"{:#x}")", function->address.value);
    if (!function->file.empty())
      out += fmt::format(R"(,"file":{},"line":{})", json_string(function->file), function->line);
    out += ',' + exactness_keys(none_or_one(function->doubt)) + "}\n";
  }
}

void append_json_call_summary(std::string& out, const trace::CallGraph& graph) {
  uint64_t calls = 0;
  for (const trace::CallArc& arc : graph.arcs) calls += arc.calls;
  const trace::CallDoubts& doubts = graph.doubts;
  out += fmt::format(
      R"({{"type":"calls","side":"{}","calls":{},"overhead_ns":{},"unwound":{},"entry_not_seen":{},)"
      R"("cut_at_tail_call":{},"too_deep":{},"caller_not_kept":{}}})",
      graph.is_in_kernel ? "kernel" : "user", calls,
      graph.overhead_ns ? std::to_string(*graph.overhead_ns) : "null", doubts.unwound, doubts.entry_not_seen,
      doubts.cut_at_tail_call, doubts.too_deep, doubts.caller_not_kept);
  out += '\n';
}

void append_json_finished_call(std::string& out, const trace::Schema& schema, const analysis::Event& event) {
  if (schema.fields.empty()) return;
  const analysis::SlotValue duration = analysis::read_slot(schema.fields.front().slot, event.record);
  out += fmt::format(
      R"({{"type":"call","time_ns":{},"pid":{},"tid":{},"name":{},"module":{},"duration_ns":{}}})",
      event.time_ns, event.pid, event.tid, json_string(schema.function), json_string(schema.name),
      read_at<uint64_t>(duration.bytes, 0).value_or(0));
  out += '\n';
}

}  // namespace weft::outputs

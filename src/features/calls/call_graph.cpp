#include "features/calls/call_graph.h"

#include <algorithm>

#include "outputs/frames.h"
#include "trace/field_reader.h"

namespace weft::calls {

// The messages of format 1.
void describe(auto& field, CalledFunction& it) {
  trace::describe_in_order(field, it.name, it.module, it.address, it.size, it.file, it.line, it.build_id,
                           it.doubt);
}
void describe(auto& field, CallArc& it) {
  trace::describe_in_order(field, it.caller, it.callee, it.calls, it.self_ns, it.total_ns);
}
void describe(auto& field, CallDoubts& it) {
  trace::describe_in_order(field, it.unwound, it.entry_not_seen, it.cut_at_tail_call, it.too_deep,
                           it.caller_not_kept);
}
void describe(auto& field, CallGraph& it) {
  trace::describe_in_order(field, it.is_in_kernel, it.functions, it.arcs, it.doubts, it.overhead_ns);
}

namespace {

using enum trace::ColumnType;
using trace::Role;

trace::Table function_table(const CallGraph& graph) {
  trace::Table table{
      "function",
      graph.is_in_kernel ? "Kernel functions" : "Functions",
      {{"name", frame, Role::key, "", "function"},
       {"calls", count, Role::sum, "", "weft_function_calls_total", "Calls of a function."},
       {"self_ns", duration, Role::sum, "", "weft_function_self_seconds_total", "Time in a function itself."},
       {"total_ns", duration, Role::sum, "", "weft_function_seconds_total",
        "Time in a function and its callees."},
       {"exact", plain, Role::detail, "", "weft_function_exact",
        "1 if a function's calls are the source's; else 0, with the reason."},
       {"address", address},
       {"", plain, Role::key, "", "module"},
       {"", address, Role::key, "", "address"}}};
  const auto stacks = std::make_shared<trace::Stacks>();
  for (const CalledFunction& it : graph.functions) {
    const std::string module(outputs::file_name(it.module));
    const trace::StackId id = stacks->add_frame({.functions = {it.name},
                                                 .module = module,
                                                 .lines = {{it.file, it.line}},
                                                 .file_address = it.address,
                                                 .code = {it.address, it.address + it.size},
                                                 .path = it.module,
                                                 .build_id = it.build_id});
    // The address keeps namesakes apart in metrics. The kernel's are a secret, but for their place in a page.
    table.rows.push_back(
        {{id, 0, 0, 0, trace::Doubts{it.doubt ? std::vector{*it.doubt} : std::vector<Error>()},
          it.address.value, module, graph.is_in_kernel ? it.address.value % kPageSize : it.address.value}});
  }
  table.stacks = stacks;
  table.tolerates_filters = true;
  return table;
}

trace::Table closing_table(const CallGraph& graph) {
  uint64_t calls = 0;
  for (const CallArc& arc : graph.arcs) calls += arc.calls;
  const CallDoubts& it = graph.doubts;
  return {.name = "calls",
          .columns = {{"side"},
                      {"calls", count},
                      {"overhead_ns", duration},
                      {"unwound", count},
                      {"entry_not_seen", count},
                      {"cut_at_tail_call", count},
                      {"too_deep", count},
                      {"caller_not_kept", count}},
          .rows = {{{graph.is_in_kernel ? "kernel" : "user", calls, graph.overhead_ns, it.unwound,
                     it.entry_not_seen, it.cut_at_tail_call, it.too_deep, it.caller_not_kept}}},
          .is_closing = true};
}

}  // namespace

void add_tables(trace::TableList& tables, const CallGraph& graph) {
  trace::Table functions = function_table(graph);
  trace::Table arcs{
      .name = "call_arc",
      .columns = {{"", frame, Role::key},
                  {.type = count, .role = Role::sum, .measure = "calls"},
                  {.type = duration, .role = Role::sum, .measure = "time"},
                  {.name = "total_ns", .type = duration, .role = Role::sum, .in_json = trace::InJson::never},
                  {"", caller, Role::key}},
      .stacks = functions.stacks,
      .tolerates_filters = true,
      .main_measure = "time"};
  for (const CallArc& arc : graph.arcs) {
    arcs.rows.push_back({{trace::StackId(arc.callee), arc.calls, arc.self_ns, arc.total_ns,
                          arc.caller ? trace::Cell(trace::StackId(*arc.caller)) : trace::Cell()}});
    functions.merge(functions.rows[arc.callee], arcs.rows.back());
  }
  functions.sort_by(kSelf);
  add_table(tables, std::move(functions));
  add_table(tables, std::move(arcs));
  add_table(tables, closing_table(graph));
}

std::optional<trace::TableList> upgrade(std::string_view /*subcommand*/,
                                        std::span<const trace::OldTotals> old) {
  std::map<bool, CallGraph> latest;
  for (const trace::OldTotals& message : old) {
    const std::optional<CallGraph> graph = trace::read_old_totals<CallGraph>(message);
    const auto is_whole = [&](const CallArc& arc) {
      return std::max(arc.callee, arc.caller.value_or(0)) < graph->functions.size();
    };
    if (!graph || !std::ranges::all_of(graph->arcs, is_whole)) return std::nullopt;
    latest[graph->is_in_kernel] = *graph;
  }
  trace::TableList tables;
  for (const auto& [side, graph] : latest) add_tables(tables, graph);
  return tables;
}

}  // namespace weft::calls

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <span>

#include "analysis/call_table.h"
#include "outputs/call_lines.h"
#include "outputs/escape.h"
#include "outputs/spelling.h"

namespace weft::outputs {
namespace {

using analysis::CallNeighbour;
using analysis::CallRow;

constexpr size_t kFunctionsListed = 40;
constexpr size_t kFunctionsWithNeighbours = 10;
constexpr size_t kNeighboursListed = 8;

std::string call_time(uint64_t nanoseconds) {
  std::string text;
  append_duration(text, nanoseconds);
  return nanoseconds == 0 ? "-" : text;
}

analysis::CallTally sum_of_arcs(const trace::CallGraph& graph) {
  analysis::CallTally sum;
  for (const trace::CallArc& arc : graph.arcs) {
    sum.calls += arc.calls;
    sum.self_ns += arc.self_ns;
  }
  return sum;
}

uint64_t to_two_digits(uint64_t number) {
  uint64_t unit = 1;
  while (number / unit >= 100) unit *= 10;
  return number / unit * unit;
}

double percent_of(uint64_t part, uint64_t whole) {
  return 100 * static_cast<double>(part) / static_cast<double>(std::max<uint64_t>(whole, 1));
}

class CallTables {
 public:
  CallTables(std::string& out, const trace::CallGraph& graph)
      : out_(out), graph_(graph), rows_(analysis::call_rows(graph)), sum_(sum_of_arcs(graph)) {
    for (const trace::CalledFunction& function : graph.functions) {
      has_modules_ |= function.module != graph.functions.front().module;
      namesakes_[{function.module, function.name}]++;
    }
    count_width_ = std::max<size_t>(fmt::formatted_size("{}", sum_.calls), std::string_view("CALLS").size());
  }

  void append_functions() {
    out_ += fmt::format("{:>9}  {:>6}  {:>9}  {:>{}}  {:>9}  {}\n", "SELF", "SHARE", "TOTAL", "CALLS",
                        count_width_, "PER CALL", graph_.is_in_kernel ? "KERNEL FUNCTION" : "FUNCTION");
    for (const auto& [function, tally, callers, callees] : first_rows(kFunctionsListed)) {
      out_ += fmt::format("{:>9}  {:>5.1f}%  {:>9}  {:>{}}  {:>9}  {}\n", call_time(tally.self_ns),
                          percent_of(tally.self_ns, sum_.self_ns), call_time(tally.total_ns), tally.calls,
                          count_width_, call_time(tally.calls != 0 ? tally.total_ns / tally.calls : 0),
                          label(*function) + (function->doubt ? " (not exact)" : ""));
    }
    if (rows_.size() <= kFunctionsListed) return;
    out_ += fmt::format("  and {}: --json shows all\n",
                        counted(rows_.size() - kFunctionsListed, "more function"));
  }

  void append_neighbours() {
    std::string titles = fmt::format("\n{:<17}  {:>9}  {:>{}}", "CALL GRAPH", "TOTAL", "CALLS", count_width_);
    for (const CallRow& row : first_rows(kFunctionsWithNeighbours)) {
      if (row.callers.empty() && row.callees.empty()) continue;
      out_ += std::exchange(titles, "") + '\n' + label(*row.function) + '\n';
      append_list("called by", row.callers);
      append_list("calls", row.callees);
    }
  }

 private:
  [[nodiscard]] std::span<const CallRow> first_rows(size_t count) const {
    return std::span(rows_).first(std::min(rows_.size(), count));
  }

  [[nodiscard]] std::string label(const trace::CalledFunction& function) const {
    std::string text = function.name;
    if (has_modules_) text = fmt::format("{}!{}", analysis::module_name_of(function), text);
    if (namesakes_.at({function.module, function.name}) > 1) {
      text +=
          function.file.empty()
              ? fmt::format(" at {:#x}", function.address.value)
              : fmt::format(" at {}:{}", function.file.substr(function.file.rfind('/') + 1), function.line);
    }
    return escape_for_terminal(text);
  }

  void append_list(std::string_view heading, std::span<const CallNeighbour> neighbours) {
    for (const auto& [function, tally] : neighbours.first(std::min(neighbours.size(), kNeighboursListed))) {
      out_ += fmt::format("  {:<15}  {:>9}  {:>{}}  {}\n", std::exchange(heading, ""),
                          call_time(tally.total_ns), tally.calls, count_width_, label(*function));
    }
    if (neighbours.size() <= kNeighboursListed) return;
    out_ += fmt::format("{:{}}and {} more\n", "", 32 + count_width_, neighbours.size() - kNeighboursListed);
  }

  std::string& out_;
  const trace::CallGraph& graph_;
  std::vector<CallRow> rows_;
  analysis::CallTally sum_;
  std::map<std::pair<std::string_view, std::string_view>, size_t> namesakes_;
  bool has_modules_ = false;
  size_t count_width_ = 0;
};

}  // namespace

void append_called_functions(std::string& out, std::span<const trace::CallGraph> graphs, Format format) {
  bool is_first = true;
  for (const trace::CallGraph& graph : graphs) {
    if (format == Format::json) {
      append_json_functions(out, graph);
    } else if (!graph.arcs.empty()) {
      if (!std::exchange(is_first, false)) out += '\n';
      CallTables tables(out, graph);
      tables.append_functions();
      tables.append_neighbours();
    }
  }
}

void append_call_summary(std::string& out, const trace::CallGraph& graph, Format format) {
  if (format == Format::json) return append_json_call_summary(out, graph);
  const analysis::CallTally sum = sum_of_arcs(graph);
  out += fmt::format("weft: {} of {}", counted(sum.calls, "call"),
                     counted(graph.functions.size(), graph.is_in_kernel ? "kernel function" : "function"));
  if (graph.overhead_ns.value_or(0) != 0) {
    out += fmt::format("; the times include about {} of weft's own ({:.1f}%), {} a call",
                       call_time(to_two_digits(*graph.overhead_ns)),
                       std::min(percent_of(*graph.overhead_ns, sum.self_ns), 100.0),
                       call_time(*graph.overhead_ns / std::max<uint64_t>(sum.calls, 1)));
  }
  out += '\n';
  const auto add = [&](uint64_t count, std::string_view noun, std::string_view words) {
    if (count != 0) out += fmt::format("weft:   {} {}\n", counted(count, noun), words);
  };
  const trace::CallDoubts& doubts = graph.doubts;
  add(doubts.unwound, "call",
      graph.is_in_kernel ? "not timed, whose return the kernel missed"
                         : "left without a return, as by an exception or a longjmp");
  add(doubts.entry_not_seen, "return", "not counted or timed, whose call was not seen");
  add(doubts.cut_at_tail_call, "call", "timed only up to a tail call, whose return could not be probed");
  add(doubts.too_deep, "call", "too deep to be timed, whose time is the caller's");
  add(doubts.caller_not_kept, "call", "without a caller, for which there was no room");
}

}  // namespace weft::outputs

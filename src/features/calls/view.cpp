#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "features/calls/call_graph.h"
#include "outputs/escape.h"
#include "outputs/spelling.h"
#include "outputs/table_text.h"

namespace weft::calls {
namespace {

using outputs::counted;
using outputs::duration_or_dash;
using trace::Row;
using trace::Table;

constexpr size_t kFunctionsWithNeighbours = 10;
constexpr size_t kNeighboursListed = 8;

// User code, or the kernel.
struct Side {
  const Table& functions;
  const Table& arcs;
  const Row& closing;

  [[nodiscard]] bool is_in_kernel() const { return closing[kSide].text() == "kernel"; }
  [[nodiscard]] double percent_of(uint64_t nanoseconds) const {
    uint64_t whole = 0;
    for (const Row& row : functions.rows) whole += row[kSelf].count();
    return 100 * static_cast<double>(nanoseconds) / static_cast<double>(std::max<uint64_t>(whole, 1));
  }
};

std::vector<Side> sides_in(const trace::TableList& tables) {
  std::vector<Side> sides;
  for (size_t first = 0; first + 2 < tables.size(); first++) {
    if (tables[first]->name == "function" && !tables[first + 2]->rows.empty())
      sides.push_back({*tables[first], *tables[first + 1], tables[first + 2]->rows.front()});
  }
  return sides;
}

std::optional<trace::StackId> function_in(const trace::Cell& cell) {
  const auto* id = cell.get<trace::StackId>();
  return id != nullptr ? std::optional(*id) : std::nullopt;
}

uint64_t to_two_digits(uint64_t number) {
  uint64_t unit = 1;
  while (number / unit >= 100) unit *= 10;
  return number / unit * unit;
}

// Namesakes share a key.
void add_neighbours(Table& functions, const Table& arcs) {
  using Sums = std::map<std::string, uint64_t>;
  std::map<std::optional<trace::StackId>, std::array<Sums, 3>> all;
  for (const Row& arc : arcs.rows) {
    const trace::Symbol* caller = arcs.symbol_in(arc[kCaller]);
    const trace::Symbol* callee = arcs.symbol_in(arc[kFunction]);
    if (caller == nullptr || callee == nullptr) continue;
    all[function_in(arc[kFunction])][0][caller->functions.front()] += arc[kCalls].count();
    all[function_in(arc[kCaller])][1][callee->functions.front()] += arc[kCalls].count();
    all[function_in(arc[kFunction])][2][caller->functions.front()] += arc[kTotal].count();
  }
  functions.columns.insert(
      functions.columns.end(),
      {{"callers", trace::ColumnType::count}, {"callees", trace::ColumnType::count}, {"total_ns_by_caller"}});
  for (Row& row : functions.rows) {
    for (const Sums& sums : all[function_in(row[kFunction])])
      row.cells.emplace_back(trace::CountsByName(sums.begin(), sums.end()));
  }
}

class SideText {
 public:
  SideText(std::string& out, const Side& side, size_t most_rows)
      : out_(out),
        side_(side),
        most_rows_(most_rows),
        count_width_(std::max<size_t>(fmt::formatted_size("{}", side.closing[kAllCalls].count()),
                                      std::string_view("CALLS").size())) {
    for (const trace::Symbol& function : side.functions.stacks->symbols) {
      has_modules_ |= function.path != side.functions.stacks->symbols.front().path;
      namesakes_[{function.path, function.functions.front()}]++;
    }
  }

  void append_functions() {
    out_ += fmt::format("{:>9}  {:>6}  {:>9}  {:>{}}  {:>9}  {}\n", "SELF", "SHARE", "TOTAL", "CALLS",
                        count_width_, "PER CALL", side_.is_in_kernel() ? "KERNEL FUNCTION" : "FUNCTION");
    for (const Row& row : first_rows(most_rows_)) {
      const auto [calls, self, total] =
          std::array{row[kCalls].count(), row[kSelf].count(), row[kTotal].count()};
      const std::string doubt = row[kDoubt].get<trace::Doubts>() != nullptr
                                    ? outputs::cell_text(side_.functions, kDoubt, row[kDoubt])
                                    : "";
      out_ += fmt::format("{:>9}  {:>5.1f}%  {:>9}  {:>{}}  {:>9}  {}{}{}\n", duration_or_dash(self),
                          side_.percent_of(self), duration_or_dash(total), calls, count_width_,
                          duration_or_dash(calls != 0 ? total / calls : 0), label(row[kFunction]),
                          doubt.empty() ? "" : " ", doubt);
    }
    if (const size_t hidden = side_.functions.rows.size() - first_rows(most_rows_).size())
      out_ += fmt::format("  and {}: --json shows all\n", counted(hidden, "more function"));
  }

  void append_neighbours() {
    std::string titles = fmt::format("\n{:<17}  {:>9}  {:>{}}", "CALL GRAPH", "TOTAL", "CALLS", count_width_);
    for (const Row& row : first_rows(std::min(most_rows_, kFunctionsWithNeighbours))) {
      const std::string lists =
          list("called by", row, kFunction, kCaller) + list("calls", row, kCaller, kFunction);
      if (!lists.empty()) out_ += std::exchange(titles, "") + '\n' + label(row[kFunction]) + '\n' + lists;
    }
  }

 private:
  [[nodiscard]] std::span<const Row> first_rows(size_t count) const {
    return std::span(side_.functions.rows).first(std::min(side_.functions.rows.size(), count));
  }

  std::string label(const trace::Cell& cell) {
    const auto id = function_in(cell);
    const trace::Symbol* function = id && static_cast<size_t>(*id) < side_.functions.stacks->stacks.size()
                                        ? side_.functions.symbol_in(cell)
                                        : nullptr;
    if (function == nullptr) return "";
    std::string text = (has_modules_ ? function->module + '!' : "") + function->functions.front();
    if (namesakes_[{function->path, function->functions.front()}] > 1) {
      text += " at " + (outputs::line_of(*function) != nullptr
                            ? outputs::place_of(*function)
                            : fmt::format("{:#x}", function->file_address.value));
    }
    return outputs::function_text(text);
  }

  // The arcs that have the function at their `own` end.
  std::string list(std::string_view heading, const Row& function, CallColumn own, CallColumn other) {
    std::vector<const Row*> arcs;
    for (const Row& arc : side_.arcs.rows) {
      if (function_in(arc[own]) == function_in(function[kFunction]) && !arc[other].is_empty())
        arcs.push_back(&arc);
    }
    std::ranges::stable_sort(arcs, std::greater(), [](const Row* it) {
      return std::pair((*it)[kTotal].count(), (*it)[kCalls].count());
    });
    std::string text;
    for (const Row* arc : std::span(arcs).first(std::min(arcs.size(), kNeighboursListed))) {
      text += fmt::format("  {:<15}  {:>9}  {:>{}}  {}\n", std::exchange(heading, ""),
                          duration_or_dash((*arc)[kTotal].count()), (*arc)[kCalls].count(), count_width_,
                          label((*arc)[other]));
    }
    if (arcs.size() > kNeighboursListed)
      text += fmt::format("{:{}}and {} more\n", "", 32 + count_width_, arcs.size() - kNeighboursListed);
    return text;
  }

  std::string& out_;
  const Side& side_;
  size_t most_rows_;
  size_t count_width_;
  std::map<std::pair<std::string_view, std::string_view>, size_t> namesakes_;
  bool has_modules_ = false;
};

void append_side_closing(std::string& out, const Side& side) {
  const uint64_t calls = side.closing[kAllCalls].count();
  out +=
      fmt::format("weft: {} of {}", counted(calls, "call"),
                  counted(side.functions.rows.size(), side.is_in_kernel() ? "kernel function" : "function"));
  if (const uint64_t overhead = side.closing[kOverhead].count()) {
    out += fmt::format("; the times include about {} of weft's own ({:.1f}%), {} a call",
                       duration_or_dash(to_two_digits(overhead)), std::min(side.percent_of(overhead), 100.0),
                       duration_or_dash(overhead / std::max<uint64_t>(calls, 1)));
  }
  out += '\n';
  const auto add = [&](ClosingColumn column, std::string_view noun, std::string_view words) {
    if (const uint64_t count = side.closing[column].count())
      out += fmt::format("weft:   {} {}\n", counted(count, noun), words);
  };
  add(kUnwound, "call",
      side.is_in_kernel() ? "not timed, whose return the kernel missed"
                          : "left without a return, as by an exception or a longjmp");
  add(kEntryNotSeen, "return", "not counted or timed, whose call was not seen");
  add(kCutAtTailCall, "call", "timed only up to a tail call, whose return could not be probed");
  add(kTooDeep, "call", "too deep to be timed, whose time is the caller's");
  add(kCallerNotKept, "call", "without a caller, for which there was no room");
}

class CallsView final : public outputs::View {
 public:
  void derive(trace::TableList& tables, outputs::Uses uses) override {
    for (size_t first = 0; uses.lines && first + 1 < tables.size(); first++) {
      if (tables[first]->name != "function") continue;
      const auto functions = std::make_shared<Table>(*tables[first]);
      add_neighbours(*functions, *tables[first + 1]);
      tables[first] = functions;
    }
  }

  bool append_event(const outputs::EventOutput& output, const analysis::Occurrence& it) override {
    if (it.schema.kind != trace::SchemaKind::call || output.json == nullptr || it.schema.fields.empty())
      return false;
    const analysis::SlotValue duration = analysis::read_slot(it.schema.fields.front().slot, it.event.record);
    outputs::JsonWriter& json = output.json->open_line("call");
    json.member("time_ns", it.event.time_ns).member("pid", it.event.pid).member("tid", it.event.tid);
    json.member("name", it.schema.function).member("module", it.schema.name);
    json.member("duration_ns", read_at<uint64_t>(duration.bytes, 0).value_or(0)).close_line(output.out);
    return true;
  }

  void append_tables(std::string& out, const trace::TableList& tables) const override {
    for (const Side& side : sides_in(tables)) {
      if (side.arcs.rows.empty()) continue;
      SideText text(out += out.empty() ? "" : "\n", side, most_rows(outputs::kMostRowsInText));
      text.append_functions();
      text.append_neighbours();
    }
  }

  void append_closing(std::string& out, const trace::TableList& tables) const override {
    for (const Side& side : sides_in(tables)) append_side_closing(out, side);
  }

  [[nodiscard]] outputs::ProbeLine line_for(const trace::Probe& probe,
                                            const trace::ProbeTotals& totals) const override {
    const bool only_counts_calls = probe.text == probe.location &&
                                   totals.events + totals.overwritten + totals.lost() + totals.faults == 0;
    return only_counts_calls ? outputs::ProbeLine::only_sites : outputs::ProbeLine::whole;
  }
};

}  // namespace

std::unique_ptr<outputs::View> make_view() { return std::make_unique<CallsView>(); }

}  // namespace weft::calls

#include "features/stacks/thread_table.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "analysis/symbol_names.h"
#include "outputs/escape.h"
#include "syscalls/table.h"

namespace weft::thread_stacks {
namespace {

using threads::Look;
using threads::Wait;
using trace::Cell;
using trace::InJson;

// Those that are named in JSON.
constexpr auto kKindsWithObjects = static_cast<size_t>(Wait::Kind::descriptors) + 1;

std::vector<trace::Column> thread_columns(const Request& request) {
  using enum trace::ColumnType;
  using trace::Role;
  const auto nested = [](std::string name, std::string title = "") {
    return trace::Column{.name = std::move(name), .title = std::move(title), .in_json = InJson::nested};
  };
  std::vector<trace::Column> columns = {
      {"pid"},
      {"tid", thread, Role::key},
      {.name = "name", .role = Role::key, .measure = "thread"},
      {"state"},
      {"syscall"},
      {"frames", stack, Role::key},
      {.name = "threads", .type = count, .role = Role::sum, .measure = "threads", .in_json = InJson::never},
      {"deadlocked"},
      {},
      {},
      {.name = "waits for", .title = "WAITS FOR", .in_json = InJson::never},
      {},
      nested("waits_for.holder"),
      nested("waits_for.holder_ended")};
  for (size_t kind = 0; kind < kKindsWithObjects; kind++)
    columns.push_back(nested(fmt::format("waits_for.{}", name_of(static_cast<Wait::Kind>(kind)))));
  for (const std::string& it : request.expressions) columns.push_back(nested("values." + it, it));
  for (const std::string& it : request.expressions) columns.push_back(nested("missing." + it));
  columns.push_back({.name = "truncated", .in_json = InJson::if_known});
  return columns;
}

std::string wait_text(const Wait& wait) {
  std::string text = wait.text();
  if (wait.kind != Wait::Kind::lock && wait.kind != Wait::Kind::file_lock) return text;
  if (wait.holder)
    text +=
        fmt::format(", held by {} {}", wait.kind == Wait::Kind::lock ? "thread" : "process", *wait.holder);
  if (wait.has_holder_ended) text += wait.holder ? ", which has ended" : ", held by a thread that has ended";
  return text;
}

void add_wait(std::vector<Cell>& cells, const std::optional<Wait>& wait) {
  cells.insert(cells.end(),
               {wait ? Cell(wait->holder) : Cell(), wait && wait->has_holder_ended ? Cell(true) : Cell()});
  cells.resize(cells.size() + kKindsWithObjects);
  if (!wait || static_cast<size_t>(wait->kind) >= kKindsWithObjects) return;
  const bool is_task = wait->kind == Wait::Kind::thread || wait->kind == Wait::Kind::child;
  cells[cells.size() - kKindsWithObjects + static_cast<size_t>(wait->kind)] =
      wait->kind == Wait::Kind::descriptors ? Cell(wait->objects)
      : is_task && wait->holder             ? Cell(*wait->holder)
                                            : Cell(wait->objects.front());
}

void add_values(std::vector<Cell>& cells, const ThreadNow& thread, const Request& request) {
  trace::Names texts;
  trace::Names cut;
  std::vector<CollectedValue> values = thread.values;
  values.resize(request.expressions.size(), {.text = "<not in scope>", .missing = "not in scope"});
  for (size_t index = 0; index < values.size(); index++) {
    cells.push_back(values[index].value);
    texts.push_back(request.expressions[index] + " = " + values[index].text);
    if (values[index].is_cut) cut.push_back(request.expressions[index]);
  }
  for (const CollectedValue& it : values) cells.push_back(it.missing.empty() ? Cell() : Cell(it.missing));
  cells.push_back(cut.empty() ? Cell() : Cell(cut));
  cells[kValuesText] = texts;
}

// Frames on the same lines are equal, in whichever process.
class StackMaker {
 public:
  trace::StackId add(const Look& look, threads::LiveCode& code) {
    trace::Stacks::Stack stack{.is_cut = look.stack.is_cut};
    for (const uint64_t address : look.stack.frames) {
      const auto [known, is_new] = by_address_.try_emplace({look.pid, address});
      if (is_new) {
        trace::Symbol symbol = code.describe(address);
        const auto [same, is_first] = by_line_.try_emplace(analysis::line_identity(symbol));
        if (is_first) same->second = stacks->add(std::move(symbol));
        known->second = same->second;
      }
      stack.symbols.push_back(known->second);
    }
    return stacks->intern(stack);
  }

  std::shared_ptr<trace::Stacks> stacks = std::make_shared<trace::Stacks>();

 private:
  std::map<std::pair<pid_t, uint64_t>, uint32_t> by_address_;
  std::map<std::string, uint32_t> by_line_;
};

void sort_by_interest(std::vector<ThreadNow>& all) {
  const auto wants_lock = [](const ThreadNow& it) {
    return it.wait && (it.wait->kind == Wait::Kind::lock || it.wait->kind == Wait::Kind::file_lock);
  };
  std::set<pid_t> holders;
  for (const ThreadNow& it : all) {
    if (wants_lock(it) && it.wait->holder) holders.insert(*it.wait->holder);
  }
  std::ranges::stable_sort(all, {}, [&](const ThreadNow& it) {
    return std::tuple(it.cycle == 0, it.cycle, !holders.contains(it.look.tid), !wants_lock(it),
                      it.look.state != Look::State::running);
  });
}

}  // namespace

trace::Table thread_table(std::vector<ThreadNow> all, const Request& request, threads::Reader& reader) {
  constexpr std::string_view kStates[] = {"running", "blocked", "stopped"};
  StackMaker stacks;
  trace::Table table{"thread_stack", "Threads", thread_columns(request), {}, stacks.stacks};
  sort_by_interest(all);
  for (const ThreadNow& it : all) {
    const Look& look = it.look;
    const syscalls::Signature* call =
        look.call ? syscalls::signature_of(static_cast<uint32_t>(look.call->number)) : nullptr;
    std::vector<Cell> cells = {look.pid,
                               look.tid,
                               look.name,
                               kStates[static_cast<size_t>(look.state)],
                               call != nullptr ? Cell(call->name) : Cell(),
                               stacks.add(look, reader.code_of(look.pid)),
                               1,
                               it.cycle != 0,
                               it.cycle,
                               it.wait ? Cell(name_of(it.wait->kind)) : Cell(),
                               it.wait ? Cell(wait_text(*it.wait)) : Cell(),
                               Cell()};
    add_wait(cells, it.wait);
    add_values(cells, it, request);
    table.rows.push_back({std::move(cells)});
  }
  return table;
}

}  // namespace weft::thread_stacks

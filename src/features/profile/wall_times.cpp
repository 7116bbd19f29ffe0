#include "features/profile/wall_times.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "features/profile/sampled_code.h"
#include "features/profile/wall_sampler.h"
#include "outputs/frames.h"
#include "outputs/spelling.h"
#include "outputs/table_text.h"

namespace weft::profiling {
namespace {

constexpr std::string_view kOnCpu = "on a CPU";

std::string cause_in(const trace::Stacks& stacks, trace::StackId id) {
  const std::vector<uint32_t>& symbols = stacks[id].symbols;
  const trace::Symbol* innermost = symbols.empty() ? nullptr : &stacks.symbols[symbols.front()];
  if (innermost == nullptr || innermost->module != kWaitModule || innermost->functions.front().size() < 2)
    return std::string(kOnCpu);
  const std::string cause = innermost->functions.front().substr(1, innermost->functions.front().size() - 2);
  return cause == kUnreadCause ? std::string(kOnCpu) : cause;
}

// `share` is of a thread's time, and it is that thread's longest wait. It is that of `threads` in all.
bool is_wait_for_work(std::string_view cause, double share, size_t threads) {
  using Kind = threads::Wait::Kind;
  const auto is = [&](std::initializer_list<Kind> kinds) {
    return std::ranges::any_of(kinds,
                               [&](Kind it) { return name_of(it) == cause.substr(0, cause.find(' ')); });
  };
  if (is({Kind::connection, Kind::descriptors, Kind::signal, Kind::thread})) return true;
  if (is({Kind::condition, Kind::semaphore, Kind::futex})) return threads > 1 || share > 0.99;
  return is({Kind::sleep, Kind::socket, Kind::pipe, Kind::child, Kind::file, Kind::call}) && share > 0.99;
}

class Places {
 public:
  void add(int32_t tid, const std::string& cause, const outputs::NamedFrame& frame, uint64_t samples,
           uint64_t nanoseconds) {
    // Time on a CPU is spread over a function's lines.
    const bool is_wait = cause != kOnCpu && cause != kQueuedCause;
    Sum& sum = sums_[{cause, frame.function, is_wait ? frame.place : ""}];
    sum.samples += samples;
    sum.nanoseconds += nanoseconds;
    sum.threads.insert(tid);
    sum.by_place[frame.place] += nanoseconds;
    whole_ += nanoseconds;
  }

  [[nodiscard]] trace::Table table(std::string name, std::string title) const {
    using enum trace::ColumnType;
    using trace::Role;
    trace::Table table{
        std::move(name),
        std::move(title),
        {{.name = "share", .type = percent, .title = "SHARE", .in_json = trace::InJson::never},
         {.name = "weight", .type = duration, .role = Role::sum, .title = "TIME", .samples = "samples"},
         {"threads", count, Role::detail, "THREADS"},
         {.name = "samples", .type = count, .role = Role::sum, .samples = "samples"},
         {"cause", plain, Role::key, "CAUSE"},
         {"place", place, Role::detail, "LINE"},
         {"function", plain, Role::key, "FUNCTION"}}};
    for (const auto& [key, sum] : sums_) {
      const auto heaviest =
          std::ranges::max_element(sum.by_place, {}, [](const auto& it) { return it.second; });
      table.rows.push_back(
          {{100 * static_cast<double>(sum.nanoseconds) / static_cast<double>(std::max<uint64_t>(whole_, 1)),
            sum.nanoseconds, sum.threads.size(), sum.samples, key[0], heaviest->first, key[1]}});
    }
    table.sort_by(1);
    return table;
  }

 private:
  struct Sum {
    uint64_t samples = 0;
    uint64_t nanoseconds = 0;
    std::set<int32_t> threads;
    std::map<std::string, uint64_t> by_place;
  };

  std::map<std::array<std::string, 3>, Sum> sums_;
  uint64_t whole_ = 0;
};

trace::Table empty_thread_times() {
  using enum trace::ColumnType;
  using trace::Role;
  return {"thread_time",
          "",
          {{"wall_ns", duration, Role::detail, "TIME"},
           {"running_ns", duration, Role::detail, "ON A CPU"},
           {"queued_ns", duration, Role::detail, "QUEUED"},
           {"blocked_ns", duration, Role::detail, "BLOCKED"},
           {"idle_ns", duration, Role::detail, "IDLE"},
           {"tid", thread, Role::key, "THREAD"},
           {"name", plain, Role::key, "NAME"}}};
}

}  // namespace

void WallTimes::add(int32_t tid, const std::string& name, trace::StackId stack, uint64_t samples,
                    uint64_t nanoseconds) {
  Thread& thread = threads_[tid];
  thread.name = name;
  thread.stacks[stack].samples += samples;
  thread.stacks[stack].nanoseconds += nanoseconds;
}

trace::Table WallTimes::add_tables(trace::TableList& tables, const trace::Table& samples) const {
  const trace::Stacks& stacks = *samples.stacks;
  std::map<int32_t, trace::StackId> longest_waits;
  std::map<trace::StackId, size_t> waiters;
  for (const auto& [tid, thread] : threads_) {
    const auto longest = std::ranges::max_element(thread.stacks, {}, [&](const auto& it) {
      const std::string cause = cause_in(stacks, it.first);
      return cause == kOnCpu || cause == kQueuedCause ? 0 : it.second.nanoseconds;
    });
    waiters[longest_waits[tid] = longest->first]++;
  }
  Places busy;
  Places idle;
  trace::Table times = empty_thread_times();
  trace::Table busy_samples{.columns = samples.columns, .stacks = samples.stacks, .is_sampled = true};
  for (const auto& [tid, thread] : threads_) {
    uint64_t whole = 0;
    for (const auto& [stack, share] : thread.stacks) whole += share.nanoseconds;
    std::array<uint64_t, 4> parts{};
    for (const auto& [stack, share] : thread.stacks) {
      const std::string cause = cause_in(stacks, stack);
      const bool is_idle =
          stack == longest_waits[tid] &&
          is_wait_for_work(cause, static_cast<double>(share.nanoseconds) / static_cast<double>(whole),
                           waiters[stack]);
      (is_idle ? idle : busy)
          .add(tid, cause, outputs::own_frame_of(stacks, stack), share.samples, share.nanoseconds);
      parts.at(cause == kOnCpu ? 0 : cause == kQueuedCause ? 1 : is_idle ? 3 : 2) += share.nanoseconds;
      if (!is_idle) busy_samples.rows.push_back({{stack, thread.name, share.samples, share.nanoseconds}});
    }
    times.rows.push_back({{whole, parts[0], parts[1], parts[2], parts[3], tid, thread.name}});
  }
  std::ranges::stable_sort(times.rows, std::greater(),
                           [](const trace::Row& row) { return row[0].count() - row[4].count(); });
  add_table(tables, busy.table("wall_time", "Where the time goes"));
  add_table(tables, idle.table("idle_time", "Waits that seem to be for work"));
  add_table(tables, std::move(times));
  return busy_samples;
}

void append_wall_text(std::string& out, const trace::TableList& tables, const outputs::View& view) {
  for (const auto& [name, usual] : {std::pair("wall_time", 15U), {"idle_time", 6U}, {"thread_time", 8U}}) {
    const trace::Table& table = *tables_named(tables, name).back();
    if (table.rows.empty()) continue;
    const size_t shown = std::min(table.rows.size(), view.most_rows(usual));
    out += (out.empty() ? "" : "\n") + (table.title.empty() ? "" : table.title + '\n');
    outputs::append_table_rows(out, table, shown);
    outputs::append_table_end(out, table, table.rows.size() - shown);
  }
}

}  // namespace weft::profiling

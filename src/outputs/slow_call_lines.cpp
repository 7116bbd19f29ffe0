#include "outputs/slow_call_lines.h"

#include <fmt/format.h>

#include <array>

#include "outputs/escape.h"
#include "outputs/spelling.h"

namespace weft::outputs {
namespace {

using analysis::SlowCall;
using analysis::TimePart;
using analysis::TimeUse;

constexpr size_t kMostSplitRows = 8;

std::string_view name_of_use(TimeUse use) {
  static constexpr std::array<std::string_view, 5> kNames = {"cpu", "syscall", "blocked", "runnable",
                                                             "unknown"};
  return kNames.at(static_cast<size_t>(use));
}

std::string words_for(const TimePart& part) {
  switch (part.use) {
    case TimeUse::cpu:
      return "on the CPU";
    case TimeUse::system_call:
      return "in the system call " + part.where;
    case TimeUse::runnable:
      return "waiting for a CPU, " + (part.where == "woken" ? "after a wake-up" : part.where);
    case TimeUse::blocked: {
      std::string words = part.where == "traced"
                              ? "held by weft"
                              : "blocked" + (part.where.empty() ? "" : " in " + part.where);
      if (part.waker.empty() || part.where == "traced") return words;
      words += ", woken by " + part.waker;
      return part.waking_thread.tid != 0 ? fmt::format("{} (thread {})", words, part.waking_thread.tid)
                                         : words;
    }
    default:
      return part.where.empty() ? "on or off the CPU: recording with -k sched,syscalls tells which"
                                : "not known: " + part.where;
  }
}

std::string duration_text(uint64_t duration_ns) {
  std::string text;
  append_duration(text, duration_ns);
  return text;
}

struct SplitRow {
  uint64_t duration_ns;
  uint64_t times;
  std::string words;
};

void append_split(std::string& out, std::string_view title, std::vector<SplitRow> rows, uint64_t whole_ns) {
  std::ranges::stable_sort(rows, std::greater(), &SplitRow::duration_ns);
  if (rows.size() > kMostSplitRows) {
    SplitRow others{0, 0, fmt::format("{} others", rows.size() - kMostSplitRows + 1)};
    for (; rows.size() >= kMostSplitRows; rows.pop_back()) others.duration_ns += rows.back().duration_ns;
    rows.push_back(std::move(others));
  }
  for (const SplitRow& row : rows) {
    const double share =
        static_cast<double>(row.duration_ns) / static_cast<double>(std::max<uint64_t>(whole_ns, 1));
    out += fmt::format("   {:<8}{:>9} {:5.1f}%  {}{}\n", std::exchange(title, ""),
                       duration_text(row.duration_ns), 100 * share, escape_for_terminal(row.words),
                       row.times > 1 ? fmt::format(" ({} times)", row.times) : "");
  }
}

std::string slow_call_as_text(const SlowCall& call, size_t rank, uint64_t start_ns) {
  const double seconds = static_cast<double>(static_cast<int64_t>(call.begin_ns() - start_ns)) / kNsPerSecond;
  std::string out =
      fmt::format("{}{}. {} took {}, from {:.6f} s, in thread {}\n", rank == 1 ? "" : "\n", rank,
                  escape_for_terminal(call.name), duration_text(call.duration_ns), seconds, call.thread.tid);
  if (!call.values.empty()) out += "   " + call.values + "\n";
  std::vector<SplitRow> rows;
  rows.reserve(call.parts.size());
  for (const TimePart& part : call.parts) rows.push_back({part.duration_ns, part.times, words_for(part)});
  append_split(out, "cause", rows, call.duration_ns);
  if (call.callees.empty()) return out;
  rows = {{call.self_ns, 0, "itself, and what was not timed"}};
  for (const analysis::CalleeTime& callee : call.callees)
    rows.push_back({callee.duration_ns, callee.calls, callee.name});
  append_split(out, "callee", rows, call.duration_ns);
  return out + (call.callees_are_approximate
                    ? "   It has too many calls to tell exactly which are its own callees.\n"
                    : "");
}

std::string part_as_json(const TimePart& part) {
  const auto or_null = [](const std::string& text) { return text.empty() ? "null" : json_string(text); };
  const std::string thread = part.waking_thread.tid != 0 ? std::to_string(part.waking_thread.tid) : "null";
  return fmt::format(
      R"({{"kind":"{}","ns":{},"times":{},"in":{},"woken_by":{},"woken_by_tid":{},"text":{}}})",
      name_of_use(part.use), part.duration_ns, part.times, or_null(part.where), or_null(part.waker), thread,
      json_string(words_for(part)));
}

std::string slow_call_as_json(const SlowCall& call, size_t rank) {
  std::vector<std::string> parts;
  std::vector<std::string> callees;
  std::map<TimeUse, uint64_t> totals{{TimeUse::unknown, 0}};
  for (const TimePart& part : call.parts) {
    parts.push_back(part_as_json(part));
    totals[part.use] += part.duration_ns;
  }
  callees.reserve(call.callees.size());
  for (const analysis::CalleeTime& callee : call.callees)
    callees.push_back(fmt::format(R"({{"name":{},"calls":{},"ns":{}}})", json_string(callee.name),
                                  callee.calls, callee.duration_ns));
  const TimeUse cause =
      std::ranges::max_element(totals, {}, [](const auto& total) { return total.second; })->first;
  return fmt::format(
      R"({{"type":"slow_call","rank":{},"name":{},"time_ns":{},"pid":{},"tid":{},"duration_ns":{},"values":{},)"
      R"("cause":"{}","parts":[{}],"callees":[{}],"self_ns":{},"callees_exact":{}}})"
      "\n",
      rank, json_string(call.name), call.begin_ns(), call.thread.pid, call.thread.tid, call.duration_ns,
      call.values, name_of_use(cause), fmt::join(parts, ","), fmt::join(callees, ","), call.self_ns,
      !call.callees_are_approximate);
}

}  // namespace

std::string format_slow_call(const SlowCall& call, size_t rank, uint64_t start_ns, Format format) {
  return format == Format::json ? slow_call_as_json(call, rank) : slow_call_as_text(call, rank, start_ns);
}

}  // namespace weft::outputs

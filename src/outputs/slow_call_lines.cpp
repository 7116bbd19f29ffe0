#include "outputs/slow_call_lines.h"

#include <fmt/format.h>

#include <array>

#include "outputs/escape.h"
#include "outputs/json_writer.h"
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

std::string slow_call_as_text(const SlowCall& call, size_t rank, const TimeColumn& time) {
  std::string out = fmt::format("{}{}. {} took {}, from {}, {} thread {}\n", rank == 1 ? "" : "\n", rank,
                                escape_for_terminal(call.name), duration_text(call.duration_ns),
                                time.words(call.begin_ns()),
                                call.kind == analysis::SpanKind::keyed ? "ended by" : "in", call.thread.tid);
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

std::string slow_call_as_json(const SlowCall& call, size_t rank) {
  JsonWriter json;
  std::string line;
  json.open_line("slow_call").member("rank", rank);
  write_slow_call(json, call);
  json.close_line(line);
  return line;
}

}  // namespace

void write_slow_call(JsonWriter& json, const SlowCall& call) {
  std::map<TimeUse, uint64_t> totals{{TimeUse::unknown, 0}};
  for (const TimePart& part : call.parts) totals[part.use] += part.duration_ns;
  const TimeUse cause =
      std::ranges::max_element(totals, {}, [](const auto& total) { return total.second; })->first;
  json.member("name", call.name).member("time_ns", call.begin_ns()).member("pid", call.thread.pid);
  json.member("tid", call.thread.tid).member("duration_ns", call.duration_ns).key("values").raw(call.values);
  json.member("cause", name_of_use(cause)).key("parts").objects(call.parts, [&](const TimePart& part) {
    const int32_t waker = part.waking_thread.tid;
    json.member("kind", name_of_use(part.use)).member("ns", part.duration_ns).member("times", part.times);
    json.key("in").text_or_null(part.where);
    json.key("woken_by").text_or_null(part.waker);
    json.member("woken_by_tid", waker != 0 ? std::optional(waker) : std::nullopt)
        .member("text", words_for(part));
  });
  json.key("callees").objects(call.callees, [&](const analysis::CalleeTime& it) {
    json.member("name", it.name).member("calls", it.calls).member("ns", it.duration_ns);
  });
  json.member("self_ns", call.self_ns).member("callees_exact", !call.callees_are_approximate);
}

std::string format_slow_call(const SlowCall& call, size_t rank, const TimeColumn& time, Format format) {
  return format == Format::json ? slow_call_as_json(call, rank) : slow_call_as_text(call, rank, time);
}

}  // namespace weft::outputs

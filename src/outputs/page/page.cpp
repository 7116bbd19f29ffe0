#include "outputs/page.h"

#include <fmt/format.h>
#include <sys/mman.h>

#include "analysis/profile_feeders.h"
#include "error/catalogue.h"
#include "outputs/escape.h"
#include "outputs/page/flame_tree.h"
#include "outputs/page/timeline_summary.h"
#include "outputs/slow_call_lines.h"

extern "C" const char weft_embedded_page_begin[], weft_embedded_page_end[];

namespace weft::outputs {
namespace {

constexpr std::string_view kDataPlace = "WEFT_DATA";
constexpr size_t kMostLinesOfAType = 20'000;

// The tables are what `weft report --json` prints at the end, so the page knows every command's.
class PageSources final : public trace::Sink {
 public:
  explicit PageSources(int lines)
      : totals_(make_printer(
            {.format = Format::json, .results = lines, .notices = lines, .print_events = false})) {}

  Result<void> accept(const trace::Item& item) override {
    if (std::holds_alternative<trace::Interim>(item)) return {};
    for (trace::Sink* sink : sinks()) WEFT_TRY(sink->accept(item));
    return {};
  }

  Result<void> finish() override {
    for (trace::Sink* sink : sinks()) WEFT_TRY(sink->finish());
    return {};
  }

  TimelineSummary timeline;
  analysis::ProfileReader stacks;

 private:
  std::array<trace::Sink*, 3> sinks() { return {&timeline.reader(), &stacks, totals_.get()}; }

  std::unique_ptr<trace::Sink> totals_;
};

// Each kind of line comes with the largest first.
std::string lines_as_list(std::string_view lines, uint64_t& left_out) {
  std::map<std::string_view, size_t> counts;
  std::vector<std::string_view> kept;
  for (size_t end = 0; (end = lines.find('\n')) != std::string_view::npos; lines.remove_prefix(end + 1)) {
    const std::string_view type = lines.substr(0, lines.find(','));
    if (type.ends_with(R"("stack")")) continue;  // the flame graph has them
    if (++counts[type] <= kMostLinesOfAType) {
      kept.push_back(lines.substr(0, end));
    } else {
      left_out++;
    }
  }
  return fmt::format("[{}]", fmt::join(kept, ",\n"));
}

std::string run_as_json(const trace::Run& run, const trace::Replay& replay) {
  return fmt::format(
      R"({{"subcommand":{},"command":{},"pid":{},"machine":{},"start_ns":{},"start_unix_ms":{},"damage":{}}})",
      json_string(run.subcommand), json_string(fmt::format("{}", fmt::join(run.command, " "))), run.pid,
      json_string(run.machine), run.start.nanoseconds, run.start_unix_ns / 1'000'000,
      json_string(replay.damage ? message_of(*replay.damage) : ""));
}

// In JSON, a `<` can only be inside a string. Without any, nothing ends the script that holds the data.
std::string fill_page(std::string_view data) {
  const std::string_view page(&weft_embedded_page_begin[0], &weft_embedded_page_end[0]);
  const size_t place = page.find(kDataPlace);
  std::string html(page.substr(0, place));
  for (const char character : data) character == '<' ? html += "\\u003c" : html += character;
  return html += page.substr(place + kDataPlace.size());
}

}  // namespace

Result<Page> make_page(const trace::Replayer& replay) {
  const Descriptor lines(memfd_create("weft-totals", MFD_CLOEXEC));
  if (!lines) return system_error("memfd_create");
  PageSources sources(lines.get());
  const trace::Replay replayed = WEFT_TRY(replay(sources));

  std::vector<analysis::SlowCall> slow_calls = sources.timeline.slow_calls().take();
  WEFT_TRY(analysis::split_slow_calls(slow_calls, replay));
  std::string totals = WEFT_TRY(read_file(fmt::format("/proc/self/fd/{}", lines.get())));
  for (size_t rank = 1; const analysis::SlowCall& call : slow_calls)
    totals += format_slow_call(call, rank++, 0, Format::json);

  uint64_t left_out = 0;
  const std::string list = lines_as_list(totals, left_out);
  return Page{
      fill_page(fmt::format(R"({{"run":{},"lines":{},"lines_left_out":{},"timeline":{},"flame":{}}})",
                            run_as_json(sources.timeline.reader().run(), replayed), list, left_out,
                            sources.timeline.take_json(), flame_tree_as_json(sources.stacks.profile()))),
      replayed};
}

}  // namespace weft::outputs

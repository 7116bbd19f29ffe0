#include "cli/commands.h"
#include "cli/reading_flags.h"
#include "commands/messages.h"
#include "commands/text_flags.h"
#include "outputs/line_output.h"
#include "outputs/occurrences.h"
#include "outputs/printer.h"
#include "outputs/slow_call_lines.h"

namespace weft::cli {
namespace {

constexpr int64_t kMostSlowCalls = 1000;

constexpr const char* kReportExamples = R"(For example:
  weft report app.weft --from 1.5s --to 2s --tid 4243
  weft trace -k sched,syscalls -e 'handle:return { collect $duration }' -o app.weft -p 4242
  weft report app.weft --slowest 5)";

struct ReportOptions {
  ReadingFlags reading;
  std::optional<int64_t> slowest;
  bool totals_only = false;
  TextFlags text;
};

class SlowCallSearch final : public analysis::ActivityObserver {
 public:
  SlowCallSearch(size_t count, outputs::Format format)
      : finder(count, [format](const analysis::Occurrence& it) { return outputs::values_of(it, format); }) {}

  void on_span(const analysis::Span& span, const analysis::Occurrence* closing) override {
    if (closing != nullptr) finder.consider(span, *closing, reader);
  }
  void on_stretch(const analysis::Stretch& /*stretch*/) override {}
  void on_instant(analysis::NameId /*name*/, const analysis::Occurrence& /*occurrence*/) override {}

  analysis::ActivityReader reader{*this};
  analysis::SlowCallFinder finder;
};

// The filters choose the calls. What went on inside them is taken from the whole trace.
Result<trace::Replay> report_slowest(const ReportOptions& options) {
  if (*options.slowest < 1 || *options.slowest > kMostSlowCalls)
    return error("usage.bad_slowest", {{"value", *options.slowest}, {"limit", kMostSlowCalls}});
  const outputs::Format format = format_for(options.reading.json);
  SlowCallSearch search(static_cast<size_t>(*options.slowest), format);
  const trace::Replay replay = WEFT_TRY(WEFT_TRY(replayer_for(options.reading))(search.reader));
  std::vector<analysis::SlowCall> calls = search.finder.take();
  if (calls.empty())
    return replay.damage.value_or(error("report.no_timed_calls", {{"path", options.reading.path}}));
  WEFT_TRY(analysis::split_slow_calls(calls, WEFT_TRY(replayer_for({options.reading.path}))));

  const outputs::TimeColumn time(search.reader.run(), WEFT_TRY(options.text.settings()));
  outputs::LineOutput output(STDOUT_FILENO);
  for (size_t rank = 1; const analysis::SlowCall& call : calls)
    output.buffer() += outputs::format_slow_call(call, rank++, time, format);
  output.flush();
  WEFT_TRY(output.status());
  if (const uint64_t lost = search.reader.lost())
    show(error("report.slowest_after_loss", {{"count", lost}}), options.reading.json,
         outputs::Severity::notice);
  return replay;
}

Result<trace::Replay> report_everything(const ReportOptions& options) {
  const auto printer = outputs::make_printer({.format = format_for(options.reading.json),
                                              .print_events = !options.totals_only,
                                              .make_view = view_for,
                                              .text = WEFT_TRY(options.text.settings())});
  return WEFT_TRY(replayer_for(options.reading, options.totals_only ? Printing::totals : Printing::events))(
      *printer);
}

// A damaged file has what it holds printed, and then fails.
Result<int> run_report(const ReportOptions& options) {
  const trace::Replay replay =
      WEFT_TRY(options.slowest ? report_slowest(options) : report_everything(options));
  if (replay.damage) return *replay.damage;
  return 0;
}

}  // namespace

Command report_command() {
  const auto options = std::make_shared<ReportOptions>();
  Command command{
      "report",
      "Print a trace file as its command would have, or say why its slowest calls were slow",
      {{"--slowest", &options->slowest, "N", "Split the N slowest timed calls by cause and by callee"},
       {"--totals", &options->totals_only, "", "Print only the totals"},
       {"--json", &options->reading.json, "", "Print JSON Lines"}},
      [options] { return run_report(*options); }};
  command.examples = kReportExamples;
  options->text.add_to(command);
  add_reading_flags(command, options->reading);
  return command;
}

}  // namespace weft::cli

#include "cli/command.h"
#include "cli/messages.h"
#include "trace/file.h"

namespace weft::cli {
namespace {

struct ReportOptions {
  std::string path;
  bool json = false;
};

// A damaged file has what it holds printed, and then fails.
Result<int> run_report(const ReportOptions& options) {
  const auto printer = exporting::make_printer({.format = format_for(options.json)});
  const trace::Replay replay = WEFT_TRY(trace::replay_trace_file(options.path, *printer));
  if (replay.damage) return *replay.damage;
  return 0;
}

}  // namespace

Command report_command() {
  const auto options = std::make_shared<ReportOptions>();
  return {"report",
          "Print a trace file as its command would have",
          {{"FILE", &options->path, "", "A file written with -o", {}, true},
           {"--json", &options->json, "", "Print JSON Lines"}},
          [options] { return run_report(*options); }};
}

}  // namespace weft::cli

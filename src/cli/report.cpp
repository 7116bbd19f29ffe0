#include "cli/report.h"

#include "export/printers.h"
#include "trace/file.h"

namespace weft::cli {

Result<void> run_report(const ReportOptions& options) {
  const auto printer =
      exporting::make_printer({.format = options.json ? exporting::Format::json : exporting::Format::text});
  const trace::Replay replay = WEFT_TRY(trace::replay_trace_file(options.path, *printer));
  if (replay.damage) return *replay.damage;
  return {};
}

}  // namespace weft::cli

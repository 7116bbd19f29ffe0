#include "cli/trace.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include "cli/messages.h"
#include "cli/quantities.h"
#include "export/spelling.h"
#include "layout/thread_slot.h"
#include "recording/recording.h"
#include "trace/file.h"

namespace weft::cli {
namespace {

constexpr size_t kLargestProbeFile = 16 << 20;

// The printer, and the trace file if there is one.
class Outputs final : public trace::Sink {
 public:
  static Result<std::unique_ptr<trace::Sink>> open(const TraceOptions& options) {
    auto outputs = std::make_unique<Outputs>();
    exporting::PrintOptions printing{.format = format_for(options.json), .print_results = !options.output};
    if (options.print_to) {
      outputs->printed_ = WEFT_TRY(Descriptor::open(*options.print_to, O_WRONLY | O_CREAT | O_TRUNC));
      printing.results = outputs->printed_.get();
    }
    if (options.output) outputs->sinks_.push_back(WEFT_TRY(trace::create_trace_file(*options.output)));
    outputs->sinks_.push_back(exporting::make_printer(printing));
    return outputs;
  }

  Result<void> accept(const trace::Item& item) override {
    for (const std::unique_ptr<trace::Sink>& sink : sinks_) WEFT_TRY(sink->accept(item));
    return {};
  }

  Result<void> finish() override {
    for (const std::unique_ptr<trace::Sink>& sink : sinks_) WEFT_TRY(sink->finish());
    return {};
  }

 private:
  Descriptor printed_;
  std::vector<std::unique_ptr<trace::Sink>> sinks_;
};

Result<std::vector<lang::Probe>> read_probes(const TraceOptions& options) {
  std::vector<lang::Probe> probes;
  probes.reserve(options.probes.size());
  for (const std::string& text : options.probes) probes.push_back(WEFT_TRY(lang::parse_probe(text)));
  for (const std::string& path : options.probe_files) {
    const std::string content = WEFT_TRY(read_file(path == "-" ? "/dev/stdin" : path, kLargestProbeFile));
    for (lang::Probe& probe : WEFT_TRY(lang::parse_probe_file(content, path)))
      probes.push_back(std::move(probe));
  }
  if (probes.empty()) return error("usage.no_probe");
  return probes;
}

Result<recording::Options> recording_options(const TraceOptions& options) {
  if (options.output == "-") return error("usage.trace_to_terminal");
  if (options.command.empty() == !options.pid) return error("usage.no_target");
  recording::Options recording{.subcommand = "trace",
                               .probes = WEFT_TRY(read_probes(options)),
                               .command = options.command,
                               .pid = options.pid.value_or(0),
                               .follow = options.follow,
                               .wait_when_full = options.on_full == "wait",
                               .traps_only = options.entry == "trap"};
  if (options.duration) recording.duration_ns = WEFT_TRY(parse_duration("--duration", *options.duration));
  if (options.limit) {
    if (*options.limit < 1) return error("usage.bad_limit", {{"value", *options.limit}});
    recording.event_limit = static_cast<uint64_t>(*options.limit);
  }
  if (options.buffer) {
    recording.ring_size = WEFT_TRY(parse_size("--buffer", *options.buffer));
    if (*recording.ring_size < layout::kMinRingSize || *recording.ring_size > layout::kMaxRingSize) {
      return error("usage.buffer_out_of_range", {{"value", *options.buffer}});
    }
  }
  return recording;
}

}  // namespace

Result<int> run_trace(const TraceOptions& options) {
  recording::Options recording = WEFT_TRY(recording_options(options));
  recording.open_output = [&] { return Outputs::open(options); };
  recording.notify = [&](const Error& notice) { show(notice, options.json, exporting::Severity::notice); };
  recording.announce_start = [&](int32_t pid, size_t sites) {
    show(fmt::format("weft: tracing process {}: {} at {}{}\n", pid,
                     exporting::counted(recording.probes.size(), "probe"), exporting::counted(sites, "site"),
                     options.pid && isatty(STDERR_FILENO) != 0 ? " (Ctrl-C to end)" : ""));
  };
  return recording::record(recording);
}

}  // namespace weft::cli

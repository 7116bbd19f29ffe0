#include <fmt/format.h>

#include <algorithm>

#include "cli/commands.h"
#include "commands/kernel_events.h"
#include "commands/recording_flags.h"
#include "kernel/probes/probe_source.h"
#include "outputs/spelling.h"
#include "recording/recording.h"

namespace weft::cli {
namespace {

// Of all files together. Parsed, a probe takes a hundred times its text.
constexpr size_t kMostProbeFileBytes = 1 << 20;

constexpr const char* kTraceExamples = R"(A probe is LOCATION [if CONDITION] [{ ACTION; ... }]. For example:
  weft trace -p 4242 -e 'orders.c:88 if o->qty > 1000 { collect o->id, o->symbol, $stack }'
  weft trace -p 4242 -e 'libc!malloc { hist $arg0 by $caller }'
  weft trace -e 'handle:return if $duration > 5ms { collect $retval }' -- ./server)";

struct TraceOptions {
  std::vector<std::string> probes;
  std::vector<std::string> probe_files;
  std::vector<std::string> categories;
  RecordingFlags recording;
};

Result<std::vector<lang::Probe>> read_probes(const TraceOptions& options) {
  std::vector<lang::Probe> probes;
  probes.reserve(options.probes.size());
  for (const std::string& text : options.probes) probes.push_back(WEFT_TRY(lang::parse_probe(text)));
  size_t bytes = 0;
  for (const std::string& path : options.probe_files) {
    const std::string content = WEFT_TRY(read_file(path == "-" ? "/dev/stdin" : path, kMostProbeFileBytes));
    bytes += content.size();
    if (bytes > kMostProbeFileBytes) return error("probe.files_too_large", {{"limit", kMostProbeFileBytes}});
    for (lang::Probe& probe : WEFT_TRY(lang::parse_probe_file(content, path)))
      probes.push_back(std::move(probe));
  }
  if (probes.empty() && options.categories.empty()) return error("usage.no_probe");
  return probes;
}

std::string describe_start(size_t probes, size_t sites, kernel::Categories categories) {
  std::vector<std::string> parts;
  if (probes != 0) {
    parts.push_back(
        fmt::format("{} at {}", outputs::counted(probes, "probe"), outputs::counted(sites, "site")));
  }
  if (categories.any())
    parts.push_back(fmt::format("kernel events ({})", fmt::join(kernel::names_of(categories), ", ")));
  return fmt::format("{}", fmt::join(parts, ", and "));
}

Result<int> run_trace(const TraceOptions& options) {
  recording::Options recording = WEFT_TRY(recording_options("trace", options.recording));
  recording.probes = WEFT_TRY(read_probes(options));
  recording.keeps_scenes = options.recording.output.has_value();
  recording.keeps_spans = recording.keeps_scenes || recording.flight;
  for (lang::Probe& probe : recording.probes) {
    if (recording.keeps_spans) keep_spans(probe);
    if (recording.all_processes && !probe.location.is_in_kernel()) {
      return error("usage.all_with_user_probe", {{"location", probe.location.text}});
    }
  }
  const kernel::Categories categories = WEFT_TRY(add_kernel_events(recording, options.categories));
  const auto records_events = [](const lang::Probe& probe) { return probe.needs.events; };
  if (recording.event_limit && categories.none() && std::ranges::none_of(recording.probes, records_events))
    return error("usage.limit_without_events");
  if (std::ranges::any_of(recording.probes, &lang::Location::is_in_kernel, &lang::Probe::location))
    recording.sources.push_back(kernel::probe_source(recording.probes, options.recording.entry == "kprobe"));
  recording.announce_start = [&](const recording::Start& start) {
    announce_start(options.recording, start,
                   describe_start(recording.probes.size(), start.sites, categories));
  };
  return recording::record(recording);
}

}  // namespace

Command trace_command() {
  const auto options = std::make_shared<TraceOptions>();
  Command command{"trace",
                  "Probe a running process, or a command given after --",
                  {{"-e", &options->probes, "PROBE", "A probe"},
                   {"-f", &options->probe_files, "FILE", "Read probes from a file"},
                   kernel_events_flag(options->categories)},
                  [options] { return run_trace(*options); }};
  command.examples = kTraceExamples;
  add_recording_flags(command, options->recording);
  return command;
}

}  // namespace weft::cli

#include "commands/recording_flags.h"

#include <fmt/format.h>
#include <unistd.h>

#include "base/private_file.h"
#include "commands/ctl_answers.h"
#include "commands/entry_flag.h"
#include "commands/feature.h"
#include "commands/messages.h"
#include "commands/quantities.h"
#include "commands/recording_file.h"
#include "commands/target_flags.h"
#include "layout/thread_slot.h"
#include "outputs/metrics.h"
#include "outputs/printer.h"
#include "trace/file.h"

namespace weft::cli {
namespace {

constexpr uint64_t kShortestIntervalNs = 10'000'000;
constexpr uint64_t kMetricsIntervalNs = 1'000'000'000;

// The printer, and the trace file and the metrics if there are any.
class Outputs final : public trace::Sink {
 public:
  static Result<std::unique_ptr<trace::Sink>> open(const RecordingFlags& options, RecordingFile& file) {
    auto outputs = std::make_unique<Outputs>();
    outputs::PrintOptions printing{.format = format_for(options.json),
                                   .print_results = !options.output,
                                   .make_view = view_for,
                                   .text = WEFT_TRY(options.text.settings())};
    printing.print_results |= options.print_to || options.interval;
    printing.print_events = !options.output || options.print_to;
    outputs->shows_interims_ = options.interval.has_value();
    if (options.metrics) {
      const auto notify = [&options](const Error& it) { show(it, options.json, outputs::Severity::notice); };
      outputs->metrics_ = WEFT_TRY(outputs::keep_metrics_in(*options.metrics, view_for, notify));
    }
    if (options.print_to) {
      outputs->printed_ = WEFT_TRY(open_private_file(*options.print_to));
      printing.results = outputs->printed_.get();
    }
    if (options.output) {
      Descriptor opened = WEFT_TRY(file.open(*options.output));
      outputs->sinks_.push_back(WEFT_TRY(trace::write_trace_to(std::move(opened), *options.output)));
    }
    outputs->sinks_.push_back(outputs::make_printer(printing));
    return outputs;
  }

  Result<void> accept(const trace::Item& item) override {
    if (metrics_) WEFT_TRY(metrics_->accept(item));
    const auto* tables = std::get_if<trace::Tables>(&item);
    const bool is_interim =
        tables != nullptr ? tables->is_interim : std::holds_alternative<trace::Interim>(item);
    if (is_interim && !shows_interims_) return {};
    for (const std::unique_ptr<trace::Sink>& sink : sinks_) WEFT_TRY(sink->accept(item));
    return {};
  }

  Result<void> finish() override {
    for (const std::unique_ptr<trace::Sink>& sink : sinks_) WEFT_TRY(sink->finish());
    return {};
  }

 private:
  Descriptor printed_;
  std::unique_ptr<trace::Sink> metrics_;
  bool shows_interims_ = false;
  std::vector<std::unique_ptr<trace::Sink>> sinks_;
};

Result<std::optional<recording::FlightOptions>> flight_options(const RecordingFlags& flags) {
  if (!flags.flight && flags.snapshot_interval) return error("flight.interval_without_flight");
  if (!flags.flight) return std::optional<recording::FlightOptions>();
  if (flags.limit) return error("flight.with_limit");
  if (flags.on_full == "wait") return error("flight.with_waiting");
  recording::FlightOptions flight;
  if (flags.snapshot_interval)
    flight.snapshot_interval_ns = WEFT_TRY(parse_duration("--snapshot-interval", *flags.snapshot_interval));
  return std::optional(flight);
}

}  // namespace

void add_recording_flags(Command& command, RecordingFlags& flags) {
  command.launched = &flags.command;
  const std::vector<Flag> shared = {
      {"-p", &flags.pids, "PIDS", "Attach to these processes, such as 41,42"},
      {"--name", &flags.names, "NAME", "Attach to the processes with this name or executable"},
      {"--cgroup", &flags.control_groups, "PATH",
       "Attach to those in this control group, systemd unit or container"},
      {"--wait", &flags.wait, "", "With --name or --cgroup: keep waiting for such processes"},
      {"-a", &flags.all_processes, "", "Watch every process, on the kernel side only"},
      {"-o", &flags.output, "FILE", "Write a trace file instead of printing"},
      {"--print-to", &flags.print_to, "FILE", "Print results there, apart from the command's output"},
      {"--json", &flags.json, "", "Print JSON Lines"},
      {"--duration", &flags.duration, "TIME", "Detach after this long, such as 2s"},
      {"--limit", &flags.limit, "N", "Detach after exactly this many events"},
      {"--buffer", &flags.buffer, "SIZE", "Ring size per thread, 16K to 1G (default 16M; 4M with --flight)"},
      {"--memory", &flags.memory, "SIZE", "The most to add to one process (default 64M, and 64K a thread)"},
      {"--on-full",
       &flags.on_full,
       "HOW",
       "Count events as lost (default), or make the thread wait",
       {"drop", "wait"}},
      {"--flight", &flags.flight, "",
       "Keep only the latest events; write them on a snapshot, a death or the end"},
      {"--snapshot-interval", &flags.snapshot_interval, "TIME",
       "With --flight: at most one snapshot that often (default 1s)"},
      {"--follow", &flags.follow, "", "Also trace all descendants, across exec"},
      {"--entry",
       &flags.entry,
       "HOW",
       "Enter sites only by jumps (default), also by traps, or only by traps or kprobes",
       {"jump", "any", "auto", "trap", "kprobe"}},
      {"--types", &flags.type_files, "FILE", "Take types from this object file, for a stripped target"},
      {"--interval", &flags.interval, "TIME", "Print the totals so far this often, such as 1s"},
      {"--metrics", &flags.metrics, "FILE", "Keep the totals in this file, in Prometheus's text format"},
  };
  command.flags.insert(command.flags.end(), shared.begin(), shared.end());
  flags.text.add_to(command);
}

Result<recording::Options> recording_options(const std::string& subcommand, const RecordingFlags& flags) {
  if (flags.output == "-") return error("usage.trace_to_terminal");
  const int targets = !flags.command.empty() + !flags.pids.empty() + !flags.names.empty() +
                      !flags.control_groups.empty() + flags.all_processes;
  if (targets != 1) return error("usage.no_target");
  const process::Selection selection = WEFT_TRY(selection_of(flags));
  recording::Options recording{.subcommand = subcommand,
                               .command = flags.command,
                               .selection = selection,
                               .all_processes = flags.all_processes,
                               .follow = flags.follow || selection.has_patterns(),
                               .wait_when_full = flags.on_full == "wait"};
  if (flags.duration) recording.duration_ns = WEFT_TRY(parse_duration("--duration", *flags.duration));
  recording.entry = entry_named(flags.entry).value_or(patch::Entry::jump);
  if (flags.metrics) recording.interval_ns = kMetricsIntervalNs;
  if (flags.interval) {
    recording.interval_ns = WEFT_TRY(parse_duration("--interval", *flags.interval));
    if (*recording.interval_ns < kShortestIntervalNs)
      return error("usage.interval_too_short", {{"value", *flags.interval}});
  }
  for (const std::string& path : flags.type_files)
    recording.type_files.push_back(WEFT_TRY(symbols::TypeFile::open(path)));
  WEFT_TRY(flags.text.settings());
  recording.flight = WEFT_TRY(flight_options(flags));
  if (flags.limit) {
    if (*flags.limit < 1) return error("usage.bad_limit", {{"value", *flags.limit}});
    recording.event_limit = static_cast<uint64_t>(*flags.limit);
  }
  if (flags.memory) recording.memory_limit = WEFT_TRY(parse_size("--memory", *flags.memory));
  if (flags.buffer) {
    recording.ring_size = WEFT_TRY(parse_size("--buffer", *flags.buffer));
    if (*recording.ring_size < layout::kMinRingSize || *recording.ring_size > layout::kMaxRingSize) {
      return error("usage.buffer_out_of_range", {{"value", *flags.buffer}});
    }
  }
  const auto file = std::make_shared<RecordingFile>();
  recording.open_output = [&flags, file] { return Outputs::open(flags, *file); };
  recording.keep_output = [file] { return file->take_its_place(); };
  recording.announce_start = [&flags, subcommand](const recording::Start& start) {
    announce_start(flags, start, subcommand);
  };
  recording.print_answer = print_answer;
  recording.notify = [&flags](const Error& notice) { show(notice, flags.json, outputs::Severity::notice); };
  return recording;
}

void announce_start(const RecordingFlags& flags, const recording::Start& start, std::string_view what) {
  show(fmt::format("weft: tracing {}: {}{}\n", describe_targets(flags, start.pids), what,
                   flags.command.empty() && isatty(STDERR_FILENO) != 0 ? " (Ctrl-C to end)" : ""));
}

}  // namespace weft::cli

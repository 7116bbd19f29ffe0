#include "gdb/tfile/export.h"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <filesystem>

#include "base/descriptor.h"
#include "base/private_file.h"
#include "cli/commands.h"
#include "cli/reading_flags.h"
#include "commands/messages.h"
#include "outputs/page/page.h"
#include "outputs/perfetto.h"
#include "outputs/profile_formats.h"
#include "trace/file.h"

namespace weft::cli {
namespace {

struct ExportOptions {
  ReadingFlags reading;
  std::string format;
  std::string output;
  std::optional<std::string> measure;
};

// "-" is standard output.
Result<Descriptor> open_exported(const std::string& path) {
  if (path == "-") return Descriptor(dup(STDOUT_FILENO));
  return open_private_file(path);
}

Result<void> write_exported(const std::string& path, std::string_view content) {
  return write_all(WEFT_TRY(open_exported(path)).get(), as_bytes(content));
}

Result<trace::Replay> export_perfetto(const ExportOptions& options) {
  const trace::Replayer replay = WEFT_TRY(replayer_for(options.reading));
  return replay(*outputs::make_perfetto_writer([&] { return open_exported(options.output); }));
}

Result<trace::Replay> export_page(const ExportOptions& options) {
  const outputs::Page page = WEFT_TRY(outputs::make_page(
      WEFT_TRY(replayer_for(options.reading)), WEFT_TRY(replayer_for({options.reading.path})), view_for));
  WEFT_TRY(write_exported(options.output, page.html));
  return page.replay;
}

Result<void> choose_measure(analysis::StackProfile& profile, const std::string& wanted) {
  std::vector<std::string> names;
  for (size_t index = 0; index < profile.measures.size(); index++) {
    names.push_back(profile.measures[index].name);
    if (wanted != names.back() && wanted != std::to_string(index + 1)) continue;
    profile.main_measure = index;
    profile.period_ns = 0;
    return {};
  }
  return error("export.no_such_measure", {{"measure", wanted}, {"measures", names}});
}

template <Result<void> (*Write)(const outputs::RecordedStacks&, const std::string& output)>
Result<trace::Replay> export_profile(const ExportOptions& options) {
  outputs::RecordedStacks reader(view_for);
  const trace::Replay replay = WEFT_TRY(WEFT_TRY(replayer_for(options.reading))(reader));
  analysis::StackProfile& profile = reader.profile;
  if (profile.measures.empty())
    return replay.damage.value_or(error("export.no_stacks", {{"path", options.reading.path}}));
  if (options.measure) WEFT_TRY(choose_measure(profile, *options.measure));
  WEFT_TRY(Write(reader, options.output));
  return replay;
}

Result<void> write_folded(const outputs::RecordedStacks& recorded, const std::string& output) {
  return write_exported(output, outputs::folded_stacks(recorded.profile));
}

Result<void> write_pprof(const outputs::RecordedStacks& recorded, const std::string& output) {
  const std::optional<std::string> content = outputs::pprof_profile(recorded);
  if (!content) return error("export.cannot_compress", {{"path", output}});
  return write_exported(output, *content);
}

Result<void> write_gmon(const outputs::RecordedStacks& recorded, const std::string& folder) {
  const std::vector<outputs::GmonFile> files = outputs::gmon_files(recorded.profile);
  if (files.empty()) return error("export.no_addresses");
  if (folder == "-" || folder.empty())
    return error("export.cannot_make_folder", {{"path", folder}, {"errno", Errno{ENOTDIR}}});
  WEFT_TRY(make_private_folder(folder));
  for (const outputs::GmonFile& file : files)
    WEFT_TRY(write_exported(folder + "/" + file.name, file.content));
  return {};
}

Result<trace::Replay> export_tfile(const ExportOptions& options) {
  if (options.reading.has_filter()) return error("export.tfile_not_filtered");
  const gdb::TraceFileExport exported =
      WEFT_TRY(gdb::export_trace_file(options.reading.path, options.output));
  for (const Error& notice : exported.notices) show(notice, false, outputs::Severity::notice);
  return exported.replay;
}

struct ExportFormat {
  std::string_view name;
  Result<trace::Replay> (*write)(const ExportOptions& options);
};

constexpr std::array kExportFormats = {
    ExportFormat{"html", export_page},
    ExportFormat{"perfetto", export_perfetto},
    ExportFormat{"pprof", export_profile<write_pprof>},
    ExportFormat{"folded", export_profile<write_folded>},
    ExportFormat{"gmon", export_profile<write_gmon>},
    ExportFormat{"tfile", export_tfile},
};

// A damaged file has what it holds exported, and then fails.
Result<int> run_export(const ExportOptions& options) {
  std::error_code ignored;
  if (std::filesystem::equivalent(options.reading.path, options.output, ignored))
    return error("export.onto_itself", {{"path", options.output}});
  for (const ExportFormat& format : kExportFormats) {
    if (format.name != options.format) continue;
    const trace::Replay replay = WEFT_TRY(format.write(options));
    if (replay.damage) return *replay.damage;
  }
  return 0;
}

}  // namespace

Command export_command() {
  const auto options = std::make_shared<ExportOptions>();
  std::vector<std::string> formats;
  formats.reserve(kExportFormats.size());
  for (const ExportFormat& format : kExportFormats) formats.emplace_back(format.name);
  Command command{
      "export",
      "Make a web page of a trace file, or convert it for another tool",
      {{"--format", &options->format, "FORMAT", "What to write", formats, true},
       {"-o", &options->output, "OUT", "The file to write, or - ; for gmon, a folder", {}, true},
       {"--measure", &options->measure, "NAME", "Which value to write, where a format has room for one"}},
      [options] { return run_export(*options); }};
  add_reading_flags(command, options->reading);
  return command;
}

}  // namespace weft::cli

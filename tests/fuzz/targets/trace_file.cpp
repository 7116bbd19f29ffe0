// The input is a trace file or, without its magic number, the content of one chunk. That is framed here, so
// that no checksum hides the decoder. Every report and every export reads it.
#include <fcntl.h>
#include <zstd.h>

#include "analysis/event_filter.h"
#include "analysis/slow_calls.h"
#include "commands/feature.h"
#include "gdb/tfile/export.h"
#include "outputs/occurrences.h"
#include "outputs/page/page.h"
#include "outputs/perfetto.h"
#include "outputs/printer.h"
#include "outputs/profile_formats.h"
#include "outputs/slow_call_lines.h"
#include "support/memory_file.h"
#include "targets.h"
#include "trace/framing.h"

namespace weft::fuzz {
namespace {

using outputs::Format;

Bytes file_with_chunk(ByteView content) {
  Bytes stored(ZSTD_compressBound(content.size()));
  stored.resize(ZSTD_compress(stored.data(), stored.size(), content.data(), content.size(), 1));
  const auto size = static_cast<uint32_t>(content.size());
  Bytes file;
  append(file, bytes_of(trace::FileHeader{}));
  append(file, bytes_of(trace::ChunkHeader{static_cast<uint32_t>(stored.size()), size,
                                           trace::chunk_checksum(stored, size)}));
  append(file, stored);
  return file;
}

void print_trace(const trace::Replayer& replay, Format format, const analysis::EventFilter& filter) {
  const MemoryFile output;
  const auto printer =
      outputs::make_printer({format, output.descriptor(), output.descriptor(), true, true, cli::view_for});
  const auto filtered = analysis::make_event_filter(filter, *printer, [](const Error&) {});
  const Result<trace::Replay> replayed = replay(filter.is_empty() ? *printer : *filtered);
  if (!replayed) return check_error(replayed.error());
  if (replayed->damage) check_error(*replayed->damage);
  check_output(output.content(), format);
}

class SlowestCalls final : public analysis::ActivityObserver {
 public:
  void on_span(const analysis::Span& span, const analysis::Occurrence* closing) override {
    if (closing != nullptr) finder_.consider(span, *closing, reader_);
  }
  void on_stretch(const analysis::Stretch& /*stretch*/) override {}
  void on_instant(analysis::NameId /*name*/, const analysis::Occurrence& /*occurrence*/) override {}

  void report(const trace::Replayer& replay) {
    if (!replay(reader_)) return;
    std::vector<analysis::SlowCall> calls = finder_.take();
    if (calls.empty() || !analysis::split_slow_calls(calls, replay)) return;
    for (const analysis::SlowCall& call : calls) {
      for (const Format format : {Format::text, Format::json})
        check_output(outputs::format_slow_call(call, 1, {reader_.run(), {}}, format), format);
    }
  }

 private:
  analysis::ActivityReader reader_{*this};
  analysis::SlowCallFinder finder_{
      2, [](const analysis::Occurrence& it) { return outputs::values_of(it, Format::json); }};
};

void export_profiles(const trace::Replayer& replay) {
  outputs::RecordedStacks reader(cli::view_for);
  if (!replay(reader) || reader.profile.measures.empty()) return;
  check_output(outputs::folded_stacks(reader.profile), Format::text);
  require(outputs::pprof_profile(reader).has_value(), "a profile can be compressed");
  for (const outputs::GmonFile& file : outputs::gmon_files(reader.profile))
    require(file.name.find('/') == std::string::npos, "a gmon file stays in its folder");
}

}  // namespace

void trace_file(ByteView input) {
  const bool is_file = !input.empty() && input[0] == trace::kMagic[0];
  const MemoryFile file(is_file ? input : ByteView(file_with_chunk(input)));
  const trace::Replayer replay = [&](trace::Sink& sink) {
    return trace::replay_trace_file(file.path(), sink, cli::upgrade_totals);
  };

  print_trace(replay, Format::text, {});
  print_trace(replay, Format::json, {});
  print_trace(replay, Format::text, {.from_ns = 1000, .probes = {"1", "s*"}});
  SlowestCalls().report(replay);
  export_profiles(replay);
  std::ignore = outputs::make_page(replay, replay, cli::view_for);
  std::ignore =
      replay(*outputs::make_perfetto_writer([] { return Descriptor::open("/dev/null", O_WRONLY); }));
  if (const auto exported = gdb::export_trace_file(file.path(), "/dev/null"))
    for (const Error& notice : exported->notices) check_error(notice);
}

}  // namespace weft::fuzz

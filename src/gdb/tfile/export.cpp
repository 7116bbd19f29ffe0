#include "gdb/tfile/export.h"

#include <unistd.h>

#include "base/descriptor.h"
#include "base/private_file.h"
#include "gdb/tfile/file_plan.h"

namespace weft::gdb {
namespace {

constexpr size_t kFileBatchSize = 1 << 20;

// The file's header needs to know all that follows it.
class EventCensus final : public trace::Sink {
 public:
  Result<void> accept(const trace::Item& item) override {
    if (const auto* schema = std::get_if<trace::Schema>(&item)) schemas.try_emplace(schema->id, *schema);
    if (const auto* summary = std::get_if<trace::Summary>(&item))
      for (const trace::ProbeTotals& probe : summary->probes) lost += probe.lost();
    const auto* events = std::get_if<trace::Events>(&item);
    ByteView rest = events != nullptr ? events->records : ByteView();
    while (const auto record = trace::first_record(rest)) {
      if (schemas.contains(record->schema)) counts[record->schema]++;
      rest = rest.subspan(record->size);
    }
    return {};
  }

  Result<void> finish() override { return {}; }

  std::map<uint32_t, trace::Schema> schemas;
  std::map<uint32_t, uint64_t> counts;
  uint64_t lost = 0;
};

class FrameFileWriter final : public trace::Sink {
 public:
  FrameFileWriter(const FilePlan& plan, int descriptor) : plan_(plan), descriptor_(descriptor) {
    append(bytes_, as_bytes(plan.header().text()));
  }

  Result<void> accept(const trace::Item& item) override {
    if (const auto* run = std::get_if<trace::Run>(&item)) timeline_.start(*run);
    if (const auto* events = std::get_if<trace::Events>(&item)) timeline_.add(*events);
    if (const auto* watermark = std::get_if<trace::Watermark>(&item)) timeline_.advance(*watermark);
    if (const auto* summary = std::get_if<trace::Summary>(&item)) end_ = summary->end;
    return written_;
  }

  Result<void> finish() override {
    timeline_.finish(end_);
    append(bytes_, kEndOfFrames);
    flush();
    return written_;
  }

 private:
  void flush() {
    if (written_) written_ = write_all(descriptor_, bytes_);
    bytes_.clear();
  }

  const FilePlan& plan_;
  int descriptor_;
  Bytes bytes_;
  Result<void> written_;
  std::optional<ClockSample> end_;
  analysis::Timeline timeline_{[this](const analysis::Event& event) {
    plan_.append_frame(bytes_, event);
    if (bytes_.size() >= kFileBatchSize) flush();
  }};
};

std::vector<Error> notices_about(const FilePlan& plan, const std::string& output, uint64_t left_out,
                                 uint64_t lost) {
  std::vector<Error> notices;
  if (output != "-") {
    notices.push_back(
        error("export.tfile_written",
              {{"count", plan.frame_count()}, {"program", plan.executable()}, {"path", output}}));
  }
  for (const auto& [path, bias] : plan.libraries())
    notices.push_back(error("export.tfile_library", {{"path", path}, {"bias", Hex{bias}}}));
  if (plan.has_filler()) notices.push_back(error("export.tfile_filler"));
  if (left_out != 0) notices.push_back(error("export.tfile_left_out", {{"count", left_out}}));
  if (lost != 0) notices.push_back(error("export.tfile_lost", {{"count", lost}}));
  return notices;
}

}  // namespace

Result<TraceFileExport> export_trace_file(const std::string& recording, const std::string& output) {
  EventCensus census;
  const trace::Replay counted = WEFT_TRY(trace::replay_trace_file(recording, census));
  FilePlan plan;
  uint64_t left_out = 0;
  for (const auto& [schema, count] : census.counts)
    if (!plan.add(census.schemas.at(schema), count)) left_out += count;
  if (plan.frame_count() == 0)
    return counted.damage.value_or(error("export.no_frames", {{"path", recording}}));

  const Descriptor file = output == "-" ? Descriptor() : WEFT_TRY(open_private_file(output));
  FrameFileWriter writer(plan, file ? file.get() : STDOUT_FILENO);
  const trace::Replay replay = WEFT_TRY(trace::replay_trace_file(recording, writer));
  return TraceFileExport{replay, notices_about(plan, output, left_out, census.lost)};
}

}  // namespace weft::gdb

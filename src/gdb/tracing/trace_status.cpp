#include "gdb/tracing/trace_status.h"

#include <fmt/format.h>

#include "error/catalogue.h"

namespace weft::gdb {
namespace {

constexpr size_t kMaxNoteSize = 8192;

std::string ending_text(const TraceRun* run, const TraceSettings& settings) {
  if (run == nullptr || !run->ending()) return "tnotrun:0";
  const RunEnding& ending = *run->ending();
  switch (ending.reason) {
    case RunEnding::Reason::disconnected:
      return "tdisconnected:0";
    case RunEnding::Reason::buffer_full:
      return "tfull:0";
    case RunEnding::Reason::pass_count:
      return fmt::format("tpasscount:{:x}", ending.tracepoint);
    case RunEnding::Reason::failure: {
      // GDB puts it in parentheses, within a sentence.
      std::string words = message_of(*ending.failure);
      if (words.ends_with('.')) words.pop_back();
      return fmt::format("terror:{}:{:x}", to_hex(words), ending.tracepoint);
    }
    default:
      return fmt::format("tstop:{}:0", to_hex(settings.stop_note));
  }
}

std::string notes_with_losses(std::string notes, TraceLosses losses) {
  const auto add = [&](const Error& notice) { notes += (notes.empty() ? "" : " ") + message_of(notice); };
  if (losses.frames != 0) add(error("gdb.frames_lost", {{"count", losses.frames}}));
  if (losses.faults != 0) add(error("gdb.expressions_failed", {{"count", losses.faults}}));
  return notes;
}

}  // namespace

Result<void> TraceSettings::read_notes(PacketReader& packet) {
  while (!packet.at_end() && !packet.failed()) {
    const std::string_view name = packet.until(":");
    packet.expect(":");
    const std::string text = packet.hex_text();
    if (!packet.at_end()) packet.expect(";");
    if (text.size() > kMaxNoteSize) return error("gdb.note_too_long", {{"limit", kMaxNoteSize}});
    if (name == "user") user = text;
    if (name == "notes") notes = text;
    if (name == "tstop") stop_note = text;
  }
  return packet.finish();
}

std::string status_of(const TraceRun* run, const FrameBuffer& frames, const TraceSettings& settings) {
  const bool has_run = run != nullptr;
  return fmt::format(
      "{:d};{};tframes:{:x};tcreated:{:x};tfree:{:x};tsize:{:x};circular:{:d};disconn:{:d};starttime:{:x};"
      "stoptime:{:x};username:{};notes:{}",
      has_run && !run->ending(), ending_text(run, settings), frames.created() - frames.dropped(),
      std::min<uint64_t>(frames.created(), INT32_MAX), frames.free_bytes(), frames.capacity,
      frames.is_circular, settings.outlives_gdb, has_run ? run->start_time() : 0,
      has_run ? run->stop_time() : 0, to_hex(settings.user),
      to_hex(notes_with_losses(settings.notes, has_run ? run->losses() : TraceLosses())));
}

TraceSettings shortened(TraceSettings settings) {
  settings.user = settings.user.substr(0, 32);
  settings.notes = settings.notes.substr(0, 160);
  settings.stop_note = settings.stop_note.substr(0, 80);
  return settings;
}

}  // namespace weft::gdb

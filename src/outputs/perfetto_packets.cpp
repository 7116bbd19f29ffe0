#include "outputs/perfetto_packets.h"

#include "outputs/escape.h"

namespace weft::outputs {
namespace perfetto {

enum TraceField : uint8_t { kPacket = 1 };
enum PacketField : uint8_t {
  kSequence = 10,
  kInternedData = 12,
  kSequenceFlags = 13,
  kTrackDescriptor = 60,
  kPerfSample = 66
};
enum SampleField : uint8_t { kSamplePid = 2, kSampleTid = 3, kCallstack = 4, kTimebaseCount = 6 };
enum InternedField : uint8_t { kEventNames = 2, kInternedId = 1, kInternedText = 2 };
enum TrackField : uint8_t { kUuid = 1, kTrackName = 2, kProcess = 3, kThread = 4, kParent = 5, kCounter = 8 };
enum TaskField : uint8_t { kPid = 1, kTid = 2, kCommandLine = 2, kThreadName = 5, kProcessName = 6 };
enum EventField : uint8_t {
  kAnnotation = 4,
  kNameId = 10,
  kCategory = 22,
  kName = 23,
  kCounterValue = 44,
  kFlows = 47,
  kEndingFlows = 48
};
enum AnnotationField : uint8_t { kUnsigned = 3, kSigned = 4, kDouble = 5, kString = 6, kAnnotationName = 10 };
// CounterDescriptor's `unit`, at UNIT_UNSPECIFIED: an empty message would be left out.
constexpr uint32_t kCounterUnit = 3;

}  // namespace perfetto

PerfettoPackets::PerfettoPackets(std::function<Result<Descriptor>()> open) : open_(std::move(open)) {
  begin_packet(kClearsInternedNames);
}

PerfettoPackets::Message PerfettoPackets::begin_packet(uint32_t flags) {
  Message packet(trace_, perfetto::kPacket);
  packet.add_uint32(perfetto::kSequence, 1);
  if (flags != 0) packet.add_uint32(perfetto::kSequenceFlags, flags);
  return packet;
}

void PerfettoPackets::describe_track(TrackId id, const std::function<void(Message&)>& describe) {
  Message packet = begin_packet(0);
  Message track(packet, perfetto::kTrackDescriptor);
  track.add_uint64(perfetto::kUuid, id);
  describe(track);
}

void PerfettoPackets::describe_process(TrackId id, int32_t pid, const std::vector<std::string>& command) {
  describe_track(id, [&](Message& track) {
    Message process(track, perfetto::kProcess);
    process.add_int32(perfetto::kPid, pid);
    for (const std::string& word : command)
      process.add_string(perfetto::kCommandLine, escape_for_terminal(word));
    if (!command.empty()) process.add_string(perfetto::kProcessName, escape_for_terminal(command.front()));
  });
}

void PerfettoPackets::describe_thread(TrackId id, int32_t pid, int32_t tid, std::string_view name) {
  describe_track(id, [&](Message& track) {
    Message thread(track, perfetto::kThread);
    thread.add_int32(perfetto::kPid, pid);
    thread.add_int32(perfetto::kTid, tid);
    if (!name.empty()) thread.add_string(perfetto::kThreadName, escape_for_terminal(name));
  });
}

PerfettoPackets::TrackId PerfettoPackets::add_track(TrackId parent, std::string_view name, bool is_counter) {
  describe_track(new_track(), [&](Message& track) {
    track.add_string(perfetto::kTrackName, escape_for_terminal(name));
    if (parent != 0) track.add_uint64(perfetto::kParent, parent);
    if (is_counter) Message(track, perfetto::kCounter).add_enum(perfetto::kCounterUnit, 0);
  });
  return last_track_;
}

void PerfettoPackets::intern(const std::function<void(Message&)>& describe) {
  Message packet = begin_packet(kNeedsInternedNames);
  Message interned(packet, perfetto::kInternedData);
  describe(interned);
}

void PerfettoPackets::intern_name(uint64_t id, std::string_view name) {
  intern([&](Message& interned) {
    Message entry(interned, perfetto::kEventNames);
    entry.add_uint64(perfetto::kInternedId, id);
    entry.add_string(perfetto::kInternedText, escape_for_terminal(name));
  });
}

void PerfettoPackets::add_sample(uint64_t time_ns, int32_t pid, int32_t tid, uint64_t callstack,
                                 uint64_t total) {
  Message packet = begin_packet(kNeedsInternedNames);
  packet.add_uint64(kTimestamp, time_ns);
  Message sample(packet, perfetto::kPerfSample);
  sample.add_int32(perfetto::kSamplePid, pid);
  sample.add_int32(perfetto::kSampleTid, tid);
  sample.add_uint64(perfetto::kCallstack, callstack);
  sample.add_uint64(perfetto::kTimebaseCount, total);
}

void PerfettoPackets::set_name(Message& event, uint64_t interned, std::string_view category) {
  event.add_uint64(perfetto::kNameId, interned);
  event.add_string(perfetto::kCategory, category.data(), category.size());
}

void PerfettoPackets::set_name(Message& event, std::string_view name, std::string_view category) {
  event.add_string(perfetto::kName, escape_for_terminal(name));
  event.add_string(perfetto::kCategory, category.data(), category.size());
}

void PerfettoPackets::set_counter(Message& event, double value) {
  event.add_double(perfetto::kCounterValue, value);
}

void PerfettoPackets::add_flow(Message& event, uint64_t flow, bool ends_here) {
  event.add_fixed64(ends_here ? perfetto::kEndingFlows : perfetto::kFlows, flow);
}

void PerfettoPackets::annotate(Message& event, std::string_view name, std::string_view text) {
  Message annotation(event, perfetto::kAnnotation);
  annotation.add_string(perfetto::kAnnotationName, name.data(), name.size());
  annotation.add_string(perfetto::kString, text.data(), text.size());
}

void PerfettoPackets::annotate(Message& event, std::string_view name, analysis::Uint128 bits,
                               bool is_signed) {
  Message annotation(event, perfetto::kAnnotation);
  annotation.add_string(perfetto::kAnnotationName, name.data(), name.size());
  annotation.add_uint64(is_signed ? perfetto::kSigned : perfetto::kUnsigned, static_cast<uint64_t>(bits));
}

void PerfettoPackets::annotate(Message& event, std::string_view name, double number) {
  Message annotation(event, perfetto::kAnnotation);
  annotation.add_string(perfetto::kAnnotationName, name.data(), name.size());
  annotation.add_double(perfetto::kDouble, number);
}

Result<void> PerfettoPackets::write_buffer() {
  if (!file_) file_ = WEFT_TRY(open_());
  return write_all(file_.get(), as_bytes(std::string_view(buffer_.room.data(), buffer_.size)));
}

void PerfettoPackets::flush() {
  if (status_) status_ = write_buffer();
  buffer_.size = 0;
}

}  // namespace weft::outputs

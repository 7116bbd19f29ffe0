// The packets of a Perfetto trace that describe tracks and their events.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "analysis/field_value.h"
#include "base/descriptor.h"
#include "outputs/packet_buffer.h"

namespace weft::outputs {

// The numbers here are those of Perfetto's protos/perfetto/trace.
class PerfettoPackets {
 public:
  using Message = protozero::basic_pbf_writer<PacketBuffer>;
  using TrackId = uint64_t;
  enum class EventType : uint8_t { slice_begin = 1, slice_end = 2, instant = 3, counter = 4 };

  explicit PerfettoPackets(std::function<Result<Descriptor>()> open);

  TrackId new_track() { return ++last_track_; }
  // Before the track's first event, and again once its name is known.
  void describe_process(TrackId id, int32_t pid, const std::vector<std::string>& command);
  void describe_thread(TrackId id, int32_t pid, int32_t tid, std::string_view name);
  TrackId add_track(TrackId parent, std::string_view name, bool is_counter = false);

  // `describe` adds to the event's message with the functions below.
  template <typename Describe>
  void add_event(TrackId track, EventType type, uint64_t time_ns, Describe describe) {
    {
      Message packet = begin_packet(kNeedsInternedNames);
      packet.add_uint64(kTimestamp, time_ns);
      Message event(packet, kTrackEvent);
      event.add_enum(kEventType, static_cast<int32_t>(type));
      event.add_uint64(kEventTrack, track);
      describe(event);
    }
    if (buffer_.size >= kFlushSize) flush();
  }
  // Once for each name, outside any event and before the first that has it. Ids count from 1.
  void intern_name(uint64_t id, std::string_view name);

  // `describe` adds to the packet's InternedData.
  void intern(const std::function<void(Message&)>& describe);
  // `total` is the weight of all samples so far.
  void add_sample(uint64_t time_ns, int32_t pid, int32_t tid, uint64_t callstack, uint64_t total);

  static void set_name(Message& event, uint64_t interned, std::string_view category);
  static void set_name(Message& event, std::string_view name, std::string_view category);
  static void set_counter(Message& event, double value);
  static void add_flow(Message& event, uint64_t flow, bool ends_here);
  static void annotate(Message& event, std::string_view name, std::string_view text);
  static void annotate(Message& event, std::string_view name, analysis::Uint128 bits, bool is_signed);
  static void annotate(Message& event, std::string_view name, double number);

  void flush();
  [[nodiscard]] const Result<void>& status() const { return status_; }

 private:
  static constexpr size_t kFlushSize = 1 << 18;
  static constexpr uint32_t kClearsInternedNames = 1;
  static constexpr uint32_t kNeedsInternedNames = 2;
  enum Field : uint8_t { kTimestamp = 8, kTrackEvent = 11, kEventType = 9, kEventTrack = 11 };

  Result<void> write_buffer();
  Message begin_packet(uint32_t flags);
  void describe_track(TrackId id, const std::function<void(Message&)>& describe);

  std::function<Result<Descriptor>()> open_;
  Descriptor file_;
  PacketBuffer buffer_;
  Message trace_{buffer_};
  TrackId last_track_ = 0;
  Result<void> status_;
};

}  // namespace weft::outputs

// Reads what the probes of all traced threads have written to their slots: events, tables and counters.
#pragma once

#include <atomic>

#include "base/mapping.h"
#include "process/protocol.h"
#include "recording/collector/kernel_feed.h"
#include "recording/collector/map_reader.h"
#include "recording/collector/outlet.h"
#include "recording/collector/table_totals.h"
#include "recording/instrument.h"
#include "recording/space_log.h"

namespace weft::recording {

namespace flight {
class Recorder;
}

// A process has got its shared memory.
struct TargetShared {
  process::TargetId target = 0;
  std::shared_ptr<Descriptor> file;
  std::shared_ptr<SpaceLog> spaces = std::make_shared<SpaceLog>(0);
};

// After the child's TargetShared, if it gets one. Its parent counts it in SharedHeader::threads_started.
struct ChildInherited {
  process::TargetId target = 0;  // the parent
};

// It runs on the collector's thread.
class SlotReader {
 public:
  static constexpr size_t kBatchSize = 256 << 10;

  struct Round {
    size_t bytes_read = 0;
    uint64_t watermark = 0;  // no record that is still unread has fewer ticks
  };

  // It counts events, and the losses of threads that have ended, in `counted`.
  SlotReader(const layout::SlotGeometry& geometry, std::optional<uint64_t> event_limit, Outlet& outlet,
             Instrument* instrument, trace::Summary& counted)
      : geometry_(geometry),
        events_left_(event_limit),
        outlet_(outlet),
        instrument_(instrument),
        counted_(counted) {}

  // Events then go to the feed, which counts them and keeps the limit.
  void send_through(KernelFeed& feed);
  // The rings are then the recorder's to read.
  void leave_rings_to(flight::Recorder& recorder) { flight_ = &recorder; }
  [[nodiscard]] std::optional<uint64_t> events_left() const { return events_left_; }

  // News of a process that has no shared memory is passed over.
  void take(const TargetShared& shared);
  void take(const ChildInherited& child);
  void take(const process::ThreadStarted& thread);
  void take(const process::TablesTaken& taken);
  void take(const process::TargetEnded& ended);
  // Returns whether it had the thread's process.
  bool take(const process::ThreadEnded& ended);
  void end_all();

  // Whether one runs whose news has not come yet. The target can forge that, so it says so only for a while.
  bool awaits_thread();
  // `now` was read before the last news was taken.
  Round read_round(uint64_t now);

  // Of the threads that have ended, and what the keeper has taken from the others.
  TableTotals& tables() { return tables_; }
  [[nodiscard]] TableTotals tables_with_live_threads() const;
  // Rows that the keeper has taken from the threads are in neither place until its report is here.
  [[nodiscard]] bool has_all_taken_tables() const;
  void define(const ir::MapShape& shape) { left_in_maps_.try_emplace(shape.id, ir::MapContents{shape}); }
  [[nodiscard]] MapsById maps_with_live_processes() const;
  void add_live_counters(trace::Summary& summary) const;
  [[nodiscard]] std::vector<ThreadArea> live_areas() const;

 private:
  struct ThreadReader {
    process::ThreadStarted thread;
    Mapping head;
    layout::Slot slot;
    std::optional<layout::RingReader> ring;
    uint64_t complete_until = 0;  // ticks
    uint64_t lost = 0;            // as far as a trace::Loss has told
  };
  struct TargetReader {
    std::shared_ptr<Descriptor> file;
    Mapping header;
    Mapping pool;
    std::shared_ptr<SpaceLog> spaces;
    uint32_t threads_started = 0;
    uint32_t tables_taken = 0;
    std::map<uint32_t, ThreadReader> threads;
    int32_t pid = 0;
    MapsById left_by_threads;  // that have ended

    // The keeper counts a thread before it runs.
    [[nodiscard]] bool awaits_thread() const {
      return std::atomic_ref(header.as<layout::SharedHeader>().threads_started) != threads_started;
    }
    [[nodiscard]] trace::AddressSpaceId space_of_tables() const { return spaces->of_tables(tables_taken); }
  };

  TargetReader* find(process::TargetId id);
  Result<void> add_target(const TargetShared& shared);
  Result<void> add_thread(TargetReader& target, const process::ThreadStarted& thread);
  void close_thread(TargetReader& target, ThreadReader& thread, uint64_t ticks);
  [[nodiscard]] ThreadArea area_of(const TargetReader& target, const ThreadReader& thread) const;
  layout::RingReader::Progress read_ring(TargetReader& target, ThreadReader& thread);
  void pass_on(const TargetReader& target, const ThreadReader& thread, ByteView records);
  void tell_of_losses(ThreadReader& thread);
  size_t count_records(TargetReader& target, ThreadReader& thread);
  [[nodiscard]] MapsById empty_maps() const;
  static void add_counters(const ThreadReader& thread, trace::Summary& summary);
  void add_hits_in_stubs(const TargetReader& target, trace::Summary& summary) const;

  layout::SlotGeometry geometry_;
  std::optional<uint64_t> events_left_;
  Outlet& outlet_;
  Instrument* instrument_;
  trace::Summary& counted_;
  KernelFeed* feed_ = nullptr;
  flight::Recorder* flight_ = nullptr;
  std::map<process::TargetId, TargetReader> targets_;
  TableTotals tables_;
  MapsById left_in_maps_;  // by the processes that have ended
  Bytes records_;
  uint64_t watermark_ = 0;
  std::optional<uint64_t> awaits_since_ticks_;
};

}  // namespace weft::recording

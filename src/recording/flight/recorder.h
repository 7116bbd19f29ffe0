// The flight recorder. It leaves the threads' rings alone and keeps the kernel's latest records, until
// something asks for a snapshot. All of it runs on the collector's thread.
#pragma once

#include <deque>
#include <memory>

#include "layout/shared_header.h"
#include "recording/flight/clock_history.h"
#include "recording/flight/rate_limit.h"
#include "recording/flight/snapshot.h"
#include "recording/options.h"
#include "stacks/symbolizer.h"

namespace weft::recording::flight {

struct Host {
  // For the recording's output.
  std::function<void(const trace::Item&)> deliver;
  // Polls the sources, whose records come to add_kernel(). Returns the ticks up to which they are complete.
  std::function<uint64_t()> poll_sources;
  // Learns the schemas of all records that are in the rings by now.
  std::function<void()> take_definitions;
  Snapshot::Admit admit;  // also names the record's addresses
  std::function<void(uint32_t schema, bool is_from_kernel)> count_event;
  std::function<void(const Error&)> notify;
  // A thread has begun to run, and the news of it is still on its way.
  std::function<bool()> awaits_thread;
};

// Its methods are in two files: recorder.cpp (what it holds) and recorder_snapshots.cpp.
class Recorder {
 public:
  Recorder(const Options& options, const layout::SlotGeometry& geometry, stacks::Symbolizer& symbolizer,
           Host host);

  void note_schema(const trace::Schema& schema);
  void add_kernel(const KernelMark& mark, ByteView record, uint64_t ticks) {
    kernel_.add_waiting(mark, record, ticks);
  }

  // The header and the slots stay mapped until their ends have been told.
  void add_target(process::TargetId id, layout::SharedHeader& header, std::shared_ptr<SpaceLog> spaces);
  void add_thread(const process::ThreadStarted& thread, const layout::Slot& slot);
  void end_thread(process::TargetId id, uint32_t slot);
  void add_death(const process::Died& death);
  void end_target(process::TargetId id);

  // Takes a snapshot if one is due. Returns how soon to call it again, in nanoseconds.
  uint64_t poll();
  // The output gets what is new, and `whole` all that is held.
  Result<void> snapshot_on_request(trace::Sink& whole);
  // Forgets all that is held, as if it had been overwritten.
  void clear();
  // What is held from before now must not count towards the totals when it is written.
  void note_reset() { reset_ = sample_clocks(); }
  // After the targets have ended and the sources have stopped.
  void finish();
  // A user probe's `overwritten` holds all that it has recorded, before.
  void complete(trace::Summary& summary) const;

 private:
  struct Trigger {
    SnapshotCause cause = SnapshotCause::end;
    uint64_t ticks = 0;
    ThreadId thread;
    uint64_t* freeze_word = nullptr;  // that the probe has set
  };
  struct Thread {
    ThreadId id;
    std::shared_ptr<const SpaceLog> spaces;
    layout::Slot slot;  // empty once it has ended
    RuntimeAddress address;
    layout::RingHistory history;  // once it has ended, or while a snapshot is made
    RecordCount recorded;         // once it has ended
    uint64_t ended_at = 0;
    RecordCount written;  // to the output, or told of as overwritten
  };
  struct Target {
    uint64_t* freeze_word = nullptr;
    std::shared_ptr<SpaceLog> spaces;
    std::map<uint32_t, Thread> threads;
    std::optional<ThreadId> killed;
  };
  struct Death {
    ThreadId thread;
    trace::AddressSpaceId space = 0;
    Bytes record;
    bool is_written = false;
  };

  void serve_frozen(const Target& target);
  void retire(Thread thread);
  void copy_history(Thread& thread, uint64_t ticks, uint64_t first_wanted) const;
  void forget_ended_threads();
  void forget_oldest_ended_thread();
  [[nodiscard]] uint64_t idle_word() const;
  [[nodiscard]] uint64_t skipped_triggers() const;
  [[nodiscard]] bool is_trigger(ByteView record) const;

  bool snapshot_if_due();
  std::optional<Trigger> earliest_trigger();
  Result<void> take_snapshot(Trigger trigger, trace::Sink* whole);
  void freeze(uint64_t cut);
  void await_records(uint64_t cut);
  void admit_kernel_records(uint64_t cut, const Trigger* served);
  void thaw(uint64_t cut, const Trigger& trigger);
  template <typename Visit>
  void for_each_thread(Visit visit);
  Snapshot gather_new(uint64_t cut);
  Snapshot gather_all(uint64_t cut);

  const Options& options_;
  layout::SlotGeometry geometry_;
  stacks::Symbolizer& symbolizer_;
  Host host_;
  std::unique_ptr<trace::Sink> output_;
  MarkWriter marks_;
  ClockHistory clocks_;
  RateLimit rate_limit_;
  IsEvent is_event_;
  KernelHistory kernel_;

  std::map<uint32_t, uint32_t> probe_of_schema_;
  std::vector<uint32_t> trigger_schemas_;
  std::vector<uint32_t> uncounted_schemas_;
  bool has_kernel_triggers_ = false;
  std::map<process::TargetId, Target> targets_;
  std::deque<Thread> ended_;
  size_t ended_bytes_ = 0;
  Gap forgotten_;
  Gap forgotten_unwritten_;
  std::deque<Death> deaths_;
  std::optional<Trigger> death_trigger_;
  uint64_t death_due_ns_ = 0;

  uint64_t snapshots_ = 0;
  uint64_t last_cut_ = 0;
  uint64_t cleared_until_ = 0;
  std::optional<ClockSample> reset_;
  uint64_t skipped_elsewhere_ = 0;  // than in the threads that live
  uint64_t skipped_and_told_ = 0;
  std::optional<int32_t> corrupt_thread_;
  bool has_finished_ = false;
};

}  // namespace weft::recording::flight

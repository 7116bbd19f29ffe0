// The keeper's side of the memory that a target shares with weft: the header, a slot for each thread, and the
// pool. The target has one mapping for each of the three, and the last two grow in place.
#pragma once

#include <linux/futex.h>

#include <memory>
#include <vector>

#include "base/mapping.h"
#include "layout/shared_header.h"
#include "layout/slot.h"
#include "process/call_list.h"
#include "process/memory_cap.h"
#include "process/proc_files.h"
#include "process/protocol.h"
#include "process/remote_calls.h"

namespace weft::process {

// As /proc/PID/maps shows it.
constexpr std::string_view kSharedFilePath = "/memfd:weft";
constexpr uint32_t kMaxThreads = layout::kFirstStub;

// Its methods are in four files: shared_memory.cpp (making it), shared_memory_forks.cpp,
// shared_memory_size.cpp and shared_memory_slots.cpp.
class SharedMemory {
 public:
  // All of the target's threads must be stopped, since it holds a descriptor for a moment. It has slots for
  // `threads` and a few more.
  static Result<std::unique_ptr<SharedMemory>> create(RemoteCalls& calls, pid_t task,
                                                      std::span<const MemoryMap> maps,
                                                      const layout::SlotGeometry& geometry,
                                                      const MemoryCap& cap, uint32_t threads);
  // Gives a forked child empty memory of its own at the same addresses, with the header's settings and tables
  // but not its variables.
  Result<std::unique_ptr<SharedMemory>> replace_in_child(CallList& calls, pid_t child,
                                                         std::span<const RuntimeAddress> header_views,
                                                         uint64_t common_from) const;
  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;
  // Makes whatever probe code is left inert.
  ~SharedMemory();

  [[nodiscard]] int descriptor() const { return file_.get(); }
  [[nodiscard]] layout::SharedHeader& header() const { return header_.as<layout::SharedHeader>(); }
  void note_unknown_filter() const { header().variables[layout::kUnknownFilterVariable] = 1; }
  void follow_clock() const { layout::follow_clock(header()); }
  // In the target. The first starts with the header.
  [[nodiscard]] const std::vector<RuntimeRange>& mappings() const { return mappings_; }

  // shared_memory_size.cpp. `others` is all else that weft has in the target, or is about to map.

  void want_pool() { wants_pool_ = true; }
  // Whether fit() can succeed, as far as that can be told without touching the target.
  [[nodiscard]] Result<void> check_room(uint64_t others) const;
  // Gives the pool what the cap leaves, which may be less than it has.
  Result<void> fit(RemoteCalls& calls, uint64_t others);
  Result<void> fit(RemoteCalls& calls) { return fit(calls, others_); }
  [[nodiscard]] bool can_have_larger_pool() const;
  // Adds slots.
  Result<void> grow(RemoteCalls& calls);
  // Faults as much of the pool into the target as its threads' rings hold, from outside.
  void touch_rings(pid_t task);
  // The same for a few more of the pages that a burst of events needs. Returns whether some are left.
  bool warm_pool(pid_t task);
  // The most that weft has had in the target, if that is more than when this was last asked.
  std::optional<uint64_t> take_new_peak();

  // shared_memory_slots.cpp

  [[nodiscard]] bool has_free_slot() const { return !free_.empty(); }
  // Then take_slot() gives one if no slot is free, and what takes a slot's number takes the stub's.
  [[nodiscard]] bool has_free_stub() const;
  static bool is_stub(uint32_t slot) { return slot >= layout::kFirstStub; }
  Result<uint32_t> take_slot(bool is_muted);
  // Returns whether the front end must be told. If not, the slot is kept as a stand-in.
  [[nodiscard]] bool leave_slot(uint32_t slot);
  // The front end has read the slot to its end.
  void release_slot(uint32_t slot);
  // See layout::StandIn.
  [[nodiscard]] bool stands_in(uint32_t slot) const { return slots_[slot].stands_in; }
  struct FormerStandIns {
    std::vector<uint32_t> in_use;
    std::vector<uint32_t> left;
  };
  // Makes them ordinary slots, if the front end has caught up.
  FormerStandIns end_stand_ins();

  [[nodiscard]] RuntimeAddress slot_address(uint32_t slot) const;
  [[nodiscard]] layout::ThreadState& state(uint32_t slot) const;
  void tell_name(uint32_t slot, pid_t tid);
  // Then a new thread is told at once, and need not wait for its name.
  [[nodiscard]] bool has_told_names() const { return has_told_names_; }
  [[nodiscard]] bool ring_has_room(uint32_t slot) const;

  // These two are for a thread that is at rest.
  [[nodiscard]] layout::TableBytes take_tables(uint32_t slot, uint32_t extent) const;
  void drop_call_frames(uint32_t slot, std::span<const uint32_t> sorted_frames) const;

 private:
  [[nodiscard]] uint64_t pool_offset_after(uint64_t bytes) const;
  void touch_pool(pid_t task, uint64_t end);
  enum Part : uint8_t { kHeaderPart, kSlotsPart, kPoolPart };
  struct Slot {
    Mapping view;
    bool stands_in = false;
  };

  SharedMemory(Descriptor file, const layout::SlotGeometry& geometry, const MemoryCap& cap);

  // The target has made the file, and not mapped it yet.
  static Result<std::unique_ptr<SharedMemory>> open(pid_t task, uint64_t remote_file,
                                                    const layout::SlotGeometry& geometry,
                                                    const MemoryCap& cap, uint32_t threads);
  Result<void> copy_settings_from(const SharedMemory& parents, uint64_t common_from) const;
  std::vector<CallList::Call> take_place_of(const SharedMemory& parents, uint64_t remote_file);
  Result<void> open_views();
  Result<void> hold_keeper_word();
  Result<void> map_into_target(RemoteCalls& calls, std::span<const MemoryMap> maps, uint64_t remote_file);
  Result<void> map_part(RemoteCalls& calls, uint64_t remote_file, uint64_t offset, uint64_t size,
                        std::optional<RuntimeAddress> address);

  [[nodiscard]] uint64_t mapped_size() const;
  [[nodiscard]] uint64_t room() const;
  [[nodiscard]] uint32_t best_pool_pages() const;
  Result<void> resize(RemoteCalls& calls, Part part, uint64_t size);
  void make_room(RemoteCalls& calls, uint64_t wanted);
  [[nodiscard]] uint64_t most_slots() const;
  [[nodiscard]] uint64_t free_in_pool() const;
  [[nodiscard]] bool is_pool_held_by_unread() const;
  [[nodiscard]] bool can_spare_for_unread(uint64_t count) const;
  void add_slots(uint32_t count);
  Result<uint32_t> take_stub();
  [[nodiscard]] layout::Slot view_of(uint32_t slot) const;

  Descriptor file_;
  layout::SlotGeometry geometry_;
  uint64_t slot_size_;
  MemoryCap cap_;
  Mapping header_;
  Mapping pool_;
  // A private page with the robust list's link, then the header's first page: the link must be at a fixed
  // distance from the word, and out of the target's reach.
  Mapping robust_link_;
  std::vector<RuntimeRange> mappings_;  // by Part

  uint64_t others_ = 0;
  uint64_t peak_ = 0;
  uint64_t reported_peak_ = 0;
  bool wants_pool_ = false;
  uint32_t pool_pages_ = 0;  // 0 while only its head is mapped
  uint64_t pool_touched_ = 0;

  std::vector<Slot> slots_;
  std::vector<uint32_t> free_;
  uint32_t threads_ = 0;
  uint32_t most_threads_ = 0;
  uint32_t unread_ = 0;           // slots of ended threads
  uint64_t unread_since_ns_ = 0;  // since when none of them has been read
  bool uses_stand_ins_ = false;
  bool has_told_names_ = false;
  std::vector<uint32_t> idle_stand_ins_;
  Mapping stubs_;
  uint32_t stubs_used_ = 0;
  std::vector<uint32_t> free_stubs_;
};

}  // namespace weft::process

// The keeper's side of the memory that a target shares with weft: the header, and a slot for each thread.
#pragma once

#include <linux/futex.h>

#include <memory>
#include <vector>

#include "base/mapping.h"
#include "layout/shared_header.h"
#include "layout/thread_slot.h"
#include "process/protocol.h"
#include "process/remote_calls.h"

namespace weft::process {

// As /proc/PID/maps shows it.
constexpr std::string_view kSharedFilePath = "/memfd:weft";
constexpr uint32_t kMaxThreads = 32768;

// Faults the ring's pages into the target, from outside.
void touch_ring_of(pid_t task, RuntimeAddress slot, const layout::SlotGeometry& geometry);

class SharedMemory {
 public:
  // All of the target's threads must be stopped, since it holds a descriptor for a moment.
  static Result<std::unique_ptr<SharedMemory>> create(RemoteCalls& calls, pid_t task,
                                                      const layout::SlotGeometry& geometry, uint32_t slots);
  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;
  // Makes whatever probe code is left inert.
  ~SharedMemory();

  [[nodiscard]] int descriptor() const { return file_.get(); }
  [[nodiscard]] layout::SharedHeader& header() const { return header_.as<layout::SharedHeader>(); }
  // In the target. The first starts with the header.
  [[nodiscard]] const std::vector<RuntimeRange>& mappings() const { return mappings_; }

  [[nodiscard]] bool has_free_slot() const { return !free_.empty(); }
  // Doubles the number of slots.
  Result<void> grow(RemoteCalls& calls);
  Result<uint32_t> take_slot();
  // The front end has read the slot to its end.
  void release_slot(uint32_t slot);

  [[nodiscard]] RuntimeAddress slot_address(uint32_t slot) const { return slots_[slot].address; }
  [[nodiscard]] layout::ThreadState& state(uint32_t slot) const {
    return slots_[slot].view.as<layout::ThreadState>();
  }
  [[nodiscard]] bool ring_has_room(uint32_t slot) const;
  void touch_ring(uint32_t slot, pid_t task) const;

  // These two are for a thread that is at rest.
  [[nodiscard]] TablesTaken::OfThread take_tables(uint32_t slot, uint32_t extent) const;
  void drop_call_frames(uint32_t slot, std::span<const uint32_t> sorted_frames) const;

 private:
  struct Slot {
    RuntimeAddress address;
    Mapping view;
  };

  SharedMemory(Descriptor file, const layout::SlotGeometry& geometry);

  Result<void> map_into_target(RemoteCalls& calls, uint64_t remote_file, uint32_t slots);
  Result<void> hold_keeper_word();
  void add_slots(RuntimeAddress first, uint32_t count);
  [[nodiscard]] Result<void> resize_for(size_t slots) const;
  [[nodiscard]] uint64_t file_offset(size_t slot) const;

  Descriptor file_;
  layout::SlotGeometry geometry_;
  Mapping header_;
  // A private page with the robust list's link, then the header's first page: the link must be at a fixed
  // distance from the word, and out of the target's reach.
  Mapping robust_link_;
  std::vector<RuntimeRange> mappings_;
  std::vector<Slot> slots_;
  std::vector<uint32_t> free_;
};

}  // namespace weft::process

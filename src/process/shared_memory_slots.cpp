// Gives threads their slots, and takes them back.
#include <fcntl.h>

#include <algorithm>
#include <atomic>

#include "base/clock.h"
#include "layout/dropped_frames.h"
#include "layout/slot_layout.h"
#include "process/shared_memory.h"

namespace weft::process {
namespace {

uint64_t offset_of_stub(uint32_t number) {
  return (number - layout::kFirstStub) * sizeof(layout::ThreadState);
}

}  // namespace

RuntimeAddress SharedMemory::slot_address(uint32_t slot) const {
  if (!is_stub(slot)) return mappings_[kSlotsPart].begin + slot * slot_size_;
  return mappings_[kHeaderPart].begin + geometry_.offset_of_stubs() + offset_of_stub(slot);
}

layout::ThreadState& SharedMemory::state(uint32_t slot) const {
  return is_stub(slot) ? stubs_.as<layout::ThreadState>(offset_of_stub(slot))
                       : slots_[slot].view.as<layout::ThreadState>();
}

layout::Slot SharedMemory::view_of(uint32_t slot) const {
  return {slots_[slot].view.bytes(), layout::Pool(pool_.bytes()), geometry_, slot};
}

void SharedMemory::add_slots(uint32_t count) {
  slots_.resize(slots_.size() + count);
  for (uint32_t index = 1; index <= count; index++)
    free_.push_back(static_cast<uint32_t>(slots_.size()) - index);
  header().slots = slots_.size();
}

void SharedMemory::tell_name(uint32_t slot, pid_t tid) {
  layout::ThreadState& thread = state(slot);
  thread.name_version = std::atomic_ref(header().variables[layout::kRenamesVariable]) + 1;
  thread.name = {};
  read_thread_name(tid, tid).copy(thread.name.data(), thread.name.size() - 1);
  has_told_names_ = true;
}

bool SharedMemory::has_free_stub() const {
  return !free_stubs_.empty() || stubs_used_ < geometry_.stub_room / sizeof(layout::ThreadState);
}

Result<uint32_t> SharedMemory::take_stub() {
  if (stubs_.bytes().empty())
    stubs_ = WEFT_TRY(Mapping::shared(descriptor(), geometry_.offset_of_stubs(), geometry_.stub_room));
  if (free_stubs_.empty()) free_stubs_.push_back(layout::kFirstStub + stubs_used_++);
  const uint32_t number = free_stubs_.back();
  free_stubs_.pop_back();
  state(number) = {.slot = number, .self = slot_address(number).value};
  return number;
}

Result<uint32_t> SharedMemory::take_slot(bool is_muted) {
  uses_stand_ins_ |= is_pool_held_by_unread();
  const bool stands_in = uses_stand_ins_ && !is_muted;
  std::vector<uint32_t>& source = stands_in && !idle_stand_ins_.empty() ? idle_stand_ins_ : free_;
  if (source.empty()) return take_stub();
  const uint32_t index = source.back();
  Slot& slot = slots_[index];
  if (slot.view.bytes().empty()) slot.view = WEFT_TRY(layout::map_slot(descriptor(), geometry_, index));
  source.pop_back();
  if (std::exchange(slot.stands_in, stands_in)) {
    state(index) = {};
    slot.view.as<layout::SlotHead>().locals = {};
    layout::drop_all_call_frames(view_of(index));
  }
  view_of(index).initialise(slot_address(index));
  if (stands_in) slot.view.as<layout::SlotHead>().stand_in = layout::StandIn::yes;
  most_threads_ = std::max(most_threads_, ++threads_);
  return index;
}

bool SharedMemory::leave_slot(uint32_t slot) {
  if (is_stub(slot)) {
    free_stubs_.push_back(slot);
    return false;
  }
  threads_--;
  if (stands_in(slot) && slots_[slot].view.as<layout::SlotHead>().stand_in == layout::StandIn::yes) {
    idle_stand_ins_.push_back(slot);
    return false;
  }
  slots_[slot].stands_in = false;
  if (unread_++ == 0) unread_since_ns_ = monotonic_ns();
  return true;
}

void SharedMemory::release_slot(uint32_t slot) {
  unread_--;
  unread_since_ns_ = monotonic_ns();
  if (slots_[slot].view.as<layout::SlotHead>().has_pages != 0)
    layout::Pool(pool_.bytes()).give_back(layout::owner_for(slot), 0, pool_pages_);
  if (fallocate(descriptor(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                static_cast<off_t>(geometry_.offset_of_slot(slot)), static_cast<off_t>(slot_size_)) == 0) {
    free_.push_back(slot);
  }
}

SharedMemory::FormerStandIns SharedMemory::end_stand_ins() {
  if (unread_ != 0 || !std::exchange(uses_stand_ins_, false)) return {};
  FormerStandIns former{.left = std::exchange(idle_stand_ins_, {})};
  for (const uint32_t slot : former.left) slots_[slot].stands_in = false;
  unread_ = static_cast<uint32_t>(former.left.size());
  for (uint32_t slot = 0; slot < slots_.size(); slot++) {
    if (!std::exchange(slots_[slot].stands_in, false)) continue;
    std::atomic_ref(slots_[slot].view.as<layout::SlotHead>().stand_in).store(layout::StandIn::no);
    former.in_use.push_back(slot);
  }
  return former;
}

bool SharedMemory::ring_has_room(uint32_t slot) const {
  return is_stub(slot) || layout::ring_has_room(slots_[slot].view.bytes(), geometry_);
}

layout::TableBytes SharedMemory::take_tables(uint32_t slot, uint32_t extent) const {
  if (is_stub(slot)) return {};
  layout::TableBytes taken = layout::copy_tables(view_of(slot), extent);
  layout::empty_tables(view_of(slot), extent);
  return taken;
}

void SharedMemory::drop_call_frames(uint32_t slot, std::span<const uint32_t> sorted_frames) const {
  if (!is_stub(slot)) layout::drop_call_frames(view_of(slot), sorted_frames);
}

}  // namespace weft::process

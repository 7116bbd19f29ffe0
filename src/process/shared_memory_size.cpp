// Keeps all that weft has in a process within its cap. Slots and code come first, and the pool gets the rest.
#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <algorithm>
#include <atomic>

#include "base/clock.h"
#include "process/shared_memory.h"

namespace weft::process {
namespace {

// What the pool leaves for later slots and code, since it cannot give back pages that are in use.
constexpr uint64_t kLargestMargin = 4 << 20;
constexpr uint64_t kMarginShare = 8;
// Less is not worth a call in the target.
constexpr uint32_t kLeastPoolGrowth = layout::pages_for(1 << 20);
constexpr uint64_t kMostSlotsAtOnce = 512;
// So many ended threads may be unread although the output flows.
constexpr uint32_t kFewUnreadSlots = 16;
constexpr uint64_t kLongestLagNs = 250'000'000;

}  // namespace

uint64_t SharedMemory::mapped_size() const {
  uint64_t size = others_;
  for (const RuntimeRange mapping : mappings_) size += mapping.size();
  return size;
}

uint64_t SharedMemory::room() const {
  return cap_.limit(most_threads_) - std::min(cap_.limit(most_threads_), mapped_size());
}

std::optional<uint64_t> SharedMemory::take_new_peak() {
  return peak_ > std::exchange(reported_peak_, peak_) ? std::optional(peak_) : std::nullopt;
}

// What the program has locked would be filled with memory as it grows.
Result<void> SharedMemory::resize(RemoteCalls& calls, Part part, uint64_t size) {
  RuntimeRange& mapping = mappings_[part];
  if (size > mapping.size())
    WEFT_TRY(calls.system_call("munlock", SYS_munlock, {mapping.begin.value, mapping.size()}));
  WEFT_TRY(calls.system_call("mremap", SYS_mremap, {mapping.begin.value, mapping.size(), size, 0}));
  mapping.end = mapping.begin + size;
  peak_ = std::max(peak_, mapped_size());
  return {};
}

void SharedMemory::make_room(RemoteCalls& calls, uint64_t wanted) {
  const uint64_t limit = cap_.limit(most_threads_);
  if (mapped_size() + wanted <= limit || pool_pages_ == 0) return;
  const uint32_t excess = std::min(layout::pages_for(mapped_size() + wanted - limit), pool_pages_);
  pool_pages_ = layout::Pool(pool_.bytes()).shrink(pool_pages_, pool_pages_ - excess);
  const uint64_t size = pool_pages_ * kPageSize;
  const uint64_t before = mappings_[kPoolPart].size();
  if (size == before || !resize(calls, kPoolPart, size)) return;
  fallocate(descriptor(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
            static_cast<off_t>(geometry_.offset_of_pool() + size), static_cast<off_t>(before - size));
  pool_touched_ = std::min(pool_touched_, size);
}

Result<void> SharedMemory::check_room(uint64_t others) const {
  return cap_.check(mappings_[kHeaderPart].size() + mappings_[kSlotsPart].size() + kPageSize + others,
                    most_threads_);
}

uint32_t SharedMemory::best_pool_pages() const {
  if (!wants_pool_ || uses_stand_ins_) return 0;
  const uint64_t available = mappings_[kPoolPart].size() + room();
  const uint64_t size = available - std::min(available / kMarginShare, kLargestMargin);
  const auto pages = static_cast<uint32_t>(std::min(size, cap_.most_for_pool()) / kPageSize);
  return pages > layout::pool_overhead(geometry_.pool_capacity) ? pages : 0;
}

bool SharedMemory::can_have_larger_pool() const {
  return best_pool_pages() > (pool_pages_ == 0 ? 0 : pool_pages_ + kLeastPoolGrowth);
}

Result<void> SharedMemory::fit(RemoteCalls& calls, uint64_t others) {
  if (others > others_) {
    make_room(calls, others - others_);
    WEFT_TRY(cap_.check(mapped_size() + others - others_, most_threads_));
  }
  others_ = others;
  peak_ = std::max(peak_, mapped_size());
  if (!can_have_larger_pool()) return {};
  const uint32_t pages = best_pool_pages();
  const Result<void> grown = resize(calls, kPoolPart, pages * kPageSize);
  if (grown) layout::Pool(pool_.bytes()).extend(std::exchange(pool_pages_, pages), pages);
  // One that cannot grow still serves.
  return pool_pages_ == 0 ? grown : Result<void>();
}

uint64_t SharedMemory::most_slots() const {
  return std::min<uint64_t>(
      {kMaxThreads, geometry_.slot_room / slot_size_, cap_.most_slots(geometry_, others_)});
}

uint64_t SharedMemory::free_in_pool() const {
  const int32_t pages = std::atomic_ref(pool_.as<layout::PoolHead>().free_pages);
  return std::min(static_cast<uint32_t>(std::max(pages, 0)), pool_pages_) * kPageSize;
}

bool SharedMemory::is_pool_held_by_unread() const {
  return unread_ > kFewUnreadSlots && free_in_pool() < pool_pages_ * kPageSize / 8;
}

// Unread slots may have half of the cap, as long as the threads that come next can still have stand-ins, and
// pages for their keys.
bool SharedMemory::can_spare_for_unread(uint64_t count) const {
  const bool is_blocked = monotonic_ns() - unread_since_ns_ > kLongestLagNs;
  const uint64_t wanted = count + kFewUnreadSlots + (is_blocked ? most_threads_ : 0);
  return (unread_ + count) * slot_size_ <= cap_.limit(most_threads_) / 2 &&
         slots_.size() + wanted <= most_slots() && wanted * slot_size_ <= room() + free_in_pool() / 2;
}

Result<void> SharedMemory::grow(RemoteCalls& calls) {
  most_threads_ = std::max(most_threads_, threads_ + 1);
  uint64_t count = std::clamp<uint64_t>(slots_.size() / 4, kSpareSlots, kMostSlotsAtOnce);
  uses_stand_ins_ |= unread_ > kFewUnreadSlots && !can_spare_for_unread(count);
  if (slots_.size() >= most_slots()) return error("target.too_many_threads", {{"limit", slots_.size()}});
  count = std::min(uses_stand_ins_ ? kSpareSlots : count, most_slots() - slots_.size());

  make_room(calls, count * slot_size_);
  WEFT_TRY(cap_.check(mapped_size() + slot_size_, most_threads_));
  count = std::min(count, room() / slot_size_);
  WEFT_TRY(resize(calls, kSlotsPart, (slots_.size() + count) * slot_size_));
  add_slots(static_cast<uint32_t>(count));
  return {};
}

uint64_t SharedMemory::pool_offset_after(uint64_t bytes) const {
  return std::min(pool_pages_ * kPageSize,
                  layout::pool_overhead(geometry_.pool_capacity) * kPageSize + bytes);
}

void SharedMemory::touch_rings(pid_t task) {
  touch_pool(task, pool_offset_after(most_threads_ * geometry_.ring_size));
}

// A fresh page costs its first writer as much as a hundred events. The steps keep the keeper free for stops.
bool SharedMemory::warm_pool(pid_t task) {
  constexpr uint64_t kBytesAtOnce = 256 << 10;
  const uint64_t end = pool_offset_after(layout::kDefaultRingSize);
  if (pool_touched_ < end)
    touch_pool(task, std::min(end, std::max(pool_touched_, pool_offset_after(0)) + kBytesAtOnce));
  return pool_touched_ < end;
}

void SharedMemory::touch_pool(pid_t task, uint64_t end) {
  std::array<uint8_t, UIO_MAXIOV> discarded{};
  std::array<iovec, UIO_MAXIOV> pages{};
  for (pool_touched_ = std::max(pool_touched_, pool_offset_after(0)); pool_touched_ < end;) {
    size_t count = 0;
    for (; count < pages.size() && pool_touched_ < end; count++, pool_touched_ += kPageSize)
      pages[count] = {reinterpret_cast<void*>(mappings_[kPoolPart].begin.value + pool_touched_), 1};
    const iovec local{discarded.data(), count};
    process_vm_readv(task, &local, 1, pages.data(), count, 0);
  }
}

}  // namespace weft::process

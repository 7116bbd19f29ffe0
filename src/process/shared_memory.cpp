#include "process/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>

#include "layout/dropped_frames.h"
#include "layout/slot_layout.h"
#include "process/proc_files.h"

namespace weft::process {
namespace {

// The keeper has one thread and takes no robust mutex, so the C library does not miss its own list.
robust_list_head& robust_words() {
  static robust_list_head head{.list = {&head.list}, .futex_offset = kPageSize, .list_op_pending = nullptr};
  return head;
}

// Another process may share the target's descriptors, and put a device or someone's data under that number.
// So weft, which may be root, looks before it opens.
Result<Descriptor> open_sealed(pid_t task, uint64_t remote_file) {
  const Descriptor place =
      WEFT_TRY(Descriptor::open(proc_path(task, "fd/" + std::to_string(remote_file)), O_PATH));
  struct stat status {};
  if (fstat(place.get(), &status) != 0) return system_error("fstat");
  if (!S_ISREG(status.st_mode) || status.st_nlink != 0 || status.st_size != 0)
    return error("target.call_failed", {{"call", "memfd_create"}, {"errno", Errno{EBADF}}});
  Descriptor file = WEFT_TRY(Descriptor::open("/proc/self/fd/" + std::to_string(place.get()), O_RDWR));
  // This fails on any file but a memfd. A file that shrank would raise SIGBUS in weft.
  if (fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) != 0)
    return system_error("fcntl(F_ADD_SEALS)");
  return file;
}

}  // namespace

SharedMemory::SharedMemory(Descriptor file, const layout::SlotGeometry& geometry)
    : file_(std::move(file)), geometry_(geometry) {}

Result<std::unique_ptr<SharedMemory>> SharedMemory::create(RemoteCalls& calls, pid_t task,
                                                           const layout::SlotGeometry& geometry,
                                                           uint32_t slots) {
  const RuntimeAddress name = WEFT_TRY(calls.lend(bytes_of("weft")));
  const uint64_t remote_file = WEFT_TRY(
      calls.system_call("memfd_create", SYS_memfd_create, {name.value, MFD_CLOEXEC | MFD_ALLOW_SEALING}));
  auto shared = [&]() -> Result<std::unique_ptr<SharedMemory>> {
    std::unique_ptr<SharedMemory> made(new SharedMemory(WEFT_TRY(open_sealed(task, remote_file)), geometry));
    WEFT_TRY(made->resize_for(slots));
    made->header_ = WEFT_TRY(Mapping::shared(made->descriptor(), 0, layout::kSharedHeaderSize));
    WEFT_TRY(made->hold_keeper_word());
    WEFT_TRY(made->map_into_target(calls, remote_file, slots));
    return made;
  }();
  WEFT_TRY(calls.system_call("close", SYS_close, {remote_file}));
  return shared;
}

SharedMemory::~SharedMemory() {
  if (robust_link_.bytes().empty()) return;
  header().keeper = FUTEX_OWNER_DIED;
  robust_list* before = &robust_words().list;
  while (before->next != &robust_link_.as<robust_list>()) before = before->next;
  before->next = before->next->next;
}

Result<void> SharedMemory::hold_keeper_word() {
  static_assert(offsetof(layout::SharedHeader, keeper) == 0);
  Mapping link = WEFT_TRY(Mapping::anonymous(2 * kPageSize));
  if (mmap(link.bytes().data() + kPageSize, kPageSize, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
           descriptor(), 0) == MAP_FAILED) {
    return system_error("mmap");
  }
  robust_list_head& head = robust_words();
  if (syscall(SYS_set_robust_list, &head, sizeof head) != 0) return system_error("set_robust_list");
  robust_link_ = std::move(link);
  robust_link_.as<robust_list>().next = head.list.next;
  head.list.next = &robust_link_.as<robust_list>();
  header().keeper = static_cast<uint32_t>(gettid());
  return {};
}

// It starts as one page and grows, which keeps the page's flags: mlockall(MCL_FUTURE) would otherwise fill
// all of it with memory, and so would a core dump.
Result<void> SharedMemory::map_into_target(RemoteCalls& calls, uint64_t remote_file, uint32_t slots) {
  const uint64_t page = WEFT_TRY(calls.system_call(
      "mmap", SYS_mmap, {0, kPageSize, PROT_READ | PROT_WRITE, MAP_SHARED, remote_file, 0}));
  WEFT_TRY(calls.system_call("munlock", SYS_munlock, {page, kPageSize}));
  WEFT_TRY(calls.system_call("madvise", SYS_madvise, {page, kPageSize, MADV_DONTDUMP}));
  const Result<uint64_t> grown =
      calls.system_call("mremap", SYS_mremap, {page, kPageSize, file_offset(slots), MREMAP_MAYMOVE});
  if (!grown) {
    WEFT_TRY(calls.unmap({RuntimeAddress(page), RuntimeAddress(page + kPageSize)}));
    return grown.error();
  }
  const RuntimeAddress start(*grown);
  mappings_.push_back({start, start + file_offset(slots)});
  header().common_area = start.value + layout::kSharedHeaderSize;
  add_slots(start + file_offset(0), slots);
  return {};
}

// mremap with an old size of 0 maps the same file again, from a page that is mapped already. So the
// target needs no descriptor, which would change the numbers of its own.
Result<void> SharedMemory::grow(RemoteCalls& calls) {
  const auto count =
      static_cast<uint32_t>(std::min<size_t>({slots_.size(), 256, kMaxThreads - slots_.size()}));
  if (count == 0) return error("target.too_many_threads", {{"limit", kMaxThreads}});
  WEFT_TRY(resize_for(slots_.size() + count));
  const uint64_t size = kPageSize + count * geometry_.slot_size();
  const RuntimeAddress start(WEFT_TRY(calls.system_call(
      "mremap", SYS_mremap, {mappings_.back().end.value - kPageSize, 0, size, MREMAP_MAYMOVE})));
  mappings_.push_back({start, start + size});
  add_slots(start + kPageSize, count);
  return {};
}

void SharedMemory::add_slots(RuntimeAddress first, uint32_t count) {
  for (uint32_t index = 0; index < count; index++)
    slots_.push_back({first + index * geometry_.slot_size(), {}});
  for (uint32_t index = 1; index <= count; index++)
    free_.push_back(static_cast<uint32_t>(slots_.size()) - index);
}

Result<void> SharedMemory::resize_for(size_t slots) const {
  if (ftruncate(descriptor(), static_cast<off_t>(file_offset(slots))) == 0) return {};
  if (errno != EFBIG) return system_error("ftruncate");
  return error("target.file_size_limit", {{"megabytes", (file_offset(slots) >> 20) + 1}});
}

uint64_t SharedMemory::file_offset(size_t slot) const { return geometry_.offset_of_slot(slot); }

Result<uint32_t> SharedMemory::take_slot() {
  const uint32_t index = free_.back();
  Slot& slot = slots_[index];
  if (slot.view.bytes().empty()) {
    slot.view = WEFT_TRY(Mapping::shared(descriptor(), file_offset(index), geometry_.slot_size()));
  }
  free_.pop_back();
  layout::initialise_slot(slot.view.bytes(), geometry_, slot.address);
  return index;
}

void SharedMemory::release_slot(uint32_t slot) {
  if (fallocate(descriptor(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                static_cast<off_t>(file_offset(slot)), static_cast<off_t>(geometry_.slot_size())) == 0) {
    free_.push_back(slot);
  }
}

bool SharedMemory::ring_has_room(uint32_t slot) const {
  return layout::ring_has_room(slots_[slot].view.bytes(), geometry_);
}

TablesTaken::OfThread SharedMemory::take_tables(uint32_t slot, uint32_t extent) const {
  auto& head = slots_[slot].view.as<layout::SlotHead>();
  const std::span<uint8_t> totals = std::span(head.totals).first(extent);
  const ByteView arena = layout::tables_in(slots_[slot].view.bytes(), geometry_).arena;
  TablesTaken::OfThread taken{{totals.begin(), totals.end()}, {arena.begin(), arena.end()}};
  std::ranges::fill(totals, 0);
  if (arena.empty()) return taken;
  const layout::SlotMap map(geometry_);
  fallocate(descriptor(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
            static_cast<off_t>(file_offset(slot) + map.key_index),
            map.key_arena + layout::kKeyArenaSize - map.key_index);
  head.key_arena_used = 0;
  return taken;
}

void SharedMemory::drop_call_frames(uint32_t slot, std::span<const uint32_t> sorted_frames) const {
  layout::drop_call_frames(slots_[slot].view.bytes(), geometry_, sorted_frames);
}

void SharedMemory::touch_ring(uint32_t slot, pid_t task) const {
  touch_ring_of(task, slot_address(slot), geometry_);
}

void touch_ring_of(pid_t task, RuntimeAddress slot, const layout::SlotGeometry& geometry) {
  std::array<uint8_t, UIO_MAXIOV> discarded{};
  std::array<iovec, UIO_MAXIOV> pages{};
  const uint64_t ring = slot.value + geometry.ring_offset();
  for (uint64_t offset = 0; offset < geometry.ring_size;) {
    size_t count = 0;
    for (; count < pages.size() && offset < geometry.ring_size; count++, offset += kPageSize) {
      pages[count] = {reinterpret_cast<void*>(ring + offset), 1};
    }
    const iovec local{discarded.data(), count};
    process_vm_readv(task, &local, 1, pages.data(), count, 0);
  }
}

}  // namespace weft::process

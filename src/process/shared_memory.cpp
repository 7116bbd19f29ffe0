#include "process/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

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

// The slots and the pool must grow in place, and reserving their addresses would count against `ulimit -v`.
// So they lie far below the other mappings, where the kernel's own choices come last. Any further would be
// outside what ThreadSanitizer allows.
Result<RuntimeAddress> find_quiet_addresses(std::span<const MemoryMap> maps, RuntimeAddress kernels_choice) {
  constexpr uint64_t kDistance = uint64_t{256} << 30;
  RuntimeAddress below;
  RuntimeAddress highest;
  for (const MemoryMap& above : maps) {
    const RuntimeAddress top = std::min(above.range.begin, kernels_choice);
    if (top > below && top - below > 2 * kDistance) highest = top - kDistance;
    below = above.range.end;
  }
  if (highest.value == 0) return error("target.call_failed", {{"call", "mmap"}, {"errno", Errno{ENOMEM}}});
  return highest;
}

}  // namespace

SharedMemory::SharedMemory(Descriptor file, const layout::SlotGeometry& geometry, const MemoryCap& cap)
    : file_(std::move(file)), geometry_(geometry), slot_size_(geometry.slot_size()), cap_(cap) {}

Result<std::unique_ptr<SharedMemory>> SharedMemory::create(RemoteCalls& calls, pid_t task,
                                                           std::span<const MemoryMap> maps,
                                                           const layout::SlotGeometry& geometry,
                                                           const MemoryCap& cap, uint32_t threads) {
  const RuntimeAddress name = WEFT_TRY(calls.lend(bytes_of("weft")));
  const uint64_t remote_file = WEFT_TRY(
      calls.system_call("memfd_create", SYS_memfd_create, {name.value, MFD_CLOEXEC | MFD_ALLOW_SEALING}));
  auto shared = [&]() -> Result<std::unique_ptr<SharedMemory>> {
    std::unique_ptr<SharedMemory> made = WEFT_TRY(open(task, remote_file, geometry, cap, threads));
    const Result<void> mapped = made->map_into_target(calls, maps, remote_file);
    if (mapped) return made;
    for (const RuntimeRange mapping : made->mappings_) WEFT_TRY(calls.unmap(mapping));
    return mapped.error();
  }();
  WEFT_TRY(calls.system_call("close", SYS_close, {remote_file}));
  return shared;
}

Result<std::unique_ptr<SharedMemory>> SharedMemory::open(pid_t task, uint64_t remote_file,
                                                         const layout::SlotGeometry& geometry,
                                                         const MemoryCap& cap, uint32_t threads) {
  std::unique_ptr<SharedMemory> made(
      new SharedMemory(WEFT_TRY(open_sealed(task, remote_file)), geometry, cap));
  if (threads + kSpareSlots > made->most_slots())
    return error("target.too_many_threads", {{"limit", made->most_slots()}});
  made->most_threads_ = threads;
  WEFT_TRY(made->open_views());
  WEFT_TRY(made->hold_keeper_word());
  made->add_slots(threads + kSpareSlots);
  return made;
}

Result<void> SharedMemory::open_views() {
  if (ftruncate(descriptor(), static_cast<off_t>(geometry_.file_size())) != 0) {
    if (errno != EFBIG) return system_error("ftruncate");
    return error("target.file_size_limit", {{"megabytes", (geometry_.file_size() >> 20) + 1}});
  }
  header_ = WEFT_TRY(Mapping::shared(descriptor(), 0, layout::kSharedHeaderSize));
  pool_ = WEFT_TRY(layout::map_pool(descriptor(), geometry_));
  return {};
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
  int held = 0;
  for (const robust_list* word = head.list.next; word != &head.list; word = word->next) held++;
  // The kernel would mark no more than these at the keeper's death.
  if (held == ROBUST_LIST_LIMIT) return error("target.too_many_processes", {{"limit", held}});
  if (syscall(SYS_set_robust_list, &head, sizeof head) != 0) return system_error("set_robust_list");
  robust_link_ = std::move(link);
  robust_link_.as<robust_list>().next = head.list.next;
  head.list.next = &robust_link_.as<robust_list>();
  header().keeper = static_cast<uint32_t>(gettid());
  return {};
}

Result<void> SharedMemory::map_into_target(RemoteCalls& calls, std::span<const MemoryMap> maps,
                                           uint64_t remote_file) {
  WEFT_TRY(map_part(calls, remote_file, 0, geometry_.offset_of_slot(0), std::nullopt));
  const RuntimeAddress start = mappings_[kHeaderPart].begin;
  header().common_area = start.value + layout::kSharedHeaderSize;

  const RuntimeAddress slots = WEFT_TRY(find_quiet_addresses(maps, start));
  WEFT_TRY(map_part(calls, remote_file, geometry_.offset_of_slot(0), slots_.size() * slot_size_, slots));
  WEFT_TRY(map_part(calls, remote_file, geometry_.offset_of_pool(), kPageSize, slots + geometry_.slot_room));
  peak_ = mapped_size();
  return {};
}

// It starts as one page and grows, which keeps the page's flags: mlockall(MCL_FUTURE) would otherwise fill
// all of it with memory, and so would a core dump. Growing needs no descriptor, which would change the
// numbers of the target's own.
Result<void> SharedMemory::map_part(RemoteCalls& calls, uint64_t remote_file, uint64_t offset, uint64_t size,
                                    std::optional<RuntimeAddress> address) {
  const uint64_t flags = MAP_SHARED | (address ? MAP_FIXED_NOREPLACE : 0);
  const uint64_t page = WEFT_TRY(calls.system_call("mmap", SYS_mmap,
                                                   {address.value_or(RuntimeAddress()).value, kPageSize,
                                                    PROT_READ | PROT_WRITE, flags, remote_file, offset}));
  RuntimeRange& mapping =
      mappings_.emplace_back(RuntimeRange{RuntimeAddress(page), RuntimeAddress(page + kPageSize)});
  WEFT_TRY(calls.system_call("madvise", SYS_madvise, {page, kPageSize, MADV_DONTDUMP}));
  if (size == kPageSize) return {};
  WEFT_TRY(calls.system_call("munlock", SYS_munlock, {page, kPageSize}));
  const uint64_t may_move = address ? 0 : MREMAP_MAYMOVE;
  const RuntimeAddress start(
      WEFT_TRY(calls.system_call("mremap", SYS_mremap, {page, kPageSize, size, may_move})));
  mapping = {start, start + size};
  return {};
}

}  // namespace weft::process

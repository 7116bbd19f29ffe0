// The shared memory of a forked child that keeps its parent's probes.
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "process/shared_memory.h"

namespace weft::process {
namespace {

// Passes over the pages that have never been touched.
Result<void> copy_used_pages(int from, int to, uint64_t offset, uint64_t size) {
  const auto end = static_cast<off_t>(offset + size);
  for (auto at = static_cast<off_t>(offset); at < end;) {
    at = lseek(from, at, SEEK_DATA);
    if (at < 0 || at >= end) break;
    Bytes used(static_cast<size_t>(std::clamp(lseek(from, at, SEEK_HOLE), at + 1, end) - at));
    if (pread(from, used.data(), used.size(), at) != std::ssize(used)) return system_error("pread");
    if (pwrite(to, used.data(), used.size(), at) != std::ssize(used)) return system_error("pwrite");
    at += std::ssize(used);
  }
  return {};
}

}  // namespace

Result<void> SharedMemory::copy_settings_from(const SharedMemory& parents, uint64_t common_from) const {
  using Header = layout::SharedHeader;
  const Header& from = parents.header();
  Header& to = header();
  to.paused = from.paused;
  to.pauses = from.pauses;
  to.ns_per_tick = from.ns_per_tick;
  to.clock_offset = from.clock_offset;
  to.common_area = from.common_area;
  to.events_left = from.events_left;
  to.unwind_table_count = std::min(from.unwind_table_count, layout::kMaxUnwindTables);
  std::copy_n(from.unwind_tables.begin(), to.unwind_table_count, to.unwind_tables.begin());
  WEFT_TRY(copy_used_pages(parents.descriptor(), descriptor(), offsetof(Header, return_sites),
                           sizeof(Header::return_sites)));
  return copy_used_pages(parents.descriptor(), descriptor(), layout::kSharedHeaderSize + common_from,
                         geometry_.common_area_size - common_from);
}

// Gives the calls that map it. A child does not inherit mlockall, so the parts need not start small.
std::vector<CallList::Call> SharedMemory::take_place_of(const SharedMemory& parents, uint64_t remote_file) {
  others_ = parents.others_;
  wants_pool_ = parents.wants_pool_;
  mappings_ = parents.mappings_;
  mappings_[kSlotsPart].end = slot_address(0) + slots_.size() * slot_size_;
  RuntimeRange& pool = mappings_[kPoolPart];
  pool.end = pool.begin + kPageSize;
  pool_pages_ = best_pool_pages();
  if (pool_pages_ != 0) {
    pool.end = pool.begin + pool_pages_ * kPageSize;
    layout::Pool(pool_.bytes()).extend(0, pool_pages_);
  }
  peak_ = mapped_size();

  const std::array<uint64_t, 3> offsets = {0, geometry_.offset_of_slot(0), geometry_.offset_of_pool()};
  std::vector<CallList::Call> calls;
  for (const Part part : {kHeaderPart, kSlotsPart, kPoolPart}) {
    const uint64_t begin = mappings_[part].begin.value;
    const uint64_t size = mappings_[part].size();
    calls.push_back({SYS_munmap, {begin, parents.mappings_[part].size()}});
    calls.push_back({SYS_mmap,
                     {begin, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED_NOREPLACE, remote_file,
                      offsets.at(part)}});
    calls.push_back({SYS_madvise, {begin, size, MADV_DONTDUMP}});
  }
  return calls;
}

Result<std::unique_ptr<SharedMemory>> SharedMemory::replace_in_child(
    CallList& calls, pid_t child, std::span<const RuntimeAddress> header_views, uint64_t common_from) const {
  const uint64_t remote_file = WEFT_TRY(calls.create_memory_file(MFD_CLOEXEC | MFD_ALLOW_SEALING));
  std::vector<CallList::Call> list;
  auto heirs = [&]() -> Result<std::unique_ptr<SharedMemory>> {
    std::unique_ptr<SharedMemory> made = WEFT_TRY(open(child, remote_file, geometry_, cap_, 1));
    WEFT_TRY(made->copy_settings_from(*this, common_from));
    list = made->take_place_of(*this, remote_file);
    for (const RuntimeAddress view : header_views)
      list.push_back({SYS_mremap,
                      {mappings_.front().begin.value, 0, layout::kSharedHeaderSize,
                       MREMAP_MAYMOVE | MREMAP_FIXED, view.value}});
    return made;
  }();
  list.push_back({SYS_close, {remote_file}});
  WEFT_TRY(calls.run("mmap", list));
  return heirs;
}

}  // namespace weft::process

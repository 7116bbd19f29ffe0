#include "process/memory_cap.h"

#include <sys/resource.h>

#include <algorithm>
#include <sstream>

#include "base/descriptor.h"
#include "layout/pool.h"
#include "layout/shared_header.h"
#include "process/proc_files.h"
#include "process/undo_log.h"

namespace weft::process {
namespace {

constexpr uint64_t kDefaultCap = 64 << 20;
constexpr uint64_t kDefaultCapPerThread = 64 << 10;
constexpr uint64_t kSmallestPool = 256 << 10;
// Of what `ulimit -v` leaves, the pool takes one part in so many: unasked, and with --memory or --buffer.
constexpr uint64_t kModestShare = 64;
constexpr uint64_t kChosenShare = 2;
// Weft maps each process's pool whole.
constexpr uint64_t kOwnShare = 16;

uint64_t megabytes(uint64_t bytes) { return round_up(bytes, 1 << 20) >> 20; }

uint64_t own_limit(int resource) {
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(resource, &limit);
  return limit.rlim_cur;
}

// From /proc, which needs no more rights than tracing does.
std::optional<uint64_t> address_space_left(pid_t pid) {
  constexpr std::string_view kRow = "Max address space";
  const pid_t task = live_thread_of(pid);
  const Result<std::string> limits = read_file(proc_path(task, "limits"));
  const size_t row = limits ? limits->find(kRow) : std::string::npos;
  uint64_t limit = 0;
  if (row == std::string::npos || !(std::istringstream(limits->substr(row + kRow.size())) >> limit))
    return std::nullopt;
  uint64_t pages = 0;
  if (const Result<std::string> sizes = read_file(proc_path(task, "statm")))
    std::istringstream(*sizes) >> pages;
  return limit - std::min(limit, pages * kPageSize);
}

}  // namespace

uint64_t size_of_regions(std::span<const RuntimeRange> regions) {
  uint64_t size = 0;
  for (const RuntimeRange region : regions) size += layout::kSharedHeaderSize + region.size();
  return size;
}

uint64_t memory_for(const layout::Plan& plan) {
  return size_of_regions(plan.regions) + UndoLog::size_for(UndoLog::bytes_for(plan));
}

uint64_t stub_room_for(uint64_t limit) {
  return std::min(round_up(limit / 32, kPageSize), layout::kFirstStub * sizeof(layout::ThreadState));
}

layout::SlotGeometry fit_to_limits(layout::SlotGeometry geometry, std::optional<uint64_t> limit) {
  const uint64_t file = own_limit(RLIMIT_FSIZE);
  const uint64_t half_of_file = (file - std::min(file, geometry.offset_of_slot(0))) / 2;
  const auto fit = [&](uint64_t& size, uint64_t most, uint64_t least) {
    size = std::max(round_down(std::min({size, most, half_of_file}), kPageSize), least);
  };
  fit(geometry.slot_room, limit.value_or(UINT64_MAX), (1 + kSpareSlots) * geometry.slot_size());
  fit(geometry.pool_capacity, std::min(limit.value_or(UINT64_MAX), own_limit(RLIMIT_AS) / kOwnShare),
      2 * kSmallestPool);
  return geometry;
}

Result<MemoryCap> MemoryCap::for_process(pid_t pid, size_t threads, const Share& request) {
  const layout::SlotGeometry& geometry = request.geometry;
  MemoryCap cap;
  cap.base_ = request.memory_limit.value_or(kDefaultCap);
  cap.per_thread_ = request.memory_limit ? 0 : kDefaultCapPerThread + request.buffer_size;
  cap.most_for_pool_ = geometry.pool_capacity;
  cap.first_code_size_ = request.code_size;

  const uint64_t least_pool = layout::pool_overhead(geometry.pool_capacity) * kPageSize + kSmallestPool;
  const uint64_t stubs = geometry.stub_room / sizeof(layout::ThreadState);
  const uint64_t slots = std::max(std::min(threads + kSpareSlots, cap.most_slots(geometry, 0)),
                                  threads - std::min(threads, stubs));
  const uint64_t needed =
      geometry.offset_of_slot(slots) + request.code_size + (request.needs_pool ? least_pool : kPageSize);
  WEFT_TRY(cap.check(needed, threads));
  const std::optional<uint64_t> left = address_space_left(pid);
  if (!left) return cap;
  if (needed > *left)
    return error("target.address_space_limit", {{"pid", pid}, {"megabytes", megabytes(needed)}});
  const bool is_chosen = request.memory_limit || request.buffer_size != 0;
  cap.most_for_pool_ = std::clamp((*left - needed) / (is_chosen ? kChosenShare : kModestShare), least_pool,
                                  geometry.pool_capacity);
  return cap;
}

uint64_t MemoryCap::most_slots(const layout::SlotGeometry& geometry, uint64_t others) const {
  if (geometry.stub_room == 0) return UINT64_MAX;
  const uint64_t left =
      base_ - std::min(base_, geometry.offset_of_slot(0) + std::max(others, first_code_size_));
  return std::max<uint64_t>(left / 4 * 3 / geometry.slot_size(), 1 + kSpareSlots);
}

Result<void> MemoryCap::check(uint64_t needed, size_t threads) const {
  if (needed <= limit(threads)) return {};
  return error("target.memory_limit",
               {{"megabytes", megabytes(needed)}, {"limit_kilobytes", limit(threads) >> 10}});
}

}  // namespace weft::process

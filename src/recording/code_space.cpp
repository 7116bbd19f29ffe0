#include "recording/code_space.h"

#include <algorithm>

#include "layout/shared_header.h"

namespace weft::recording {
namespace {

// Short of 2 GiB, since a draft may overrun its room before it is made again.
constexpr uint64_t kReach = (uint64_t{1} << 31) - (128 << 20);
// A null pointer plus an offset must still fault.
constexpr RuntimeAddress kLowestAddress(1 << 20);
constexpr RuntimeAddress kHighestAddress(0x7fff'ffff'0000);
// The kernel leaves at least twice this below the stack, and more for a larger stack limit.
constexpr uint64_t kStackRoom = 64 << 20;
// A wider gap under the stack starts above the heap of a static program.
constexpr uint64_t kWidestGapOverLibraries = uint64_t{1} << 42;
// For the runtime, and for later sites.
constexpr uint64_t kSlack = 1 << 20;
constexpr uint64_t kCodeAlignment = 64;

RuntimeAddress start_of_room(const CodeSpace::Room& room) { return room.free.begin; }

RuntimeRange reach_of(std::optional<RuntimeRange> neighbour) {
  if (!neighbour) return {kLowestAddress, kHighestAddress};
  const RuntimeAddress lowest = std::max(neighbour->end, kLowestAddress + kReach) - kReach;
  return {RuntimeAddress(round_up(lowest.value, kPageSize)),
          std::min(RuntimeAddress(round_down(neighbour->begin.value + kReach, kPageSize)), kHighestAddress)};
}

}  // namespace

// The top of a gap leaves the heap below it the most room to grow. The exception is the gap under the
// stack, whose bottom is also the one place that the kernel does not give to the program's next mmap.
std::optional<RuntimeAddress> find_free_range(std::span<const process::MemoryMap> maps, uint64_t size,
                                              std::optional<RuntimeRange> neighbour) {
  const RuntimeRange reach = reach_of(neighbour);
  const RuntimeAddress centre = neighbour ? neighbour->begin : kHighestAddress;
  const auto distance = [&](RuntimeAddress address) {
    return std::max(address, centre) - std::min(address, centre);
  };
  std::optional<RuntimeAddress> best;
  RuntimeAddress below;
  for (const process::MemoryMap& above : maps) {
    const bool is_under_stack = above.path == "[stack]";
    const RuntimeRange gap{
        std::max(std::exchange(below, above.range.end) + kPageSize, reach.begin),
        std::min(above.range.begin - (is_under_stack ? kStackRoom : kPageSize), reach.end)};
    if (gap.end <= gap.begin || gap.size() < size) continue;
    if (is_under_stack && above.range.begin - gap.begin < kWidestGapOverLibraries) return gap.begin;
    if (!best || distance(gap.end - size) < distance(*best)) best = gap.end - size;
  }
  return best;
}

const CodeSpace::Room* CodeSpace::existing_room(uint64_t size, std::optional<RuntimeRange> neighbour) const {
  const RuntimeRange reach = reach_of(neighbour);
  const auto found = std::ranges::find_if(rooms_, [&](const Room& room) {
    return room.free.size() >= size && reach.begin <= room.free.begin && room.free.end <= reach.end;
  });
  return found == rooms_.end() ? nullptr : &*found;
}

Result<CodeSpace::Room> CodeSpace::find_room(uint64_t size, std::optional<RuntimeRange> neighbour,
                                             layout::Plan& plan) {
  if (const Room* room = existing_room(size, neighbour)) return *room;

  std::vector<process::MemoryMap> maps = WEFT_TRY(process::read_maps(process::live_thread_of(pid_)));
  for (const RuntimeRange region : plan.regions)
    maps.push_back({{region.begin - layout::kSharedHeaderSize, region.end}});
  std::ranges::sort(maps, {}, &process::MemoryMap::range);
  const uint64_t whole = layout::kSharedHeaderSize + round_up(size + kSlack, kPageSize);
  if (const std::optional<RuntimeAddress> start = find_free_range(maps, whole, neighbour)) {
    return add_region({*start + layout::kSharedHeaderSize, *start + whole}, plan);
  }
  if (neighbour) return find_room(size, std::nullopt, plan);
  return error("target.ended", {{"pid", pid_}});
}

Result<CodeSpace::Room> CodeSpace::add_region(RuntimeRange region, layout::Plan& plan) {
  Room room{{region.begin + layout::kRegionHeaderSize, region.end}, environment_};
  room.environment.shared_header = region.begin - layout::kSharedHeaderSize;
  codegen::SubroutineCode runtime = WEFT_TRY(codegen::compile_runtime(room.environment, room.free.begin));
  room.environment.runtime = runtime.runtime;
  regions_.push_back(room);
  release(room.free);
  plan.regions.push_back(region);
  plan.subroutines.push_back(std::move(runtime.subroutines));
  room.free.begin = fill(room.free.begin, std::move(runtime.bytes), plan).end;
  return room;
}

void CodeSpace::trim_regions(layout::Plan& plan) {
  for (RuntimeRange& region : plan.regions) {
    const auto ends_with_it = [&](const Room& room) { return room.free.end == region.end; };
    const auto rest = std::ranges::find_if(rooms_, ends_with_it);
    if (rest == rooms_.end() || rest->free.size() <= kSlack + kPageSize) continue;
    const RuntimeAddress end(round_up(rest->free.begin.value + kSlack, kPageSize));
    std::ranges::find_if(regions_, ends_with_it)->free.end = end;
    region.end = rest->free.end = end;
  }
}

RuntimeRange CodeSpace::fill(RuntimeAddress address, Bytes bytes, layout::Plan& plan) {
  if (bytes.empty()) return {address, address};
  const auto room = std::ranges::lower_bound(rooms_, address, {}, start_of_room);
  const RuntimeAddress end =
      std::min(RuntimeAddress(round_up(address.value + bytes.size(), kCodeAlignment)), room->free.end);
  room->free.begin = end;
  if (room->free.size() == 0) rooms_.erase(room);
  plan.contents.push_back({address, std::move(bytes)});
  return {address, end};
}

void CodeSpace::release(RuntimeRange range) {
  if (range.size() == 0) return;
  const Room& region =
      *std::ranges::find_if(regions_, [&](const Room& it) { return it.free.contains(range.begin); });
  auto next = std::ranges::lower_bound(rooms_, range.begin, {}, start_of_room);
  if (next != rooms_.end() && next->free.begin == range.end) {
    range.end = next->free.end;
    next = rooms_.erase(next);
  }
  if (next != rooms_.begin() && std::prev(next)->free.end == range.begin) {
    std::prev(next)->free.end = range.end;
  } else {
    rooms_.insert(next, {range, region.environment});
  }
}

}  // namespace weft::recording

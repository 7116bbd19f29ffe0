#include "process/load_watch.h"

#include <algorithm>
#include <atomic>

#include "base/clock.h"
#include "process/body_frames.h"
#include "process/proc_files.h"

namespace weft::process {
namespace {

using Range = layout::WatchedLoad::Range;

constexpr uint64_t kFaultsBeforeSuspension = 32;
// A watched load costs a few nanoseconds more.
constexpr uint64_t kQuietNs = 20'000'000;
constexpr Range kAllAddresses{kPageSize, uint64_t{1} << 47};

std::span<const layout::LoadSwitch> switches_near(const CodeMap& code, RuntimeAddress address) {
  if (const layout::Body* body = code.body_at(address)) return body->switches;
  const layout::Subroutines* subroutines = code.subroutines_at(address);
  return subroutines != nullptr ? subroutines->switches : std::span<const layout::LoadSwitch>();
}

const layout::LoadSwitch* switch_before(const CodeMap& code, RuntimeAddress address) {
  const auto switches = switches_near(code, address);
  const auto found = std::ranges::find_if(
      switches, [&](const layout::LoadSwitch& it) { return it.opcode < address && address < it.end; });
  return found == switches.end() ? nullptr : &*found;
}

// The fault is at the load itself, or in a routine that it has called.
const layout::LoadSwitch* switch_of(const Registers& at_fault, const CodeMap& code, const Memory& memory) {
  const RuntimeAddress pc(at_fault.rip);
  if (const layout::LoadSwitch* own = switch_before(code, pc); own != nullptr || code.body_at(pc) != nullptr)
    return own;
  const std::vector<ProbeCaller> callers = probe_callers(code, memory, at_fault.rsp);
  return callers.empty() ? nullptr : switch_before(code, callers.front().return_address - 1);
}

// The hole between mappings that has the address, or else its page.
Range unreadable_around(pid_t task, RuntimeAddress address) {
  const uint64_t page = round_down(address.value, kPageSize);
  const Result<std::vector<MemoryMap>> maps = read_maps(task);
  if (!maps) return {page, page + kPageSize};
  Range hole = kAllAddresses;
  for (const MemoryMap& map : *maps) {
    if (map.range.contains(address)) return {page, page + kPageSize};
    if (map.range.end <= address) hole.begin = map.range.end.value;
    if (map.range.begin > address) hole.end = std::min(hole.end, map.range.begin.value);
  }
  return hole;
}

// A range grows by doubling, and only over what is unreadable now, so that it keeps clear of good pointers.
// Threads read it meanwhile, and each of its states is a fair one.
void skip_from_now_on(const LoadWatch::Fault& fault, layout::WatchedLoad& shared) {
  const uint64_t page = round_down(fault.address.value, kPageSize);
  const auto has_page = [&](const Range& range) { return range.begin <= page && page < range.end; };
  if (std::ranges::any_of(shared.skipped, has_page)) return;
  const bool is_first = shared.skipped.front().end == 0;
  const Range hole = is_first ? Range{} : unreadable_around(fault.tid, fault.address);
  for (Range& range : shared.skipped) {
    if (range.end == 0) {
      std::atomic_ref(range.begin).store(page);
      return std::atomic_ref(range.end).store(page + kPageSize);
    }
    if (range.end < hole.begin || range.begin > hole.end) continue;
    const Range both{std::min(range.begin, page), std::max(range.end, page + kPageSize)};
    const uint64_t size = both.end - both.begin;
    if (page < range.begin) range.begin = std::max(hole.begin, both.begin - std::min(both.begin, size));
    if (page >= range.end) range.end = std::min(hole.end, both.end + size);
    return;
  }
  shared.skipped.front() = kAllAddresses;
}

void skip_nothing(layout::WatchedLoad& shared) {
  for (Range& range : shared.skipped) std::atomic_ref(range.end).store(0);
}

}  // namespace

void LoadWatch::start_watching(const layout::LoadSwitch& load, layout::SharedHeader& header,
                               const Memory& memory) {
  uint32_t number = 0;
  while (number < layout::kWatchedLoads && numbers_in_use_[number]) number++;
  if (number == layout::kWatchedLoads || !memory.write(load.number, bytes_of(number))) return;
  header.watched_loads.at(number) = {};
  if (!memory.write(load.opcode, bytes_of(layout::kSwitchOn))) return;
  numbers_in_use_.set(number);
  watched_[load.opcode] = {.number = number, .faults_in_a_row = 1, .last_bad_ns = monotonic_ns()};
}

void LoadWatch::note_successes(Watched& watched, layout::WatchedLoad& shared) {
  const uint64_t attempts = std::atomic_ref(shared.attempts).load();
  // Other threads may have been past the switch when it was turned on.
  watched.faults = std::min(watched.faults, attempts);
  if (attempts - watched.faults <= watched.successes) return;
  watched.successes = attempts - watched.faults;
  watched.faults_in_a_row = 0;
  skip_nothing(shared);
}

void LoadWatch::note_fault(const Fault& fault, const CodeMap& code, layout::SharedHeader& header,
                           const Memory& memory) {
  const layout::LoadSwitch* load = switch_of(fault.registers, code, memory);
  if (load == nullptr) return;
  const auto found = watched_.find(load->opcode);
  if (found == watched_.end()) return start_watching(*load, header, memory);

  Watched& watched = found->second;
  layout::WatchedLoad& shared = header.watched_loads.at(watched.number);
  watched.faults++;
  watched.last_thread = fault.tid;
  watched.last_bad_ns = monotonic_ns();
  note_successes(watched, shared);
  if (++watched.faults_in_a_row >= kFaultsBeforeSuspension) skip_from_now_on(fault, shared);
}

void LoadWatch::review(layout::SharedHeader& header, const Memory& memory) {
  std::vector<RuntimeAddress> quiet;
  for (auto& [opcode, watched] : watched_) {
    layout::WatchedLoad& shared = header.watched_loads.at(watched.number);
    note_successes(watched, shared);
    const RuntimeAddress skipped(std::atomic_ref(shared.last_skipped).exchange(0));
    uint8_t byte = 0;
    if (skipped.value != 0 && memory.read_permitted(watched.last_thread, skipped, {&byte, 1}) != 0) {
      watched.faults_in_a_row = 0;
      skip_nothing(shared);
    }
    if (watched.faults_in_a_row == 0 && monotonic_ns() - watched.last_bad_ns > kQuietNs)
      quiet.push_back(opcode);
  }
  for (const RuntimeAddress opcode : quiet) {
    std::ignore = memory.write(opcode, bytes_of(layout::kSwitchOff));
    numbers_in_use_.reset(watched_.extract(opcode).mapped().number);
  }
}

void LoadWatch::inherit(const LoadWatch& parent, layout::SharedHeader& header) {
  numbers_in_use_ = parent.numbers_in_use_;
  for (const auto& [opcode, watched] : parent.watched_) {
    watched_[opcode] = {.number = watched.number, .last_bad_ns = monotonic_ns()};
    header.watched_loads.at(watched.number) = {};
  }
}

void LoadWatch::forget_removed(const CodeMap& code) {
  std::erase_if(watched_, [&](const auto& entry) {
    if (switch_before(code, entry.first + 1) != nullptr) return false;
    numbers_in_use_.reset(entry.second.number);
    return true;
  });
}

}  // namespace weft::process

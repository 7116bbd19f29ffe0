#include "process/continuations.h"

#include <algorithm>
#include <tuple>
#include <unordered_map>

#include "process/program_view.h"
#include "process/signal_frames.h"

namespace weft::process {

Continuations::Continuations(std::span<Thread* const> threads, const Memory& memory,
                             std::span<const RuntimeRange> avoided)
    : memory_(memory) {
  for (Thread* thread : threads) {
    all_.push_back({.registers = thread->registers(), .thread = thread});
    for (const SignalFrame& frame : find_signal_frames(thread->tid, thread->registers(), memory_, avoided))
      all_.push_back({.registers = frame.registers, .handling_thread = thread, .frame = frame.context});
  }
}

void Continuations::enter_early(std::span<const layout::Detour> coming) {
  std::unordered_multimap<uint64_t, Continuation*> by_address;
  for (Continuation& continuation : all_) by_address.emplace(continuation.registers.rip, &continuation);
  for (const layout::Detour& detour : coming) {
    for (const layout::Resumption& resumption : detour.resumptions) {
      if (!resumption.overwritten) continue;
      for (auto [next, end] = by_address.equal_range(resumption.address.value); next != end; ++next) {
        next->second->before_early_entry = resumption.address;
        next->second->registers.rip = resumption.before_probes.value;
        write_back(*next->second);
      }
    }
  }
}

void Continuations::undo_early_entries() {
  for (Continuation& continuation : all_) {
    if (!continuation.before_early_entry) continue;
    continuation.registers.rip = continuation.before_early_entry->value;
    write_back(continuation);
  }
}

void Continuations::leave(const CodeMap& code, const std::function<bool(layout::DetourId)>& is_going) {
  for (Continuation& continuation : all_) {
    const std::optional<CodeMap::DetourPoint> place =
        code.place_at(RuntimeAddress(continuation.registers.rip));
    continuation.stays = place && !is_going(place->detour);
    if (!place || continuation.stays) continue;
    turn_into_program_registers(continuation.registers, *place->position, memory_);
    continuation.point = place->position->point;
  }
}

void Continuations::enter(const CodeMap& code) {
  for (Continuation& continuation : all_) {
    const RuntimeAddress address(continuation.registers.rip);
    const layout::Resumption* resumption = code.resumption_of(address);
    const bool moves =
        !continuation.stays && resumption != nullptr && (resumption->overwritten || continuation.point);
    if (moves)
      continuation.registers.rip =
          code.resume_address(continuation.point.value_or(layout::ProgramPoint{address})).value;
    if (moves || continuation.point) write_back(continuation);
  }
}

void Continuations::finish() const {
  for (const Continuation& continuation : all_) {
    if (continuation.point) write_back(continuation);
  }
}

bool Continuations::any_inside(std::span<const RuntimeRange> ranges) const {
  return std::ranges::any_of(all_, [&](const Continuation& continuation) {
    const RuntimeAddress address(continuation.registers.rip);
    return std::ranges::any_of(ranges, [&](RuntimeRange range) { return range.contains(address); });
  });
}

void Continuations::watch_frames(const CodeMap& code) const {
  for (const Continuation& continuation : all_) {
    const RuntimeAddress address(continuation.registers.rip);
    if (continuation.handling_thread == nullptr || !code.place_at(address)) continue;
    continuation.handling_thread->diversions.push_back({address, continuation.registers.rsp, address});
    continuation.handling_thread->system_calls_watched = 0;
  }
}

void Continuations::write_back(const Continuation& continuation) const {
  std::ignore = continuation.thread != nullptr
                    ? continuation.thread->set_registers(continuation.registers)
                    : write_signal_frame(memory_, {continuation.frame, continuation.registers});
}

}  // namespace weft::process

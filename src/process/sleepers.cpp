#include "process/sleepers.h"

#include "process/signal_frames.h"

namespace weft::process {

void Sleepers::note_entry(Thread& thread) {
  Registers registers = thread.registers();
  thread.leave_step(registers);
  // One that has a GS of someone else's is for the attach to look at.
  if (!thread.diversions.empty() || (!thread.slot && (registers.gs_base != 0 || registers.gs != 0))) return;
  known_[thread.tid] = {RuntimeAddress(registers.rip), registers.rsp, registers.fs_base};
}

std::vector<pid_t> Sleepers::unexamined() const {
  std::vector<pid_t> tids;
  for (const auto& [tid, sleeper] : known_) {
    if (!sleeper.has_signal_frames) tids.push_back(tid);
  }
  return tids;
}

void Sleepers::examine(pid_t tid, const Memory& memory, std::span<const RuntimeRange> avoided) {
  const auto found = known_.find(tid);
  if (found == known_.end()) return;
  Registers registers{};
  registers.rsp = found->second.stack_pointer;
  registers.fs_base = found->second.thread_pointer;
  found->second.has_signal_frames = !find_signal_frames(tid, registers, memory, avoided).empty();
}

std::set<RuntimeAddress> Sleepers::places() const {
  std::set<RuntimeAddress> all;
  for (const auto& [tid, sleeper] : known_) all.insert(sleeper.pc);
  return all;
}

bool Sleepers::can_stay_asleep(const Thread& thread, const std::set<RuntimeAddress>& disturbed) const {
  const auto found = known_.find(thread.tid);
  return found != known_.end() && found->second.has_signal_frames == false &&
         !disturbed.contains(found->second.pc) && thread.sleeps_watched();
}

}  // namespace weft::process

#include "process/installer.h"

#include <algorithm>
#include <tuple>

#include "base/descriptor_limit.h"
#include "layout/kernel_window.h"
#include "process/access.h"
#include "process/kernel_windows.h"
#include "process/plan_parts.h"
#include "process/proc_files.h"
#include "process/recovery.h"
#include "process/seccomp.h"

namespace weft::process {

void Installer::find_memory_sharers(pid_t task) {
  for (const pid_t other : list_processes()) {
    if (other != tracee_.pid && shares_memory(task, other)) memory_sharers_.push_back(other);
  }
}

// A thread that was seized in the middle of clone does not report its child, which is there by its next stop.
Result<void> Installer::seize_the_rest() {
  const auto lacks_some = [&] {
    const auto own = std::ranges::count_if(
        tracee_.threads, [&](const auto& entry) { return entry.second.pid == tracee_.pid; });
    return read_status(tracee_.pid).value_or(TaskStatus{}).threads != static_cast<size_t>(own);
  };
  while (lacks_some() && WEFT_TRY(tracee_.seize_new_threads())) WEFT_TRY(pauser_.stop_awake());
  // These run the probes too. A vfork child has left by now, or its parent would not have stopped.
  for (const pid_t other : std::exchange(memory_sharers_, {})) {
    if (tracee_.has_process(other) || !shares_memory(live_thread_of(tracee_.pid), other)) continue;
    for (const pid_t tid : list_threads(other)) {
      Thread thread(tid, other);
      thread.muted = !tracee_.host.follow;
      if (!thread.seize(kTraceOptions)) return explain_refusal(tid);
      tracee_.threads.try_emplace(tid, std::move(thread));
    }
    if (!tracee_.host.follow) tracee_.report(ChildLeftOut{other});
    WEFT_TRY(pauser_.stop_awake());
  }
  return {};
}

Result<void> Installer::check_threads_can_be_probed(bool has_remains) {
  if (has_remains) WEFT_TRY(pauser_.stop_all());
  const StoppedProcess process = tracee_.stopped_process();
  if (process.threads.empty()) return error("target.ended", {{"pid", tracee_.pid}});
  if (process.threads.front()->registers().cs != kCodeSegment64)
    return error("target.not_64_bit_code", {{"pid", tracee_.pid}});
  const std::optional<TaskStatus> status = read_status(process.threads.front()->tid);
  if (status && status->has_shadow_stack) return error("target.shadow_stack", {{"pid", tracee_.pid}});
  if (has_remains) WEFT_TRY(remove_dead_wefts_work(process.threads, tracee_.space, tracee_.host.waiter));
  for (Thread* thread : process.threads) {
    if (thread->registers().gs_base != 0 || thread->registers().gs != 0)
      return error("target.uses_gs", {{"pid", tracee_.pid}});
  }
  return {};
}

Result<int> Installer::share(const Share& request) {
  WEFT_TRY(check_spare_descriptors(kKeeperSpareDescriptors));
  const MemoryCap cap = WEFT_TRY(MemoryCap::for_process(tracee_.pid, tracee_.threads.size(), request));
  // Before the pause, since the list can be long.
  const std::vector<MemoryMap> maps = WEFT_TRY(read_maps(live_thread_of(tracee_.pid)));
  const bool has_remains = std::ranges::count(maps, kSharedFilePath, &MemoryMap::path) != 0;
  std::ignore = tracee_.space.find_system_call_instruction(live_thread_of(tracee_.pid));
  WEFT_TRY(pauser_.while_stopped([&]() -> Result<void> {
    WEFT_TRY(seize_the_rest());
    WEFT_TRY(check_threads_can_be_probed(has_remains));
    if (tracee_.threads.size() + kSpareSlots > kMaxThreads)
      return error("target.too_many_threads", {{"limit", kMaxThreads}});
    const StoppedProcess process = tracee_.stopped_process();
    {
      const auto calls = WEFT_TRY(process.borrow_a_thread());
      const auto threads = static_cast<uint32_t>(
          std::min(tracee_.threads.size(), cap.most_slots(request.geometry, 0) - kSpareSlots));
      tracee_.installation.emplace(WEFT_TRY(
          SharedMemory::create(*calls, process.threads.front()->tid, maps, request.geometry, cap, threads)));
    }
    tracee_.shared().header().paused = layout::kNotRecording;
    tracee_.shared().header().variables[layout::kProcessVariable] = static_cast<uint64_t>(tracee_.pid);
    if (has_unknown_filter(process.threads.front()->tid)) tracee_.shared().note_unknown_filter();
    // A sleeper gets its own when it wakes.
    for (Thread* thread : process.threads) WEFT_TRY(slots_.give(*thread));
    return {};
  }));
  tracee_.settings = request;
  return tracee_.shared().descriptor();
}

bool Installer::warm_pool() {
  return tracee_.installation && tracee_.shared().warm_pool(live_thread_of(tracee_.pid));
}

Result<void> Installer::show_kernel_view(const Descriptor& view, std::span<const RuntimeAddress> windows) {
  if (!tracee_.installation) return error("target.ended", {{"pid", tracee_.pid}});
  return pauser_.while_stopped([&]() -> Result<void> {
    const StoppedProcess process = tracee_.stopped_process();
    const RuntimeAddress header = tracee_.shared().mappings().front().begin;
    const auto calls = WEFT_TRY(process.borrow_a_thread());
    WEFT_TRY(tracee_.shared().fit(*calls, tracee_.installation->mapped_size() + layout::kWindowSize));
    slots_.note_memory(process.threads.front()->tid);
    tracee_.installation->set_kernel_window(WEFT_TRY(
        fill_windows(*calls, tracee_.space.memory, process.threads.front()->pid, view, header, windows)));
    for (const auto& [tid, thread] : tracee_.threads) slots_.point_to_kernel_facts(thread);
    return {};
  });
}

Result<std::vector<layout::DetourId>> Installer::apply(Apply request) {
  if (!tracee_.installation) return error("target.ended", {{"pid", tracee_.pid}});
  if (request.only_writes) {
    WEFT_TRY(Installation::write_contents(request.plan, tracee_.space.memory));
    return std::vector<layout::DetourId>();
  }
  std::vector<uint32_t> frames = std::move(request.plan.dropped_frames);
  std::ranges::sort(frames);
  WEFT_TRY(tracee_.shared().check_room(tracee_.installation->mapped_size_with(request.plan)));
  if (request.needs_pool) tracee_.shared().want_pool();
  const auto change = [&]() -> Result<std::vector<layout::DetourId>> {
    const StoppedProcess process = tracee_.stopped_process();
    const bool is_first = !tracee_.has_hooks && !request.more_follows;
    if (is_first) WEFT_TRY(signal_repair_.record_current_state(process, tracee_.shared()));
    if (tracee_.is_debugged()) tracee_.breakpoints->lift();
    // Those that are replaced now would never be missed.
    edit_watch_.check(request.plan.removed,
                      process.threads.empty() ? tracee_.pid : process.threads.front()->tid);
    auto in_use = tracee_.installation->apply(std::move(request.plan), process);
    if (tracee_.is_debugged()) tracee_.breakpoints->lay(tracee_.code());
    if (!in_use) return in_use;
    if (is_first) edit_watch_.note_check();
    tracee_.has_hooks |= is_first;
    for (const auto& [tid, thread] : tracee_.threads) {
      if (thread.slot && !frames.empty()) tracee_.shared().drop_call_frames(*thread.slot, frames);
    }
    if (request.takes_tables) slots_.take_tables(*request.takes_tables);
    return in_use;
  };
  auto outcome = pauser_.while_stopped(change, pauser_.disturbed_by(request.plan));
  if (!tracee_.has_ended) slots_.note_memory(live_thread_of(tracee_.pid));
  return outcome;
}

Result<std::vector<uint64_t>> Installer::call_functions(std::span<const RuntimeAddress> functions) {
  return pauser_.while_stopped([&]() -> Result<std::vector<uint64_t>> {
    const auto calls = WEFT_TRY(tracee_.stopped_process().borrow_a_thread());
    std::vector<uint64_t> results;
    for (const RuntimeAddress function : functions) {
      const Result<uint64_t> result = calls->call_function(function);
      results.push_back(result ? *result : 0);
    }
    return results;
  });
}

Result<void> Installer::take_out_most_detours() {
  if (!tracee_.installation || tracee_.is_debugged()) return {};
  // That is roughly the order of their addresses, so each page is written once.
  std::vector<layout::DetourId> left = tracee_.code().all_detours();
  for (; left.size() > kDetoursInOnePause; pauser_.rest_between_pauses()) {
    layout::Plan part{.removed = {left.end() - kDetoursInOnePause, left.end()}};
    left.resize(left.size() - kDetoursInOnePause);
    const auto take_out = [&]() -> Result<void> {
      std::ignore = tracee_.installation->take_out(
          part, tracee_.stopped_process());  // a failure shows again at the end
      return {};
    };
    WEFT_TRY(pauser_.while_stopped(take_out, pauser_.disturbed_by(part)));
  }
  return {};
}

Result<void> Installer::remove_all() {
  // Frames that show the program's address are right as they are from now on.
  for (auto& [tid, thread] : tracee_.threads) thread.diversions.clear();
  return tracee_.installation->remove_from(tracee_.stopped_process());
}

}  // namespace weft::process

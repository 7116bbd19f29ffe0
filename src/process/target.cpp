#include "process/target.h"

#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <tuple>

#include "base/clock.h"
#include "base/descriptor_limit.h"
#include "layout/kernel_window.h"
#include "process/access.h"
#include "process/kernel_windows.h"
#include "process/lingering.h"
#include "process/plan_parts.h"
#include "process/proc_files.h"
#include "process/recovery.h"
#include "process/seccomp.h"

namespace weft::process {

Result<void> Target::seize(bool awaits_exec) {
  awaits_exec_ = awaits_exec;
  // A process that weft may not trace at all is refused for that.
  if (Result<void> allowed = check_filters(pid_, list_threads(pid_)); !allowed) {
    WEFT_TRY(Memory::open(live_thread_of(pid_)));
    return allowed;
  }
  while (WEFT_TRY(seize_new_threads())) {
  }
  if (threads_.empty()) return explain_refusal(pid_);
  const pid_t any_thread = live_thread_of(pid_);
  space_.memory = WEFT_TRY(Memory::open(any_thread));
  for (const pid_t other : awaits_exec ? std::vector<pid_t>() : list_processes()) {
    if (other != pid_ && shares_memory(any_thread, other)) memory_sharers_.push_back(other);
  }
  return {};
}

Result<bool> Target::seize_new_threads() {
  bool found_any = false;
  for (const pid_t tid : list_threads(pid_)) {
    if (owns(tid)) continue;
    const std::vector<Thread> seized = seize_or_take_over(tid, pid_, kTraceOptions);
    for (const Thread& thread : seized) found_any |= threads_.try_emplace(thread.tid, thread).second;
    if (owns(tid)) continue;
    // It may have ended, or be the child of a seized thread, which is about to report it.
    const std::optional<TaskStatus> status = read_status(tid);
    const bool is_ending = !status || status->is_dead() || (!status->has_memory && !threads_.empty());
    if (!is_ending && status->tracer != getpid()) return explain_refusal(tid);
  }
  return found_any;
}

Result<void> Target::adopt(const Thread& thread) {
  const pid_t tid = thread.tid;
  hold(threads_.try_emplace(tid, thread).first->second, Thread::Hold::for_front_end);
  space_.memory = WEFT_TRY(Memory::open(tid));
  return {};
}

template <typename Work>
auto Target::while_stopped(Work work, const FindDisturbed& find_disturbed) -> decltype(work()) {
  const Result<void> stopped = stop_awake(find_disturbed);
  auto outcome = stopped ? work() : stopped.error();
  resume_all();
  return outcome;
}

StoppedProcess Target::stopped_process() {
  StoppedProcess process{space_, host_.waiter, {}};
  for (auto& [tid, thread] : threads_) {
    if (thread.state == Thread::State::stopped) process.threads.push_back(&thread);
  }
  // A vfork child is the last choice for remote calls: it has descriptors and handlers of its own.
  std::ranges::stable_partition(process.threads, [&](const Thread* thread) { return thread->pid == pid_; });
  return process;
}

// A thread that was seized in the middle of clone does not report its child, which is there by its next stop.
Result<void> Target::stop_with_new_threads() {
  const auto lacks_some = [&] {
    const auto own =
        std::ranges::count_if(threads_, [&](const auto& entry) { return entry.second.pid == pid_; });
    return read_status(pid_).value_or(TaskStatus{}).threads != static_cast<size_t>(own);
  };
  while (lacks_some() && WEFT_TRY(seize_new_threads())) WEFT_TRY(stop_awake());
  return seize_memory_sharers();
}

// They run the probes too. A vfork child has left by now, or its parent would not have stopped.
Result<void> Target::seize_memory_sharers() {
  for (const pid_t other : std::exchange(memory_sharers_, {})) {
    if (has_process(other) || !shares_memory(live_thread_of(pid_), other)) continue;
    for (const pid_t tid : list_threads(other)) {
      Thread thread(tid, other);
      thread.muted = !host_.follow;
      if (!thread.seize(kTraceOptions)) return explain_refusal(tid);
      threads_.try_emplace(tid, std::move(thread));
    }
    if (!host_.follow) host_.report(ChildLeftOut{other});
    WEFT_TRY(stop_awake());
  }
  return {};
}

Result<void> Target::check_threads_can_be_probed(bool has_remains) {
  if (has_remains) WEFT_TRY(stop_all());
  const StoppedProcess process = stopped_process();
  if (process.threads.empty()) return error("target.ended", {{"pid", pid_}});
  if (process.threads.front()->registers().cs != kCodeSegment64)
    return error("target.not_64_bit_code", {{"pid", pid_}});
  const std::optional<TaskStatus> status = read_status(process.threads.front()->tid);
  if (status && status->has_shadow_stack) return error("target.shadow_stack", {{"pid", pid_}});
  if (has_remains) WEFT_TRY(remove_dead_wefts_work(process.threads, space_, host_.waiter));
  for (Thread* thread : process.threads) {
    if (thread->registers().gs_base != 0 || thread->registers().gs != 0)
      return error("target.uses_gs", {{"pid", pid_}});
  }
  return {};
}

Result<int> Target::share(const Share& request) {
  WEFT_TRY(check_spare_descriptors(kKeeperSpareDescriptors));
  const MemoryCap cap = WEFT_TRY(MemoryCap::for_process(pid_, threads_.size(), request));
  // Before the pause, since the list can be long.
  const std::vector<MemoryMap> maps = WEFT_TRY(read_maps(live_thread_of(pid_)));
  const bool has_remains = std::ranges::count(maps, kSharedFilePath, &MemoryMap::path) != 0;
  std::ignore = space_.find_system_call_instruction(live_thread_of(pid_));
  WEFT_TRY(while_stopped([&]() -> Result<void> {
    WEFT_TRY(stop_with_new_threads());
    WEFT_TRY(check_threads_can_be_probed(has_remains));
    if (threads_.size() + kSpareSlots > kMaxThreads)
      return error("target.too_many_threads", {{"limit", kMaxThreads}});
    const StoppedProcess process = stopped_process();
    has_unknown_filter_ = has_unknown_filter(process.threads.front()->tid);
    {
      const auto calls = WEFT_TRY(process.borrow_a_thread());
      const auto threads =
          static_cast<uint32_t>(std::min(threads_.size(), cap.most_slots(request.geometry, 0) - kSpareSlots));
      installation_.emplace(WEFT_TRY(
          SharedMemory::create(*calls, process.threads.front()->tid, maps, request.geometry, cap, threads)));
    }
    installation_->shared().header().paused = layout::kNotRecording;
    installation_->shared().header().variables[layout::kProcessVariable] = static_cast<uint64_t>(pid_);
    // A sleeper gets its own when it wakes.
    for (Thread* thread : process.threads) WEFT_TRY(give_slot(*thread));
    return {};
  }));
  touch_rings_ = request.touch_rings;
  waits_when_full_ = request.wait_when_full;
  inherited_common_from_ = request.inherited_common_from;
  return installation_->shared().descriptor();
}

Result<void> Target::give_slot(Thread& thread) {
  SharedMemory& shared = installation_->shared();
  if (!shared.has_free_slot()) {
    const auto calls = RemoteCalls::borrow(thread, space_, host_.waiter);
    Result<void> grown = calls ? shared.grow(**calls) : calls.error();
    if (!grown && !shared.has_free_stub()) return grown;
  }
  const uint32_t slot = WEFT_TRY(shared.take_slot(thread.muted));
  if (shared.can_have_larger_pool()) {
    if (const auto calls = RemoteCalls::borrow(thread, space_, host_.waiter))
      std::ignore = shared.fit(**calls);
  }
  layout::ThreadState& state = shared.state(slot);
  state.muted = thread.muted ? 1 : 0;
  state.wait_style = wait_style_for(thread);
  state.pid = thread.pid;
  state.tid = thread.tid;
  state.signal_mask = thread.signal_mask();
  thread.slot = slot;
  has_had_threads_ |= threads_.size() > 1;
  point_to_kernel_facts(thread);
  thread.registers().gs_base = shared.slot_address(slot).value;
  announce_slot(thread);
  note_memory(thread.tid);
  return {};
}

void Target::point_to_kernel_facts(const Thread& thread) {
  const std::optional<RuntimeAddress> window = installation_->kernel_window();
  if (!window || !thread.slot || thread.muted) return;
  const SharedMemory& shared = installation_->shared();
  if (*thread.slot < layout::kViewThreads) {
    shared.state(*thread.slot).kernel_counters =
        window->value + kPageSize + *thread.slot * layout::kViewBytesPerThread;
  }
  // BPF reads the slot's number, and cannot fault the page in.
  uint8_t discarded = 0;
  const iovec local{&discarded, 1};
  const iovec remote{reinterpret_cast<void*>(shared.slot_address(*thread.slot).value), 1};
  process_vm_readv(thread.tid, &local, 1, &remote, 1, 0);
}

Result<void> Target::show_kernel_view(const Descriptor& view, std::span<const RuntimeAddress> windows) {
  if (has_ended_ || !installation_) return error("target.ended", {{"pid", pid_}});
  return while_stopped([&]() -> Result<void> {
    const StoppedProcess process = stopped_process();
    const RuntimeAddress header = installation_->shared().mappings().front().begin;
    const auto calls = WEFT_TRY(process.borrow_a_thread());
    WEFT_TRY(installation_->shared().fit(*calls, installation_->mapped_size() + layout::kWindowSize));
    note_memory(process.threads.front()->tid);
    installation_->set_kernel_window(
        WEFT_TRY(fill_windows(*calls, space_.memory, process.threads.front()->pid, view, header, windows)));
    for (const auto& [tid, thread] : threads_) point_to_kernel_facts(thread);
    return {};
  });
}

Result<std::vector<layout::DetourId>> Target::apply(Apply request) {
  if (has_ended_ || !installation_) return error("target.ended", {{"pid", pid_}});
  if (request.only_writes) {
    WEFT_TRY(Installation::write_contents(request.plan, space_.memory));
    return std::vector<layout::DetourId>();
  }
  std::vector<uint32_t> frames = std::move(request.plan.dropped_frames);
  std::ranges::sort(frames);
  WEFT_TRY(installation_->shared().check_room(installation_->mapped_size_with(request.plan)));
  if (request.needs_pool) installation_->shared().want_pool();
  const auto change = [&]() -> Result<std::vector<layout::DetourId>> {
    const StoppedProcess process = stopped_process();
    const bool is_first = !has_signal_record_ && !request.more_follows;
    if (is_first) WEFT_TRY(SignalRepair::record_current_state(process, installation_->shared()));
    if (debugger_) debugger_->breakpoints().lift();
    // Those that are replaced now would never be missed.
    if (watches_edits()) {
      report(find_lost_edits(installation_->code(), request.plan.removed, space_.memory,
                             process.threads.empty() ? pid_ : process.threads.front()->tid));
    }
    auto in_use = installation_->apply(std::move(request.plan), process);
    if (debugger_) debugger_->breakpoints().lay(installation_->code());
    load_watch_.forget_removed(installation_->code());
    if (!in_use) return in_use;
    if (is_first) edit_watch_.note_check(0);
    has_signal_record_ |= is_first;
    for (const auto& [tid, thread] : threads_) {
      if (thread.slot && !frames.empty()) installation_->shared().drop_call_frames(*thread.slot, frames);
    }
    if (request.takes_tables) take_tables(*request.takes_tables);
    return in_use;
  };
  auto outcome = while_stopped(change, [&](const std::set<RuntimeAddress>& places) {
    return installation_->places_disturbed_by(request.plan, places);
  });
  if (!has_ended_) note_memory(live_thread_of(pid_));
  return outcome;
}

void Target::take_tables(uint32_t extent) {
  SharedMemory& shared = installation_->shared();
  std::atomic_ref(shared.header().tables_taken)++;
  TablesTaken taken{id_};
  for (const auto& [tid, thread] : threads_) {
    if (!thread.slot) continue;
    layout::TableBytes tables = shared.take_tables(*thread.slot, extent);
    if (!thread.muted) taken.threads.push_back(std::move(tables));
  }
  host_.report(std::move(taken));
}

Result<std::vector<uint64_t>> Target::call_functions(std::span<const RuntimeAddress> functions) {
  return while_stopped([&]() -> Result<std::vector<uint64_t>> {
    const auto calls = WEFT_TRY(stopped_process().borrow_a_thread());
    std::vector<uint64_t> results;
    for (const RuntimeAddress function : functions) {
      const Result<uint64_t> result = calls->call_function(function);
      results.push_back(result ? *result : 0);
    }
    return results;
  });
}

void Target::detach() {
  if (has_ended_) return;
  if (!ending_) ending_ = TargetEnded{id_, TargetEnded::Cause::detached};
  if (installation_) installation_->shared().header().paused = layout::kNotRecording;
  if (watches_edits() && !straggler_) report_lost_edits(live_thread_of(pid_));
  if (debugger_) debugger_->leave();
  if (straggler_) return;
  // wants_detach() brings the keeper back here.
  if (!take_out_most_detours() || !stop_for_detach()) return resume_all();

  if (debugger_) debugger_->abandon_calls();
  if (installation_) {
    // Frames that show the program's address are right as they are from now on.
    for (auto& [tid, thread] : threads_) thread.diversions.clear();
    const Result<void> removed = installation_->remove_from(stopped_process());
    if (!removed) host_.report(Notice{removed.error()});
    installation_->shared().header().keeper = FUTEX_OWNER_DIED;
  }
  const TargetEnded news = last_report(ending_->cause);
  has_ended_ = true;
  stopping_ = false;
  held_.clear();
  std::vector<pid_t> sleepers;
  for (const auto& [tid, thread] : threads_) {
    if (thread.state == Thread::State::running) sleepers.push_back(tid);
  }
  // One that waits in vfork is let go when it next stops.
  std::vector<Thread*> stopped = stopped_process().threads;
  // The one that has asked weft to leave goes last: it may trace the others at once.
  std::ranges::partition(stopped,
                         [](const Thread* thread) { return thread->hold != Thread::Hold::for_detach; });
  for (Thread* thread : stopped) let_go(*thread);
  stop_in_turn(sleepers);
  host_.report(news);
}

// Tens of thousands would take too long in one pause.
Result<void> Target::take_out_most_detours() {
  if (!installation_ || debugger_) return {};
  // That is roughly the order of their addresses, so each page is written once.
  std::vector<layout::DetourId> left = installation_->code().all_detours();
  for (; left.size() > kDetoursInOnePause; rest_between_pauses()) {
    layout::Plan part{.removed = {left.end() - kDetoursInOnePause, left.end()}};
    left.resize(left.size() - kDetoursInOnePause);
    const auto take_out = [&]() -> Result<void> {
      std::ignore = installation_->take_out(part, stopped_process());  // a failure shows again at the end
      load_watch_.forget_removed(installation_->code());
      return {};
    };
    WEFT_TRY(while_stopped(take_out, [&](const std::set<RuntimeAddress>& places) {
      return installation_->places_disturbed_by(part, places);
    }));
  }
  return {};
}

// What a probe has stopped for may need all threads to be untraced by the time that it goes on.
Result<void> Target::stop_for_detach() {
  if (!installation_ || ending_->cause == TargetEnded::Cause::stop_wanted) return stop_all();
  return stop_awake([&](std::set<RuntimeAddress> places) {
    std::erase_if(places, [&](RuntimeAddress place) { return !installation_->code().place_at(place); });
    return places;
  });
}

bool Target::is_in_shared_memory(RuntimeAddress address) const {
  return installation_ && std::ranges::any_of(installation_->shared().mappings(), [&](RuntimeRange mapping) {
           return mapping.contains(address);
         });
}

void Target::let_go(Thread& thread) {
  if (is_in_shared_memory(RuntimeAddress(thread.registers().gs_base))) thread.registers().gs_base = 0;
  if (installation_ && installation_->shared().header().variables[layout::kOtherTracerVariable] != 0)
    thread.prepare_for_successor(false);
  thread.slot.reset();
  if (thread.detach_unless_restarting()) threads_.erase(thread.tid);
}

// One that has a slot was slow to stop at the detach, and its GS is still to be cleared.
bool Target::only_sleepers_remain() const {
  return has_ended_ && std::ranges::all_of(threads_, [](const auto& entry) {
           return entry.second.is_restarting() && !entry.second.slot;
         });
}

TargetEnded Target::last_report(TargetEnded::Cause cause) const {
  return {id_, cause, ending_ ? ending_->stop_site : RuntimeAddress(), read_ticks(), exit_status_};
}

void Target::end(TargetEnded::Cause cause) {
  if (!std::exchange(has_ended_, true)) host_.report(last_report(cause));
}

void Target::give_up(const Error& reason) {
  if (ending_) return;
  ending_ = TargetEnded{id_, TargetEnded::Cause::detached};
  host_.report(ProcessLeftOut{pid_, reason});
}

}  // namespace weft::process

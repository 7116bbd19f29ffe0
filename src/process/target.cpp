#include "process/target.h"

#include <sys/wait.h>

#include <algorithm>
#include <tuple>

#include "process/access.h"
#include "process/proc_files.h"
#include "process/seccomp.h"
#include "process/signal_bursts.h"

namespace weft::process {
namespace {

// Further ones wait for the front end, so that the keeper does not pile up their memory and descriptors.
constexpr size_t kMostUnansweredHeirs = 32;

}  // namespace

Result<void> Target::seize(bool awaits_exec) {
  if (awaits_exec) family_.await_exec();
  // A process that weft may not trace at all is refused for that.
  if (Result<void> allowed = check_filters(tracee_.pid, list_threads(tracee_.pid)); !allowed) {
    WEFT_TRY(Memory::open(live_thread_of(tracee_.pid)));
    return allowed;
  }
  while (WEFT_TRY(tracee_.seize_new_threads())) {
  }
  if (tracee_.threads.empty()) return explain_refusal(tracee_.pid);
  const pid_t any_thread = live_thread_of(tracee_.pid);
  tracee_.space.memory = WEFT_TRY(Memory::open(any_thread));
  if (!awaits_exec) installer_.find_memory_sharers(any_thread);
  return {};
}

Result<void> Target::adopt(const Thread& thread) {
  const pid_t tid = thread.tid;
  holds_.hold(tracee_.threads.try_emplace(tid, thread).first->second, Thread::Hold::for_front_end);
  tracee_.space.memory = WEFT_TRY(Memory::open(tid));
  return {};
}

void Target::inherit(const Target& parent, const Thread& thread, RemoteSpace space,
                     Installation installation) {
  tracee_.space = std::move(space);
  tracee_.installation.emplace(std::move(installation));
  signal_repair_ = parent.signal_repair_;
  edit_watch_.inherit(parent.edit_watch_);
  tracee_.settings = parent.tracee_.settings;
  tracee_.has_hooks = true;
  tracee_.unanswered = 0;
  holds_.expect_questions();

  // Only the front end can make a view of its kernel facts.
  const bool waits = parent.tracee_.installation->kernel_window() ||
                     tracee_.host.unanswered_heirs.size() >= kMostUnansweredHeirs;
  tracee_.host.unanswered_heirs.insert(tracee_.id);
  const auto descriptor = static_cast<uint32_t>(tracee_.shared().descriptor());
  tracee_.report(NewTarget{tracee_.id, tracee_.pid, parent.tracee_.id, true,
                           Inheritance{descriptor, read_ticks(), waits}});
  Thread& kept = tracee_.threads.try_emplace(tracee_.pid, thread).first->second;
  kept.waits_since_ticks = read_ticks();
  if (waits) holds_.hold(kept, Thread::Hold::for_front_end);
  carry_on(kept);
}

Debugger& Target::debugger() {
  return debugger_ ? *debugger_ : debugger_.emplace(tracee_, *this, pauser_, holds_, signals_, installer_);
}

std::optional<uint64_t> Target::review(const std::function<bool()>& front_end_is_stopped) {
  const std::optional<uint64_t> for_edits = edit_watch_.review();
  if (wants_detach()) return 0;
  const std::optional<uint64_t> for_debugger = debugger_ ? debugger_->attend() : std::nullopt;
  return sooner(sooner(for_edits, for_debugger), holds_.review(front_end_is_stopped));
}

void Target::handle(const Event& event) {
  pauser_.note_event(event.known_as());
  if (event.status) tracee_.exit_status = *event.status;
  if (event.kind == Event::Kind::gone) return drop_thread(event.tid);
  if (event.kind == Event::Kind::executed) return on_exec(event);

  Thread& thread = tracee_.threads.at(event.tid);
  thread.note_stop(event);
  if (tracee_.has_ended) {
    if (event.kind == Event::Kind::signal) thread.pending_signal = thread.signal_info();
    return let_go(thread);
  }
  if (debugger_ && debugger_->intercept(thread, event)) return;
  switch (event.kind) {
    case Event::Kind::signal:
      signals_.take_signal(thread, pauser_.is_pausing());
      if (!pauser_.is_pausing() && signals_.handler_is_at_risk(thread))
        return deliver_while_others_wait(thread.tid);
      return carry_on(thread);
    case Event::Kind::interrupted:
      if (pauser_.is_pausing() || (tracee_.installation && tracee_.code().is_in_wait(thread.pc())))
        signals_.bring_to_rest(thread);
      return carry_on(thread);
    case Event::Kind::system_call:
      return on_system_call(thread);
    case Event::Kind::spawned:
    case Event::Kind::vforked:
      return family_.on_spawn(thread, event);
    default:
      // It may have been waiting in vfork since before there were slots.
      if (tracee_.installation && !thread.slot) thread.interrupt();
      return leave_kernel(thread);
  }
}

void Target::deliver_while_others_wait(pid_t tid) {
  if (pauser_.stop_awake() && tracee_.owns(tid)) {
    // It stops again once the kernel has built the handler's frame.
    tracee_.threads.at(tid).interrupt();
    resume(tracee_.threads.at(tid));
    std::ignore = pauser_.stop_awake();
  }
  pauser_.resume_all();
}

void Target::on_system_call(Thread& thread) {
  if (!thread.diversions.empty()) signals_.watch_handler(thread);
  if (thread.is_at_entry() && thread.is_restarting() && !debugger_) {
    pauser_.note_sleeper(thread);
    // No hook has seen it yet.
    if (thread.slot && !tracee_.has_hooks)
      tracee_.shared().state(*thread.slot).signal_mask = thread.signal_mask();
  }
  // It has slept since before there were slots.
  if (tracee_.installation && !thread.slot && !thread.is_restarting()) thread.interrupt();
  leave_kernel(thread);
}

void Target::carry_on(Thread& thread) {
  if (thread.state != Thread::State::stopped) return;
  if (tracee_.installation && !thread.slot && !tracee_.ending) {
    if (const Result<void> given = slots_.give(thread); !given) tracee_.give_up(given.error());
  }
  // Without a slot of its own, it would share its parent's.
  if (tracee_.installation && !thread.slot) holds_.hold(thread, Thread::Hold::for_detach);
  if (!pauser_.is_pausing() && thread.hold == Thread::Hold::none && thread.state == Thread::State::stopped)
    resume(thread);
}

// For a stop in the middle of a system call.
void Target::leave_kernel(Thread& thread) {
  if (pauser_.is_pausing() || (debugger_ && debugger_->wants_at_rest(thread))) thread.interrupt();
  look_for_signal_burst(thread, tracee_.threads);
  thread.resume();
}

void Target::resume(Thread& thread) {
  if (debugger_ && !debugger_->lets_run(thread)) return;
  if (!pauser_.is_pausing() && thread.resume_if_starved_by_timer()) return;
  if (thread.pending_signal) {
    if (tracee_.host.reports_deaths) death_watch_.note_delivery(thread);
    signals_.prepare_delivery(thread);
  }
  look_for_signal_burst(thread, tracee_.threads);
  thread.resume();
}

// The main thread is normally the last to look at the code, since it ends with its process.
void Target::on_exit(pid_t tid, int status) {
  if (const auto found = tracee_.threads.find(tid); found != tracee_.threads.end() && found->second.slot)
    found->second.last_name = read_thread_name(found->second.pid, tid);
  if (tracee_.host.reports_deaths && WIFSIGNALED(status)) death_watch_.on_killed(tid, WTERMSIG(status));
  if (!tracee_.ending && (tid == tracee_.pid || !tracee_.owns(tracee_.pid))) edit_watch_.check_all(tid);
}

void Target::on_exec(const Event& event) {
  std::vector<pid_t> replaced;
  for (const auto& [tid, thread] : tracee_.threads) {
    if (thread.pid == event.tid) replaced.push_back(tid);
  }
  family_.on_exec(event);
  // After the new target is announced, so that the front end never sees the recording empty.
  if (replaced.size() == tracee_.threads.size()) end(TargetEnded::Cause::executed);
  for (const pid_t tid : replaced) drop_thread(tid);
}

void Target::drop_thread(pid_t tid) {
  const auto found = tracee_.threads.find(tid);
  if (found == tracee_.threads.end()) return;
  slots_.leave(found->second);
  holds_.forget(tid);
  pauser_.note_event(tid);
  if (debugger_) debugger_->on_thread_gone(tid);
  tracee_.threads.erase(found);
  if (tracee_.threads.empty()) end(TargetEnded::Cause::exited);
}

void Target::detach() {
  if (tracee_.has_ended) return;
  if (!tracee_.ending) tracee_.ending = TargetEnded{tracee_.id, TargetEnded::Cause::detached};
  if (tracee_.installation) tracee_.shared().header().paused = layout::kNotRecording;
  if (!pauser_.has_straggler()) edit_watch_.check_all(live_thread_of(tracee_.pid));
  if (debugger_) debugger_->leave();
  if (pauser_.has_straggler()) return;
  // wants_detach() brings the keeper back here.
  if (!installer_.take_out_most_detours() || !stop_for_detach()) return pauser_.resume_all();

  if (debugger_) debugger_->abandon_calls();
  if (tracee_.installation) {
    const Result<void> removed = installer_.remove_all();
    if (!removed) tracee_.report(Notice{removed.error()});
    tracee_.shared().header().keeper = FUTEX_OWNER_DIED;
  }
  const TargetEnded news = tracee_.last_report(tracee_.ending->cause);
  tracee_.has_ended = true;
  pauser_.end_pause();
  holds_.forget_all();
  std::vector<pid_t> sleepers;
  for (const auto& [tid, thread] : tracee_.threads) {
    if (thread.state == Thread::State::running) sleepers.push_back(tid);
  }
  // One that waits in vfork is let go when it next stops.
  std::vector<Thread*> stopped = tracee_.stopped_process().threads;
  // The one that has asked weft to leave goes last: it may trace the others at once.
  std::ranges::partition(stopped,
                         [](const Thread* thread) { return thread->hold != Thread::Hold::for_detach; });
  for (Thread* thread : stopped) let_go(*thread);
  pauser_.stop_in_turn(sleepers);
  tracee_.report(news);
}

// What a probe has stopped for may need all threads to be untraced by the time that it goes on.
Result<void> Target::stop_for_detach() {
  if (!tracee_.installation || tracee_.ending->cause == TargetEnded::Cause::stop_wanted)
    return pauser_.stop_all();
  return pauser_.stop_awake([&](std::set<RuntimeAddress> places) {
    std::erase_if(places, [&](RuntimeAddress place) { return !tracee_.code().place_at(place); });
    return places;
  });
}

void Target::let_go(Thread& thread) {
  if (tracee_.is_in_shared_memory(RuntimeAddress(thread.registers().gs_base))) thread.registers().gs_base = 0;
  if (tracee_.installation && tracee_.shared().header().variables[layout::kOtherTracerVariable] != 0)
    thread.prepare_for_successor(false);
  thread.slot.reset();
  if (thread.detach_unless_restarting()) tracee_.threads.erase(thread.tid);
}

// One that has a slot was slow to stop at the detach, and its GS is still to be cleared.
bool Target::only_sleepers_remain() const {
  return tracee_.has_ended && std::ranges::all_of(tracee_.threads, [](const auto& entry) {
           return entry.second.is_restarting() && !entry.second.slot;
         });
}

void Target::end(TargetEnded::Cause cause) {
  if (!std::exchange(tracee_.has_ended, true)) tracee_.report(tracee_.last_report(cause));
}

}  // namespace weft::process

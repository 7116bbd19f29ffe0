// Children with memory of their own. A followed one keeps its parent's probes, and any other is cleaned of
// them.
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <atomic>

#include "base/clock.h"
#include "base/descriptor_limit.h"
#include "process/proc_files.h"
#include "process/target.h"

namespace weft::process {
namespace {

// Further ones wait for the front end, so that the keeper does not pile up their memory and descriptors.
constexpr size_t kMostUnansweredHeirs = 32;

// The memory of a process that is not dumpable cannot be opened without root, even by its tracer.
Result<Memory> open_memory_of(Thread& child, RemoteSpace& parents, Waiter& waiter) {
  Result<Memory> memory = Memory::open(child.tid);
  if (memory) return memory;
  const auto calls = WEFT_TRY(RemoteCalls::borrow(child, parents, waiter));
  WEFT_TRY(calls->system_call("prctl", SYS_prctl, {PR_SET_DUMPABLE, 1}));
  memory = Memory::open(child.tid);
  WEFT_TRY(calls->system_call("prctl", SYS_prctl, {PR_SET_DUMPABLE, 0}));
  return memory;
}

}  // namespace

void Target::on_fork(Thread& parent, const Event& event, Thread child) {
  // A parent may want to trace its child itself. With weft's hooks in place, it waits for the keeper only
  // then.
  const bool parent_waits = !has_signal_record_ || debugger_;
  if (parent_waits) {
    clean_child(std::move(child));
    return let_parent_go_on(parent, event);
  }
  const auto variables = installation_->shared().header().variables;
  const std::vector<Diversion> diversions = parent.diversions;
  let_parent_go_on(parent, event);
  if (can_pass_probes_on()) {
    child.diversions = diversions;
    if (pass_probes_on(child, variables)) return;
    child.diversions.clear();
  }
  clean_child(std::move(child));
}

// The front end gives the child what it knows of the parent, so that must be what the child has a copy of.
bool Target::can_pass_probes_on() const {
  return host_.follow && host_.allows_inheritance && unanswered_ == 0 && !ending_ && !has_ended_ &&
         (installation_->shared().header().paused & ~layout::kPausedByUser) == 0 &&
         check_spare_descriptors(kKeeperSpareDescriptors);
}

bool Target::pass_probes_on(Thread& child, std::span<const uint64_t> variables) {
  Result<Memory> memory = open_memory_of(child, space_, host_.waiter);
  if (!memory) return false;
  RemoteSpace space{std::move(*memory), space_.system_call_instruction};
  Result<Installation> passed =
      installation_->pass_on_to({space, host_.waiter, {&child}}, inherited_common_from_);
  if (!passed) return false;
  layout::SharedHeader& header = passed->shared().header();
  std::ranges::copy(variables, header.variables.begin());
  header.variables[layout::kProcessVariable] = static_cast<uint64_t>(child.pid);
  std::atomic_ref(installation_->shared().header().threads_started)++;
  host_.add_target(child.pid).inherit(*this, child, std::move(space), std::move(*passed));
  return true;
}

void Target::inherit(const Target& parent, const Thread& thread, RemoteSpace space,
                     Installation installation) {
  space_ = std::move(space);
  installation_.emplace(std::move(installation));
  signal_repair_ = parent.signal_repair_;
  edit_watch_ = parent.edit_watch_;
  load_watch_.inherit(parent.load_watch_, *installation_);
  touch_rings_ = parent.touch_rings_;
  waits_when_full_ = parent.waits_when_full_;
  has_unknown_filter_ = parent.has_unknown_filter_;
  inherited_common_from_ = parent.inherited_common_from_;
  has_signal_record_ = true;
  unanswered_ = 0;
  last_asked_ns_ = monotonic_ns();

  // Only the front end can make a view of its kernel facts.
  const bool waits =
      parent.installation_->kernel_window() || host_.unanswered_heirs.size() >= kMostUnansweredHeirs;
  host_.unanswered_heirs.insert(id_);
  const auto descriptor = static_cast<uint32_t>(installation_->shared().descriptor());
  host_.report(NewTarget{id_, pid_, parent.id_, true, Inheritance{descriptor, read_ticks(), waits}});
  Thread& kept = threads_.try_emplace(pid_, thread).first->second;
  kept.waits_since_ticks = read_ticks();
  if (waits) hold(kept, Thread::Hold::for_front_end);
  carry_on(kept);
}

// A followed child that cannot inherit is cleaned too, and then traced afresh.
void Target::clean_child(Thread child) {
  if (child.state != Thread::State::stopped) return;
  if (installation_ || debugger_) {
    const auto cleaned = [&]() -> Result<void> {
      RemoteSpace space{WEFT_TRY(open_memory_of(child, space_, host_.waiter)),
                        space_.system_call_instruction};
      if (debugger_) debugger_->breakpoints().remove_from(space.memory);
      return installation_ ? installation_->remove_from_child({space, host_.waiter, {&child}})
                           : Result<void>();
    }();
    // With its parent's slot it does less harm than with none.
    if (!cleaned && !is_dying(child.pid)) host_.report(ProcessLeftOut{child.pid, cleaned.error()});
    if (!cleaned) return child.detach();
    if (installation_) child.registers().gs_base = 0;
  }
  if (child.state != Thread::State::stopped) return;
  if (host_.follow && !ending_ && !has_ended_) return hand_over(child, true);
  child.detach();
}

bool Target::claim_orphan(Thread& child) {
  if (!is_in_shared_memory(RuntimeAddress(child.registers().gs_base))) return false;
  clean_child(child);
  return true;
}

// Only a signal or another thread can end a process in the middle of fork.
bool Target::may_have_left_orphans() const { return has_had_threads_ || WIFSIGNALED(exit_status_); }

}  // namespace weft::process

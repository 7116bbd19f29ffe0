// One traced program: the threads of one address space, from the attach or an exec until its end.
#pragma once

#include <functional>
#include <map>

#include "process/debugger.h"
#include "process/edit_watch.h"
#include "process/installation.h"
#include "process/load_watch.h"
#include "process/protocol.h"
#include "process/signal_repair.h"
#include "process/sleepers.h"

namespace weft::process {

// No target may take these. Without them, a child could not be cleaned of its parent's probes.
constexpr size_t kKeeperSpareDescriptors = 5;

class Target;

// What targets need of the keeper.
struct TargetHost {
  Waiter waiter;
  std::function<void(const Report&)> report;
  // Takes a stopped process that is to be traced as a target of its own.
  std::function<void(const Thread& thread, TargetId parent, bool forked)> adopt;
  // Makes a target of a child that has inherited.
  std::function<Target&(pid_t pid)> add_target;
  std::unordered_set<TargetId> unanswered_heirs;
  bool allows_inheritance = true;
  bool follow = false;
  bool reports_deaths = false;
};

// Its methods are in target.cpp (attach, apply, detach), target_pauses.cpp (stopping its threads),
// target_stops.cpp (signals and probe bodies), target_family.cpp (clone and exec), target_forks.cpp,
// target_holds.cpp (threads that wait), target_edits.cpp (edits that the program undoes) and
// target_death.cpp.
class Target {
 public:
  Target(TargetId id, pid_t pid, TargetHost& host) : id_(id), pid_(pid), host_(host) {}

  Result<void> seize(bool awaits_exec);
  Result<void> adopt(const Thread& thread);
  // Returns the descriptor of the shared memory.
  Result<int> share(const Share& request);
  Result<std::vector<layout::DetourId>> apply(Apply request);
  Result<std::vector<uint64_t>> call_functions(std::span<const RuntimeAddress> functions);
  Result<void> show_kernel_view(const Descriptor& view, std::span<const RuntimeAddress> windows);
  void follow_exec() { follows_exec_ = true; }
  void detach();
  // Starts to debug it, if nobody has.
  Debugger& debugger() { return debugger_ ? *debugger_ : debugger_.emplace(*this); }

  [[nodiscard]] bool owns(pid_t tid) const { return threads_.contains(tid); }
  [[nodiscard]] bool has_process(pid_t pid) const;
  void collect_from_each_thread();
  void handle(const Event& event);
  void on_exit(pid_t tid, int status);
  // For a child whose parent was killed before it could report the fork. Says whether it is this target's.
  bool claim_orphan(Thread& child);
  [[nodiscard]] bool may_have_left_orphans() const;

  void answer(pid_t tid);
  void release_slot(uint32_t slot);
  // Lets go of the threads that need wait no longer. Returns how soon to call it again, if at all.
  std::optional<uint64_t> review_holds(const std::function<bool()>& front_end_is_stopped);
  // Puts back the edits that the program has undone. Returns how soon to call it again, if at all.
  std::optional<uint64_t> review_edits();

  [[nodiscard]] bool wants_detach() const { return ending_ && !has_ended_ && !straggler_; }
  [[nodiscard]] bool has_ended() const { return has_ended_; }
  // It can be left to the kernel's own detach, which does not stop it.
  [[nodiscard]] bool is_untouched() const { return !installation_ && !debugger_ && held_.empty(); }
  // It has ended, and no thread of it is still traced.
  [[nodiscard]] bool is_gone() const { return has_ended_ && threads_.empty(); }
  // It has ended, and the threads that are still traced only sleep in a woken call.
  [[nodiscard]] bool only_sleepers_remain() const;
  // For a keeper that is about to end.
  void leave_threads_to(std::map<pid_t, Thread>& rest) { rest.merge(threads_); }

 private:
  friend class Debugger;

  struct Delivery {
    pid_t tid = 0;
    uint64_t ticks = 0;
    siginfo_t info{};
  };

  Result<bool> seize_new_threads();
  // Of the places at which threads sleep, gives those from which they would have to be moved.
  using FindDisturbed = std::function<std::set<RuntimeAddress>(const std::set<RuntimeAddress>&)>;
  Result<void> stop_all();
  // Leaves the sleepers as they are, but for the disturbed ones.
  Result<void> stop_awake(const FindDisturbed& find_disturbed = {});
  Result<void> stop_those(const std::function<bool(const Thread&)>& must_stop);
  void stop_in_turn(std::span<const pid_t> tids);
  void find_sleepers();
  bool handle_next_stop(pid_t tid, uint64_t deadline_ns);
  void handle_waiting_events();
  void rest_between_pauses();
  void resume_all();

  template <typename Work>
  auto while_stopped(Work work, const FindDisturbed& find_disturbed = {}) -> decltype(work());
  StoppedProcess stopped_process();
  Result<void> stop_with_new_threads();
  Result<void> seize_memory_sharers();
  Result<void> check_threads_can_be_probed(bool has_remains);
  Result<void> take_out_most_detours();
  Result<void> stop_for_detach();
  [[nodiscard]] TargetEnded last_report(TargetEnded::Cause cause) const;
  void take_tables(uint32_t extent);
  Result<void> give_slot(Thread& thread);
  // target_slots.cpp
  void announce_slot(const Thread& thread);
  void leave_slot(const Thread& thread);
  void note_memory(pid_t task);
  [[nodiscard]] bool is_in_shared_memory(RuntimeAddress address) const;
  void point_to_kernel_facts(const Thread& thread);
  void let_go(Thread& thread);
  void end(TargetEnded::Cause cause);
  void give_up(const Error& reason);
  void on_killed(pid_t tid, int signal);

  [[nodiscard]] bool watches_edits() const;
  // `task` is any thread that still has the memory.
  void report_lost_edits(pid_t task);
  void report(const LostEdits& lost);

  void on_signal(Thread& thread);
  [[nodiscard]] bool handler_is_at_risk(const Thread& thread) const;
  void deliver_while_others_wait(pid_t tid);
  void on_system_call(Thread& thread);
  void watch_handler(Thread& thread);
  bool swallow_probe_signal(Thread& thread, const siginfo_t& info, std::optional<uint64_t>& own_mask);
  void bring_to_rest(Thread& thread);
  bool take_out_of_probe(Thread& thread);
  bool ask_to_wait(Thread& thread);
  void carry_on(Thread& thread);
  void leave_kernel(Thread& thread);
  void resume(Thread& thread);

  void on_spawn(Thread& parent, const Event& event);
  void let_parent_go_on(Thread& parent, const Event& event);
  void on_fork(Thread& parent, const Event& event, Thread child);
  [[nodiscard]] bool can_pass_probes_on() const;
  bool pass_probes_on(Thread& child, std::span<const uint64_t> variables);
  void inherit(const Target& parent, const Thread& thread, RemoteSpace space, Installation installation);
  void clean_child(Thread child);
  void on_exec(const Event& event);
  void hand_over(Thread& thread, bool forked);
  void drop_thread(pid_t tid);

  void attend_to(Thread& thread, const layout::Body& body, bool has_waited);
  [[nodiscard]] layout::WaitStyle wait_style_for(const Thread& thread) const;
  void ask_front_end(const Report& question);
  void hold(Thread& thread, Thread::Hold reason);
  void release(Thread& thread);
  uint64_t claim_waiters();
  [[nodiscard]] bool must_wait_for_ring(const Thread& thread) const;

  TargetId id_;
  pid_t pid_;
  TargetHost& host_;
  RemoteSpace space_;
  std::map<pid_t, Thread> threads_;
  std::vector<pid_t>
      memory_sharers_;  // processes that had the same memory before the attach, until they are seized
  std::unordered_set<pid_t> held_;
  std::optional<Installation> installation_;
  std::optional<Debugger> debugger_;
  SignalRepair signal_repair_;
  EditWatch edit_watch_;
  LoadWatch load_watch_;
  Sleepers sleepers_;
  std::map<int, Delivery> last_deliveries_;  // by signal
  bool has_reported_death_ = false;
  int exit_status_ = 0;
  bool awaits_exec_ = false;
  bool follows_exec_ = false;
  bool touch_rings_ = false;
  bool waits_when_full_ = false;
  bool has_unknown_filter_ = false;
  uint64_t last_asked_ns_ = 0;
  uint64_t next_waiter_poll_ns_ = 0;
  // Those of its reports that may lead to a change of its probes. The first is its start.
  uint32_t unanswered_ = 1;
  uint64_t inherited_common_from_ = 0;
  bool has_had_threads_ = false;
  bool has_signal_record_ = false;
  bool stopping_ = false;
  bool finding_sleepers_ = false;
  bool missed_libraries_ = false;
  std::optional<pid_t> straggler_;  // it did not stop, so a detach waits until it has
  std::optional<TargetEnded> ending_;
  bool has_ended_ = false;
};

}  // namespace weft::process

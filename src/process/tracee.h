// One traced program: the threads of one address space, from the attach or an exec until its end.
#pragma once

#include <functional>
#include <map>

#include "process/breakpoints.h"
#include "process/installation.h"
#include "process/protocol.h"

namespace weft::process {

// No target may take these. Without them, a child could not be cleaned of its parent's probes.
constexpr size_t kKeeperSpareDescriptors = 5;

// What targets need of the keeper.
struct TargetHost {
  Waiter waiter;
  std::function<void(const Report&)> report;
  // Each of these makes a target of a stopped process. An heir is a forked child that keeps its parent's
  // probes.
  std::function<void(const Thread& thread, TargetId parent, bool forked)> adopt;
  std::function<void(const Thread& thread, TargetId parent, RemoteSpace, Installation)> add_heir;
  std::unordered_set<TargetId> unanswered_heirs;
  bool allows_inheritance = true;
  bool follow = false;
  bool reports_deaths = false;
};

// How the parts of a Target give a thread back to it.
class StopHandler {
 public:
  virtual void handle(const Event& event) = 0;
  // Resumes a thread that is at rest, unless it must stay stopped.
  virtual void carry_on(Thread& thread) = 0;
  // Resumes one that has stopped in the middle of a system call.
  virtual void leave_kernel(Thread& thread) = 0;

 protected:
  ~StopHandler() = default;
};

struct Tracee {
  [[nodiscard]] bool owns(pid_t tid) const { return threads.contains(tid); }
  [[nodiscard]] bool has_process(pid_t process) const;
  [[nodiscard]] bool is_debugged() const { return breakpoints != nullptr; }
  [[nodiscard]] SharedMemory& shared() const { return installation->shared(); }
  [[nodiscard]] const CodeMap& code() const { return installation->code(); }
  [[nodiscard]] bool is_in_shared_memory(RuntimeAddress address) const;
  StoppedProcess stopped_process();
  // Returns whether there were any.
  Result<bool> seize_new_threads();

  void report(const Report& news) const { host.report(news); }
  // For a report whose answer may change the probes.
  void ask_front_end(const Report& question);
  // Reports why, and has the keeper detach.
  void give_up(const Error& reason);
  [[nodiscard]] TargetEnded last_report(TargetEnded::Cause cause) const;

  TargetId id;
  pid_t pid;
  TargetHost& host;
  RemoteSpace space;
  std::map<pid_t, Thread> threads;
  Share settings;
  std::optional<Installation> installation;
  Breakpoints* breakpoints = nullptr;  // the Debugger's
  bool has_hooks = false;              // the first probes are all in, and weft's own with them
  uint32_t unanswered = 1;             // questions to the front end; the first is the target's start
  std::optional<TargetEnded> ending;   // a detach is due
  bool has_ended = false;
  int exit_status = 0;
};

}  // namespace weft::process

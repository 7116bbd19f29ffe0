// Reads where threads are now. A sleeper is read through /proc, which does not wake it. It is stopped, as a
// running thread is, only for the registers that /proc lacks.
#pragma once

#include "process/system_call.h"
#include "threads/live_code.h"
#include "threads/stopper.h"

namespace weft::threads {

struct ThreadId {
  pid_t pid = 0;
  pid_t tid = 0;
};

struct Look : ThreadId {
  enum class State : uint8_t { running, blocked, stopped };

  std::string name;
  State state = State::running;
  std::optional<process::SystemCall> call;  // that it sleeps in
  LiveCode::Stack stack;
  std::optional<uint64_t> thread_pointer;
  bool was_queued = false;  // it has been woken, and had no CPU yet
};

// Without waking it. For restart_syscall, it gives the call that this goes on with.
std::optional<std::pair<process::SystemCall, uint64_t>> call_slept_in(ThreadId thread);

class Reader {
 public:
  struct Limits {
    size_t stack_bytes = kMostStackBytes;
    size_t frames = 1024;
    int patience_ms = 500;  // for a thread to stop
  };

  Reader(std::unique_ptr<Stopper> stopper, Limits limits) : stopper_(std::move(stopper)), limits_(limits) {}

  // Leaves out those that have ended. For its thread pointer, each thread must be stopped.
  std::vector<Look> look_at(std::span<const ThreadId> threads, bool needs_thread_pointers = false);
  LiveCode& code_of(pid_t pid) { return processes_.try_emplace(pid, pid, finder_).first->second; }
  void forget_thread(pid_t tid) { seen_.erase(tid); }
  void forget_process(pid_t pid) { processes_.erase(pid); }

 private:
  using Registers = stacks::Unwinder::Registers;
  // A stack pointer, and the frames that can be found without other registers.
  using Position = std::pair<uint64_t, std::vector<uint64_t>>;
  struct Seen {
    std::string layout;
    uint64_t stack_pointer = 0;
    // The same calls at the same depth have the same frame pointer. So a wait is woken only the first time.
    std::map<Position, Registers> registers;
  };

  bool read_asleep(Look& look);
  void take_copy(Look& look, const Stopper::Copy& copy);

  std::unique_ptr<Stopper> stopper_;
  Limits limits_;
  stacks::ImageFinder finder_;
  std::map<pid_t, LiveCode> processes_;
  std::map<pid_t, Seen> seen_;
};

}  // namespace weft::threads

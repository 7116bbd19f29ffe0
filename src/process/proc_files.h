// What /proc says about a process or a thread.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "base/address.h"
#include "error/result.h"

namespace weft::process {

struct MemoryMap {
  RuntimeRange range;
  bool executable = false;
  uint64_t offset = 0;
  uint64_t device = 0;
  uint64_t inode = 0;
  std::string path;  // without the " (deleted)" that the kernel adds
  bool deleted = false;
};

struct TaskStatus {
  char state = '?';
  pid_t process = 0;
  pid_t process_inside = 0;  // its id in its own PID namespace
  pid_t parent = 0;
  pid_t tracer = 0;
  uid_t real_uid = 0;
  uid_t effective_uid = 0;
  gid_t real_gid = 0;
  gid_t effective_gid = 0;
  uint64_t pending_signals = 0;  // its own and its process's
  uint64_t ignored_signals = 0;
  uint64_t caught_signals = 0;
  uint64_t permitted_capabilities = 0;
  uint64_t sleeps = 0;  // how often it has slept or stopped
  size_t threads = 0;
  int seccomp_mode = 0;
  int seccomp_filters = 0;
  bool has_memory = false;  // false for a kernel thread and a zombie
  bool has_shadow_stack = false;
  std::string name;

  [[nodiscard]] bool is_dead() const { return state == 'Z' || state == 'X'; }
};

// In the /proc of another PID namespace, an id that ptrace or fork gave stands for some other process.
Result<void> check_proc_is_own();
// The one way from an id to its files. Where that check fails, the path leads nowhere.
std::string proc_path(pid_t task, std::string_view file);
std::optional<TaskStatus> read_status(pid_t task);
// Empty if the thread is gone.
std::string read_thread_name(pid_t process, pid_t thread);
// It has ended, or SIGKILL is on its way.
bool is_dying(pid_t process);
// To the nearest tick of the kernel's clock. 0 if the thread is gone.
uint64_t user_time_ns(pid_t process, pid_t thread);
std::vector<pid_t> list_processes();
std::vector<pid_t> list_threads(pid_t process);
bool shares_memory(pid_t task, pid_t other);
// Those that the thread has started or adopted, zombies too.
std::vector<pid_t> list_children(pid_t process, pid_t thread);
// The main thread may exit first, and its /proc files are empty from then on.
pid_t live_thread_of(pid_t process);
Result<std::vector<MemoryMap>> read_maps(pid_t task);
std::vector<std::string> read_command_line(pid_t task);

}  // namespace weft::process

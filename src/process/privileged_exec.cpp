#include "process/privileged_exec.h"

#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <climits>
#include <filesystem>

#include "process/proc_files.h"

namespace weft::process {
namespace {

bool has_file_capabilities(const std::string& path) {
  return getxattr(path.c_str(), "security.capability", nullptr, 0) > 0;
}

}  // namespace

bool lost_privileges(pid_t pid) {
  const std::string program = proc_path(pid, "exe");
  struct stat file {};
  const std::optional<TaskStatus> status = read_status(pid);
  if (!status || stat(program.c_str(), &file) != 0) return false;
  return ((file.st_mode & S_ISUID) != 0 && status->effective_uid != file.st_uid) ||
         ((file.st_mode & S_ISGID) != 0 && status->effective_gid != file.st_gid) ||
         (has_file_capabilities(program) && status->permitted_capabilities == 0);
}

Result<void> prepare_to_repeat_exec(Thread& thread) {
  RemoteSpace space{WEFT_TRY(Memory::open(thread.tid)), {}};
  const RuntimeAddress instruction = WEFT_TRY(space.find_system_call_instruction(thread.tid));
  std::error_code failure;
  const std::string program = proc_path(thread.tid, "exe");
  std::string path = std::filesystem::read_symlink(program, failure);
  // The file may have been replaced, or have another name under the process's root. A failed exec would crash
  // it.
  const auto leads_to_it = [&] {
    return std::filesystem::equivalent(program, proc_path(thread.tid, "root") + path, failure);
  };
  if (!leads_to_it()) path = program;
  if (!leads_to_it()) return error("target.ended", {{"pid", thread.pid}});

  // The new stack holds the argument count, the arguments and the environment, and nothing below them.
  const RuntimeAddress stack(thread.registers().rsp);
  const RuntimeAddress path_copy = stack - round_up(path.size() + 1, 16);
  WEFT_TRY(space.memory.write(path_copy, as_bytes({path.c_str(), path.size() + 1})));
  const uint64_t argument_count = space.memory.read_value<uint64_t>(stack).value_or(0);

  Registers& registers = thread.registers();
  registers.rip = instruction.value;
  registers.rax = SYS_execve;
  registers.rdi = path_copy.value;
  registers.rsi = stack.value + 8;
  registers.rdx = stack.value + 8 * (argument_count + 2);
  return {};
}

bool executes_unreadable_privileged_program(const Thread& thread) {
  const __ptrace_syscall_info& stop = thread.call_stop();
  if (!thread.is_at_entry() || stop.entry.nr != SYS_execve) return false;
  const Result<Memory> memory = Memory::open(thread.tid);
  Bytes name(PATH_MAX + 1);
  if (!memory || memory->read_some(RuntimeAddress(stop.entry.args[0]), std::span(name).first(PATH_MAX)) == 0)
    return false;
  const std::string path = proc_path(thread.tid, name.front() == '/' ? "root/" : "cwd/") +
                           reinterpret_cast<const char*>(name.data());
  struct stat file {};
  return stat(path.c_str(), &file) == 0 && access(path.c_str(), R_OK) != 0 &&
         access(path.c_str(), X_OK) == 0 &&
         ((file.st_mode & (S_ISUID | S_ISGID)) != 0 || has_file_capabilities(path));
}

bool repeats_exec_for_privileges(Thread& thread) {
  const Registers& registers = thread.registers();
  const bool has_executed =
      (registers.orig_rax == SYS_execve || registers.orig_rax == SYS_execveat) && registers.rax == 0;
  return has_executed && lost_privileges(thread.tid) && prepare_to_repeat_exec(thread);
}

}  // namespace weft::process

#include "process/proc_files.h"

#include <fmt/format.h>
#include <linux/kcmp.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <atomic>
#include <charconv>
#include <csignal>
#include <filesystem>

#include "base/descriptor.h"

namespace weft::process {
namespace {

std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), taken.size() + 1));
  return taken;
}

template <typename Number = uint64_t>
Number number_in(std::string_view text, int base = 10) {
  Number number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number, base);
  return number;
}

MemoryMap parse_map(std::string_view line) {
  MemoryMap map;
  map.range.begin = RuntimeAddress(number_in(take_until(line, '-'), 16));
  map.range.end = RuntimeAddress(number_in(take_until(line, ' '), 16));
  map.executable = take_until(line, ' ').find('x') != std::string_view::npos;
  map.offset = number_in(take_until(line, ' '), 16);
  const auto major_number = number_in<unsigned>(take_until(line, ':'), 16);
  map.device = makedev(major_number, number_in<unsigned>(take_until(line, ' '), 16));
  map.inode = number_in(take_until(line, ' '));
  line.remove_prefix(std::min(line.size(), line.find_first_not_of(' ')));
  constexpr std::string_view kDeleted = " (deleted)";
  map.deleted = line.ends_with(kDeleted);
  map.path = line.substr(0, line.size() - (map.deleted ? kDeleted.size() : 0));
  return map;
}

void parse_status_line(std::string_view value, TaskStatus& status) {
  const std::string_view key = take_until(value, '\t');
  if (key == "Name:") status.name = value;
  if (key == "State:" && !value.empty()) status.state = value.front();
  if (key == "Tgid:") status.process = number_in<pid_t>(value);
  if (key == "NStgid:") status.process_inside = number_in<pid_t>(value.substr(value.rfind('\t') + 1));
  if (key == "PPid:") status.parent = number_in<pid_t>(value);
  if (key == "TracerPid:") status.tracer = number_in<pid_t>(value);
  if (key == "SigPnd:" || key == "ShdPnd:") status.pending_signals |= number_in(value, 16);
  if (key == "SigIgn:") status.ignored_signals = number_in(value, 16);
  if (key == "SigCgt:") status.caught_signals = number_in(value, 16);
  if (key == "CapPrm:") status.permitted_capabilities = number_in(value, 16);
  if (key == "voluntary_ctxt_switches:") status.sleeps = number_in(value);
  if (key == "Threads:") status.threads = number_in<size_t>(value);
  if (key == "Seccomp:") status.seccomp_mode = number_in<int>(value);
  if (key == "Seccomp_filters:") status.seccomp_filters = number_in<int>(value);
  if (key == "VmSize:") status.has_memory = true;
  if (key == "x86_Thread_features:") status.has_shadow_stack = value.find("shstk") != std::string_view::npos;
  if (key == "Uid:") {
    status.real_uid = number_in<uid_t>(take_until(value, '\t'));
    status.effective_uid = number_in<uid_t>(value);
  }
  if (key == "Gid:") {
    status.real_gid = number_in<gid_t>(take_until(value, '\t'));
    status.effective_gid = number_in<gid_t>(value);
  }
}

// NSpid has one id for each namespace from that of /proc down to the process's own.
bool has_one_id(std::string_view status) {
  while (!status.empty()) {
    std::string_view line = take_until(status, '\n');
    if (take_until(line, '\t') == "NSpid:") return line.find('\t') == std::string_view::npos;
  }
  return true;  // the kernel has no PID namespaces
}

// Not so after `unshare --pid` without a fork.
bool children_share_namespace() {
  std::error_code absent;
  return std::filesystem::read_symlink("/proc/self/ns/pid", absent) ==
         std::filesystem::read_symlink("/proc/self/ns/pid_for_children", absent);
}

}  // namespace

Result<void> check_proc_is_own() {
  static std::atomic<bool> is_own = false;
  if (is_own) return {};
  const Result<std::string> status = read_file("/proc/self/status");
  if (!status && status.error().name == "system.out_of_descriptors") return status.error();
  if (!status || !has_one_id(*status) || !children_share_namespace()) return error("system.foreign_proc");
  is_own = true;
  return {};
}

std::string proc_path(pid_t task, std::string_view file) {
  return fmt::format("/proc/{}/{}", check_proc_is_own() ? task : 0, file);
}

std::optional<TaskStatus> read_status(pid_t task) {
  const Result<std::string> content = read_file(proc_path(task, "status"));
  if (!content) return std::nullopt;
  TaskStatus status;
  for (std::string_view rest = *content; !rest.empty();) parse_status_line(take_until(rest, '\n'), status);
  return status;
}

std::string read_thread_name(pid_t process, pid_t thread) {
  const Result<std::string> line = read_file(proc_path(process, "task/" + std::to_string(thread) + "/comm"));
  return line ? line->substr(0, line->size() - 1) : "";
}

bool is_dying(pid_t process) {
  const std::optional<TaskStatus> status = read_status(live_thread_of(process));
  // A file that cannot be opened for want of descriptors tells nothing.
  if (!status) return kill(process, 0) != 0 && errno == ESRCH;
  return !status->has_memory || (status->pending_signals >> (SIGKILL - 1) & 1U) != 0;
}

uint64_t user_time_ns(pid_t process, pid_t thread) {
  constexpr int kFieldsAfterName = 11;
  const Result<std::string> text = read_file(proc_path(process, "task/" + std::to_string(thread) + "/stat"));
  if (!text) return 0;
  std::string_view fields = std::string_view(*text).substr(text->rfind(')') + 1);
  for (int field = 0; field <= kFieldsAfterName; field++) take_until(fields, ' ');
  return number_in(take_until(fields, ' ')) * 1'000'000'000 / static_cast<uint64_t>(sysconf(_SC_CLK_TCK));
}

std::vector<pid_t> list_processes() {
  std::vector<pid_t> processes;
  if (!check_proc_is_own()) return processes;
  std::error_code failure;
  for (std::filesystem::directory_iterator entry("/proc", failure), end; !failure && entry != end;
       entry.increment(failure)) {
    const auto pid = number_in<pid_t>(entry->path().filename().native());
    if (pid > 0) processes.push_back(pid);
  }
  return processes;
}

std::vector<pid_t> list_threads(pid_t process) {
  std::vector<pid_t> threads;
  std::error_code failure;
  for (std::filesystem::directory_iterator entry(proc_path(process, "task"), failure), end;
       !failure && entry != end; entry.increment(failure)) {
    threads.push_back(number_in<pid_t>(entry->path().filename().native()));
  }
  return threads;
}

bool shares_memory(pid_t task, pid_t other) { return syscall(SYS_kcmp, task, other, KCMP_VM, 0, 0) == 0; }

std::vector<pid_t> list_children(pid_t process, pid_t thread) {
  std::vector<pid_t> children;
  if (const Result<std::string> list =
          read_file(proc_path(process, fmt::format("task/{}/children", thread)))) {
    for (std::string_view rest = *list; !rest.empty();)
      children.push_back(number_in<pid_t>(take_until(rest, ' ')));
  }
  return children;
}

pid_t live_thread_of(pid_t process) {
  const auto is_live = [](pid_t task) {
    const std::optional<TaskStatus> status = read_status(task);
    return status && status->has_memory;
  };
  if (is_live(process)) return process;
  for (const pid_t thread : list_threads(process)) {
    if (is_live(thread)) return thread;
  }
  return process;
}

Result<std::vector<MemoryMap>> read_maps(pid_t task) {
  const std::string content = WEFT_TRY(read_file(proc_path(task, "maps")));
  std::vector<MemoryMap> maps;
  for (std::string_view rest = content; !rest.empty();) maps.push_back(parse_map(take_until(rest, '\n')));
  return maps;
}

std::vector<std::string> read_command_line(pid_t task) {
  std::vector<std::string> words;
  if (const Result<std::string> content = read_file(proc_path(task, "cmdline"))) {
    for (std::string_view rest = *content; !rest.empty();) words.emplace_back(take_until(rest, '\0'));
  }
  return words;
}

}  // namespace weft::process

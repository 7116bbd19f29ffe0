#include "process/job_control.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <optional>
#include <string_view>

#include "base/descriptor.h"
#include "process/proc_files.h"

namespace weft::process {
namespace {

constexpr int kWatchIntervalMs = 10;

std::optional<int> signal_that_stopped(pid_t child) {
  siginfo_t info{};
  if (waitid(P_PID, static_cast<id_t>(child), &info, WSTOPPED | WNOHANG | WNOWAIT) != 0 ||
      info.si_pid != child)
    return std::nullopt;
  return info.si_status;
}

// It allocates nothing, since it runs in the fork of a process with threads.
bool shows_a_stop(int stat_file) {
  std::array<char, 128> buffer{};
  const ssize_t count = pread(stat_file, buffer.data(), buffer.size() - 2, 0);
  const size_t name_end = std::string_view(buffer.data()).rfind(')');
  if (count <= 0 || name_end == std::string_view::npos) return false;
  return buffer[name_end + 2] == 'T' || buffer[name_end + 2] == 't';
}

// A stopped parent hears nothing of its child. So this process looks, and continues `job` once the command
// runs or has ended. It writes to `report` first.
[[noreturn]] void watch_command(int stat_file, int report, pid_t front_end, pid_t job) {
  prctl(PR_SET_NAME, "weft-job");
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  for (bool has_told = false; getppid() == front_end; poll(nullptr, 0, kWatchIntervalMs)) {
    if (!has_told && shows_a_stop(stat_file)) continue;
    has_told = has_told || write(report, "", 1) == 1;
    // Again and again, since weft may not have stopped yet.
    kill(job, SIGCONT);
  }
  _exit(0);
}

// Returns whether it was the job that was continued, and not the command. `job` is as for kill().
bool stop_until_continued(pid_t job, int signal, pid_t command) {
  const Result<Descriptor> stat_file = Descriptor::open(proc_path(live_thread_of(command), "stat"), O_RDONLY);
  std::array<int, 2> ends{};
  if (!stat_file || pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) return false;
  const Descriptor heard(ends[0]);
  const Descriptor report(ends[1]);
  const pid_t front_end = getpid();
  const pid_t watcher = fork();
  if (watcher < 0) return false;
  if (watcher == 0) watch_command(stat_file->get(), report.get(), front_end, job);
  setpgid(watcher, watcher);

  struct sigaction action {};
  const bool is_ignored = sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
  const bool is_still_stopped = signal_that_stopped(command).has_value();
  if (is_still_stopped) kill(job, is_ignored ? SIGSTOP : signal);

  kill(watcher, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(watcher, nullptr, 0));
  char byte = 0;
  return is_still_stopped && read(heard.get(), &byte, 1) != 1;
}

}  // namespace

void JobControl::stop_with(pid_t command) {
  const std::optional<int> signal = signal_that_stopped(command);
  if (!signal) return;
  const Result<Descriptor> terminal = Descriptor::open("/dev/tty", O_RDONLY | O_NONBLOCK);
  if (!terminal) return;
  const pid_t group = getpgid(command);
  const bool has_own_group = group > 0 && group != getpgrp();
  const bool has_terminal = has_own_group && tcgetpgrp(terminal->get()) == group;
  takes_terminal_ |= has_terminal || (has_own_group && (*signal == SIGTTIN || *signal == SIGTTOU));

  // Without weft, a pipeline would have been in the group that was stopped.
  if (!stop_until_continued(takes_terminal_ ? -getpgrp() : getpid(), *signal, command)) return;
  if (takes_terminal_ && tcgetpgrp(terminal->get()) == getpgrp()) tcsetpgrp(terminal->get(), group);
  if (signal_that_stopped(command)) kill(has_own_group ? -group : command, SIGCONT);
}

}  // namespace weft::process

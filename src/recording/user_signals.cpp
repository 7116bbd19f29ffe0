#include "recording/user_signals.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "base/clock.h"

namespace weft::recording {
namespace {

constexpr uint64_t kSameSignalWithinNs = 100'000'000;

}  // namespace

UserSignals::UserSignals(bool has_command) {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGCHLD}) {
    // Under nohup, a hang-up is to be ignored.
    struct sigaction action {};
    sigaction(signal, nullptr, &action);
    if (signal != SIGHUP || action.sa_handler != SIG_IGN) sigaddset(&signals, signal);
  }
  pthread_sigmask(SIG_BLOCK, &signals, &previous_mask_);
  descriptor_ = Descriptor(signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC));
  if (has_command) start_witness(signals);
}

void UserSignals::start_witness(const sigset_t& signals) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) return;
  witness_reports_ = Descriptor(ends[0]);
  const Descriptor reports(ends[1]);
  const pid_t front_end = getpid();
  witness_ = fork();
  if (witness_ != 0) return;

  prctl(PR_SET_NAME, "weft-signals");
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  dup2(reports.get(), STDIN_FILENO);
  close_range(STDIN_FILENO + 1, ~0U, 0);
  while (getppid() == front_end) {
    const int signal = sigwaitinfo(&signals, nullptr);
    if (signal > 0 && !write_all(STDIN_FILENO, bytes_of(signal))) break;
  }
  _exit(0);
}

UserSignals::~UserSignals() {
  if (witness_ > 0 && kill(witness_, SIGKILL) == 0) waitpid(witness_, nullptr, 0);
  read(std::nullopt);
  pthread_sigmask(SIG_SETMASK, &previous_mask_, nullptr);
}

bool UserSignals::read(std::optional<pid_t> command) {
  const uint64_t now = monotonic_ns();
  bool asked_to_end = false;
  for (signalfd_siginfo info{}; ::read(descriptor_.get(), &info, sizeof info) > 0;) {
    const auto signal = static_cast<int>(info.ssi_signo);
    if (signal == SIGCHLD && command) job_control_.stop_with(*command);
    if (signal == SIGCHLD) continue;
    asked_to_end |= !command;
    to_pass_on_.push_back({signal, now});
  }
  hear_witness(now);
  std::erase_if(to_pass_on_, [&](Sighting sighting) {
    if (command && now - sighting.time_ns < kSameSignalWithinNs) return false;
    if (command) kill(*command, sighting.signal);
    return true;
  });
  return asked_to_end;
}

void UserSignals::hear_witness(uint64_t now) {
  for (int signal = 0; ::read(witness_reports_.get(), &signal, sizeof signal) > 0;)
    last_sent_to_group_ = {signal, now};
  std::erase_if(to_pass_on_, [&](Sighting sighting) {
    return sighting.signal == last_sent_to_group_.signal &&
           sighting.time_ns < last_sent_to_group_.time_ns + kSameSignalWithinNs;
  });
}

std::optional<uint64_t> UserSignals::deadline() const {
  if (to_pass_on_.empty()) return std::nullopt;
  return to_pass_on_.front().time_ns + kSameSignalWithinNs;
}

}  // namespace weft::recording

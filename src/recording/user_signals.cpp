#include "recording/user_signals.h"

#include <sys/signalfd.h>
#include <unistd.h>

#include "base/clock.h"

namespace weft::recording {
namespace {

constexpr uint64_t kSameSignalWithinNs = 300'000'000;

}  // namespace

UserSignals::UserSignals() {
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
}

UserSignals::~UserSignals() {
  read(std::nullopt);
  pthread_sigmask(SIG_SETMASK, &previous_mask_, nullptr);
}

bool UserSignals::read(std::optional<pid_t> command) {
  const uint64_t now = monotonic_ns();
  bool asked_to_end = false;
  for (signalfd_siginfo info{}; ::read(descriptor_.get(), &info, sizeof info) > 0;) {
    const auto signal = static_cast<int>(info.ssi_signo);
    if (signal == SIGCHLD) continue;
    asked_to_end |= !command;
    const bool command_has_it =
        info.ssi_code == SI_KERNEL ||
        (last_seen_in_command_.signal == signal && now - last_seen_in_command_.time_ns < kSameSignalWithinNs);
    if (!command_has_it) to_pass_on_.push_back({signal, now});
  }
  std::erase_if(to_pass_on_, [&](Sighting sighting) {
    if (command && now - sighting.time_ns < kSameSignalWithinNs) return false;
    if (command) kill(*command, sighting.signal);
    return true;
  });
  return asked_to_end;
}

void UserSignals::note_command_got(int signal) {
  last_seen_in_command_ = {signal, monotonic_ns()};
  std::erase_if(to_pass_on_, [&](Sighting sighting) { return sighting.signal == signal; });
}

std::optional<uint64_t> UserSignals::deadline() const {
  if (to_pass_on_.empty()) return std::nullopt;
  return to_pass_on_.front().time_ns + kSameSignalWithinNs;
}

}  // namespace weft::recording

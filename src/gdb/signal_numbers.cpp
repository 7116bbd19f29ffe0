#include "gdb/signal_numbers.h"

#include <algorithm>
#include <array>
#include <csignal>

namespace weft::gdb {
namespace {

constexpr int kLastSignal = 64;
constexpr std::array kSignalsInGdbOrder = {
    0,       SIGHUP, SIGINT,  SIGQUIT, SIGILL,    SIGTRAP, SIGABRT,  0,       SIGFPE,  SIGKILL, SIGBUS,
    SIGSEGV, SIGSYS, SIGPIPE, SIGALRM, SIGTERM,   SIGURG,  SIGSTOP,  SIGTSTP, SIGCONT, SIGCHLD, SIGTTIN,
    SIGTTOU, SIGIO,  SIGXCPU, SIGXFSZ, SIGVTALRM, SIGPROF, SIGWINCH, 0,       SIGUSR1, SIGUSR2, SIGPWR};
constexpr unsigned kGdbSignal32 = 77;
constexpr unsigned kGdbSignal33 = 45;  // and so on to 63
constexpr unsigned kGdbSignal64 = 78;
constexpr unsigned kGdbUnknownSignal = 143;

}  // namespace

unsigned to_gdb_signal(int linux_signal) {
  if (linux_signal == 32) return kGdbSignal32;
  if (linux_signal == kLastSignal) return kGdbSignal64;
  if (linux_signal > 32) return kGdbSignal33 + static_cast<unsigned>(linux_signal - 33);
  const auto* found = std::ranges::find(kSignalsInGdbOrder, linux_signal);
  return found != kSignalsInGdbOrder.end() ? static_cast<unsigned>(found - kSignalsInGdbOrder.begin())
                                           : kGdbUnknownSignal;
}

int to_linux_signal(uint64_t gdb_signal) {
  for (int signal = 1; signal <= kLastSignal; signal++) {
    if (to_gdb_signal(signal) == gdb_signal) return signal;
  }
  return 0;
}

}  // namespace weft::gdb

// The start of a forked process that uses ptrace, and is not the keeper.
#pragma once

#include <unistd.h>

#include <csignal>
#include <cstdint>

namespace weft::process {

// Afterwards neither the terminal nor a signal disturbs it, and `socket` is descriptor 0 and its only one.
inline void isolate_tracer_process(int socket) {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, nullptr);
  setsid();
  dup2(socket, 0);
  close_range(1, UINT32_MAX, 0);
}

}  // namespace weft::process

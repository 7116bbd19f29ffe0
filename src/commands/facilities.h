// What the kernel lets this user do, found by trying each thing in a way that leaves nothing behind.
#pragma once

#include <optional>
#include <string>

#include "error/error.h"

namespace weft::cli {

struct Obstacle {
  Error reason;
  std::string
      fix;  // a shell command, if one removes it; one that ends in "weft" goes before weft's arguments
};

// Empty if it can be had.
using Facility = std::optional<Obstacle>;

struct Facilities {
  Facility launching;     // ptrace of a command that weft starts
  Facility attaching;     // and of the user's other processes
  Facility bpf;           // enough for probes
  Facility bpf_syscalls;  // and for capturing system calls
  Facility recent_bpf;    // and for all else
  Facility kprobes;
  Facility kernel_functions;  // by fentry or kprobes
  Facility kernel_addresses;
  Facility perf_events;
  Facility perf_events_in_kernel;
  Facility perf_events_of_all;
  Facility hardware_counters;
};

Facilities try_facilities();

}  // namespace weft::cli

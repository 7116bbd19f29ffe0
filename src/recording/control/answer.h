// What a recording tells `weft ctl`.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "trace/items.h"

namespace weft::recording {

// The numbers go over the socket.
enum class Verb : uint8_t { status, add, remove, mask, pause, resume, reset, snapshot, clear };

struct ProbeStatus {
  trace::Probe probe;
  trace::ProbeTotals totals;
  bool is_removed = false;
  std::optional<uint64_t> aggregated_hits;
};

struct Answer {
  Verb verb = Verb::status;
  std::optional<Error> failure;
  std::vector<Error> notices;

  std::string subcommand;
  int32_t pid = 0;  // 0 for every process
  int32_t weft_pid = 0;
  uint64_t elapsed_ns = 0;
  bool is_paused = false;
  std::string path;                 // of a snapshot
  std::vector<ProbeStatus> probes;  // for `add` and `remove`, that one alone
  std::vector<trace::KernelTotals> kernel;
  std::vector<std::string> kernel_categories;  // those that are on
  std::vector<std::string> static_categories;
};

// Whole lines, for the two streams of `weft ctl`.
struct PrintedAnswer {
  bool has_failed = false;
  std::string results;
  std::string notices;
};

}  // namespace weft::recording

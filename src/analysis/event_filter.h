// Chooses events and rows by time, thread and probe, once for all outputs.
#pragma once

#include <functional>
#include <memory>
#include <set>

#include "trace/items.h"

namespace weft::analysis {

// What is empty lets everything through.
struct EventFilter {
  uint64_t from_ns = 0;  // since the recording's start
  uint64_t to_ns = UINT64_MAX;
  std::set<int32_t> threads;
  // A probe's id or location, or the name of a function or a kernel event. Wildcards count.
  std::vector<std::string> probes;
  std::string options;  // as they were given

  [[nodiscard]] bool limits_events() const { return from_ns != 0 || to_ns != UINT64_MAX || !threads.empty(); }
  [[nodiscard]] bool is_empty() const { return !limits_events() && probes.empty(); }
};

// Passes on to `next` what the filter lets through. At the end it tells `notify` what it could not filter,
// and adds that to the summary. It fails if the trace holds nothing that it could apply to.
std::unique_ptr<trace::Sink> make_event_filter(EventFilter filter, trace::Sink& next,
                                               std::function<void(const Error&)> notify);

}  // namespace weft::analysis

// The events that perf_event_open counts, by the names that libpfm4 gives them.
#pragma once

#include <linux/perf_event.h>

#include <string>
#include <vector>

#include "error/result.h"

namespace weft::profiling {

struct Event {
  std::string name;
  perf_event_attr attributes{};  // what to count and in which modes, but not how

  [[nodiscard]] bool is_clock() const;
  // perf's name for one of the kernel's generic events, whichever alias was typed; else empty.
  [[nodiscard]] std::string_view generic_name() const;
  // Leaving out the kernel makes such an event count nothing.
  [[nodiscard]] bool happens_only_in_kernel() const;
};

Result<Event> find_event(std::string_view name);
// Counts nothing, and needs no privileges.
perf_event_attr event_of_nothing();

struct ListedEvent {
  Event event;
  std::string description;
  bool is_available = false;
};

// Those of the kernel and of this processor. A pattern without wildcards is one event, as find_event reads
// it.
Result<std::vector<ListedEvent>> list_events(const std::string& pattern);

// Of a failure to open an event.
bool is_forbidden(const Error& failure);
bool is_unsupported(const Error& failure);

// Tries the event on weft itself, and leaves out the kernel if it has to.
Result<Event> as_far_as_allowed(Event event);

}  // namespace weft::profiling

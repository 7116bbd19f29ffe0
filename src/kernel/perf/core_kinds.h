// A hybrid processor has a unit of counters for each kind of core, and a perf event belongs to one unit.
#pragma once

#include <linux/perf_event.h>

#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

namespace weft::kernel {

struct CoreKind {
  std::string name;  // such as cpu_atom
  uint32_t type = 0;
  std::set<int> cpus;
};

// None unless the processor is hybrid.
std::vector<CoreKind> read_core_kinds(const std::string& devices = "/sys/bus/event_source/devices");

// Whether the event is counted by the cores themselves, so that it needs one for each kind.
bool is_counted_by_cores(const perf_event_attr& attributes, std::span<const CoreKind> kinds);
// Empty if it is another kind's own event.
std::optional<perf_event_attr> event_for(const CoreKind& kind, perf_event_attr attributes);

// As `read` gives it.
struct CounterReading {
  uint64_t count = 0;
  uint64_t enabled_ns = 0;
  uint64_t running_ns = 0;
};

CounterReading operator+(const CounterReading& left, const CounterReading& right);
// Of the same threads. Each unit's event is enabled all the time, and runs while they are on its cores.
CounterReading add_up_kinds(std::span<const CounterReading> by_kind);

}  // namespace weft::kernel

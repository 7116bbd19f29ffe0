#include "kernel/perf/core_kinds.h"

#include <algorithm>
#include <filesystem>
#include <fstream>

namespace weft::kernel {
namespace {

// Such as "0-15,20".
std::set<int> read_cpu_list(const std::filesystem::path& path) {
  std::set<int> cpus;
  std::ifstream list(path);
  for (int first = 0; list >> first; list.ignore()) {
    int last = first;
    if (list.peek() == '-') list.ignore() >> last;
    for (int cpu = first; cpu <= last; cpu++) cpus.insert(cpu);
  }
  return cpus;
}

bool is_generic(const perf_event_attr& attributes) {
  return attributes.type == PERF_TYPE_HARDWARE || attributes.type == PERF_TYPE_HW_CACHE;
}

}  // namespace

std::vector<CoreKind> read_core_kinds(const std::string& devices) {
  std::vector<CoreKind> kinds;
  std::error_code failure;
  for (std::filesystem::directory_iterator unit(devices, failure), end; !failure && unit != end;
       unit.increment(failure)) {
    CoreKind kind{unit->path().filename()};
    if (!kind.name.starts_with("cpu_") || !(std::ifstream(unit->path() / "type") >> kind.type)) continue;
    kind.cpus = read_cpu_list(unit->path() / "cpus");
    if (!kind.cpus.empty()) kinds.push_back(std::move(kind));
  }
  std::ranges::sort(kinds, {}, &CoreKind::type);
  return kinds;
}

bool is_counted_by_cores(const perf_event_attr& attributes, std::span<const CoreKind> kinds) {
  return !kinds.empty() &&
         (is_generic(attributes) || std::ranges::count(kinds, attributes.type, &CoreKind::type) != 0);
}

std::optional<perf_event_attr> event_for(const CoreKind& kind, perf_event_attr attributes) {
  if (!is_generic(attributes)) return attributes.type == kind.type ? std::optional(attributes) : std::nullopt;
  attributes.config = (attributes.config & PERF_HW_EVENT_MASK) | uint64_t{kind.type} << PERF_PMU_TYPE_SHIFT;
  return attributes;
}

CounterReading operator+(const CounterReading& left, const CounterReading& right) {
  return {left.count + right.count, left.enabled_ns + right.enabled_ns, left.running_ns + right.running_ns};
}

CounterReading add_up_kinds(std::span<const CounterReading> by_kind) {
  CounterReading sum;
  for (const CounterReading& one : by_kind)
    sum = {sum.count + one.count, std::max(sum.enabled_ns, one.enabled_ns), sum.running_ns + one.running_ns};
  sum.running_ns = std::min(sum.running_ns, sum.enabled_ns);
  return sum;
}

}  // namespace weft::kernel

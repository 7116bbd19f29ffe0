#include "features/profile/events.h"

#include <algorithm>
#include <array>

// Keeps out libpfm4's own copy of the kernel's header, which clashes with the real one.
#define __PERFMON_PERF_EVENT_H__  // NOLINT(bugprone-reserved-identifier,readability-identifier-naming)
#include <perfmon/pfmlib_perf_event.h>

#include "base/names.h"
#include "kernel/perf/open.h"

namespace weft::profiling {
namespace {

// In the order of their numbers.
constexpr std::array<std::string_view, 10> kHardwareNames = {
    "cycles",        "instructions", "cache-references",        "cache-misses",           "branches",
    "branch-misses", "bus-cycles",   "stalled-cycles-frontend", "stalled-cycles-backend", "ref-cycles"};
constexpr std::array<std::string_view, 7> kSoftwareNames = {
    "cpu-clock",      "task-clock",   "page-faults", "context-switches",
    "cpu-migrations", "minor-faults", "major-faults"};

struct NamedEvent {
  std::string name;
  std::string description;
};

std::string in_lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lower;
}

pfm_err_t encode(Event& event) {
  event.attributes.size = sizeof event.attributes;
  pfm_perf_encode_arg_t argument{.attr = &event.attributes, .size = sizeof argument};
  const pfm_err_t started = pfm_initialize();
  if (started != PFM_SUCCESS) return started;
  return pfm_get_os_event_encoding(event.name.c_str(), PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT, &argument);
}

// An event of the processor's may need one of its unit masks.
void add_with_masks(const pfm_event_info_t& event, std::vector<NamedEvent>& named) {
  named.push_back({event.name, event.desc});
  for (int index = 0; index < event.nattrs; index++) {
    pfm_event_attr_info_t mask{.size = sizeof mask};
    if (pfm_get_event_attr_info(event.idx, index, PFM_OS_PERF_EVENT, &mask) == PFM_SUCCESS &&
        mask.type == PFM_ATTR_UMASK) {
      named.push_back({std::string(event.name) + ":" + mask.name, mask.desc});
    }
  }
}

std::vector<NamedEvent> events_of_unit(const pfm_pmu_info_t& unit) {
  std::vector<NamedEvent> named;
  for (int index = unit.first_event; index != -1; index = pfm_get_event_next(index)) {
    pfm_event_info_t event{.size = sizeof event};
    if (pfm_get_event_info(index, PFM_OS_PERF_EVENT, &event) != PFM_SUCCESS) continue;
    if (unit.type == PFM_PMU_TYPE_CORE) {
      add_with_masks(event, named);
    } else if (!std::string_view(event.name).starts_with("PERF_COUNT_")) {
      named.push_back({in_lower_case(event.name), event.desc});
    }
  }
  return named;
}

// The kernel's generic events come first.
std::vector<NamedEvent> named_events() {
  std::vector<NamedEvent> named;
  if (pfm_initialize() != PFM_SUCCESS) return named;
  for (int number = PFM_PMU_NONE; number < PFM_PMU_MAX; number++) {
    pfm_pmu_info_t unit{.size = sizeof unit};
    if (pfm_get_pmu_info(static_cast<pfm_pmu_t>(number), &unit) != PFM_SUCCESS || unit.is_present == 0)
      continue;
    if (unit.type != PFM_PMU_TYPE_CORE && unit.pmu != PFM_PMU_PERF_EVENT) continue;
    const std::vector<NamedEvent> own = events_of_unit(unit);
    named.insert(unit.type == PFM_PMU_TYPE_CORE ? named.end() : named.begin(), own.begin(), own.end());
  }
  return named;
}

}  // namespace

bool Event::is_clock() const { return generic_name() == "cpu-clock" || generic_name() == "task-clock"; }

std::string_view Event::generic_name() const {
  if (attributes.type == PERF_TYPE_HARDWARE && attributes.config < kHardwareNames.size())
    return kHardwareNames[attributes.config];
  if (attributes.type == PERF_TYPE_SOFTWARE && attributes.config < kSoftwareNames.size())
    return kSoftwareNames[attributes.config];
  return "";
}

bool Event::happens_only_in_kernel() const {
  return generic_name() == "context-switches" || generic_name() == "cpu-migrations";
}

perf_event_attr event_of_nothing() {
  perf_event_attr nothing{.type = PERF_TYPE_SOFTWARE, .size = sizeof nothing, .config = PERF_COUNT_SW_DUMMY};
  nothing.exclude_kernel = nothing.exclude_hv = 1;
  return nothing;
}

Result<Event> find_event(std::string_view name) {
  Event event{std::string(name)};
  // libpfm4 would read only up to a comma.
  const pfm_err_t outcome = name.find(',') == std::string_view::npos ? encode(event) : PFM_ERR_NOTFOUND;
  if (outcome == PFM_SUCCESS) return event;
  if (outcome != PFM_ERR_NOTFOUND && !name.empty())
    return error("profile.bad_event", {{"event", name}, {"problem", pfm_strerror(outcome)}});
  NearestNames nearest(name);
  for (const NamedEvent& known : named_events()) nearest.consider(known.name);
  return error("profile.no_such_event", {{"event", name}, {"nearest", nearest.names()}});
}

Result<std::vector<ListedEvent>> list_events(const std::string& pattern) {
  const bool is_one = !pattern.empty() && !has_wildcard(pattern);
  const std::string wanted = pattern.empty() ? "*" : in_lower_case(pattern);
  std::vector<ListedEvent> listed;
  for (NamedEvent& known : named_events()) {
    Event event{known.name};
    if (!wildcard_matches(wanted, in_lower_case(known.name)) || encode(event) != PFM_SUCCESS) continue;
    if (event.attributes.type != PERF_TYPE_TRACEPOINT)
      listed.push_back({event, std::move(known.description)});
  }
  if (is_one && listed.empty()) listed.push_back({WEFT_TRY(find_event(pattern))});
  if (listed.empty()) return error("profile.no_such_event", {{"event", pattern}});
  for (ListedEvent& entry : listed) entry.is_available = static_cast<bool>(as_far_as_allowed(entry.event));
  return listed;
}

bool is_forbidden(const Error& failure) {
  const int cause = kernel::errno_of(failure);
  return cause == EACCES || cause == EPERM || cause == ENOSYS;
}

bool is_unsupported(const Error& failure) {
  const int cause = kernel::errno_of(failure);
  return cause == ENOENT || cause == EOPNOTSUPP || cause == ENODEV || cause == ENXIO;
}

Result<Event> as_far_as_allowed(Event event) {
  perf_event_attr trial = event.attributes;
  trial.disabled = 1;
  const Result<Descriptor> whole = kernel::open_perf_event(trial, 0, -1);
  if (whole) return event;
  if (!is_forbidden(whole.error()) || trial.exclude_user || event.happens_only_in_kernel())
    return whole.error();
  event.attributes.exclude_kernel = trial.exclude_kernel = 1;
  event.attributes.exclude_callchain_kernel = trial.exclude_callchain_kernel = 1;
  WEFT_TRY(kernel::open_perf_event(trial, 0, -1));
  return event;
}

}  // namespace weft::profiling

#include "kernel/perf/open.h"

#include <linux/perf_event.h>
#include <weft/perf_event.h>

#include <cerrno>

#include "error/records.h"

namespace weft::kernel {

Result<Descriptor> open_perf_event(perf_event_attr& attributes, int32_t pid, int cpu, int group,
                                   unsigned long flags) {
  Descriptor event;
  int cause = 0;
  const std::vector<Error> causes = collect_records([&](weft_errors* errors) {
    const int number =
        weft_perf_event_open(&attributes, pid, cpu, group, flags | PERF_FLAG_FD_CLOEXEC, errors);
    cause = errno;
    event = Descriptor(number);
  });
  if (event) return event;
  errno = cause;
  return causes.empty() ? system_error("perf_event_open") : causes.front();
}

bool can_leave_out_children() {
  static const bool kCan = [] {
    perf_event_attr attributes{
        .type = PERF_TYPE_SOFTWARE, .size = sizeof attributes, .config = PERF_COUNT_SW_DUMMY};
    attributes.disabled = attributes.exclude_kernel = attributes.inherit = attributes.inherit_thread = 1;
    const Result<Descriptor> event = open_perf_event(attributes, 0, -1);
    return event || errno_of(event.error()) != EINVAL;
  }();
  return kCan;
}

int errno_of(const Error& failure) {
  const auto* cause = std::get_if<Errno>(failure.find("errno"));
  return cause != nullptr ? cause->number : 0;
}

}  // namespace weft::kernel

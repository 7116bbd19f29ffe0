#include <weft/perf_event.h>

#include "error/records.h"
#include "features/why/rules.h"

namespace weft::why {

// The rules themselves are those of the C library.
Result<void> examine_perf_event(Failure& failure) {
  if (!failure.is_call({__NR_perf_event_open})) return {};
  const ByteView attribute = failure.part(WEFT_STRUCTURE);
  weft_perf_credentials credentials{.uid = failure.scene.credentials.uid};
  if (failure.is_in_first_user_namespace())
    credentials.capabilities = failure.scene.credentials.effective_capabilities;
  const weft_perf_call call{.attr = attribute.data(),
                            .attr_size = attribute.size(),
                            .pid = failure.call.int_argument(1),
                            .cpu = failure.call.int_argument(2),
                            .group_fd = failure.call.int_argument(3),
                            .flags = failure.call.arguments[4],
                            .error = static_cast<int>(failure.head.error),
                            .caller = failure.tid(),
                            .credentials = &credentials};
  const std::vector<Error> causes =
      collect_records([&](weft_errors* errors) { weft_perf_event_explain(&call, errors); });
  if (causes.empty()) return {};
  failure.notes.assign(causes.begin() + 1, causes.end());
  return causes.front();
}

}  // namespace weft::why

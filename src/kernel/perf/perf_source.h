// Context switches and page faults through perf events, which a user may open for their own processes.
#pragma once

#include "kernel/categories.h"
#include "kernel/source.h"

namespace weft::kernel {

constexpr Categories kPerfCategories{1U << WEFT_SCHED | 1U << WEFT_FAULTS};

// `refusal` says why BPF is not used.
Result<std::unique_ptr<Source>> make_perf_source(const SourceContext& context, Categories categories,
                                                 const Error& refusal);

}  // namespace weft::kernel

#include "commands/kernel_events.h"

#include "kernel/event_source.h"
#include "kernel/refusals.h"
#include "recording/kernel_facts.h"

namespace weft::cli {

Flag kernel_events_flag(std::vector<std::string>& names) {
  return {"-k", &names, "CATEGORIES",
          "Kernel events: sched,syscalls,faults,irq,timers,signals,locks,block or all"};
}

Result<kernel::Categories> add_kernel_events(recording::Options& recording,
                                             const std::vector<std::string>& names) {
  const kernel::Categories categories = WEFT_TRY(kernel::parse_categories(names));
  recording.shows_kernel_facts =
      recording::probes_read_kernel_facts(recording) ||
      (categories.any() && kernel::check_bpf_rights() && recording::program_reads_kernel_facts(recording));
  if (categories.none() && !recording.shows_kernel_facts) return categories;
  recording.sources.emplace_back([categories](const kernel::SourceContext& context) {
    return kernel::make_event_source(context, categories);
  });
  return categories;
}

}  // namespace weft::cli

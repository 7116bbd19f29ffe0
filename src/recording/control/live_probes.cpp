#include "recording/control/live_probes.h"

#include <tuple>

#include "process/proc_files.h"

namespace weft::recording {

std::vector<int32_t> ControlledRecording::pids() const {
  std::vector<int32_t> all;
  all.reserve(processes.size());
  for (const auto& [id, process] : processes) all.push_back(process.pid());
  return all.empty() ? members() : all;
}

// That a process has ended is no failure.
Result<void> LiveProbes::for_each_process(const std::function<Result<void>(TracedProcess&)>& work) {
  for (auto& [id, process] : recording_.processes) {
    Result<void> done = work(process);
    if (done || done.error().name == "target.ended" || done.error().name == "target.no_such_process")
      continue;
    if (done.error().name == "keeper.died" || !process::is_dying(process.pid())) return done;
  }
  return {};
}

Result<trace::ProbeTotals> LiveProbes::add(std::string_view text, patch::Entry entry) {
  lang::Probe probe = WEFT_TRY(lang::parse_probe(text));
  if (context_.options.keeps_spans) keep_spans(probe);
  const bool is_in_kernel = probe.location.is_in_kernel();
  if (!is_in_kernel && context_.options.all_processes)
    return error("usage.all_with_user_probe", {{"location", probe.location.text}});
  if (!is_in_kernel && probe.needs.kernel_facts && !context_.options.shows_kernel_facts)
    return error("control.no_kernel_facts");
  if (!is_in_kernel) WEFT_TRY(for_each_process(&TracedProcess::catch_up_with_libraries));

  const uint32_t id = WEFT_TRY(context_.probes.start_trial(std::move(probe), entry));
  Result<trace::ProbeTotals> added = is_in_kernel ? add_in_kernel(id) : add_in_processes(id);
  if (added) return added;
  for (auto& [target, process] : recording_.processes) process.abandon_probe(id);
  context_.watches.withdraw(id);
  if (!context_.probes.withdraw_trial()) std::ignore = remove(id);
  return added;
}

Result<trace::ProbeTotals> LiveProbes::add_in_processes(uint32_t id) {
  if (recording_.processes.empty() && !recording_.members().empty()) {
    WEFT_TRY(recording_.attach());
  } else {
    const bool must_match = context_.options.has_one_process();
    WEFT_TRY(for_each_process([&](TracedProcess& process) { return process.prepare_probe(id, must_match); }));
    WEFT_TRY(context_.coverage.check_is_not_void(id));
    context_.probes.confirm_trial();
    WEFT_TRY(for_each_process(&TracedProcess::install_prepared));
  }
  trace::ProbeTotals totals{id};
  context_.coverage.add_to(totals);
  return totals;
}

kernel::ProbeHost* LiveProbes::kernel_probes() const {
  for (kernel::Source* source : context_.kernel.sources()) {
    if (auto* host = dynamic_cast<kernel::ProbeHost*>(source)) return host;
  }
  return nullptr;
}

Result<trace::ProbeTotals> LiveProbes::add_in_kernel(uint32_t id) {
  if (kernel_probes() == nullptr) {
    auto source = WEFT_TRY(context_.kernel.make_late(kernel::probe_source({}, false), recording_.pids()));
    source->set_paused(context_.omissions.is_paused());
    context_.collector.add_source(context_.kernel.keep(std::move(source)), context_.clock.started());
  }
  return kernel_probes()->add_probe(id, context_.probes[id], context_.kernel.context(),
                                    [this] { context_.probes.confirm_trial(); });
}

Result<void> LiveProbes::remove(uint32_t id) {
  if (context_.probes[id].location.is_in_kernel()) {
    kernel::ProbeHost* host = kernel_probes();
    host->remove_probe(id);
    context_.collector.keep_tables(
        [host](kernel::SourceOutput& output) { return host->take_removed_tables(output); });
    context_.probes.deactivate(id);
    return {};
  }
  context_.watches.remove(id);
  WEFT_TRY(for_each_process([&](TracedProcess& process) { return process.remove_probe(id); }));
  context_.probes.deactivate(id);
  WEFT_TRY(recording_.catch_up());
  context_.probes.release_tables(id);
  return {};
}

Result<void> LiveProbes::take_tables() {
  WEFT_TRY(for_each_process(&TracedProcess::take_tables));
  return recording_.catch_up();
}

}  // namespace weft::recording

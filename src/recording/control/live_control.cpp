#include "recording/control/live_control.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>

#include "recording/clock_check.h"
#include "trace/file.h"

namespace weft::recording {
namespace {

// By probe and action.
std::map<std::pair<uint32_t, uint32_t>, uint64_t> hits_by_action(
    std::span<const trace::Aggregate> aggregates) {
  std::map<std::pair<uint32_t, uint32_t>, uint64_t> all;
  for (const trace::Aggregate& aggregate : aggregates) {
    uint64_t& hits = all[{aggregate.aggregation.probe, aggregate.aggregation.action}];
    for (const trace::AggregateRow& row : aggregate.rows) hits += row.count;
  }
  return all;
}

// For the closing summary, which says what the results lack.
std::optional<Error> notice_after(Verb verb) {
  if (verb == Verb::clear) return error("control.was_cleared");
  if (verb == Verb::reset) return error("control.was_reset");
  if (verb == Verb::add || verb == Verb::remove || verb == Verb::mask) return error("control.was_changed");
  return std::nullopt;
}

}  // namespace

LiveControl::LiveControl(ControlledRecording recording, ControlServer server)
    : recording_(std::move(recording)), context_(recording_.context), server_(std::move(server)) {}

void LiveControl::serve() {
  context_.collector.run_completions();
  server_.serve([this](ControlServer::ClientId client, ControlRequest request) {
    const auto lock = context_.symbolizer.lock_modules();
    const auto call = std::make_shared<Pending>(Pending{client, request.json, {.verb = request.verb}});
    const Result<void> begun = carry_out_for_all_children(call, std::move(request));
    if (!begun) return answer(call, begun);
    if (std::optional<Error> notice = notice_after(call->answer.verb))
      context_.omissions.add_notice(std::move(*notice));
  });
}

// A child that inherits its parent's probes runs before the front end has heard of it, and would miss a
// change.
Result<void> LiveControl::carry_out_for_all_children(const Call& call, ControlRequest request) {
  const bool only_reads = request.verb == Verb::status || request.verb == Verb::snapshot;
  if (only_reads || !context_.options.follow || recording_.processes.empty())
    return carry_out(call, std::move(request));
  WEFT_TRY(context_.keeper.ask(process::AllowInheritance{false}));
  Result<void> outcome = recording_.catch_up();
  if (outcome) outcome = carry_out(call, std::move(request));
  std::ignore = context_.keeper.ask(process::AllowInheritance{true});
  return outcome;
}

Result<void> LiveControl::carry_out(const Call& call, ControlRequest request) {
  switch (request.verb) {
    case Verb::add:
      return add(call, request.argument, request.entry.value_or(context_.options.entry));
    case Verb::remove:
      return remove(call, request.argument);
    case Verb::mask:
      WEFT_TRY(mask_.change(request.argument, call->answer.notices));
      answer(call, {});
      return {};
    case Verb::pause:
    case Verb::resume:
      return set_paused(call, request.verb == Verb::pause);
    case Verb::reset:
      WEFT_TRY(probes_.take_tables());
      context_.collector.reset(answer_later(call));
      return {};
    case Verb::snapshot:
      return snapshot(call, std::move(request));
    case Verb::clear:
      if (!context_.options.flight) return error("control.clear_needs_flight");
      context_.collector.clear_history(answer_later(call));
      return {};
    case Verb::status:
      status(call);
  }
  return {};
}

Result<void> LiveControl::add(const Call& call, std::string_view text, patch::Entry entry) {
  const ProbeStatus& added = call->answer.probes.emplace_back(describe(WEFT_TRY(probes_.add(text, entry))));
  if (added.totals.sites.empty() && added.totals.skipped.empty())
    call->answer.notices.push_back(error("control.no_site_yet", {{"location", added.probe.location}}));
  answer(call, {});
  return {};
}

Result<void> LiveControl::remove(const Call& call, std::string_view number) {
  uint32_t id = 0;
  const char* const end = number.data() + number.size();
  const bool is_number = std::from_chars(number.data(), end, id).ptr == end;
  if (!is_number || id == 0 || id > context_.probes.size())
    return error("control.no_such_probe", {{"id", number}});
  if (!context_.probes.is_active(id)) return error("control.probe_removed", {{"id", id}});
  if (context_.probes[id].is_built_in) return error("control.probe_is_the_commands", {{"id", id}});
  WEFT_TRY(probes_.remove(id));
  call->answer.probes.push_back(describe({id}));
  answer(call, {});
  return {};
}

Result<void> LiveControl::set_paused(const Call& call, bool paused) {
  context_.omissions.set_paused(paused);
  for (auto& [id, process] : recording_.processes) process.set_paused(paused);
  if (const Result<void> updated = mask_.update_kernel(); !updated)
    call->answer.notices.push_back(updated.error());
  context_.collector.set_paused(paused, answer_later(call));
  return {};
}

Result<void> LiveControl::snapshot(const Call& call, ControlRequest request) {
  // A pipe could hold the collector up.
  struct stat file {};
  if (fstat(request.file.get(), &file) != 0 || !S_ISREG(file.st_mode))
    return error("file.not_regular", {{"path", request.argument}});
  call->answer.path = request.argument;
  context_.collector.snapshot(
      with_clock_check(WEFT_TRY(trace::write_trace_to(std::move(request.file), request.argument))),
      answer_later(call));
  return {};
}

void LiveControl::status(const Call& call) {
  const auto totals = std::make_shared<Collector::Totals>();
  context_.collector.read_totals(totals, [this, call, totals](const Result<void>& outcome) {
    std::vector<ProbeStatus>& probes = call->answer.probes;
    for (trace::ProbeTotals& of_probe : totals->summary.probes)
      probes.push_back(describe(std::move(of_probe)));
    for (const auto& [action, hits] : hits_by_action(totals->aggregates)) {
      if (action.first == 0 || action.first > probes.size()) continue;
      std::optional<uint64_t>& most = probes[action.first - 1].aggregated_hits;
      most = std::max(most.value_or(0), hits);
    }
    call->answer.kernel = std::move(totals->summary.kernel);
    answer(call, outcome);
  });
}

ProbeStatus LiveControl::describe(trace::ProbeTotals totals) const {
  const uint32_t id = totals.probe;
  const lang::Probe& probe = context_.probes[id];
  return {{id, probe.location.text, probe.text}, std::move(totals), !context_.probes.is_active(id)};
}

Collector::Done LiveControl::answer_later(const Call& call) {
  return [this, call](const Result<void>& outcome) { answer(call, outcome); };
}

void LiveControl::answer(const Call& call, const Result<void>& outcome) {
  Answer& it = call->answer;
  if (!outcome) it.failure = outcome.error();
  it.subcommand = context_.options.subcommand;
  it.pid = recording_.pid;
  it.weft_pid = getpid();
  it.elapsed_ns = monotonic_ns() - started_ns_;
  it.is_paused = context_.omissions.is_paused();
  const Mask::Setting mask = mask_.setting();
  it.kernel_categories = kernel::names_of(mask.kernel);
  it.static_categories.assign(mask.statics.begin(), mask.statics.end());
  server_.answer(call->client, context_.options.print_answer(it, call->json));
}

}  // namespace weft::recording

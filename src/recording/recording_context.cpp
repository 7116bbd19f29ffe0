#include "recording/recording_context.h"

#include <algorithm>

#include "base/descriptor_limit.h"
#include "kernel/children.h"
#include "lang/syntax.h"
#include "process/longest_pause.h"
#include "process/memory_cap.h"

namespace weft::recording {
namespace {

// Less than an ordinary ring, since in time each thread fills all of it.
constexpr uint64_t kDefaultFlightBankSize = 4 << 20;

// The bytes of totals that are kept in the slot itself. The others are in the pool, where a hit costs more.
uint32_t totals_in_slot_for(std::span<const lang::Probe> probes) {
  constexpr uint64_t kMostBytes = 16 << 10;
  uint64_t bytes = 1;
  for (const lang::Probe& probe : probes) {
    if (!probe.body || probe.location.is_in_kernel()) continue;
    for (const lang::Action& action : probe.body->actions) {
      const RowKind kind = row_kind_of(action.aggregate);
      if (action.kind == lang::Action::Kind::aggregate)
        bytes += layout::size_in_totals(!action.list.empty() || kind == RowKind::quantiles, kind);
    }
  }
  return static_cast<uint32_t>(std::min(round_up(bytes, kPageSize), kMostBytes));
}

// A probe that is added later may need any part of a slot.
layout::SlotGeometry geometry_for(const Options& options) {
  layout::SlotGeometry geometry{.keyed_tables = true, .call_frames = true};
  geometry.ring_size = round_up(options.ring_size.value_or(layout::kDefaultRingSize), kPageSize);
  if (options.instrument) {
    geometry.instrument_size = options.instrument->area_size();
    geometry.common_area_size = round_up(options.instrument->common_area_size(), kPageSize);
  }
  geometry.totals_in_slot = totals_in_slot_for(options.probes);
  geometry.overwrites = options.flight.has_value();
  if (geometry.overwrites)
    geometry.ring_size = 2 * round_up(options.ring_size.value_or(kDefaultFlightBankSize), kPageSize);
  if (options.memory_limit) geometry.stub_room = process::stub_room_for(*options.memory_limit);
  geometry.rings_are_assured = options.ring_size && !options.memory_limit;
  return process::fit_to_limits(geometry, options.memory_limit);
}

}  // namespace

RecordingContext::RecordingContext(const Options& chosen, process::KeeperLink& link, lang::Compiler compiler)
    : options(chosen),
      keeper(link),
      geometry(geometry_for(chosen)),
      coverage(chosen.probes.size()),
      probes(chosen, std::move(compiler), coverage, collector),
      kernel(chosen),
      watches(chosen, symbolizer),
      collector(geometry, chosen.probes.size(), chosen.event_limit, symbolizer, chosen.instrument.get()) {
  if (options.flight) collector.record_in_flight(options);
  collector.complete_summaries_with([this](trace::Summary& summary) { complete(summary); });
  collector.name_ended_threads_with([this](int32_t tid) { return kernel.last_name_of(tid); });
  if (options.interval_ns) collector.set_interval(*options.interval_ns);
}

void RecordingContext::complete(trace::Summary& summary) {
  const auto lock = symbolizer.lock_modules();
  if (std::optional<Error> shortage = earlier_descriptor_shortage())
    omissions.add_doubt(std::move(*shortage));
  for (Error& cause : kernel.take_refusals()) omissions.add_refusal(std::move(cause));
  omissions.add_to(summary.notices);
  summary.memory_added = memory_added;
  summary.longest_pause_ns = process::longest_pause_ns();
  kernel::note_children_left_out(summary.notices, kernel.children_left_out());
  for (trace::ProbeTotals& totals : summary.probes) {
    const lang::Location& location = probes[totals.probe].location;
    if (location.is_in_kernel()) continue;
    coverage.add_to(totals);
    omissions.add_to(totals);
    if (!coverage.has_matched(totals.probe))
      summary.notices.push_back(error("probe.never_matched", {{"location", location.text}}));
  }
}

void RecordingContext::start_watches() {
  if (watches.start() && !std::exchange(polls_watches_, true))
    collector.add_source(&watches, clock.started());
}

codegen::Environment RecordingContext::environment() const {
  return {.geometry = geometry,
          .tables = &probes.tables(),
          .wait_when_full = options.wait_when_full,
          .has_event_limit = options.event_limit.has_value(),
          .built_in_routines = options.instrument ? options.instrument->routines() : nullptr,
          .clock_step = clock_step_for_tests()};
}

}  // namespace weft::recording

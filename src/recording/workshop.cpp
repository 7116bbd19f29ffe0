#include "recording/workshop.h"

#include <algorithm>
#include <chrono>

#include "base/descriptor_limit.h"
#include "kernel/children.h"
#include "lang/syntax.h"
#include "process/longest_pause.h"
#include "process/memory_cap.h"

namespace weft::recording {
namespace {

// The clocks are read within some 50 ns of each other, so this gives about 20 parts in a million.
constexpr uint64_t kShortestCalibrationNs = 3'000'000;
// Less than an ordinary ring, since in time each thread fills all of it.
constexpr uint64_t kDefaultFlightBankSize = 4 << 20;

// Those in the pool cost a hit a little more.
uint32_t totals_in_slot_for(std::span<const lang::Probe> probes) {
  constexpr uint64_t kMostBytes = 16 << 10;
  uint64_t bytes = 1;
  for (const lang::Probe& probe : probes) {
    if (!probe.body || probe.location.is_in_kernel()) continue;
    for (const lang::Action& action : probe.body->actions) {
      if (action.kind == lang::Action::Kind::aggregate)
        bytes += layout::row_size(action.aggregate == trace::AggregateKind::hist && action.list.empty());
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

Workshop::Workshop(const Options& chosen, process::KeeperLink& link, lang::Compiler probe_compiler)
    : options(chosen),
      keeper(link),
      geometry(geometry_for(chosen)),
      probes(chosen.probes),
      compiler(std::move(probe_compiler)),
      kernel(chosen),
      coverage(chosen.probes.size()),
      collector(geometry, chosen.probes.size(), chosen.event_limit, symbolizer, chosen.instrument.get()) {
  if (options.flight) collector.record_in_flight(options);
  collector.complete_summaries_with([this](trace::Summary& summary) { complete(summary); });
  if (options.interval_ns) collector.set_interval(*options.interval_ns);
}

Result<std::vector<lang::CompiledSite>> Workshop::compile(uint32_t probe,
                                                          std::span<const lang::SiteContext> places) {
  lang::CompiledProbe compiled = WEFT_TRY(compiler.compile(probe, places));
  for (trace::Schema& schema : compiled.new_schemas) {
    const bool is_of_keys =
        std::ranges::count(compiled.new_aggregations, schema.id, &trace::Aggregation::schema) != 0;
    std::vector<trace::AddressField> address_fields = trace::address_fields(schema);
    define(Collector::SchemaDefinition{std::move(schema), std::move(address_fields), is_of_keys});
  }
  for (const lang::CompiledSite& site : compiled.sites) WEFT_TRY(reserve_tables(site.program));
  return std::move(compiled.sites);
}

uint32_t Workshop::define_schema(trace::Schema schema) {
  const uint32_t id = schema.id = compiler.reserve_schema();
  std::vector<trace::AddressField> address_fields = trace::address_fields(schema);
  collector.define(Collector::SchemaDefinition{std::move(schema), std::move(address_fields)});
  return id;
}

Result<void> Workshop::reserve_tables(const ir::Program& program) {
  for (const trace::Aggregation& aggregation : program.aggregations) {
    if (tables.find(aggregation.schema) != nullptr) continue;
    const bool keyed =
        std::ranges::find(program.records, aggregation.schema, &ir::RecordShape::schema)->has_fields;
    if (!reserve_table(tables, aggregation, keyed)) return error("recording.too_many_aggregations");
    tables_of_probe_.emplace(aggregation.probe, aggregation.schema);
    define(Collector::TableDefinition{aggregation, keyed});
  }
  return {};
}

void Workshop::define(Collector::Definition definition) {
  if (trial_) return trial_->definitions.push_back(std::move(definition));
  collector.define(std::move(definition));
}

patch::Entry Workshop::entry_of(uint32_t probe) const {
  const auto found = entries_of_added_.find(probe);
  return found != entries_of_added_.end() ? found->second : options.entry;
}

Result<uint32_t> Workshop::try_probe(lang::Probe probe, patch::Entry entry) {
  const auto same = std::ranges::find_if(
      probes, [&](const lang::Probe& known) { return known.body == nullptr && known.text == probe.text; });
  const auto id = static_cast<uint32_t>(same - probes.begin() + 1);
  const lang::Compiler::Checkpoint checkpoint = compiler.checkpoint();
  WEFT_TRY(compiler.add_probe(id, probe));
  entries_of_added_[id] = entry;
  trial_ = {id, checkpoint, tables, coverage.exchange(id, {})};
  if (same != probes.end()) {
    *same = std::move(probe);
  } else {
    define(trace::Probe{id, probe.location.text, probe.text});
    probes.push_back(std::move(probe));
  }
  return id;
}

void Workshop::confirm_probe() {
  if (!trial_) return;
  for (Collector::Definition& definition : trial_->definitions) collector.define(std::move(definition));
  trial_.reset();
}

bool Workshop::withdraw_probe() {
  if (!trial_) return false;
  deactivate(trial_->probe);
  probes.resize(trial_->compiler.probes);
  compiler.roll_back_to(trial_->compiler);
  tables = std::move(trial_->tables);
  tables_of_probe_.erase(trial_->probe);
  coverage.exchange(trial_->probe, std::move(trial_->coverage));
  trial_.reset();
  return true;
}

void Workshop::deactivate(uint32_t probe) {
  probes[probe - 1].body = nullptr;
  probes[probe - 1].needs = {};
  compiler.forget_probe(probe);
}

void Workshop::release_tables(uint32_t probe) {
  while (const auto table = tables_of_probe_.extract(probe)) {
    tables.release(table.mapped());
    collector.release_table(table.mapped());
  }
}

void Workshop::complete(trace::Summary& summary) {
  const auto lock = symbolizer.lock_modules();
  if (std::optional<Error> shortage = earlier_descriptor_shortage())
    omissions.add_doubt(std::move(*shortage));
  omissions.add_to(summary.notices);
  summary.memory_added = memory_added;
  summary.longest_pause_ns = process::longest_pause_ns();
  kernel::note_children_left_out(summary.notices, kernel.children_left_out());
  for (trace::ProbeTotals& totals : summary.probes) {
    const lang::Location& location = probes[totals.probe - 1].location;
    if (location.is_in_kernel()) continue;
    coverage.add_to(totals);
    omissions.add_to(totals);
    if (!coverage.has_matched(totals.probe))
      summary.notices.push_back(error("probe.never_matched", {{"location", location.text}}));
  }
}

codegen::Environment Workshop::environment() const {
  return {.geometry = geometry,
          .tables = &tables,
          .wait_when_full = options.wait_when_full,
          .has_event_limit = options.event_limit.has_value(),
          .built_in_routines = options.instrument ? options.instrument->routines() : nullptr,
          .clock_step = clock_step_for_tests()};
}

double Workshop::ticks_per_ns() {
  if (ticks_per_ns_) return *ticks_per_ns_;
  const uint64_t elapsed = monotonic_ns() - started.nanoseconds;
  if (elapsed < kShortestCalibrationNs)
    std::this_thread::sleep_for(std::chrono::nanoseconds(kShortestCalibrationNs - elapsed));
  const ClockSample now = sample_clocks();
  return ticks_per_ns_.emplace(static_cast<double>(now.ticks - started.ticks) /
                               static_cast<double>(now.nanoseconds - started.nanoseconds));
}

}  // namespace weft::recording

#include "recording/workshop.h"

#include <algorithm>
#include <chrono>

#include "error/catalogue.h"

namespace weft::recording {
namespace {

// The clocks are read within some 50 ns of each other, so this gives about 20 parts in a million.
constexpr uint64_t kShortestCalibrationNs = 3'000'000;
constexpr ptrdiff_t kMostNoticesOfAKind = 5;

layout::SlotGeometry geometry_for(const Options& options) {
  // Any variable of a library that is still to come may turn out to need its function's entry.
  layout::SlotGeometry geometry{.call_frames = true};
  if (options.instrument) geometry.instrument_size = options.instrument->area_size();
  for (const lang::Probe& probe : options.probes) {
    if (probe.location.is_in_kernel()) continue;
    if (probe.needs.events)
      geometry.ring_size = round_up(options.ring_size.value_or(layout::kDefaultRingSize), kPageSize);
    geometry.keyed_tables |= probe.needs.keyed_tables;
  }
  return geometry;
}

}  // namespace

Workshop::Workshop(const Options& chosen, process::KeeperLink& link, lang::Compiler probe_compiler)
    : options(chosen),
      keeper(link),
      geometry(geometry_for(chosen)),
      compiler(std::move(probe_compiler)),
      kernel(chosen),
      coverage(chosen.probes.size()),
      collector(geometry, chosen.probes.size(), chosen.event_limit, symbolizer, chosen.instrument.get()) {}

Result<std::vector<lang::CompiledSite>> Workshop::compile(uint32_t probe,
                                                          std::span<const lang::Place> places) {
  lang::CompiledProbe compiled = WEFT_TRY(compiler.compile(probe, places));
  for (trace::Schema& schema : compiled.new_schemas) {
    if (!schema.fields.empty()) schemas_with_fields.insert(schema.id);
    std::vector<Symbolizer::AddressField> address_fields = trace::address_fields(schema);
    collector.define(Collector::SchemaDefinition{std::move(schema), std::move(address_fields)});
  }
  for (const trace::Aggregation& aggregation : compiled.new_aggregations) {
    const bool keyed = schemas_with_fields.contains(aggregation.schema);
    if (!reserve_table(tables, aggregation, keyed)) return error("recording.too_many_aggregations");
    collector.define(Collector::TableDefinition{aggregation, keyed});
  }
  return std::move(compiled.sites);
}

uint32_t Workshop::define_schema(trace::Schema schema) {
  const uint32_t id = schema.id = compiler.reserve_schema();
  std::vector<Symbolizer::AddressField> address_fields = trace::address_fields(schema);
  collector.define(Collector::SchemaDefinition{std::move(schema), std::move(address_fields)});
  return id;
}

codegen::Environment Workshop::environment() const {
  return {.geometry = geometry,
          .tables = &tables,
          .wait_when_full = options.wait_when_full,
          .has_event_limit = options.event_limit.has_value(),
          .built_in_routines = options.instrument ? options.instrument->routines() : nullptr};
}

double Workshop::ticks_per_ns() const {
  const uint64_t elapsed = monotonic_ns() - started.nanoseconds;
  if (elapsed < kShortestCalibrationNs)
    std::this_thread::sleep_for(std::chrono::nanoseconds(kShortestCalibrationNs - elapsed));
  const ClockSample now = sample_clocks();
  return static_cast<double>(now.ticks - started.ticks) /
         static_cast<double>(now.nanoseconds - started.nanoseconds);
}

void Workshop::add_notice(Error notice) {
  if (std::ranges::count(notices, notice.name, &Error::name) >= kMostNoticesOfAKind) return;
  const std::string message = message_of(notice);
  if (std::ranges::find(notices, message, message_of) == notices.end()) notices.push_back(std::move(notice));
}

}  // namespace weft::recording

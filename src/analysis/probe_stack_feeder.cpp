#include <algorithm>
#include <bit>
#include <cmath>

#include "analysis/field_value.h"
#include "analysis/profile_feeders.h"
#include "base/overloaded.h"
#include "trace/records.h"

namespace weft::analysis {
namespace {

class ProbeStackFeeder final : public ProfileFeeder {
 public:
  void take(const trace::Item& item, StackProfileBuilder& builder) override {
    std::visit(Overloaded{[&](const trace::Run& run) { is_of_trace_ = run.subcommand == "trace"; },
                          [&](const trace::Probe& probe) { locations_[probe.id] = probe.location; },
                          [&](const trace::Schema& schema) { define(schema); },
                          [&](const trace::Events& events) { add_events(events, builder); },
                          [&](const trace::Aggregate& aggregate) { add_rows(aggregate, builder); },
                          [](const auto&) {}},
               item);
  }

 private:
  using Unit = StackProfile::Unit;

  struct StackField {
    uint32_t probe = 0;
    trace::Slot slot;
  };

  void define(const trace::Schema& schema) {
    const auto field = std::ranges::find(schema.fields, trace::Encoding::stack,
                                         [](const trace::Field& it) { return it.slot.encoding; });
    const bool is_hit =
        schema.kind == trace::SchemaKind::probe_event || schema.kind == trace::SchemaKind::span_begin;
    if (is_of_trace_ && is_hit && field != schema.fields.end())
      fields_[schema.id] = {schema.probe, field->slot};
  }

  static size_t stack_in(ByteView record, const StackField& field, trace::AddressSpaceId space,
                         StackProfileBuilder& builder) {
    const SlotValue value = read_slot(field.slot, record);
    return builder.stack(builder.locations_of(space, value.is_missing() ? ByteView() : value.bytes),
                         value.status != trace::ValueStatus::present);
  }

  // Actions that read the same, such as `count` by different keys, must not be added together.
  size_t measure_of(uint32_t probe, uint32_t action, const std::string& what, Unit unit,
                    StackProfileBuilder& builder) {
    const auto [entry, is_new] = measures_.try_emplace({probe, action});
    if (!is_new) return entry->second;
    const size_t known = builder.profile().measures.size();
    const std::string name = locations_[probe] + ": " + what;
    entry->second = builder.measure(name, unit);
    if (entry->second < known) entry->second = builder.measure(name + " #" + std::to_string(known + 1), unit);
    return entry->second;
  }

  void add_events(const trace::Events& events, StackProfileBuilder& builder) {
    for (ByteView rest = events.records; const auto frame = trace::first_record(rest);) {
      if (const auto field = fields_.find(frame->schema); field != fields_.end()) {
        const size_t measure = measure_of(field->second.probe, UINT32_MAX, "events", Unit::count, builder);
        builder.add(stack_in(rest.first(frame->size), field->second, events.space, builder), measure, 1);
      }
      rest = rest.subspan(frame->size);
    }
  }

  static int64_t sum_of(const trace::Aggregation& aggregation, const trace::AggregateRow& row) {
    if (aggregation.number != trace::NumberKind::floating) return static_cast<int64_t>(row.value);
    const auto sum = std::bit_cast<double>(row.value);
    return std::isnan(sum) ? 0 : std::llround(std::clamp(sum, -0x1p62, 0x1p62));
  }

  // Extremes do not add up along a stack, so those give their counts.
  void add_rows(const trace::Aggregate& aggregate, StackProfileBuilder& builder) {
    const trace::Aggregation& aggregation = aggregate.aggregation;
    const auto field = fields_.find(aggregation.schema);
    if (field == fields_.end()) return;
    const bool is_sum = aggregation.kind == trace::AggregateKind::sum;
    const size_t measure =
        measure_of(aggregation.probe, aggregation.action, is_sum ? "sum " + aggregation.expression : "count",
                   is_sum && aggregation.is_duration ? Unit::nanoseconds : Unit::count, builder);
    for (const trace::AggregateRow& row : aggregate.rows) {
      builder.add(stack_in(row.key, field->second, row.space, builder), measure,
                  is_sum ? sum_of(aggregation, row) : static_cast<int64_t>(row.count));
    }
  }

  bool is_of_trace_ = false;
  std::unordered_map<uint32_t, std::string> locations_;
  std::unordered_map<uint32_t, StackField> fields_;
  std::map<std::pair<uint32_t, uint32_t>, size_t> measures_;
};

}  // namespace

std::unique_ptr<ProfileFeeder> make_probe_stack_feeder() { return std::make_unique<ProbeStackFeeder>(); }

}  // namespace weft::analysis

// The protobuf field numbers of all that a trace file holds, for its encoder and its decoder alike.
// Files outlive programs: never change a number or its meaning, and never use one again.
#pragma once

#include <concepts>

#include "trace/items.h"

namespace weft::trace {

// The encoder describes constant objects, the decoder mutable ones.
template <typename T, typename Described>
concept Is = std::same_as<std::remove_const_t<T>, Described>;

template <typename T>
concept Shared = std::same_as<T, std::shared_ptr<typename T::element_type>>;

template <typename T>
constexpr bool kIsAddress = std::is_same_v<T, FileAddress> || std::is_same_v<T, RuntimeAddress>;

// Beside the items of a chunk: defines the next type. Types are numbered from 0 and refer to earlier ones.
constexpr uint32_t kTypeDefinitionField = 3;
// Before the items of a chunk: how many chunks came before it. The first release wrote none.
constexpr uint32_t kChunkNumberField = 31;

void describe(auto& field, Is<Item> auto& item) {
  field.template one_of<Run>(1, item);
  field.template one_of<Probe>(2, item);
  field.template one_of<Schema>(4, item);
  field.template one_of<Symbol>(5, item);
  field.template one_of<Events>(6, item);
  field.template one_of<Watermark>(7, item);
  field.template one_of<Aggregate>(8, item);
  field.template one_of<Summary>(9, item);
  field.template one_of<OldTotals>(15, item);
  field.template one_of<Interim>(24, item);
  field.template one_of<Reset>(25, item);
  field.template one_of<Loss>(26, item);
  field.template one_of<Tables>(27, item);
  field.template one_of<ThreadName>(28, item);
}

void describe(auto& field, Is<ClockSample> auto& sample) {
  field(1, sample.ticks);
  field(2, sample.nanoseconds);
}

void describe(auto& field, Is<Run> auto& run) {
  field(1, run.subcommand);
  field(2, run.command);
  field(3, run.pid);
  field(4, run.start);
  field(5, run.start_unix_ns);
  field(6, run.ticks_per_ns);
  field(7, run.machine);
}

void describe(auto& field, Is<Probe> auto& probe) {
  field(1, probe.id);
  field(2, probe.location);
  field(3, probe.text);
}

void describe(auto& field, Is<Member> auto& member) {
  field(1, member.name);
  field(2, member.type);
  field(3, member.bit_offset);
  field(4, member.bit_size);
  field(5, member.is_base);
  field(6, member.virtual_base_slot);
}

void describe(auto& field, Is<Enumerator> auto& enumerator) {
  field(1, enumerator.name);
  field(2, enumerator.value);
}

void describe(auto& field, Is<Type> auto& type) {
  field(1, type.kind);
  field(2, type.name);
  field(3, type.size);
  field(4, type.is_signed);
  field(5, type.is_incomplete);
  field(6, type.text);
  field(7, type.element);
  field(8, type.count);
  field(9, type.members);
  field(10, type.enumerators);
  field(11, type.style);
}

void describe(auto& field, Is<Slot> auto& slot) {
  field(1, slot.encoding);
  field(2, slot.offset);
  field(3, slot.size);
  field(4, slot.status_offset);
  field(5, slot.status);
}

void describe(auto& field, Is<InnerString> auto& inner) {
  field(1, inner.value_offset);
  field(2, inner.slot);
}

void describe(auto& field, Is<BitRange> auto& range) {
  field(1, range.offset);
  field(2, range.size);
}

void describe(auto& field, Is<Field> auto& value) {
  field(1, value.name);
  field(2, value.type);
  field(3, value.slot);
  field(4, value.inner_strings);
  field(5, value.optimised_out);
  field(6, value.is_duration);
}

void describe(auto& field, Is<Origin> auto& origin) {
  field(1, origin.kind);
  field(2, origin.slot);
  field(3, origin.number);
  field(4, origin.base);
  field(5, origin.ends_with_nul);
}

void describe(auto& field, Is<LoadedFile> auto& file) {
  field(1, file.path);
  field(2, file.begin);
  field(3, file.end);
  field(4, file.bias);
}

void describe(auto& field, Is<Scene> auto& scene) {
  field(1, scene.site);
  field(2, scene.executable);
  field(3, scene.module);
  field(4, scene.origins);
  field(5, scene.variables);
}

void describe(auto& field, Is<Schema> auto& schema) {
  field(1, schema.id);
  field(2, schema.probe);
  field(3, schema.function);
  field(4, schema.fixed_size);
  field(5, schema.fields);
  field(6, schema.kind);
  field(7, schema.name);
  field(12, schema.file);
  field(13, schema.line);
  field(14, schema.format);
  field(15, schema.scene);
  field(20, schema.follows_event);
  field(21, schema.ends);
}

void describe(auto& field, Is<SourceLine> auto& position) {
  field(1, position.file);
  field(2, position.line);
}

void describe(auto& field, Is<Symbol> auto& symbol) {
  field(1, symbol.space);
  field(2, symbol.address);
  field(3, symbol.functions);
  field(4, symbol.module);
  field(5, symbol.lines);
  field(6, symbol.file_address);
  field(7, symbol.code.begin);
  field(8, symbol.code.end);
  field(9, symbol.path);
  field(10, symbol.build_id);
}

void describe(auto& field, Is<Events> auto& events) {
  field(1, events.pid);
  field(2, events.tid);
  field(3, events.space);
  field(4, events.records);  // one packed block
}

void describe(auto& field, Is<Watermark> auto& watermark) {
  field(1, watermark.ticks);
  field(2, watermark.clock);
  field(8, watermark.is_urgent);
}

void describe(auto& field, Is<Aggregation> auto& aggregation) {
  field(1, aggregation.schema);
  field(2, aggregation.probe);
  field(3, aggregation.action);
  field(4, aggregation.kind);
  field(5, aggregation.expression);
  field(6, aggregation.number);
  field(7, aggregation.is_duration);
  field(8, aggregation.has_sum);
}

void describe(auto& field, Is<AggregateRow> auto& row) {
  field(1, row.space);
  field(2, row.key);
  field(3, row.count);
  field(4, row.value);
  field(5, row.buckets);
}

void describe(auto& field, Is<Aggregate> auto& aggregate) {
  field(1, aggregate.aggregation);
  field(2, aggregate.rows);
  field(3, aggregate.dropped);
}

void describe(auto& field, Is<Interim> auto& interim) {
  field(1, interim.watermark);
  field(2, interim.aggregates);
  field(3, interim.summary);
}

void describe(auto& field, Is<Reset> auto& reset) { field(1, reset.watermark); }

void describe(auto& field, Is<Loss> auto& loss) {
  field(1, loss.pid);
  field(2, loss.tid);
  field(3, loss.events);
  field(4, loss.seen_ns);
}

void describe(auto& field, Is<ThreadName> auto& thread) {
  field(1, thread.pid);
  field(2, thread.tid);
  field(3, thread.name);
}

void describe(auto& field, Is<std::vector<std::string>> auto& list) { field(1, list); }
void describe(auto& field, Is<Errno> auto& cause) { field(1, cause.number); }
void describe(auto& field, Is<Hex> auto& number) { field(1, number.value); }

void describe(auto& field, Is<Excerpt> auto& excerpt) {
  field(1, excerpt.text);
  field(2, excerpt.offset);
  field(3, excerpt.length);
}

void describe(auto& field, Is<ErrorField> auto& detail) {
  field(1, detail.name);
  field.template one_of<int64_t>(2, detail.value);
  field.template one_of<std::string>(3, detail.value);
  field.template one_of<std::vector<std::string>>(4, detail.value);
  field.template one_of<Errno>(5, detail.value);
  field.template one_of<Hex>(6, detail.value);
  field.template one_of<Excerpt>(7, detail.value);
}

void describe(auto& field, Is<Error> auto& record) {
  field(1, record.name);
  field(2, record.fields);
}

void describe(auto& field, Is<Site> auto& site) {
  field(1, site.function);
  field(2, site.module);
  field(3, site.address);
  field(4, site.method);
  field(5, site.file);
  field(6, site.line);
  field(7, site.inlined);
  field(8, site.doubt);
}

void describe(auto& field, Is<SkippedSite> auto& site) {
  field(1, site.function);
  field(2, site.module);
  field(3, site.address);
  field(4, site.reason);
}

void describe(auto& field, Is<ProbeTotals> auto& totals) {
  field(1, totals.probe);
  field(2, totals.events);
  field(3, totals.lost_ring_full);
  field(4, totals.lost_table_full);
  field(5, totals.faults);
  field(6, totals.sites);
  field(7, totals.skipped);
  field(8, totals.lost_in_kernel);
  field(14, totals.overwritten);
  field(15, totals.unwound);
  field(16, totals.doubts);
  field(17, totals.suspended_loads);
  field(18, totals.lost_no_slot);
}

void describe(auto& field, Is<KernelTotals> auto& totals) {
  field(1, totals.category);
  field(2, totals.events);
  field(3, totals.lost_ring_full);
  field(4, totals.lost_table_full);
  field(5, totals.lost_nested);
  field(6, totals.is_ordered_by_time);
  field(7, totals.lost_not_shown);
}

void describe(auto& field, Is<Stacks::Stack> auto& stack) {
  field(1, stack.symbols);
  field(2, stack.is_cut);
}

void describe(auto& field, Is<Stacks> auto& all) {
  field(1, all.symbols);
  field(2, all.stacks);
}

void describe(auto& field, Is<Integer> auto& number) {
  field(1, number.low);
  field(2, number.high);
}

void describe(auto& field, Is<Histogram> auto& histogram) {
  field(1, histogram.buckets);
  field(2, histogram.is_of_floats);
}

void describe(auto& field, Is<Doubts> auto& doubts) { field(1, doubts.reasons); }

void describe(auto& field, Is<Cell> auto& cell) {
  field.template one_of<bool>(1, cell.value);
  field.template one_of<Integer>(2, cell.value);
  field.template one_of<double>(3, cell.value);
  field.template one_of<std::string>(4, cell.value);
  field.template one_of<StackId>(5, cell.value);
  field.template one_of<Histogram>(6, cell.value);
  field.template one_of<Doubts>(7, cell.value);
  field.template one_of<Names>(8, cell.value);
}

void describe(auto& field, Is<Row> auto& row) { field(1, row.cells); }

void describe(auto& field, Is<Column> auto& column) {
  field(1, column.name);
  field(2, column.type);
  field(3, column.role);
  field(4, column.title);
  field(5, column.metric);
  field(6, column.help);
  field(7, column.measure);
  field(8, column.in_json);
}

void describe(auto& field, Is<Table> auto& table) {
  field(1, table.name);
  field(2, table.title);
  field(3, table.columns);
  field(4, table.rows);
  field(5, table.stacks);
  field(6, table.warning);
  field(7, table.is_closing);
  field(8, table.tolerates_filters);
  field(9, table.is_sampled);
  field(10, table.main_measure);
  field(11, table.left_out_metric);
}

void describe(auto& field, Is<Tables> auto& tables) {
  field(1, tables.all);
  field(2, tables.is_interim);
}

void describe(auto& field, Is<Summary> auto& summary) {
  field(1, summary.end);
  field(2, summary.probes);
  field(3, summary.notices);
  field(4, summary.kernel);
  for (const uint32_t number : {10U, 11U, 19U}) field(number, summary.old_totals);
  field(24, summary.memory_added);
  field(25, summary.longest_pause_ns);
}

}  // namespace weft::trace

#include "analysis/field_value.h"
#include "analysis/profile_feeders.h"
#include "base/overloaded.h"
#include "trace/records.h"
#include "trace/sample.h"

namespace weft::analysis {
namespace {

class SampleFeeder final : public ProfileFeeder {
 public:
  void take(const trace::Item& item, StackProfileBuilder& builder) override {
    if (const auto* schema = std::get_if<trace::Schema>(&item)) define(*schema, builder);
    if (!schema_) return;
    std::visit(Overloaded{[&](const trace::Reset&) { builder.forget_stacks(); },
                          [&](const trace::Events& events) { add_events(events, builder); },
                          [&](const trace::Aggregate& aggregate) { add_rows(aggregate, builder); },
                          [](const auto&) {}},
               item);
  }

  // Samples can stand for their weights only if those are all the same.
  void finish(StackProfileBuilder& builder) override {
    if (!schema_) return;
    builder.profile().main_measure = has_equal_weights_ ? count_ : amount_;
    if (has_equal_weights_ && schema_->fields[trace::kSampleWeight].is_duration)
      builder.profile().period_ns = weight_.value_or(0);
  }

 private:
  void define(const trace::Schema& schema, StackProfileBuilder& builder) {
    if (schema.kind != trace::SchemaKind::sample || schema.fields.size() < trace::kSampleFieldCount) return;
    using Unit = StackProfile::Unit;
    schema_ = schema;
    count_ = builder.measure("samples", Unit::count);
    amount_ =
        builder.measure(schema.name != "samples" ? schema.name : "events",
                        schema.fields[trace::kSampleWeight].is_duration ? Unit::nanoseconds : Unit::count);
  }

  void add_events(const trace::Events& events, StackProfileBuilder& builder) {
    if (has_totals_) return;
    for (ByteView rest = events.records; const auto frame = trace::first_record(rest);) {
      const ByteView record = rest.first(frame->size);
      rest = rest.subspan(frame->size);
      if (frame->schema != schema_->id) continue;
      const uint64_t weight = read_at<uint64_t>(field_of(record, trace::kSampleWeight).bytes, 0).value_or(0);
      add_samples(events.space, record, 1, weight, builder);
    }
  }

  // A snapshot starts with the totals of all samples.
  void add_rows(const trace::Aggregate& aggregate, StackProfileBuilder& builder) {
    if (aggregate.aggregation.schema != schema_->id) return;
    has_totals_ = true;
    for (const trace::AggregateRow& row : aggregate.rows) {
      if (row.count != 0) add_samples(row.space, row.key, row.count, row.value, builder);
    }
  }

  [[nodiscard]] SlotValue field_of(ByteView record, trace::SampleField index) const {
    return read_slot(schema_->fields[index].slot, record);
  }

  void add_samples(trace::AddressSpaceId space, ByteView record, uint64_t count, uint64_t weight,
                   StackProfileBuilder& builder) {
    const std::string_view thread = as_text(field_of(record, trace::kSampleThread).bytes);
    const SlotValue addresses = field_of(record, trace::kSampleStack);
    const size_t stack = builder.stack(builder.locations_of(space, addresses.bytes), addresses.is_truncated(),
                                       thread.substr(0, thread.find('\0')));
    builder.add(stack, count_, static_cast<int64_t>(count));
    builder.add(stack, amount_, static_cast<int64_t>(weight));
    has_equal_weights_ &= weight / count == weight_.value_or(weight / count);
    weight_ = weight / count;
  }

  std::optional<trace::Schema> schema_;
  bool has_totals_ = false;
  size_t count_ = 0;
  size_t amount_ = 0;
  std::optional<uint64_t> weight_;
  bool has_equal_weights_ = true;
};

}  // namespace

std::unique_ptr<ProfileFeeder> make_sample_feeder() { return std::make_unique<SampleFeeder>(); }

}  // namespace weft::analysis

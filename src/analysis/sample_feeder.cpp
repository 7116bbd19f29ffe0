#include "analysis/field_value.h"
#include "analysis/profile_feeders.h"
#include "trace/records.h"
#include "trace/sample.h"

namespace weft::analysis {
namespace {

class SampleFeeder final : public ProfileFeeder {
 public:
  void take(const trace::Item& item, StackProfileBuilder& builder) override {
    if (const auto* schema = std::get_if<trace::Schema>(&item)) define(*schema, builder);
    if (const auto* reset = std::get_if<trace::Reset>(&item); reset != nullptr && schema_) {
      builder.forget_stacks();
      reset_ticks_ = reset->watermark.ticks;
    }
    const auto* events = std::get_if<trace::Events>(&item);
    if (events == nullptr || !schema_) return;
    for (ByteView rest = events->records; const auto frame = trace::first_record(rest);) {
      if (frame->schema == schema_->id && frame->ticks > reset_ticks_)
        add_sample(events->space, rest.first(frame->size), builder);
      rest = rest.subspan(frame->size);
    }
  }

  // Samples can stand for their weights only if those are all the same.
  void finish(StackProfileBuilder& builder) override {
    if (!schema_) return;
    builder.profile().main_measure = has_equal_weights_ ? count_ : amount_;
    if (has_equal_weights_ && schema_->fields[trace::kSampleWeight].is_duration)
      builder.profile().period_ns = static_cast<uint64_t>(weight_.value_or(0));
  }

 private:
  void define(const trace::Schema& schema, StackProfileBuilder& builder) {
    if (schema.kind != trace::SchemaKind::sample || schema.fields.size() < trace::kSampleFieldCount) return;
    using Unit = StackProfile::Unit;
    schema_ = schema;
    count_ = builder.measure("samples", Unit::count);
    amount_ = builder.measure(
        schema.name, schema.fields[trace::kSampleWeight].is_duration ? Unit::nanoseconds : Unit::count);
  }

  void add_sample(trace::AddressSpaceId space, ByteView record, StackProfileBuilder& builder) {
    const auto field = [&](trace::SampleField index) {
      return read_slot(schema_->fields[index].slot, record);
    };
    const int64_t weight = read_at<int64_t>(field(trace::kSampleWeight).bytes, 0).value_or(0);
    const std::string_view thread = as_text(field(trace::kSampleThread).bytes);
    const SlotValue addresses = field(trace::kSampleStack);
    const size_t stack = builder.stack(builder.locations_of(space, addresses.bytes), addresses.is_truncated(),
                                       thread.substr(0, thread.find('\0')));
    builder.add(stack, count_, 1);
    builder.add(stack, amount_, weight);
    has_equal_weights_ &= weight == weight_.value_or(weight);
    weight_ = weight;
  }

  std::optional<trace::Schema> schema_;
  uint64_t reset_ticks_ = 0;
  size_t count_ = 0;
  size_t amount_ = 0;
  std::optional<int64_t> weight_;
  bool has_equal_weights_ = true;
};

}  // namespace

std::unique_ptr<ProfileFeeder> make_sample_feeder() { return std::make_unique<SampleFeeder>(); }

}  // namespace weft::analysis

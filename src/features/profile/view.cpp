#include "base/overloaded.h"
#include "features/profile/hotspots.h"
#include "features/profile/totals.h"
#include "features/profile/wall_times.h"
#include "trace/records.h"
#include "trace/sample.h"

namespace weft::profiling {
namespace {

class ProfileView final : public outputs::View {
 public:
  bool take(const trace::Item& item, analysis::SymbolNames& symbols, outputs::Uses uses) override {
    const bool is_wanted = uses.lines || uses.stacks;
    stacks_ = symbols.stacks();
    return std::visit(Overloaded{[&](const trace::Schema& schema) {
                                   const bool is_sample = schema.kind == trace::SchemaKind::sample &&
                                                          schema.fields.size() >= trace::kSampleFieldCount;
                                   is_sample ? void(schema_ = schema) : void(has_other_records_ = true);
                                   return false;
                                 },
                                 [&](const trace::Reset&) {
                                   sums_.clear();
                                   wall_.clear();
                                   return false;
                                 },
                                 [&](const trace::Events& events) {
                                   if (is_wanted && schema_ && !has_totals_) add(events, symbols);
                                   return !has_other_records_;
                                 },
                                 // A snapshot starts with the totals of all samples.
                                 [&](const trace::Aggregate& aggregate) {
                                   if (!schema_ || aggregate.aggregation.schema != schema_->id) return false;
                                   for (const trace::AggregateRow& row : aggregate.rows)
                                     add(0, row.space, row.key, {row.count, row.value}, symbols);
                                   return has_totals_ = true;
                                 },
                                 [](const auto&) { return false; }},
                      item);
  }

  void derive(trace::TableList& tables, outputs::Uses uses) override {
    using enum trace::ColumnType;
    using trace::Role;
    samples_ = nullptr;
    if (!schema_) return;
    trace::Table table{
        .columns = {{"", stack, Role::key},
                    {.role = Role::key, .measure = "thread"},
                    {.type = count, .role = Role::sum, .measure = "samples"},
                    {.type = schema_->fields[trace::kSampleWeight].is_duration ? duration : count,
                     .role = Role::sum,
                     .measure =
                         schema_->name.empty() || schema_->name == "samples" ? "events" : schema_->name}},
        .stacks = stacks_,
        .is_sampled = true};
    for (const auto& [key, sum] : sums_)
      table.rows.push_back({{key.first, key.second, sum.samples, sum.weight}});
    add_table(tables, std::move(table));
    if (!uses.lines || sums_.empty()) return;
    samples_ = tables.back();
    std::optional<trace::Table> busy;
    if (is_wall()) busy = wall_.add_tables(tables, *samples_);
    add_hotspot_tables(tables, samples_);
    if (busy) samples_ = std::make_shared<const trace::Table>(std::move(*busy));
  }

  bool append_event(const outputs::EventOutput& /*output*/, const analysis::Occurrence& it) override {
    return it.schema.kind == trace::SchemaKind::sample;
  }

  void append_tables(std::string& out, const trace::TableList& tables) const override {
    if (samples_ && is_wall()) append_wall_text(out, tables, *this);
    if (samples_ && !is_wall()) append_profile_text(out, tables, samples_, *this);
    if (samples_ && !samples_->rows.empty()) append_call_tree(out, samples_);
    for (const trace::Table* counters : tables_named(tables, "counter")) append_counter_text(out, *counters);
  }

  void append_closing(std::string& out, const trace::TableList& tables) const override {
    for (const trace::Table* table : tables_named(tables, "samples")) {
      for (const trace::Row& row : table->rows) append_sampling_text(out, row);
    }
  }

 private:
  struct Sum {
    uint64_t samples = 0;
    uint64_t weight = 0;
  };

  [[nodiscard]] bool is_wall() const { return schema_->name == kWallEvent; }

  [[nodiscard]] analysis::SlotValue field_of(ByteView record, trace::SampleField index) const {
    return analysis::read_slot(schema_->fields[index].slot, record);
  }

  [[nodiscard]] uint64_t samples_in(ByteView record) const {
    if (!is_wall() || schema_->fields.size() == trace::kSampleFieldCount) return 1;
    return read_at<uint32_t>(field_of(record, trace::kSampleFieldCount).bytes, 0).value_or(1);
  }

  void add(const trace::Events& events, analysis::SymbolNames& symbols) {
    trace::for_each_record(events.records, [&](const trace::RecordFrame& frame, ByteView record) {
      if (frame.schema == schema_->id)
        add(events.tid, events.space, record,
            {samples_in(record),
             read_at<uint64_t>(field_of(record, trace::kSampleWeight).bytes, 0).value_or(0)},
            symbols);
    });
  }

  void add(int32_t tid, trace::AddressSpaceId space, ByteView record, Sum more,
           analysis::SymbolNames& symbols) {
    if (more.samples == 0) return;
    const std::string_view thread = as_text(field_of(record, trace::kSampleThread).bytes);
    const trace::StackId stack = symbols.intern(space, field_of(record, trace::kSampleStack),
                                                analysis::SymbolNames::Identity::address);
    const std::string name(thread.substr(0, thread.find('\0')));
    if (is_wall()) wall_.add(tid, name, stack, more.samples, more.weight);
    Sum& sum = sums_[{stack, name}];
    sum.samples += more.samples;
    sum.weight += more.weight;
  }

  std::optional<trace::Schema> schema_;
  std::shared_ptr<const trace::Stacks> stacks_;
  std::map<std::pair<trace::StackId, std::string>, Sum> sums_;  // by stack and thread name
  std::shared_ptr<const trace::Table> samples_;                 // as last derived for the call tree
  WallTimes wall_;
  bool has_totals_ = false;
  bool has_other_records_ = false;  // from what `weft ctl` has added
};

}  // namespace

std::unique_ptr<outputs::View> make_view() { return std::make_unique<ProfileView>(); }

}  // namespace weft::profiling

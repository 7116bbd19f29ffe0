#include "outputs/profile_lines.h"

namespace weft::outputs {

bool ProfileLines::take(const trace::Item& item) {
  if (const auto* it = std::get_if<trace::Schema>(&item);
      it != nullptr && it->kind == trace::SchemaKind::sample)
    feeder_ = analysis::make_sample_feeder();
  if (!feeder_) return false;
  const auto* symbol = std::get_if<trace::Symbol>(&item);
  if (symbol != nullptr) builder_.name(*symbol);
  feeder_->take(item, builder_);
  if (const auto* schema = std::get_if<trace::Schema>(&item)) {
    if (schema->kind == trace::SchemaKind::sample) sample_schema_ = schema->id;
    has_other_records_ |= schema->kind != trace::SchemaKind::sample;
  }
  if (const auto* table = std::get_if<trace::Aggregate>(&item))
    return table->aggregation.schema == sample_schema_;
  return !has_other_records_ && (symbol != nullptr || std::holds_alternative<trace::Events>(item));
}

void ProfileLines::append_totals(std::string& out) {
  if (builder_.profile().stacks.empty()) return;
  (format_ == Format::json ? append_profile_json : append_profile_text)(out, builder_.profile());
}

}  // namespace weft::outputs

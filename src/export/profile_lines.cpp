#include "export/profile_lines.h"

namespace weft::exporting {

bool ProfileLines::take(const trace::Item& item) {
  if (const auto* run = std::get_if<trace::Run>(&item); run != nullptr && run->subcommand == "profile")
    feeder_ = analysis::make_sample_feeder();
  if (!feeder_) return false;
  const auto* symbol = std::get_if<trace::Symbol>(&item);
  if (symbol != nullptr) builder_.name(*symbol);
  feeder_->take(item, builder_);
  if (const auto* schema = std::get_if<trace::Schema>(&item))
    has_marks_ |= schema->kind == trace::SchemaKind::mark;
  return symbol != nullptr || (std::holds_alternative<trace::Events>(item) && !has_marks_) ||
         std::holds_alternative<trace::Aggregate>(item);
}

void ProfileLines::append_totals(std::string& out) {
  if (builder_.profile().stacks.empty()) return;
  (format_ == Format::json ? append_profile_json : append_profile_text)(out, builder_.profile());
}

}  // namespace weft::exporting

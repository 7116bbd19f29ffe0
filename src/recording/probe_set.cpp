#include "recording/probe_set.h"

#include <algorithm>

namespace weft::recording {

Result<std::vector<lang::CompiledSite>> ProbeSet::compile(uint32_t id,
                                                          std::span<const lang::SiteContext> sites) {
  lang::CompiledProbe compiled = WEFT_TRY(compiler_.compile(id, sites));
  for (trace::Schema& schema : compiled.new_schemas) {
    const bool is_of_keys =
        std::ranges::count(compiled.new_aggregations, schema.id, &trace::Aggregation::schema) != 0;
    std::vector<trace::AddressField> address_fields = trace::address_fields(schema);
    define(SchemaDefinition{std::move(schema), std::move(address_fields), is_of_keys});
  }
  for (const lang::CompiledSite& site : compiled.sites) {
    WEFT_TRY(reserve_tables(site.program));
    for (const ir::MapShape& shape : site.program.maps) define_map(shape);
    for (const ir::MapShape& shape : site.on_entry ? site.on_entry->maps : std::vector<ir::MapShape>())
      define_map(shape);
  }
  return std::move(compiled.sites);
}

uint32_t ProbeSet::define_schema(trace::Schema schema) {
  const uint32_t id = schema.id = compiler_.reserve_schema();
  std::vector<trace::AddressField> address_fields = trace::address_fields(schema);
  collector_.define(SchemaDefinition{std::move(schema), std::move(address_fields)});
  return id;
}

Result<void> ProbeSet::reserve_tables(const ir::Program& program) {
  for (const trace::Aggregation& aggregation : program.aggregations) {
    if (tables_.find(aggregation.schema) != nullptr) continue;
    const bool keyed =
        std::ranges::find(program.records, aggregation.schema, &ir::RecordShape::schema)->has_fields;
    if (!reserve_table(tables_, aggregation, keyed)) return error("recording.too_many_aggregations");
    tables_of_probe_.emplace(aggregation.probe, aggregation.schema);
    define(Collector::TableDefinition{aggregation, keyed});
  }
  return {};
}

void ProbeSet::define_map(const ir::MapShape& shape) {
  if (maps_.try_emplace(shape.id, !shape.local).second) define(shape);
}

bool ProbeSet::has_shared_maps() const {
  return std::ranges::any_of(maps_, [](const auto& map) { return map.second; });
}

void ProbeSet::define(Collector::Definition definition) {
  if (trial_) return trial_->definitions.push_back(std::move(definition));
  collector_.define(std::move(definition));
}

patch::Entry ProbeSet::entry_of(uint32_t id) const {
  const auto found = entries_of_added_.find(id);
  return found != entries_of_added_.end() ? found->second : default_entry_;
}

Result<uint32_t> ProbeSet::start_trial(lang::Probe probe, patch::Entry entry) {
  const auto same = std::ranges::find_if(
      probes_, [&](const lang::Probe& known) { return known.body == nullptr && known.text == probe.text; });
  const auto id = static_cast<uint32_t>(same - probes_.begin() + 1);
  const lang::Compiler::Checkpoint checkpoint = compiler_.checkpoint();
  WEFT_TRY(compiler_.add_probe(id, probe));
  entries_of_added_[id] = entry;
  trial_ = {id, checkpoint, tables_, maps_, coverage_.exchange(id, {})};
  if (same != probes_.end()) {
    *same = std::move(probe);
  } else {
    define(trace::Probe{id, probe.location.text, probe.text});
    probes_.push_back(std::move(probe));
  }
  return id;
}

void ProbeSet::confirm_trial() {
  if (!trial_) return;
  for (Collector::Definition& definition : trial_->definitions) collector_.define(std::move(definition));
  trial_.reset();
}

bool ProbeSet::withdraw_trial() {
  if (!trial_) return false;
  deactivate(trial_->probe);
  probes_.resize(trial_->compiler.probes);
  compiler_.roll_back_to(trial_->compiler);
  tables_ = std::move(trial_->tables);
  maps_ = std::move(trial_->maps);
  tables_of_probe_.erase(trial_->probe);
  coverage_.exchange(trial_->probe, std::move(trial_->coverage));
  trial_.reset();
  return true;
}

void ProbeSet::deactivate(uint32_t id) {
  probes_[id - 1].body = nullptr;
  probes_[id - 1].needs = {};
  compiler_.forget_probe(id);
}

void ProbeSet::release_tables(uint32_t id) {
  while (const auto table = tables_of_probe_.extract(id)) {
    tables_.release(table.mapped());
    collector_.release_table(table.mapped());
  }
}

}  // namespace weft::recording

#include "lang/schema_table.h"

#include "base/bytes.h"
#include "lang/conversions.h"

namespace weft::lang {
namespace {

template <typename... Numbers>
void describe(std::string& description, Numbers... numbers) {
  (description.append(as_text(bytes_of(numbers))), ...);
}

void describe_text(std::string& description, std::string_view text) {
  describe(description, static_cast<uint32_t>(text.size()));
  description += text;
}

void describe_slot(std::string& description, const trace::Slot& slot) {
  describe(description, slot.encoding, slot.offset, slot.size, slot.status_offset.value_or(0), slot.status);
}

void describe_scene(std::string& description, const trace::Scene& scene) {
  describe(description, scene.site.value, scene.executable.bias, scene.module.bias, scene.origins.size());
  describe_text(description, scene.executable.path);
  describe_text(description, scene.module.path);
  for (const trace::Origin& origin : scene.origins) {
    describe(description, origin.kind, origin.number);
    describe_slot(description, origin.slot);
    describe_slot(description, origin.base.value_or(trace::Slot()));
  }
}

}  // namespace

uint32_t SchemaTable::type_number(const trace::TypeRef& type) {
  if (!type) return 0;
  const bool is_large = !type->members.empty() || !type->enumerators.empty();
  if (const auto known = large_types_.find(type); known != large_types_.end()) return known->second;
  std::string description;
  describe_text(description, type->name);
  describe(description, type->kind, type->size, type->is_signed, type->is_incomplete, type->text, type->style,
           type->count, type_number(type->element), type->members.size());
  for (const trace::Member& member : type->members) {
    describe_text(description, member.name);
    describe(description, type_number(member.type), member.bit_offset, member.bit_size, member.is_base,
             member.virtual_base_slot);
  }
  for (const trace::Enumerator& enumerator : type->enumerators) {
    describe_text(description, enumerator.name);
    describe(description, enumerator.value);
  }
  const uint32_t number = types_.try_emplace(std::move(description), types_.size() + 1).first->second;
  if (is_large) large_types_.emplace(type, number);
  return number;
}

uint32_t SchemaTable::find_or_add(std::string identity, trace::Schema schema, const RecordPlan& plan) {
  for (const trace::Field& field : plan.fields) {
    describe_text(identity, field.name);
    describe_slot(identity, field.slot);
    describe(identity, type_number(field.type), field.is_duration, field.inner_strings.size(),
             field.optimised_out.size());
    for (const trace::InnerString& inner : field.inner_strings) {
      describe(identity, inner.value_offset);
      describe_slot(identity, inner.slot);
    }
    for (const trace::BitRange& range : field.optimised_out) describe(identity, range.offset, range.size);
  }
  if (plan.scene) describe_scene(identity, *plan.scene);
  const auto [entry, is_new] = schemas_.try_emplace(std::move(identity), schemas_.size() + 1);
  if (is_new) {
    schema.id = entry->second;
    schema.fixed_size = static_cast<uint16_t>(plan.fixed_size);
    schema.fields = plan.fields;
    schema.scene = plan.scene;
    new_schemas_.push_back(std::move(schema));
  }
  return entry->second;
}

uint32_t SchemaTable::event_schema(uint32_t probe, const std::string& function, const RecordPlan& plan) {
  std::string identity = "event";
  describe(identity, probe);
  describe_text(identity, function);
  return find_or_add(std::move(identity), {.probe = probe, .function = function}, plan);
}

uint32_t SchemaTable::labelled_schema(trace::Schema label, const RecordPlan& plan) {
  std::string identity = "labelled";
  describe(identity, label.probe, label.kind, label.line, label.format.has_value(), label.ends);
  for (const std::string& text : {label.function, label.name, label.file, label.format.value_or("")})
    describe_text(identity, text);
  return find_or_add(std::move(identity), std::move(label), plan);
}

trace::Aggregation SchemaTable::aggregation(trace::Aggregation aggregation, const RecordPlan& keys) {
  std::string identity = "table";
  describe(identity, aggregation.probe, aggregation.action, aggregation.number, aggregation.is_duration);
  const size_t known = schemas_.size();
  aggregation.schema = find_or_add(std::move(identity), {.probe = aggregation.probe}, keys);
  if (schemas_.size() > known) new_aggregations_.push_back(aggregation);
  return aggregation;
}

uint32_t SchemaTable::reserve() {
  const auto id = static_cast<uint32_t>(schemas_.size() + 1);
  schemas_.emplace("reserved " + std::to_string(id), id);
  return id;
}

void SchemaTable::commit(CompiledProbe& compiled) {
  compiled.new_schemas = std::exchange(new_schemas_, {});
  compiled.new_aggregations = std::exchange(new_aggregations_, {});
  large_types_.clear();
}

void SchemaTable::roll_back() { keep_first(schemas_.size() - new_schemas_.size()); }

void SchemaTable::keep_first(size_t count) {
  std::erase_if(schemas_, [&](const auto& entry) { return entry.second > count; });
  CompiledProbe discarded;
  commit(discarded);
}

}  // namespace weft::lang

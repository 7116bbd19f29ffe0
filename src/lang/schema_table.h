// Numbers the schemas of a recording, so that sites whose records mean the same share one.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "lang/compiler.h"
#include "lang/record_plan.h"

namespace weft::lang {

class SchemaTable {
 public:
  uint32_t event_schema(uint32_t probe, const std::string& function, const RecordPlan& plan);
  // `label` has all but the id and the layout.
  uint32_t labelled_schema(trace::Schema label, const RecordPlan& plan);
  // Gives `aggregation` its schema.
  trace::Aggregation aggregation(trace::Aggregation aggregation, const RecordPlan& keys);

  // Between batches.
  uint32_t reserve();

  // Each ends a batch: what is new since the last one is handed over, or forgotten.
  void commit(CompiledProbe& compiled);
  void roll_back();

  [[nodiscard]] size_t size() const { return schemas_.size(); }
  void keep_first(size_t count);

 private:
  uint32_t find_or_add(std::string identity, trace::Schema schema, const RecordPlan& plan);
  uint32_t type_number(const trace::TypeRef& type);

  // The keys are descriptions that are equal exactly when what they describe is.
  std::unordered_map<std::string, uint32_t> schemas_;
  std::unordered_map<std::string, uint32_t> types_;
  std::unordered_map<trace::TypeRef, uint32_t> large_types_;  // a cache for one batch
  std::vector<trace::Schema> new_schemas_;
  std::vector<trace::Aggregation> new_aggregations_;
};

}  // namespace weft::lang

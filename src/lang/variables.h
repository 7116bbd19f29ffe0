// The variables, maps and spans of a recording: their numbers, and what they hold.
#pragma once

#include <map>

#include "lang/map_writer.h"
#include "lang/syntax.h"

namespace weft::lang {

struct Variable {
  uint32_t number = 0;
  Realm realm = Realm::process;
  size_t key_count = 0;
  bool is_span = false;
  std::optional<uint32_t> local;  // of a span by thread
  // Each is fixed at the first site that tells.
  std::optional<ir::Datum> holds;
  std::vector<ir::Datum> keys;
  std::string name;

  // Otherwise it is one word.
  [[nodiscard]] bool is_in_map() const { return key_count != 0 || is_span || holds == ir::Datum::text; }
  [[nodiscard]] ir::MapShape shape() const;
};

class Variables {
 public:
  Variables(uint32_t first_number, uint32_t count) : first_number_(first_number), count_(count) {}

  // Numbers those that the probe sets, and its spans.
  Result<void> define(const ProbeBody& body);
  // Whether all that it reads are defined, and used as what they are.
  [[nodiscard]] Result<void> check_uses(const ProbeBody& body) const;

  // Null if no probe sets it.
  Variable* find(std::string_view name);
  Variable& span(std::string_view name) { return spans_.find(name)->second; }

 private:
  using ByName = std::map<std::string, Variable, std::less<>>;

  Result<void> define(const ProbeBody& body, const Action& action);
  [[nodiscard]] Result<void> check_read(const ProbeBody& body, const Expression& name,
                                        size_t key_count) const;

  uint32_t first_number_;
  uint32_t count_;
  uint32_t locals_ = 0;
  ByName variables_;
  ByName spans_;
};

// A `char *` is an address unless it comes from str(), and so is an array unless `takes_arrays`.
Result<MapOperand> map_operand_of(const Value& value, bool takes_arrays);
// The first use fixes what the variable's keys are, and the first `set` what it holds.
Result<MapOperand> as_key_of(Variable& variable, size_t index, MapOperand key);
Result<MapOperand> as_value_of(Variable& variable, MapOperand value);
Value held_value(ir::Datum datum, const NodeRef& bits);

}  // namespace weft::lang

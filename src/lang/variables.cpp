#include "lang/variables.h"

#include "base/names.h"
#include "lang/builtin_names.h"
#include "lang/text_writer.h"

namespace weft::lang {
namespace {

using ir::Datum;

// eBPF hashes all the room that a key has.
constexpr uint32_t kLongestKeyTextInKernel = 256;

std::string_view kind_of(Datum datum) {
  return datum == Datum::text ? "a string" : datum == Datum::floating ? "a float" : "an integer";
}

Result<void> check_form(const Variable& variable, Realm realm, size_t key_count) {
  const std::string name = (variable.is_span ? "" : "$") + variable.name;
  if (variable.realm != realm) {
    return variable.realm == Realm::watch || realm == Realm::watch
               ? error("probe.shared_with_watch", {{"variable", name}})
               : error("kernel.variable_shared", {{"variable", name}});
  }
  if (variable.key_count == key_count) return {};
  return error("probe.wrong_key_count",
               {{"variable", name}, {"expected", variable.key_count}, {"given", key_count}});
}

NodeRef as_double(const MapOperand& integer) {
  const bool is_unsigned = integer.datum == Datum::unsigned_integer || integer.datum == Datum::pointer;
  return convert({is_unsigned ? unsigned_long_type() : long_type(), integer.number()}, double_type()).node;
}

}  // namespace

ir::MapShape Variable::shape() const {
  ir::MapShape map{number, name, keys, holds.value_or(Datum::signed_integer)};
  const auto texts = static_cast<uint32_t>(std::ranges::count(keys, Datum::text));
  map.longest_key_text = std::min(realm == Realm::kernel ? kLongestKeyTextInKernel : kMaxHeldText,
                                  static_cast<uint32_t>(round_down(kMaxKeyTexts / std::max(texts, 1U), 8)));
  map.is_span = is_span;
  map.is_by_thread = is_span && key_count == 0;
  if (map.is_by_thread) map.keys = {Datum::signed_integer};
  map.local = local;
  return map;
}

Result<void> Variables::define(const ProbeBody& body, const Action& action) {
  const bool is_span = action.kind != Action::Kind::set;
  const auto defined = static_cast<uint32_t>(variables_.size() + spans_.size());
  const auto [entry, is_new] = (is_span ? spans_ : variables_).try_emplace(action.name);
  if (!is_new) return check_form(entry->second, body.realm, action.list.size());
  if (defined == count_) return error("probe.too_many_variables", {{"limit", count_}});
  entry->second = {first_number_ + defined, body.realm, action.list.size(), is_span};
  entry->second.name = action.name;
  if (is_span && action.list.empty() && body.realm == Realm::process && locals_ < ir::kSpanLocals)
    entry->second.local = locals_++;
  return {};
}

Result<void> Variables::define(const ProbeBody& body) {
  using Kind = Action::Kind;
  for (const Action& action : body.actions) {
    if (action.kind != Kind::set && action.kind != Kind::begin && action.kind != Kind::end) continue;
    if (const Result<void> defined = define(body, action); !defined)
      return body.source.blame(action.target, defined.error());
  }
  return {};
}

Result<void> Variables::check_read(const ProbeBody& body, const Expression& name, size_t key_count) const {
  if (const auto found = variables_.find(name.text); found != variables_.end())
    return check_form(found->second, body.realm, key_count);
  if (key_count <= 1 && (find_builtin(name.text) || is_fallback_name(name.text, body.realm))) return {};
  NearestNames nearest("$" + name.text);
  for (const auto& [known, variable] : variables_) nearest.consider("$" + known);
  for (const std::string& known : builtin_names()) nearest.consider("$" + known);
  return error("probe.variable_never_set", {{"nearest", nearest.names()}});
}

Result<void> Variables::check_uses(const ProbeBody& body) const {
  Result<void> outcome;
  const auto check = [&](const Expression& name, size_t key_count) {
    if (const Result<void> read = check_read(body, name, key_count); !read && outcome)
      outcome = body.source.blame(name.focus, read.error());
  };
  const Expression* subscripted = nullptr;
  body.for_each_expression([&](const Expression& it) {
    if (it.kind == Expression::Kind::dollar && &it != subscripted) check(it, 0);
    if (it.kind != Expression::Kind::index || it.operands[0].kind != Expression::Kind::dollar) return;
    // In C, `$n[p]` is `p[$n]`.
    const auto found = variables_.find(it.operands[0].text);
    if (found != variables_.end() && found->second.key_count == 0 && it.operands.size() == 2) return;
    subscripted = it.operands.data();
    check(*subscripted, it.operands.size() - 1);
  });
  for (const Action& action : body.actions) {
    if (action.kind != Action::Kind::remove || !outcome) continue;
    if (!variables_.contains(action.name))
      return body.source.blame(action.target, error("probe.variable_never_set"));
    check({.focus = action.target, .text = action.name}, action.list.size());
  }
  return outcome;
}

Variable* Variables::find(std::string_view name) {
  const auto found = variables_.find(name);
  return found != variables_.end() ? &found->second : nullptr;
}

Result<MapOperand> map_operand_of(const Value& value, bool takes_arrays) {
  const trace::Type& type = *value.type;
  const bool may_be_text = value.is_str || value.literal || type.kind == trace::TypeKind::structure ||
                           (type.kind == trace::TypeKind::array && (takes_arrays || !address_of(value)));
  if (std::optional<Text> text = may_be_text ? text_in_memory(value) : std::nullopt)
    return MapOperand{Datum::text, std::move(*text)};
  const Scalar number = WEFT_TRY(to_scalar(value));
  if (number.is_floating()) return MapOperand{Datum::floating, {convert(number, double_type()).node}};
  const bool is_unsigned = number.width() == 8 && !number.type->is_signed;
  return MapOperand{number.is_pointer() ? Datum::pointer
                    : value.is_duration ? Datum::duration
                    : is_unsigned       ? Datum::unsigned_integer
                                        : Datum::signed_integer,
                    {convert(number, long_type()).node}};
}

Result<MapOperand> as_key_of(Variable& variable, size_t index, MapOperand key) {
  if (index == variable.keys.size()) variable.keys.push_back(key.datum);
  if (kind_of(variable.keys[index]) != kind_of(key.datum)) {
    return error("probe.wrong_key_type", {{"variable", (variable.is_span ? "" : "$") + variable.name},
                                          {"expected", kind_of(variable.keys[index])},
                                          {"given", kind_of(key.datum)}});
  }
  if (key.datum == Datum::floating)
    key.text.address = read_scalar(WEFT_TRY(as_key(computed_value(double_type(), key.number()))));
  return key;
}

Result<MapOperand> as_value_of(Variable& variable, MapOperand value) {
  const bool is_plain = variable.key_count == 0;
  if (!variable.holds)
    variable.holds = is_plain && value.datum < Datum::floating ? Datum::signed_integer : value.datum;
  const Datum holds = *variable.holds;
  if (kind_of(holds) == kind_of(value.datum)) return value;
  if (holds == Datum::floating && value.datum != Datum::text) return MapOperand{holds, {as_double(value)}};
  if (is_plain && holds != Datum::text && value.datum == Datum::floating)
    return MapOperand{holds, {convert({double_type(), value.number()}, long_type()).node}};
  return error("probe.wrong_value_type",
               {{"variable", variable.name}, {"expected", kind_of(holds)}, {"given", kind_of(value.datum)}});
}

Value held_value(Datum datum, const NodeRef& bits) {
  if (datum == Datum::text) return buffered_text(bits);
  Value value = computed_value(datum == Datum::floating           ? double_type()
                               : datum == Datum::unsigned_integer ? unsigned_long_type()
                                                                  : long_type(),
                               bits);
  value.is_duration = datum == Datum::duration;
  return value;
}

}  // namespace weft::lang

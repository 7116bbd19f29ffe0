#include "lang/state_actions.h"

#include "lang/assignment.h"
#include "lang/limits.h"

namespace weft::lang {
namespace {

using ir::Datum;
using ir::Op;
using trace::SpanTally;

Result<MapOperand> value_to_set(const Action& action, Binder& binder, Variable& variable) {
  return binder.bound(*action.value, [&](const Value& value) -> Result<MapOperand> {
    const bool is_increment = action.sign != "=";
    MapOperand operand = WEFT_TRY(map_operand_of(value, variable.key_count != 0));
    if (is_increment && operand.datum == Datum::text) return error("probe.string_is_no_number");
    if (is_increment && operand.datum == Datum::pointer) {
      return error("probe.bad_operands",
                   {{"operator", action.sign}, {"left", "long"}, {"right", value.type->name}});
    }
    return as_value_of(variable, std::move(operand));
  });
}

NodeRef changed_by(const Action& action, const NodeRef& old, const MapOperand& amount) {
  const bool adds = action.sign == "+=";
  return amount.datum == Datum::floating
             ? node::floating(adds ? Op::float_add : Op::float_subtract, 8, old, amount.number())
             : node::binary(adds ? Op::add : Op::subtract, old, amount.number());
}

// See ir::kSpanTimeShift.
NodeRef span_epoch() {
  const NodeRef doubled = node::binary(Op::shift_left, node::builtin(ir::Builtin::pauses), 1);
  return node::binary(Op::bit_and, node::binary(Op::bit_or, doubled, 1), ir::kSpanEpochMask);
}

NodeRef span_word() {
  const NodeRef now = node::binary(Op::shift_left, node::builtin(ir::Builtin::steady_ns), ir::kSpanTimeShift);
  return node::binary(Op::bit_or, now, span_epoch());
}

// One from before a pause may have ended in it.
NodeRef is_open(const NodeRef& word) {
  return node::compare(ir::Condition::equal, node::binary(Op::bit_and, word, ir::kSpanEpochMask),
                       span_epoch());
}

}  // namespace

std::optional<MapEntry> StateActions::entry_of(const Action& action, Variable& variable,
                                               ir::Label if_failed) {
  const Result<MapEntry> entry = binder_.bind_entry(variable, action.list);
  if (binder_.noted(action.target, entry)) return *entry;
  builder_.jump(if_failed);
  return std::nullopt;
}

void StateActions::set(const Action& action, ir::Label if_failed) {
  Variable& variable = *context_.variables.find(action.name);
  Binder::Target target{&variable, body_.source.spelling(action.target)};
  const bool was_typed = variable.holds.has_value();
  binder_.read_target_as(&target);
  Result<MapOperand> value = value_to_set(action, binder_, variable);
  // It may read itself, and now its type is known.
  if (value && !was_typed) value = value_to_set(action, binder_, variable);
  binder_.read_target_as(nullptr);
  if (!binder_.noted(action.value->span, value)) return builder_.jump(if_failed);

  const bool is_increment = action.sign != "=";
  if (!variable.is_in_map()) {
    const NodeRef old = node::read({.op = Op::get_variable, .index = variable.number});
    return emit_assignment(builder_, variable.number,
                           is_increment ? changed_by(action, old, *value) : value->number(), if_failed);
  }
  const std::optional<MapEntry> entry = entry_of(action, variable, if_failed);
  if (!entry) return;
  MapWriter writer(builder_, *entry, if_failed);
  if (target.is_read || (is_increment && value->datum == Datum::floating)) {
    writer.update(is_increment ? changed_by(action, target.old, *value) : value->number(), target.is_there,
                  target.old);
  } else if (is_increment) {
    writer.add(changed_by(action, node::constant(0), *value));
  } else {
    writer.set(*value);
  }
}

void StateActions::remove(const Action& action, ir::Label if_failed) {
  Variable& variable = *context_.variables.find(action.name);
  if (!variable.holds) variable.holds = Datum::signed_integer;
  if (const std::optional<MapEntry> entry = entry_of(action, variable, if_failed))
    MapWriter(builder_, *entry, if_failed).take();
}

NodeRef StateActions::exchange_span(const MapEntry& entry, const NodeRef& word, ir::Label if_failed) {
  if (const std::optional<uint32_t> local = entry.map.local) {
    builder_.declare(entry.map);
    const ir::Operand fresh = builder_.evaluate(word, if_failed);
    const ir::Operand old = builder_.emit_with_result({.op = Op::get_local, .index = *local});
    builder_.emit({.op = Op::set_local, .a = fresh, .index = *local});
    return builder_.hold(old);
  }
  MapWriter writer(builder_, entry, if_failed);
  return builder_.hold(word->is_constant(0) ? writer.take() : writer.set({.text = {word}}));
}

void StateActions::tally(const Action& action, SpanTally what) {
  const auto place =
      static_cast<size_t>(&action - body_.actions.data()) + kMaxActions * static_cast<size_t>(what);
  const RecordPlan no_keys = *plan_record({});
  const trace::Aggregation aggregation = context_.schemas.aggregation({.probe = context_.probe,
                                                                       .action = static_cast<uint32_t>(place),
                                                                       .expression = action.name,
                                                                       .tally = what},
                                                                      no_keys);
  builder_.declare(aggregation);
  builder_.fill(no_keys, aggregation.schema);
  builder_.emit({.op = Op::aggregate, .index = aggregation.schema});
}

void StateActions::begin(const Action& action, ir::Label if_failed) {
  const std::optional<MapEntry> entry = entry_of(action, context_.variables.span(action.name), if_failed);
  if (!entry) return;
  const NodeRef old = exchange_span(*entry, span_word(), if_failed);
  const ir::Label done = builder_.new_label();
  builder_.branch_unless(node::both(old, is_open(old)), done, done);
  tally(action, SpanTally::abandoned);
  builder_.define(done);
}

Value StateActions::end(const Action& action) {
  const ir::Operand length =
      builder_.emit_with_result({.op = Op::move, .a = ir::Operand::constant(UINT64_MAX)});
  const ir::Label failed = builder_.new_label();
  const ir::Label done = builder_.new_label();
  if (const std::optional<MapEntry> entry = entry_of(action, context_.variables.span(action.name), failed)) {
    const NodeRef old = exchange_span(*entry, node::constant(0), failed);
    const ir::Label has_no_begin = builder_.new_label();
    builder_.branch_unless(is_open(old), has_no_begin, failed);
    const NodeRef elapsed = node::binary(Op::shift_right_signed, node::binary(Op::subtract, span_word(), old),
                                         ir::kSpanTimeShift);
    // Another core's counter may be a little ahead.
    const NodeRef is_positive =
        node::binary(Op::bit_xor, node::binary(Op::shift_right_signed, elapsed, 63), UINT64_MAX);
    builder_.emit({.op = Op::move,
                   .result = static_cast<ir::Temp>(length.value),
                   .a = builder_.evaluate(node::binary(Op::bit_and, elapsed, is_positive), failed)});
    tally(action, SpanTally::ended);
    builder_.jump(done);
    builder_.define(has_no_begin);
    tally(action, SpanTally::without_begin);
    builder_.jump(done);
  }
  builder_.define(failed);
  builder_.emit({.op = Op::count_fault});
  builder_.define(done);
  const NodeRef nanoseconds = builder_.hold(length);
  const NodeRef has_begun = node::compare(ir::Condition::not_equal, nanoseconds, node::constant(UINT64_MAX));
  Value duration =
      held_value(Datum::duration, node::only_if(has_begun, nanoseconds, trace::ValueStatus::entry_not_seen));
  binder_.set_duration(duration);
  return duration;
}

void find_variable_types(const ProbeBody& body, const SiteContext& place, Variables& variables,
                         bool may_guess) {
  const SiteNames names(place, body.at_return, false);
  Availability availability;
  CodeByFunction function_code;
  Binder binder(body.source, names, variables, availability, function_code);
  if (!may_guess) binder.refuse_to_guess();
  for (const Action& action : body.actions) {
    if (action.kind == Action::Kind::end) binder.set_duration(held_value(Datum::duration, node::cursor()));
    if (action.kind != Action::Kind::set) continue;
    Variable& variable = *variables.find(action.name);
    Binder::Target target{&variable, body.source.spelling(action.target)};
    binder.read_target_as(&target);
    std::ignore = binder.bind_entry(variable, action.list);
    if (!variable.holds) std::ignore = value_to_set(action, binder, variable);
  }
}

}  // namespace weft::lang

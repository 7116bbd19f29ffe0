#include "lang/site_compiler.h"

#include <algorithm>
#include <bit>
#include <set>

#include "lang/binder.h"
#include "lang/ir_builder.h"
#include "lang/quantiles.h"
#include "lang/scene_plan.h"
#include "lang/state_actions.h"
#include "symbols/tracepoint.h"

namespace weft::lang {
namespace {

using ir::Label;
using ir::Op;
using trace::AggregateKind;
using trace::NumberKind;
using trace::ValueStatus;
using TracepointKind = symbols::StaticTracepoint::Kind;

// `$args@entry` is `$args` wherever it is allowed.
std::optional<BuiltinName::Kind> builtin_in(const Expression& expression, bool at_return) {
  if (expression.kind == Expression::Kind::at_entry && at_return &&
      builtin_in(expression.operands[0], false) == BuiltinName::Kind::args)
    return BuiltinName::Kind::args;
  const auto builtin =
      expression.kind == Expression::Kind::dollar ? find_builtin(expression.text) : std::nullopt;
  return builtin ? std::optional(builtin->kind) : std::nullopt;
}

Value missing_value(const Error& reason) {
  const bool is_unknown = is_unknown_name(reason) || reason.name == "probe.no_such_member";
  return computed_value(trace::void_type(),
                        node::missing(is_unknown ? ValueStatus::not_in_scope : ValueStatus::unsupported));
}

// What a `char *` points to may be gone by the end of a span, and is not its key.
Result<Value> as_span_key(const Value& value) {
  const bool is_address = value.type->kind == trace::TypeKind::pointer && !value.is_str;
  return as_collected(is_address ? computed_value(trace::pointer_to(trace::void_type()), read_scalar(value))
                                 : value);
}

class SiteCompiler {
 public:
  SiteCompiler(const ProbeBody& body, const SiteContext& place, const ProbeContext& context)
      : body_(body),
        place_(place),
        context_(context),
        names_(place, body.at_return, context.availability.is_explaining()),
        binder_(body.source, names_, context.variables, context.availability, context.function_code),
        builder_(context.probe, body.realm != Realm::kernel) {}

  Result<CompiledSite> compile() {
    const Label done = builder_.new_label();
    // The end of a span only completes the event of its begin.
    const bool ends_span = is_tracepoint(TracepointKind::span_end);
    const bool records = body_.actions.empty() || body_.has(Action::Kind::collect);
    if (const symbols::TermRef selector = place_.scope != nullptr ? place_.scope->selector() : nullptr)
      builder_.branch_unless(node_of_term(selector, {}), done, done);
    if (body_.condition && (records || !ends_span))
      builder_.branch_unless(truth_of(number_of(*body_.condition, true).scalar), done, fault_at_end_);
    if (!ends_span) WEFT_TRY(actions());
    if (ends_span && records) WEFT_TRY(event({0, body_.start}));
    builder_.jump(done);
    builder_.define(fault_at_end_);
    builder_.emit({.op = Op::count_fault});
    builder_.define(done);
    std::optional<ir::Program> on_entry = builder_.entry_program();
    return CompiledSite{builder_.finish(), std::move(on_entry)};
  }

 private:
  struct Amount {
    Scalar scalar;
    bool is_duration = false;
  };

  // A condition may ask whether a string's pointer is null. Nobody who keeps a string means its address.
  Amount number_of(const Expression& expression, bool is_condition = false) {
    const Result<Amount> amount = binder_.bound(expression, [&](const Value& value) -> Result<Amount> {
      if (!is_condition && (value.is_str || value.literal || value.is_buffered))
        return error("probe.string_is_no_number");
      Scalar scalar = WEFT_TRY(to_scalar(value));
      return Amount{std::move(scalar), value.is_duration};
    });
    if (binder_.noted(expression.span, amount)) return *amount;
    return {{long_type(), node::missing(ValueStatus::not_in_scope)}};
  }

  [[nodiscard]] RecordItem stack_item(std::string name) const {
    return {std::move(name), computed_value(long_type(), names_.code_word()), true};
  }

  RecordItem item_of(const Expression& expression, Result<Value> (*prepare)(const Value&)) {
    std::string name = body_.source.spelling(expression.span);
    if (builtin_in(expression, false) == BuiltinName::Kind::stack) return stack_item(std::move(name));
    const Result<Value> value = binder_.bound(expression, prepare);
    return {std::move(name), binder_.noted(expression.span, value) ? *value : missing_value(value.error())};
  }

  // Of several variables with one name, the first hides the others.
  void add_group(const std::vector<NamedValue>& group) {
    std::set<std::string> names;
    for (const RecordItem& item : collected_) names.insert(item.name);
    for (const auto& [name, value] : group) {
      if (!names.insert(name).second) continue;
      const Result<Value> shown = as_collected(value);
      collected_.push_back({name, shown ? *shown : missing_value(shown.error())});
    }
  }

  void collect(const Expression& expression) {
    using Kind = BuiltinName::Kind;
    const std::optional<Kind> builtin = builtin_in(expression, body_.at_return);
    if (builtin != Kind::args && builtin != Kind::locals && builtin != Kind::regs)
      return collected_.push_back(item_of(expression, as_collected));
    Result<std::vector<NamedValue>> group = names_.group(*builtin);
    if (!group) group = body_.source.blame(expression.span, group.error());
    if (binder_.noted(expression.span, group)) add_group(*group);
  }

  Result<RecordPlan> plan(std::span<const RecordItem> items, Span span) {
    Result<RecordPlan> planned = plan_record(items);
    if (!planned) return body_.source.blame(span, planned.error());
    return planned;
  }

  [[nodiscard]] bool is_tracepoint(TracepointKind kind) const {
    return place_.site->tracepoint && place_.site->tracepoint->kind == kind;
  }

  [[nodiscard]] trace::Schema usdt_label() const {
    if (!place_.site->tracepoint)
      return {.probe = context_.probe, .function = place_.site->function, .name = place_.site->usdt_name};
    const symbols::StaticTracepoint& tracepoint = *place_.site->tracepoint;
    trace::Schema label{.probe = context_.probe,
                        .function = place_.site->function,
                        .name = tracepoint.name,
                        .file = tracepoint.file,
                        .line = tracepoint.line};
    if (tracepoint.kind == TracepointKind::span_begin) label.kind = trace::SchemaKind::span_begin;
    if (tracepoint.kind == TracepointKind::span_end) label.kind = trace::SchemaKind::span_end;
    if (body_.actions.empty()) label.format = tracepoint.format;
    return label;
  }

  Result<Value> span_word() const {
    const Value address = WEFT_TRY(names_.variable(trace::kSpanField));
    const NodeRef gaps =
        node::binary(Op::shift_left, node::builtin(ir::Builtin::event_gaps), trace::kSpanLossShift);
    return computed_value(address.type, node::binary(Op::bit_xor, read_scalar(address), gaps));
  }

  Result<void> event(Span span) {
    if (is_tracepoint(TracepointKind::span_begin) || is_tracepoint(TracepointKind::span_end))
      collected_.push_back({trace::kSpanField, WEFT_TRY(span_word())});
    RecordPlan record = WEFT_TRY(plan(collected_, span));
    if (place_.scene != nullptr) add_scene(record, collected_, place_, body_.at_return);
    write_event(record, place_.site->kind == symbols::CodeSite::Kind::usdt
                            ? context_.schemas.labelled_schema(usdt_label(), record)
                            : context_.schemas.event_schema(context_.probe, place_.site->function, record));
    return {};
  }

  void write_event(const RecordPlan& record, uint32_t schema) {
    const Label after = builder_.new_label();
    builder_.emit({.op = Op::begin_event, .label = after, .index = schema});
    builder_.fill(record, schema);
    builder_.emit({.op = Op::end_event});
    builder_.define(after);
  }

  Result<void> labelled_event(std::span<const RecordItem> items, trace::Schema label, Span span) {
    const RecordPlan record = WEFT_TRY(plan(items, span));
    label.probe = context_.probe;
    label.function = place_.site->function;
    write_event(record, context_.schemas.labelled_schema(std::move(label), record));
    return {};
  }

  Result<void> span_event(const Action& end, std::vector<RecordItem> items) {
    using Ends = trace::Schema::Ends;
    if (!has_collected_duration_) items.push_back({"$duration", duration_});
    return labelled_event(
        items, {.name = end.name, .ends = end.list.empty() ? Ends::span_of_thread : Ends::span_with_key},
        end.span);
  }

  // The event of a later `collect` stands for the span, unless another one ends before it.
  Result<void> end_action(size_t index) {
    const Action& action = body_.actions[index];
    duration_ = state_.end(action);
    has_collected_duration_ = false;
    const auto later = std::span(body_.actions).subspan(index + 1);
    const auto next_end = std::ranges::find(later, Action::Kind::end, &Action::kind);
    const bool is_collected =
        next_end == later.end() && std::ranges::count(later, Action::Kind::collect, &Action::kind) != 0;
    ended_ = is_collected ? &action : nullptr;
    if (is_collected || !body_.records_spans) return {};
    std::vector<RecordItem> keys;
    keys.reserve(action.list.size());
    for (const Expression& key : action.list) keys.push_back(item_of(key, as_span_key));
    return span_event(action, std::move(keys));
  }

  Result<void> print_action(const Action& action) {
    std::vector<RecordItem> items;
    items.reserve(action.list.size());
    for (const Expression& expression : action.list) items.push_back(item_of(expression, as_collected));
    return labelled_event(items, {.format = action.name}, action.span);
  }

  Result<void> default_event() {
    if (place_.watched_type) {
      collected_ = {{"$old", names_.fallback("old")}, {"$new", names_.fallback("new")}, stack_item("$stack")};
      return event({0, body_.start});
    }
    add_group(WEFT_TRY(names_.group(BuiltinName::Kind::args)));
    if (const std::optional<Value> result =
            body_.has_result && !body_.at_unwind ? names_.result() : std::nullopt)
      add_group({{"$retval", *result}});
    return event({0, body_.start});
  }

  // The event is written at the last `collect`. Earlier ones read the variables of `set` at their own place.
  Result<void> collect_action(size_t index) {
    const Action& action = body_.actions[index];
    binder_.take_variable_reads();
    binder_.take_has_read_map();
    for (const Expression& expression : action.list) {
      collect(expression);
      has_collected_duration_ |= builtin_in(expression, false) == BuiltinName::Kind::duration;
    }
    const auto later = std::span(body_.actions).subspan(index + 1);
    const auto last = std::ranges::find(later.rbegin(), later.rend(), Action::Kind::collect, &Action::kind);
    if (last == later.rend()) return ended_ != nullptr ? span_event(*ended_, collected_) : event(action.span);
    const auto changes_map = [](const Action& it) {
      return it.kind == Action::Kind::set || it.kind == Action::Kind::remove;
    };
    if (binder_.take_has_read_map() && std::any_of(last, later.rend(), changes_map))
      return body_.source.blame(last->span, error("probe.collects_apart"));
    for (const NodeRef& read : binder_.take_variable_reads()) builder_.pin(read);
    return {};
  }

  Result<void> aggregate_action(size_t index, Label if_failed) {
    const Action& action = body_.actions[index];
    trace::Aggregation aggregation{
        .probe = context_.probe, .action = static_cast<uint32_t>(index), .kind = action.aggregate};
    const NodeRef amount = action.value ? aggregated_value(*action.value, aggregation) : nullptr;
    std::vector<RecordItem> keys;
    keys.reserve(action.list.size());
    for (const Expression& key : action.list) keys.emplace_back(item_of(key, as_key)).is_key = true;
    const ir::Operand operand = amount ? builder_.evaluate(amount, if_failed) : ir::Operand{};
    ir::Instruction update{.op = Op::aggregate, .a = operand, .size = static_cast<uint32_t>(keys.size())};
    if (action.aggregate == AggregateKind::quantiles) {
      update.b = builder_.evaluate(quantile_bucket_of(builder_.hold(operand), aggregation.number), if_failed);
      const NodeRef group = node::binary(Op::shift_right_unsigned, builder_.hold(update.b), kQuantileBits);
      keys.push_back({"", computed_value(trace::integer_type(2, false), group), false, true});
    }
    const RecordPlan record = WEFT_TRY(plan(keys, action.span));
    if (amount && amount->is_missing()) return {};
    aggregation = context_.schemas.aggregation(std::move(aggregation), record);
    builder_.declare(aggregation);
    if (!keys.empty()) builder_.emit({.op = Op::begin_key, .index = aggregation.schema});
    builder_.fill(record, aggregation.schema);
    update.index = aggregation.schema;
    builder_.emit(update);
    return {};
  }

  NodeRef aggregated_value(const Expression& expression, trace::Aggregation& aggregation) {
    const Amount amount = number_of(expression);
    const Scalar& number = amount.scalar;
    aggregation.has_sum = aggregation.kind == AggregateKind::hist;
    aggregation.expression = body_.source.spelling(expression.span);
    aggregation.is_duration = amount.is_duration;
    if (number.is_floating()) {
      aggregation.number = NumberKind::floating;
      NodeRef bits = convert(number, double_type()).node;
      if (aggregation.kind != AggregateKind::quantiles) return bits;
      // A NaN has no rank.
      return node::only_if(node::compare(ir::Condition::float_equal, bits, bits), bits,
                           ValueStatus::out_of_range);
    }
    // A narrower unsigned number fits a long, and so shares a table with the signed ones of other sites.
    const bool is_unsigned = number.width() == 8 && !number.type->is_signed;
    aggregation.number = is_unsigned ? NumberKind::unsigned_integer : NumberKind::signed_integer;
    return number.node;
  }

  // After the other actions, so that the snapshot has what they collect.
  Result<void> snapshot() {
    RecordPlan record = WEFT_TRY(plan({}, {0, body_.start}));
    record.follows_event = body_.has(Action::Kind::collect);
    const trace::Schema mark{.probe = context_.probe,
                             .function = place_.site->function,
                             .kind = trace::SchemaKind::mark,
                             .name = "trigger",
                             .follows_event = record.follows_event};
    write_event(record, context_.schemas.labelled_schema(mark, record));
    builder_.emit({.op = Op::snapshot});
    return {};
  }

  Result<void> actions() {
    if (body_.actions.empty()) return default_event();
    for (size_t index = 0; index < body_.actions.size(); index++) WEFT_TRY(action(index));
    return body_.has(Action::Kind::snapshot) ? snapshot() : Result<void>();
  }

  Result<void> action(size_t index) {
    const Action& action = body_.actions[index];
    const bool is_last = index + 1 == body_.actions.size();
    const Label if_failed = is_last ? fault_at_end_ : builder_.new_label();
    switch (action.kind) {
      case Action::Kind::collect:
        WEFT_TRY(collect_action(index));
        break;
      case Action::Kind::aggregate:
        WEFT_TRY(aggregate_action(index, if_failed));
        break;
      case Action::Kind::set:
        state_.set(action, if_failed);
        break;
      case Action::Kind::remove:
        state_.remove(action, if_failed);
        break;
      case Action::Kind::begin:
        state_.begin(action, if_failed);
        break;
      case Action::Kind::end:
        WEFT_TRY(end_action(index));
        break;
      case Action::Kind::print:
        WEFT_TRY(print_action(action));
        break;
      case Action::Kind::stop:
        builder_.emit({.op = Op::stop});
        break;
      case Action::Kind::snapshot:
        break;
    }
    if (is_last) return {};
    const Label next = builder_.new_label();
    builder_.jump(next);
    builder_.define(if_failed);
    builder_.emit({.op = Op::count_fault});
    builder_.define(next);
    return {};
  }

  const ProbeBody& body_;
  const SiteContext& place_;
  const ProbeContext& context_;
  SiteNames names_;
  Binder binder_;
  IrBuilder builder_;
  Label fault_at_end_ = builder_.new_label();
  StateActions state_{body_, context_, binder_, builder_};
  std::vector<RecordItem> collected_;
  const Action* ended_ = nullptr;  // the `end` whose event is still to be written
  Value duration_;                 // of the last span that has ended
  bool has_collected_duration_ = false;
};

}  // namespace

Result<CompiledSite> compile_site(const ProbeBody& body, const SiteContext& place,
                                  const ProbeContext& context) {
  return SiteCompiler(body, place, context).compile();
}

}  // namespace weft::lang

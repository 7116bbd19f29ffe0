#include "lang/site_compiler.h"

#include <algorithm>
#include <bit>
#include <set>

#include "lang/assignment.h"
#include "lang/binder.h"
#include "lang/ir_builder.h"
#include "lang/scene_plan.h"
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

class SiteCompiler {
 public:
  SiteCompiler(const ProbeBody& body, const SiteContext& place, const ProbeContext& context)
      : body_(body),
        place_(place),
        context_(context),
        names_(place, body.at_return, context.availability.is_explaining()),
        binder_(body.source, names_, context.variables, context.availability, context.function_code),
        builder_(context.probe) {}

  Result<CompiledSite> compile() {
    const Label done = builder_.new_label();
    // The end of a span only completes the event of its begin.
    const bool ends_span = is_tracepoint(TracepointKind::span_end);
    const bool records = body_.actions.empty() || has_action(Action::Kind::collect);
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

  template <typename T>
  const Result<T>& noted(const Expression& expression, const Result<T>& result) {
    if (result)
      context_.availability.note_present({expression.span.begin});
    else
      context_.availability.note_absent({expression.span.begin}, result.error());
    return result;
  }

  // Binds the expression and passes its value through `use`.
  template <typename Use>
  auto bound(const Expression& expression, Use use) -> decltype(use(Value{})) {
    auto used = use(WEFT_TRY(binder_.bind(expression)));
    if (!used) return body_.source.blame(expression.span, used.error());
    return used;
  }

  // A condition may ask whether a string's pointer is null. Nobody who keeps a string means its address.
  Amount number_of(const Expression& expression, bool is_condition = false) {
    const Result<Amount> amount = bound(expression, [&](const Value& value) -> Result<Amount> {
      if (!is_condition && (value.is_str || value.literal)) return error("probe.string_is_no_number");
      Scalar scalar = WEFT_TRY(to_scalar(value));
      return Amount{std::move(scalar), value.is_duration};
    });
    if (noted(expression, amount)) return *amount;
    return {{long_type(), node::missing(ValueStatus::not_in_scope)}};
  }

  RecordItem item_of(const Expression& expression, Result<Value> (*prepare)(const Value&)) {
    std::string name = body_.source.spelling(expression.span);
    if (builtin_in(expression, false) == BuiltinName::Kind::stack) {
      const NodeRef site = node::constant(place_.scope->code_word(place_.address));
      return {std::move(name), computed_value(long_type(), site), true};
    }
    const Result<Value> value = bound(expression, prepare);
    return {std::move(name), noted(expression, value) ? *value : missing_value(value.error())};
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
    if (noted(expression, group)) add_group(*group);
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
    const uint32_t schema =
        place_.site->kind == symbols::CodeSite::Kind::usdt
            ? context_.schemas.labelled_schema(usdt_label(), record)
            : context_.schemas.event_schema(context_.probe, place_.site->function, record);
    const Label after = builder_.new_label();
    builder_.emit({.op = Op::begin_event, .label = after, .index = schema});
    builder_.fill(record, schema);
    builder_.emit({.op = Op::end_event});
    builder_.define(after);
    return {};
  }

  Result<void> default_event() {
    add_group(WEFT_TRY(names_.group(BuiltinName::Kind::args)));
    if (const std::optional<Value> result =
            body_.at_return && !body_.at_unwind ? names_.result() : std::nullopt)
      add_group({{"$retval", *result}});
    return event({0, body_.start});
  }

  // The event is written at the last `collect`. Earlier ones read the variables of `set` at their own place.
  Result<void> collect_action(size_t index) {
    const Action& action = body_.actions[index];
    binder_.take_variable_reads();
    for (const Expression& expression : action.list) collect(expression);
    const auto later = std::span(body_.actions).subspan(index + 1);
    if (std::ranges::find(later, Action::Kind::collect, &Action::kind) == later.end())
      return event(action.span);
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
    const RecordPlan record = WEFT_TRY(plan(keys, action.span));
    const ir::Operand operand = amount ? builder_.evaluate(amount, if_failed) : ir::Operand{};
    if (amount && amount->is_missing()) return {};
    aggregation = context_.schemas.aggregation(std::move(aggregation), record);
    builder_.declare(aggregation);
    if (!keys.empty()) builder_.emit({.op = Op::begin_key, .index = aggregation.schema});
    builder_.fill(record, aggregation.schema);
    builder_.emit({.op = Op::aggregate, .a = operand, .index = aggregation.schema});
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
      return convert(number, double_type()).node;
    }
    // A narrower unsigned number fits a long, and so shares a table with the signed ones of other sites.
    const bool is_unsigned = number.width() == 8 && !number.type->is_signed;
    aggregation.number = is_unsigned ? NumberKind::unsigned_integer : NumberKind::signed_integer;
    return number.node;
  }

  void set_action(const Action& action, Label if_failed) {
    const NodeRef value = convert(number_of(*action.value).scalar, long_type()).node;
    emit_assignment(builder_, context_.variables.at(action.variable), value, if_failed);
  }

  [[nodiscard]] bool has_action(Action::Kind kind) const {
    return std::ranges::find(body_.actions, kind, &Action::kind) != body_.actions.end();
  }

  // After the other actions, so that the snapshot has what they collect.
  Result<void> snapshot() {
    RecordPlan record = WEFT_TRY(plan({}, {0, body_.start}));
    record.follows_event = has_action(Action::Kind::collect);
    const trace::Schema mark{.probe = context_.probe,
                             .function = place_.site->function,
                             .kind = trace::SchemaKind::mark,
                             .name = "trigger",
                             .follows_event = record.follows_event};
    const Label after = builder_.new_label();
    const uint32_t schema = context_.schemas.labelled_schema(mark, record);
    builder_.emit({.op = Op::begin_event, .label = after, .index = schema});
    builder_.fill(record, schema);
    builder_.emit({.op = Op::end_event});
    builder_.define(after);
    builder_.emit({.op = Op::snapshot});
    return {};
  }

  Result<void> actions() {
    if (body_.actions.empty()) return default_event();
    for (size_t index = 0; index < body_.actions.size(); index++) WEFT_TRY(action(index));
    return has_action(Action::Kind::snapshot) ? snapshot() : Result<void>();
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
        set_action(action, if_failed);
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
  std::vector<RecordItem> collected_;
};

}  // namespace

Result<CompiledSite> compile_site(const ProbeBody& body, const SiteContext& place,
                                  const ProbeContext& context) {
  return SiteCompiler(body, place, context).compile();
}

}  // namespace weft::lang

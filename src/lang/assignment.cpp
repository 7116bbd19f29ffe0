#include "lang/assignment.h"

#include <set>

namespace weft::lang {
namespace {

using ir::Op;

class VariableUse {
 public:
  VariableUse(uint32_t variable, const NodeRef& value) : variable_(variable) { visit(value); }

  [[nodiscard]] const std::set<NodeRef>& reads() const { return reads_; }

  // What the node adds to the variable, or with `is_negated` to its negative. Null if it is no such sum.
  [[nodiscard]] NodeRef increment_in(const NodeRef& sum, bool is_negated = false) const {
    if (reads_.contains(sum)) return is_negated ? nullptr : node::constant(0);
    if (sum->kind == Node::Kind::select && !dependents_.contains(sum->a)) {
      const NodeRef if_true = increment_in(sum->b, is_negated);
      const NodeRef if_false = increment_in(sum->c, is_negated);
      return if_true && if_false ? node::select(sum->a, if_true, if_false) : nullptr;
    }
    const Op op = sum->instruction.op;
    const bool is_on_left = dependents_.contains(sum->a);
    if ((!sum->is(Op::add) && !sum->is(Op::subtract)) || is_on_left == dependents_.contains(sum->b))
      return nullptr;
    const NodeRef inner = is_on_left ? increment_in(sum->a, is_negated)
                                     : increment_in(sum->b, is_negated != (op == Op::subtract));
    if (!inner) return nullptr;
    return is_on_left ? node::binary(op, inner, sum->b) : node::binary(op, sum->a, inner);
  }

 private:
  // An entry value was read long before, so it is a number like any other.
  bool visit(const NodeRef& part) {
    if (!part || part->kind == Node::Kind::saved) return false;
    bool depends = part->is(Op::get_variable) && part->instruction.index == variable_;
    if (depends) reads_.insert(part);
    for (const NodeRef& operand : {part->a, part->b, part->c}) depends |= visit(operand);
    if (depends) dependents_.insert(part);
    return depends;
  }

  uint32_t variable_;
  std::set<NodeRef> reads_;
  std::set<NodeRef> dependents_;
};

void emit_exchanges(IrBuilder& builder, uint32_t variable, const NodeRef& value, const VariableUse& use,
                    ir::Label if_failed) {
  const ir::Label done = builder.new_label();
  builder.try_again_and_again(value->cost, [&] {
    const ir::Operand old = builder.emit_with_result({.op = Op::get_variable, .index = variable});
    for (const NodeRef& read : use.reads()) builder.pin(read, old);
    const ir::Operand wanted = builder.evaluate(value, if_failed);
    builder.emit({.op = Op::branch, .a = wanted, .b = old, .label = done});
    const ir::Operand found =
        builder.emit_with_result({.op = Op::exchange_variable, .a = old, .b = wanted, .index = variable});
    builder.emit({.op = Op::branch, .a = found, .b = old, .label = done});
  });
  builder.jump(if_failed);
  builder.define(done);
}

}  // namespace

void emit_assignment(IrBuilder& builder, uint32_t variable, const NodeRef& value, ir::Label if_failed) {
  const VariableUse use(variable, value);
  if (use.reads().empty()) {
    builder.emit({.op = Op::set_variable, .a = builder.evaluate(value, if_failed), .index = variable});
  } else if (const NodeRef increment = use.increment_in(value)) {
    builder.emit_with_result(
        {.op = Op::add_to_variable, .a = builder.evaluate(increment, if_failed), .index = variable});
  } else {
    emit_exchanges(builder, variable, value, use, if_failed);
  }
}

}  // namespace weft::lang

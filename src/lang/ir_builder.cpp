#include "lang/ir_builder.h"

#include <algorithm>

#include "lang/arithmetic.h"
#include "lang/ir_cleanup.h"
#include "lang/ir_properties.h"
#include "lang/limits.h"
#include "lang/packing_writer.h"

namespace weft::lang {
namespace {

using ir::Condition;
using ir::Label;
using ir::Op;
using ir::Operand;
using trace::ValueStatus;

ValueStatus failure_of(Op op) {
  if (ir::is_division(op)) return ValueStatus::division_by_zero;
  return op == Op::read_duration ? ValueStatus::entry_not_seen : ValueStatus::unreadable;
}

}  // namespace

void IrBuilder::define(Label label) {
  emit({.op = Op::label, .label = label});
  status_written_.reset();
}

Operand IrBuilder::evaluate(const NodeRef& node, Label if_failed) {
  start_value(if_failed);
  return value(node);
}

void IrBuilder::branch_unless(const NodeRef& condition, Label if_false, Label if_failed) {
  start_value(if_failed);
  branch(condition, false, if_false);
}

void IrBuilder::pin(const NodeRef& node) { known_[node] = operation(*node); }

void IrBuilder::fill(const RecordPlan& plan, uint32_t schema) {
  program_.records.push_back({schema, static_cast<uint16_t>(plan.fixed_size),
                              static_cast<uint16_t>(plan.max_size), !plan.fields.empty(),
                              plan.follows_event});
  for (const Capture& each : plan.captures) capture(each);
}

void IrBuilder::declare(const ir::MapShape& map) {
  if (std::ranges::count(program_.maps, map.id, &ir::MapShape::id) == 0) program_.maps.push_back(map);
}

void IrBuilder::try_again_and_again(size_t cost, const std::function<void()>& emit_attempt) {
  constexpr uint32_t kMostRounds = 1 << 16;
  constexpr size_t kMostCopies = 8;
  forget_since(0);
  if (has_loops_) return run_loop(kMostRounds, emit_attempt);
  for (size_t left = std::clamp<size_t>(kMaxOperations / cost, 1, kMostCopies); left > 0; left--)
    emit_attempt();
}

NodeRef IrBuilder::hold(Operand value) {
  NodeRef node = node::cursor();
  pin(node, value);
  return node;
}

std::optional<ir::Program> IrBuilder::entry_program() const {
  if (entry_slots_.empty() && !needs_entry_time_) return std::nullopt;
  IrBuilder entry(program_.probe, has_loops_);
  for (uint32_t slot = 0; slot < entry_slots_.size(); slot++) {
    const Label next = entry.new_label();
    entry.emit({.op = Op::save_at_entry, .a = entry.evaluate(entry_slots_[slot], next), .index = slot});
    entry.define(next);
  }
  if (needs_entry_time_) entry.emit({.op = Op::save_entry_time});
  return entry.finish();
}

ir::Program IrBuilder::finish() {
  ir::clean_up(program_);
  return std::move(program_);
}

void IrBuilder::start_value(Label if_failed, std::optional<uint16_t> status_offset) {
  forget_since(0);
  if_failed_ = if_failed;
  status_offset_ = status_offset;
  status_variable_.reset();
  status_written_.reset();
}

// A value's status is written before each step that can fail, and overwritten on success. That is one
// store on the straight path, where blocks for the failures would cost it a jump over them.
Label IrBuilder::failure(ValueStatus status) {
  if (std::exchange(status_written_, status) == status) return if_failed_;
  const Operand number = Operand::constant(static_cast<uint64_t>(status));
  if (status_offset_) put(*status_offset_, 1, number);
  if (status_variable_) assign(*status_variable_, number);
  return if_failed_;
}

Operand IrBuilder::emit_with_result(ir::Instruction instruction) {
  instruction.result = program_.temp_count++;
  emit(instruction);
  return Operand::temp(instruction.result);
}

void IrBuilder::put(size_t offset, unsigned width, Operand bits) {
  emit({.op = Op::put,
        .a = bits,
        .width = static_cast<uint8_t>(width),
        .offset = static_cast<int32_t>(offset)});
}

void IrBuilder::capture(const Capture& capture) {
  const trace::Slot& slot = capture.slot;
  if (capture.packing) return PackingWriter(*this, slot).write_field(*capture.packing);
  const Label next = new_label();
  start_value(next, slot.status_offset);
  for (const Capture::Chunk& chunk : capture.chunks)
    put(slot.offset + chunk.offset, chunk.width, value(chunk.bits));
  Operand status = Operand::constant(static_cast<uint64_t>(slot.status));
  if (capture.source.address) {
    ir::Instruction copy{.a = value(capture.source.address), .offset = slot.offset, .size = slot.size};
    if (capture.kind == Capture::Kind::memory) {
      copy.op = Op::put_memory;
      copy.label = failure(ValueStatus::unreadable);
      copy.status_offset = status_offset_;
      emit(copy);
    } else {
      copy.op = capture.kind == Capture::Kind::string ? Op::put_string : Op::put_stack;
      copy.exact_length = capture.source.exact_length;
      if (capture.source.length) copy.b = value(capture.source.length);
      status = emit_with_result(copy);
    }
  }
  if (slot.status_offset) put(*slot.status_offset, 1, status);
  define(next);
}

Operand IrBuilder::value(const NodeRef& node) {
  if (node->is_constant()) return Operand::constant(node->value);
  if (node->kind == Node::Kind::reg) return Operand::reg(static_cast<Register>(node->value));
  if (node->is_missing()) {
    jump(failure(node->status));
    return Operand::constant(0);
  }
  if (const auto found = known_.find(node); found != known_.end()) return found->second;
  const Operand result = node->kind == Node::Kind::operation ? operation(*node)
                         : node->kind == Node::Kind::select  ? select(*node)
                         : node->kind == Node::Kind::search  ? search(*node)
                         : node->kind == Node::Kind::written ? node->write(*this)
                                                             : saved(*node);
  remember(node, result);
  return result;
}

void IrBuilder::remember(const NodeRef& node, Operand result) {
  known_.emplace(node, result);
  known_order_.push_back(node);
}

void IrBuilder::assign(Operand variable, Operand bits) {
  emit({.op = Op::move, .result = static_cast<ir::Temp>(variable.value), .a = bits});
}

void IrBuilder::run_loop(uint32_t most_rounds, const std::function<void()>& emit_round) {
  const Operand rounds = variable(Operand::constant(most_rounds));
  const Label again = new_label();
  const size_t known_before = known_order_.size();
  emit({.op = Op::loop, .label = again});
  status_written_.reset();
  emit_round();
  emit({.op = Op::repeat, .a = rounds, .label = again});
  forget_since(known_before);
}

Operand IrBuilder::search(const Node& node) {
  const Operand first = value(node.a);
  if (node.invariant) value(node.invariant);
  const Operand cursor = variable(first);
  const Label found = new_label();
  run_loop(static_cast<uint32_t>(node.value), [&] {
    remember(node.cursor, cursor);
    branch(node.b, true, found);
    assign(cursor, value(node.c));
  });
  jump(failure(ValueStatus::gave_up));
  define(found);
  return cursor;
}

Operand IrBuilder::operation(const Node& node) {
  ir::Instruction instruction = node.instruction;
  // The larger operand goes first, so that fewer temporaries are live at once.
  const bool right_first = node.a && node.b && node.b->cost > node.a->cost && !node.a->can_fail;
  if (right_first) instruction.b = value(node.b);
  if (node.a) instruction.a = value(node.a);
  if (node.b && !right_first) instruction.b = value(node.b);
  if (instruction.op == Op::string_equals) {
    instruction.index = static_cast<uint32_t>(program_.strings.size());
    program_.strings.push_back(node.literal);
  }
  needs_entry_time_ |= instruction.op == Op::read_duration;
  if (ir::may_jump(instruction)) {
    instruction.label = failure(failure_of(instruction.op));
    instruction.status_offset = status_offset_;
  }
  return emit_with_result(instruction);
}

Operand IrBuilder::saved(const Node& node) {
  const auto found =
      std::ranges::find_if(entry_slots_, [&](const NodeRef& slot) { return node::same(slot, node.b); });
  const auto slot = static_cast<uint32_t>(found - entry_slots_.begin());
  if (slot == ir::kMaxEntrySlots) return value(node::missing(ValueStatus::unsupported));
  if (slot == entry_slots_.size()) entry_slots_.push_back(node.b);
  const Operand return_slot = value(node.a);
  return emit_with_result(
      {.op = Op::read_entry, .a = return_slot, .label = failure(ValueStatus::entry_not_seen), .index = slot});
}

Operand IrBuilder::select(const Node& node) {
  if (node.c->is_missing() && !node.a->can_fail) {
    branch(node.a, false, failure(node.c->status));
    return value(node.b);
  }
  // What may fail goes first, with its own reason. All that follows can then use its results.
  if (node.c->is_missing() && node.a->is(Op::compare)) {
    value(node.a->a);
    value(node.a->b);
    branch(node.a, false, failure(node.c->status));
    return value(node.b);
  }
  const ir::Temp result = program_.temp_count++;
  const Label otherwise = new_label();
  const Label end = new_label();
  branch(node.a, false, otherwise);
  move_arm(result, node.b);
  jump(end);
  define(otherwise);
  move_arm(result, node.c);
  define(end);
  return Operand::temp(result);
}

void IrBuilder::move_arm(ir::Temp result, const NodeRef& arm) {
  const size_t known_before = known_order_.size();
  emit({.op = Op::move, .result = result, .a = value(arm)});
  forget_since(known_before);
}

// Jumps to `target` if the node's truth is `when`.
void IrBuilder::branch(const NodeRef& node, bool when, Label target) {
  const bool is_known = known_.contains(node);
  if (node->is_constant()) {
    if ((node->value != 0) == when) jump(target);
  } else if (node->is(Op::compare) && !is_known) {
    branch_on_comparison(*node, when, target);
  } else if (node->kind == Node::Kind::select && !is_known) {
    branch_on_select(*node, when, target);
  } else {
    const Condition condition = when ? Condition::not_equal : Condition::equal;
    emit({.op = Op::branch,
          .a = value(node),
          .b = Operand::constant(0),
          .label = target,
          .condition = condition});
  }
}

void IrBuilder::branch_on_comparison(const Node& node, bool when, Label target) {
  const Condition condition = node.instruction.condition;
  if (node.b->is_constant(0) && (condition == Condition::equal || condition == Condition::not_equal))
    return branch(node.a, when == (condition == Condition::not_equal), target);
  ir::Instruction jump{.op = Op::branch,
                       .a = value(node.a),
                       .b = value(node.b),
                       .label = target,
                       .condition = condition,
                       .width = node.instruction.width,
                       .negated = !when};
  // The CPU takes a constant only as the second operand.
  if (const std::optional<Condition> opposite = opposite_when_swapped(condition);
      opposite && node.a->is_constant()) {
    std::swap(jump.a, jump.b);
    jump.condition = *opposite;
    jump.negated = when;
  }
  emit(jump);
}

void IrBuilder::branch_on_select(const Node& node, bool when, Label target) {
  const Label end = new_label();
  if (node.b->is_constant() || node.c->is_constant()) {
    const bool true_arm_is_constant = node.b->is_constant();
    const Node& fixed = true_arm_is_constant ? *node.b : *node.c;
    branch(node.a, true_arm_is_constant, (fixed.value != 0) == when ? target : end);
    branch_on_arm(true_arm_is_constant ? node.c : node.b, when, target);
  } else {
    const Label otherwise = new_label();
    branch(node.a, false, otherwise);
    branch_on_arm(node.b, when, target);
    jump(end);
    define(otherwise);
    branch_on_arm(node.c, when, target);
  }
  define(end);
}

void IrBuilder::branch_on_arm(const NodeRef& arm, bool when, Label target) {
  const size_t known_before = known_order_.size();
  branch(arm, when, target);
  forget_since(known_before);
}

void IrBuilder::forget_since(size_t count) {
  for (; known_order_.size() > count; known_order_.pop_back()) known_.erase(known_order_.back());
}

}  // namespace weft::lang

// Writes the instructions of one IR program.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "lang/node.h"
#include "lang/record_plan.h"

namespace weft::lang {

class IrBuilder {
 public:
  // Code for the kernel has no loops.
  explicit IrBuilder(uint32_t probe, bool has_loops = true) : has_loops_(has_loops) {
    program_.probe = probe;
  }

  ir::Label new_label() { return program_.label_count++; }
  void emit(const ir::Instruction& instruction) { program_.instructions.push_back(instruction); }
  ir::Operand emit_with_result(ir::Instruction instruction);
  void define(ir::Label label);
  void jump(ir::Label label) { emit({.op = ir::Op::jump, .label = label}); }

  ir::Operand evaluate(const NodeRef& node, ir::Label if_failed);
  void branch_unless(const NodeRef& condition, ir::Label if_false, ir::Label if_failed);
  // Evaluates a node that cannot fail now, for all later uses of it.
  void pin(const NodeRef& node);
  // All later uses of the node get this in place of its value.
  void pin(const NodeRef& node, ir::Operand value) { known_[node] = value; }
  // Fills the record that was just begun.
  void fill(const RecordPlan& plan, uint32_t schema);
  void declare(const trace::Aggregation& aggregation) { program_.aggregations.push_back(aggregation); }

  void declare(const ir::MapShape& map);
  // Repeats code that races with other threads, and that jumps away once it has won.
  void try_again_and_again(size_t cost, const std::function<void()>& emit_attempt);
  // A node that stands for the operand from now on.
  NodeRef hold(ir::Operand value);

  // What must run at the function's entry for the program so far; empty if nothing.
  [[nodiscard]] std::optional<ir::Program> entry_program() const;
  ir::Program finish();

 private:
  friend class MapWriter;
  friend class PackingWriter;
  friend class TextWriter;

  void start_value(ir::Label if_failed, std::optional<uint16_t> status_offset = std::nullopt);
  ir::Label failure(trace::ValueStatus status);
  void put(size_t offset, unsigned width, ir::Operand bits);
  void capture(const Capture& capture);

  ir::Operand value(const NodeRef& node);
  ir::Operand operation(const Node& node);
  ir::Operand saved(const Node& node);
  ir::Operand select(const Node& node);
  ir::Operand search(const Node& node);
  // A temporary that is written again later.
  ir::Operand variable(ir::Operand initial) { return emit_with_result({.op = ir::Op::move, .a = initial}); }
  void assign(ir::Operand variable, ir::Operand bits);
  void remember(const NodeRef& node, ir::Operand result);
  void run_loop(uint32_t most_rounds, const std::function<void()>& emit_round);
  void move_arm(ir::Temp result, const NodeRef& arm);
  void branch(const NodeRef& node, bool when, ir::Label target);
  void branch_on_comparison(const Node& node, bool when, ir::Label target);
  void branch_on_select(const Node& node, bool when, ir::Label target);
  void branch_on_arm(const NodeRef& arm, bool when, ir::Label target);
  void forget_since(size_t count);

  uint32_t take_buffer() { return buffers_taken_++ % ir::kTextBuffers; }

  bool has_loops_;
  ir::Program program_;
  uint32_t buffers_taken_ = 0;
  std::vector<NodeRef> entry_slots_;
  bool needs_entry_time_ = false;

  // The nodes whose results are at hand on every path to here, and the order in which they were added.
  std::map<NodeRef, ir::Operand> known_;
  std::vector<NodeRef> known_order_;

  ir::Label if_failed_ = 0;
  std::optional<uint16_t> status_offset_;
  std::optional<ir::Operand> status_variable_;  // takes the status in place of the record
  std::optional<trace::ValueStatus> status_written_;
};

}  // namespace weft::lang

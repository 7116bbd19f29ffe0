#include "codegen/analysis.h"

#include <algorithm>
#include <utility>

#include "lang/ir_properties.h"

namespace weft::codegen {
namespace {

using ir::Instruction;
using ir::Op;
using Kind = ir::Operand::Kind;

bool uses_floats(const Instruction& instruction) {
  if (instruction.op == Op::compare || instruction.op == Op::branch) {
    return instruction.condition >= ir::Condition::float_equal;
  }
  return instruction.op >= Op::float_add && instruction.op <= Op::float_resize;
}

template <typename Visit>
void for_each_temp_read(const Instruction& instruction, Visit visit) {
  for (const ir::Operand& operand : {instruction.a, instruction.b}) {
    if (operand.kind == Kind::temp) visit(static_cast<ir::Temp>(operand.value));
  }
}

class Allocator {
 public:
  Allocator(const ir::Program& program, std::span<const uint8_t> registers)
      : program_(program), registers_(registers), lives_(program.temp_count) {
    allocation_.temps.resize(program.temp_count);
    for (size_t index = 0; index < program.instructions.size(); index++) {
      const Instruction& instruction = program.instructions[index];
      for_each_temp_read(instruction, [&](ir::Temp temp) { lives_[temp].last = index; });
      if (ir::writes_result(instruction.op)) lives_[instruction.result].last = index;
    }
    extend_over_loops();
  }

  Allocation run() {
    for (size_t index = 0; index < program_.instructions.size(); index++) step(index);
    return std::move(allocation_);
  }

 private:
  struct Life {
    size_t first = SIZE_MAX;
    size_t last = 0;
    bool housed = false;
  };

  // What was written before a loop and is used in it must last for every round.
  void extend_over_loops() {
    std::vector<size_t> starts;
    for (size_t index = 0; index < program_.instructions.size(); index++) {
      const Instruction& instruction = program_.instructions[index];
      if (ir::writes_result(instruction.op))
        lives_[instruction.result].first = std::min(lives_[instruction.result].first, index);
      if (instruction.op == Op::loop) starts.push_back(index);
      if (instruction.op != Op::repeat) continue;
      for (Life& life : lives_)
        if (life.first < starts.back() && life.last > starts.back()) life.last = std::max(life.last, index);
      starts.pop_back();
    }
  }

  void step(size_t index) {
    const Instruction& instruction = program_.instructions[index];
    const bool writes = ir::writes_result(instruction.op);
    for_each_temp_read(instruction, [&](ir::Temp temp) { house(temp); });
    for_each_temp_read(instruction, [&](ir::Temp temp) {
      if (!writes || temp != instruction.result) release_if_last(temp, index);
    });
    if (writes) {
      house(instruction.result);
      release_if_last(instruction.result, index);
    }
    for (ir::Temp temp = 0; instruction.op == Op::repeat && temp < lives_.size(); temp++)
      release_if_last(temp, index);
    if (instruction.op == Op::begin_event) {
      allocation_.record_registers.push_back(take_register());
      in_event_ = true;
    } else if (instruction.op == Op::end_event) {
      taken_.reset(allocation_.record_registers.back());
      in_event_ = false;
    }
  }

  uint8_t take_register() {
    const uint8_t number = *std::ranges::find_if(registers_, [&](uint8_t each) { return !taken_[each]; });
    taken_.set(number);
    return number;
  }

  void house(ir::Temp temp) {
    if (std::exchange(lives_[temp].housed, true)) return;
    const size_t kept_for_record = in_event_ ? 0 : 1;
    if (taken_.count() + kept_for_record < registers_.size()) {
      allocation_.temps[temp] = {false, take_register()};
      return;
    }
    if (free_spills_.empty()) free_spills_.push_back(allocation_.spill_count++);
    allocation_.temps[temp] = {true, free_spills_.back()};
    free_spills_.pop_back();
  }

  void release_if_last(ir::Temp temp, size_t index) {
    if (lives_[temp].last != index || !std::exchange(lives_[temp].housed, false)) return;
    const Home home = allocation_.temps[temp];
    if (home.spilled) {
      free_spills_.push_back(home.number);
    } else {
      taken_.reset(home.number);
    }
  }

  const ir::Program& program_;
  std::span<const uint8_t> registers_;
  std::vector<Life> lives_;
  std::bitset<16> taken_;
  std::vector<uint32_t> free_spills_;
  bool in_event_ = false;
  Allocation allocation_;
};

}  // namespace

void StateUse::add(const ir::Program& program) {
  for (const Instruction& instruction : program.instructions) {
    for (const ir::Operand& operand : {instruction.a, instruction.b}) {
      if (operand.kind == Kind::reg) registers.set(operand.value);
    }
    if (instruction.op == Op::put_stack || instruction.op == Op::stack_to_buffer) {
      registers.set(static_cast<size_t>(Register::rbp)).set(static_cast<size_t>(Register::rbx));
    }
    if (instruction.op != Op::read_builtin) continue;
    const auto builtin = static_cast<ir::Builtin>(instruction.index);
    flags |= builtin == ir::Builtin::flags;
    name |= builtin == ir::Builtin::name_low || builtin == ir::Builtin::name_high;
  }
}

bool computes_with_floats(const ir::Program& program) {
  return std::ranges::any_of(program.instructions, uses_floats) ||
         std::ranges::any_of(program.aggregations, [](const trace::Aggregation& aggregation) {
           return aggregation.number == trace::NumberKind::floating;
         });
}

bool contains(const ir::Program& program, Op op) {
  return std::ranges::find(program.instructions, op, &Instruction::op) != program.instructions.end();
}

std::vector<bool> find_failure_paths(const ir::Program& program) {
  std::vector<bool> failure_paths;
  std::vector<bool> jumped_to(program.label_count);
  bool reached = true;
  for (const Instruction& instruction : program.instructions) {
    if (instruction.op == Op::label && jumped_to[instruction.label]) reached = true;
    failure_paths.push_back(!reached);
    if (reached && (instruction.op == Op::jump || instruction.op == Op::branch))
      jumped_to[instruction.label] = true;
    if (instruction.op == Op::jump) reached = false;
  }
  return failure_paths;
}

Allocation allocate_registers(const ir::Program& program, std::span<const uint8_t> registers) {
  return Allocator(program, registers).run();
}

}  // namespace weft::codegen

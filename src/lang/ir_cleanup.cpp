#include "lang/ir_cleanup.h"

#include <algorithm>
#include <numeric>

#include "lang/ir_properties.h"

namespace weft::ir {
namespace {

void remove_unreachable(Program& program) {
  std::vector<bool> is_target(program.label_count);
  bool is_reachable = true;
  size_t kept = 0;
  for (const Instruction& instruction : program.instructions) {
    if (instruction.op == Op::label) {
      if (!is_target[instruction.label]) continue;
      is_reachable = true;
    }
    if (!is_reachable) continue;
    if (may_jump(instruction)) is_target[instruction.label] = true;
    is_reachable = instruction.op != Op::jump;
    program.instructions[kept++] = instruction;
  }
  program.instructions.resize(kept);
  // What is left of a loop that never comes round runs once.
  std::vector<bool> is_repeated(program.label_count);
  for (const Instruction& instruction : program.instructions)
    if (instruction.op == Op::repeat) is_repeated[instruction.label] = true;
  std::erase_if(program.instructions,
                [&](const Instruction& it) { return it.op == Op::loop && !is_repeated[it.label]; });
}

// Walks backwards, so that all reads of a result and the target of a jump have been seen before it.
class BackwardPass {
 public:
  explicit BackwardPass(const Program& program) : is_read_(program.temp_count), alias_(program.label_count) {
    std::iota(alias_.begin(), alias_.end(), 0);
    // In a loop, a read can come before the write that it gets.
    size_t open_loops = 0;
    for (const Instruction& instruction : program.instructions) {
      if (instruction.op == Op::loop) open_loops++;
      if (open_loops != 0) note_reads(instruction);
      if (instruction.op == Op::repeat) open_loops--;
    }
  }

  void visit(Instruction instruction) {
    if (instruction.op == Op::label && (next_is(Op::label) || next_is(Op::jump))) {
      alias_[instruction.label] = kept_.back().label;
      return;
    }
    if (may_jump(instruction)) instruction.label = alias_[instruction.label];
    if (is_needless(instruction)) return;
    if (instruction.op == Op::branch && next_is(Op::jump) && defines(1, instruction.label)) {
      instruction.label = kept_.back().label;
      instruction.negated = !instruction.negated;
      kept_.pop_back();
    }
    note_reads(instruction);
    kept_.push_back(instruction);
  }

  [[nodiscard]] std::vector<Instruction> instructions() const { return {kept_.rbegin(), kept_.rend()}; }

 private:
  void note_reads(const Instruction& instruction) {
    for (const Operand operand : {instruction.a, instruction.b})
      if (operand.kind == Operand::Kind::temp) is_read_[operand.value] = true;
  }

  [[nodiscard]] bool next_is(Op op) const { return !kept_.empty() && kept_.back().op == op; }

  [[nodiscard]] bool defines(size_t ahead, Label label) const {
    if (ahead >= kept_.size()) return false;
    const Instruction& instruction = kept_[kept_.size() - 1 - ahead];
    return instruction.op == Op::label && instruction.label == label;
  }

  [[nodiscard]] bool is_needless(const Instruction& instruction) const {
    if (instruction.op == Op::jump || instruction.op == Op::branch) return defines(0, instruction.label);
    return instruction.op <= Op::get_variable && !may_jump(instruction) && !is_read_[instruction.result];
  }

  std::vector<bool> is_read_;
  std::vector<Label> alias_;
  std::vector<Instruction> kept_;  // last first
};

class Numbering {
 public:
  explicit Numbering(size_t size) : numbers_(size, kUnused) {}

  uint32_t of(uint64_t old) {
    if (numbers_[old] == kUnused) numbers_[old] = count_++;
    return numbers_[old];
  }
  [[nodiscard]] uint32_t count() const { return count_; }

 private:
  static constexpr uint32_t kUnused = UINT32_MAX;
  std::vector<uint32_t> numbers_;
  uint32_t count_ = 0;
};

void renumber(Program& program) {
  Numbering temps(program.temp_count);
  Numbering labels(program.label_count);
  for (Instruction& instruction : program.instructions) {
    for (Operand* operand : {&instruction.a, &instruction.b})
      if (operand->kind == Operand::Kind::temp) operand->value = temps.of(operand->value);
    if (writes_result(instruction.op)) instruction.result = temps.of(instruction.result);
    if (instruction.op == Op::label || instruction.op == Op::loop || instruction.op == Op::repeat ||
        may_jump(instruction))
      instruction.label = labels.of(instruction.label);
  }
  program.temp_count = temps.count();
  program.label_count = labels.count();
}

}  // namespace

void clean_up(Program& program) {
  for (size_t size = SIZE_MAX; program.instructions.size() < size;) {
    size = program.instructions.size();
    remove_unreachable(program);
    BackwardPass pass(program);
    std::for_each(program.instructions.rbegin(), program.instructions.rend(),
                  [&](const Instruction& instruction) { pass.visit(instruction); });
    program.instructions = pass.instructions();
  }
  renumber(program);
}

}  // namespace weft::ir

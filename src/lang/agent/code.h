// An IR program being written, and the values that bytecode computes in it.
#pragma once

#include <optional>

#include "lang/ir.h"

namespace weft::agent {

// An addition of a constant, and a comparison, wait: a load or a branch may take them for free.
struct PendingValue {
  ir::Operand base = ir::Operand::constant(0);
  uint64_t offset = 0;                     // added to a base that is no constant
  std::optional<ir::Condition> condition;  // the value is whether it holds for `base` and `right`
  ir::Operand right;
  // The value fits in this many bits, read as unsigned and as signed.
  unsigned unsigned_bits = 64;
  unsigned signed_bits = 64;
  // It is this reading of a state variable, with something added or subtracted.
  std::optional<ir::Temp> reading;

  static PendingValue constant(uint64_t number) { return {ir::Operand::constant(number)}; }
  [[nodiscard]] bool is_constant() const { return base.kind == ir::Operand::Kind::constant && !condition; }
  friend bool operator==(const PendingValue&, const PendingValue&) = default;
};

// The register that GDB gives this number, which is below kRipNumber.
Register general_register(size_t number);

PendingValue plus(PendingValue value, uint64_t number);

// Folds constants, and leaves out what changes nothing.
class Code {
 public:
  explicit Code(uint32_t probe) { program_.probe = probe; }

  ir::Program& program() { return program_; }
  ir::Label new_label() { return program_.label_count++; }
  ir::Temp new_temp() { return program_.temp_count++; }
  void emit(const ir::Instruction& instruction) { program_.instructions.push_back(instruction); }
  PendingValue compute(ir::Instruction instruction);
  void assign(ir::Temp temp, const PendingValue& value);

  void define(ir::Label label) { emit({.op = ir::Op::label, .label = label}); }
  void jump(ir::Label label) { emit({.op = ir::Op::jump, .label = label}); }
  void jump_if(const PendingValue& value, ir::Label label);

  ir::Operand operand(const PendingValue& value);
  // `by_zero` is where a division goes that fails.
  PendingValue binary(ir::Op op, PendingValue a, PendingValue b, ir::Label by_zero = 0);
  PendingValue compare(ir::Condition condition, const PendingValue& a, const PendingValue& b);
  PendingValue is_zero(const PendingValue& value);
  PendingValue extend(const PendingValue& value, uint64_t bits, bool is_signed);
  PendingValue load(const PendingValue& address, uint8_t width, bool is_signed, ir::Label unreadable);
  PendingValue builtin(ir::Builtin which);

 private:
  ir::Program program_;
};

}  // namespace weft::agent

// Which fields of an IR instruction are in use.
#pragma once

#include "lang/ir.h"

namespace weft::ir {

constexpr bool is_division(Op op) { return op >= Op::divide_signed && op <= Op::remainder_unsigned; }

constexpr bool writes_result(Op op) {
  return op <= Op::get_variable || op == Op::read_entry || op == Op::read_duration || op == Op::put_string ||
         op == Op::put_stack || op == Op::add_to_variable || op == Op::exchange_variable ||
         op == Op::tail_position || op == Op::stack_to_buffer || op == Op::map_get || op == Op::map_set ||
         op == Op::map_take;
}

// Forward. A division by a constant other than 0 cannot fail, and its label means nothing.
constexpr bool may_jump(const Instruction& instruction) {
  const Op op = instruction.op;
  if (is_division(op)) return instruction.b.kind != Operand::Kind::constant || instruction.b.value == 0;
  return op == Op::load || op == Op::read_thread_pointer || op == Op::string_equals || op == Op::read_entry ||
         op == Op::read_duration || op == Op::jump || op == Op::branch || op == Op::begin_event ||
         op == Op::put_memory || op == Op::copy_to_tail || op == Op::put_entry_text || op == Op::map_get ||
         op == Op::map_swap;
}

}  // namespace weft::ir

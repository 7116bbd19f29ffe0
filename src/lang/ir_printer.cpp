#include "lang/ir_printer.h"

#include "lang/ir_properties.h"

namespace weft::ir {
namespace {

constexpr const char* kOpNames[] = {"move",
                                    "add",
                                    "subtract",
                                    "multiply",
                                    "bit_and",
                                    "bit_or",
                                    "bit_xor",
                                    "shift_left",
                                    "shift_right_signed",
                                    "shift_right_unsigned",
                                    "divide_signed",
                                    "divide_unsigned",
                                    "remainder_signed",
                                    "remainder_unsigned",
                                    "sign_extend",
                                    "zero_extend",
                                    "compare",
                                    "highest_bit",
                                    "float_add",
                                    "float_subtract",
                                    "float_multiply",
                                    "float_divide",
                                    "signed_to_float",
                                    "unsigned_to_float",
                                    "float_to_signed",
                                    "float_resize",
                                    "load",
                                    "read_vector",
                                    "read_x87",
                                    "read_thread_pointer",
                                    "read_builtin",
                                    "string_equals",
                                    "buffer_address",
                                    "get_local",
                                    "get_variable",
                                    "set_variable",
                                    "add_to_variable",
                                    "exchange_variable",
                                    "set_local",
                                    "put_in_buffer",
                                    "stack_to_buffer",
                                    "begin_entry",
                                    "put_entry_word",
                                    "put_entry_text",
                                    "map_get",
                                    "map_set",
                                    "map_add",
                                    "map_take",
                                    "map_swap",
                                    "save_at_entry",
                                    "save_entry_time",
                                    "read_entry",
                                    "read_duration",
                                    "label",
                                    "jump",
                                    "branch",
                                    "loop",
                                    "repeat",
                                    "begin_event",
                                    "begin_key",
                                    "put",
                                    "put_memory",
                                    "put_string",
                                    "put_stack",
                                    "tail_position",
                                    "seek",
                                    "put_at",
                                    "copy_to_tail",
                                    "put_span",
                                    "end_event",
                                    "aggregate",
                                    "count_fault",
                                    "stop",
                                    "snapshot",
                                    "note_libraries",
                                    "forget_name",
                                    "note_signal_mask"};
static_assert(std::size(kOpNames) == static_cast<size_t>(Op::note_signal_mask) + 1);

constexpr const char* kConditionNames[] = {"equal",         "not_equal",
                                           "less_signed",   "less_or_equal_signed",
                                           "less_unsigned", "less_or_equal_unsigned",
                                           "float_equal",   "float_not_equal",
                                           "float_less",    "float_less_or_equal"};
static_assert(std::size(kConditionNames) == static_cast<size_t>(Condition::float_less_or_equal) + 1);

std::string text_of(Operand operand) {
  switch (operand.kind) {
    case Operand::Kind::constant:
      return " " + std::to_string(static_cast<int64_t>(operand.value));
    case Operand::Kind::temp:
      return " t" + std::to_string(operand.value);
    case Operand::Kind::reg:
      return " " + std::string(kRegisterNames.at(operand.value));
    default:
      return "";
  }
}

std::string text_of(const Instruction& instruction) {
  const Op op = instruction.op;
  if (op == Op::label || op == Op::loop) return "L" + std::to_string(instruction.label) + ":";
  std::string text = writes_result(op) ? "t" + std::to_string(instruction.result) + " = " : "";
  text += kOpNames[static_cast<size_t>(op)];
  if (instruction.width != 8) text += "." + std::to_string(instruction.width);
  if (instruction.is_signed) text += " signed";
  if (instruction.exact_length) text += " exact";
  if (instruction.negated) text += " not";
  if (op == Op::compare || op == Op::branch)
    text += std::string(" ") + kConditionNames[static_cast<size_t>(instruction.condition)];
  text += text_of(instruction.a) + text_of(instruction.b);
  if (instruction.offset != 0) text += " offset=" + std::to_string(instruction.offset);
  if (instruction.size != 0) text += " size=" + std::to_string(instruction.size);
  if (instruction.index != 0) text += " index=" + std::to_string(instruction.index);
  if (may_jump(instruction) || op == Op::repeat) text += " -> L" + std::to_string(instruction.label);
  return text;
}

}  // namespace

std::string to_text(const Program& program) {
  std::string text;
  for (const Instruction& instruction : program.instructions) text += text_of(instruction) + "\n";
  return text;
}

}  // namespace weft::ir

// Makes well-formed IR at random, with operands that favour the edges of arithmetic and of memory.
#pragma once

#include <bit>
#include <random>

#include "codegen/programs.h"

namespace weft::codegen {

class RandomProgram {
 public:
  // `pointers` are addresses worth reading from.
  RandomProgram(std::mt19937_64& random, const Words& pointers) : random_(random), pointers_(pointers) {
    writer_.program.strings = {"", "a", "aaaaaaaa", "aaaaaaaaaaaaaaaaaaa", "aab"};
  }

  ir::Program make() {
    const size_t steps = below(4) == 0 ? 60 : below(8);
    for (size_t step = 0; step < steps; step++) statement();
    std::vector<Operand> shown = values_;
    shown.push_back(operand());
    writer_.collect(shown, next_schema_++);
    return writer_.program;
  }

  uint64_t number() {
    switch (below(8)) {
      case 0:
        return below(5) - 2;
      case 1:
        return (uint64_t{1} << below(64)) + below(3) - 1;
      case 2:
        return below(2000) - 1000;
      case 3:
        return std::bit_cast<uint64_t>(static_cast<double>(below(2000)) / 7 - 100);
      case 4:
        return std::bit_cast<uint32_t>(static_cast<float>(below(2000)) / 7 - 100);
      case 5:
        return random_() >> below(64);
      case 6:
        return 0 - (uint64_t{1} << below(64));
      default:
        return random_();
    }
  }

 private:
  uint64_t below(uint64_t limit) { return random_() % limit; }
  uint8_t any_width() { return static_cast<uint8_t>(1U << below(4)); }
  uint8_t float_width() { return below(2) == 0 ? 4 : 8; }
  Op op_between(Op first, Op last) {
    const auto start = static_cast<uint64_t>(first);
    return static_cast<Op>(start + below(static_cast<uint64_t>(last) - start + 1));
  }

  Operand operand() {
    const uint64_t choice = below(4);
    if (choice == 0) return Operand::constant(number());
    if (choice == 1 || values_.empty()) return Operand::reg(static_cast<Register>(below(16)));
    return values_[below(values_.size())];
  }

  Operand pointer() {
    const Operand address = Operand::constant(pointers_[below(pointers_.size())]);
    if (below(3) == 0) return address;
    // The same address, but only at run time.
    const Operand noise = operand();
    return writer_.compute(
        {.op = Op::add, .a = noise, .b = writer_.compute({.op = Op::subtract, .a = address, .b = noise})});
  }

  Operand bound() { return below(2) == 0 ? Operand{} : Operand::constant(below(24)); }

  Operand float_operand(uint8_t width) {
    return writer_.compute({.op = Op::zero_extend, .a = operand(), .width = width});
  }

  ir::Instruction comparison(Op op) {
    ir::Instruction instruction{
        .op = op, .a = operand(), .b = operand(), .condition = static_cast<ir::Condition>(below(10))};
    if (instruction.condition < ir::Condition::float_equal) return instruction;
    instruction.width = float_width();
    instruction.a = float_operand(instruction.width);
    instruction.b = float_operand(instruction.width);
    return instruction;
  }

  Operand float_arithmetic() {
    const uint8_t width = float_width();
    const Op op = op_between(Op::float_add, Op::float_divide);
    return writer_.compute({.op = op, .a = float_operand(width), .b = float_operand(width), .width = width});
  }

  Operand float_conversion() {
    const uint8_t width = float_width();
    const Op op = op_between(Op::signed_to_float, Op::float_resize);
    const uint8_t from = op == Op::float_resize      ? static_cast<uint8_t>(12 - width)
                         : op == Op::float_to_signed ? width
                                                     : uint8_t{8};
    return writer_.compute({.op = op, .a = float_operand(from), .width = width});
  }

  Operand load() {
    const bool from_stack = below(5) == 0;
    return writer_.attempt({.op = Op::load,
                            .a = from_stack ? kRsp : pointer(),
                            .width = any_width(),
                            .is_signed = below(2) == 0,
                            .offset = static_cast<int32_t>(below(32)) - 16});
  }

  Operand thread_state() {
    const auto index = static_cast<uint32_t>(below(16));
    switch (below(7)) {
      case 3:
        return writer_.compute({.op = Op::read_x87, .offset = below(2) == 0 ? 0 : 8, .index = index % 2});
      case 4:
        return writer_.compute({.op = Op::add_to_variable, .a = operand(), .index = index});
      case 5: {
        const Operand expected =
            below(2) == 0 ? operand() : writer_.compute({.op = Op::get_variable, .index = index});
        return writer_.compute({.op = Op::exchange_variable, .a = expected, .b = operand(), .index = index});
      }
      case 0:
        return writer_.compute({.op = Op::read_vector, .offset = below(2) == 0 ? 0 : 8, .index = index});
      case 1:
        return writer_.builtin(below(2) == 0 ? ir::Builtin::flags : ir::Builtin::tid);
      case 2:
        return writer_.attempt({.op = Op::read_thread_pointer});
      default:
        writer_.add({.op = Op::set_variable, .a = operand(), .index = static_cast<uint32_t>(below(16))});
        return writer_.compute({.op = Op::get_variable, .index = index});
    }
  }

  Operand value() {
    switch (below(12)) {
      case 0:
      case 1:
        return writer_.attempt(
            {.op = op_between(Op::divide_signed, Op::remainder_unsigned), .a = operand(), .b = operand()});
      case 2:
        return writer_.compute(
            {.op = op_between(Op::sign_extend, Op::zero_extend), .a = operand(), .width = any_width()});
      case 3:
        return writer_.compute(comparison(Op::compare));
      case 4:
        return below(2) == 0 ? float_arithmetic() : float_conversion();
      case 5:
        return load();
      case 6:
        return thread_state();
      case 7:
        return writer_.attempt({.op = Op::string_equals,
                                .a = pointer(),
                                .b = bound(),
                                .index = static_cast<uint32_t>(below(5))});
      default:
        return writer_.compute(
            {.op = op_between(Op::move, Op::shift_right_unsigned), .a = operand(), .b = operand()});
    }
  }

  // Writes to a temporary that has a value already, on one path only.
  void conditional_update() {
    ir::Instruction branch = comparison(Op::branch);
    branch.label = writer_.new_label();
    branch.negated = below(2) == 0;
    writer_.add(branch);
    const auto result = static_cast<ir::Temp>(values_[below(values_.size())].value);
    writer_.add({.op = op_between(Op::move, Op::shift_right_unsigned),
                 .result = result,
                 .a = operand(),
                 .b = operand()});
    if (below(2) == 0) writer_.add({.op = Op::count_fault});
    writer_.bind(branch.label);
  }

  // Six words: two spans, two statuses, a value, and memory; then the strings.
  void fill_record(uint32_t string_size) {
    writer_.put_words(std::vector(6, Operand::constant(0)));
    for (const int32_t number : {0, 1}) {
      const bool exact = below(3) == 0;
      const Operand status = writer_.compute({.op = Op::put_string,
                                              .a = pointer(),
                                              .b = exact ? Operand::constant(below(40)) : bound(),
                                              .exact_length = exact,
                                              .offset = kFirstValue + 4 * number,
                                              .size = string_size});
      writer_.add({.op = Op::put, .a = status, .width = 1, .offset = kFirstValue + 8 + number});
    }
    writer_.add({.op = Op::put,
                 .a = value(),
                 .width = any_width(),
                 .offset = kFirstValue + 10 + static_cast<int32_t>(below(8))});
    const ir::Label done = writer_.new_label();
    writer_.add({.op = Op::put_memory,
                 .a = pointer(),
                 .label = done,
                 .offset = kFirstValue + 26,
                 .size = static_cast<uint32_t>(below(23))});
    writer_.bind(done);
  }

  void record() {
    const uint32_t schema = next_schema_++;
    const auto string_size = static_cast<uint32_t>(1 + below(29));  // a slot is never empty
    const size_t tail = 2 * round_up(string_size, 8);
    if (below(2) == 0) {
      writer_.event(schema, 6, tail, [&] { fill_record(string_size); });
      return;
    }
    writer_.declare(schema, 6, tail);
    writer_.program.aggregations.push_back({.schema = schema, .kind = trace::AggregateKind::sum});
    writer_.add({.op = Op::begin_key, .index = schema});
    fill_record(string_size);
    writer_.add({.op = Op::aggregate, .a = operand(), .index = schema});
  }

  // Values from before it are read and changed in each round, and it may end early.
  void loop(unsigned depth) {
    const Operand rounds = writer_.compute({.op = Op::move, .a = Operand::constant(1 + below(4))});
    const ir::Label again = writer_.new_label();
    ir::Instruction exit = comparison(Op::branch);
    exit.label = writer_.new_label();
    writer_.add({.op = Op::loop, .label = again});
    for (size_t step = below(4); step > 0; step--) conditional_update();
    writer_.add(exit);
    if (depth != 0 && below(2) == 0) loop(depth - 1);
    writer_.add({.op = Op::move,
                 .result = static_cast<ir::Temp>(values_[below(values_.size())].value),
                 .a = value()});
    writer_.add({.op = Op::repeat, .a = rounds, .label = again});
    writer_.bind(exit.label);
  }

  // Two words, the second of which is overwritten in part, and bytes from memory if they can be read.
  void event_with_pieces() {
    writer_.event(next_schema_++, 1, 32, [&] {
      writer_.put_words({Operand::constant(0)});
      const Operand start = writer_.compute({.op = Op::tail_position});
      const auto seek = [&](uint64_t distance) {
        writer_.add({.op = Op::seek,
                     .a = writer_.compute({.op = Op::add, .a = start, .b = Operand::constant(distance)})});
      };
      for (const int32_t offset : {0, 8})
        writer_.add({.op = Op::put_at, .a = operand(), .b = start, .offset = offset});
      writer_.add({.op = Op::put_at,
                   .a = operand(),
                   .b = start,
                   .width = any_width(),
                   .offset = static_cast<int32_t>(below(8))});
      const ir::Label done = writer_.new_label();
      const Operand source = pointer();
      writer_.add({.op = Op::put_span, .a = start, .b = Operand::constant(16), .offset = kFirstValue});
      seek(16);
      writer_.add({.op = Op::copy_to_tail, .a = source, .b = Operand::constant(16), .label = done});
      seek(32);
      writer_.bind(done);
    });
  }

  void statement() {
    const uint64_t choice = below(12);
    if (choice == 0) return below(4) == 0 ? event_with_pieces() : record();
    if (choice == 11 && !values_.empty()) return loop(2);
    if (choice == 1 && !values_.empty()) return conditional_update();
    // Values that are dropped free their registers for later results.
    if (choice < 5 && !values_.empty()) {
      const Operand replacement = value();
      values_[below(values_.size())] = replacement;
      return;
    }
    values_.push_back(value());
  }

  std::mt19937_64& random_;
  const Words& pointers_;
  ProgramWriter writer_;
  std::vector<Operand> values_;
  uint32_t next_schema_ = 1;
};

}  // namespace weft::codegen

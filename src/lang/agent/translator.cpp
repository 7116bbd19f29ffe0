#include "lang/agent/translator.h"

#include <algorithm>
#include <cmath>

namespace weft::agent {
namespace {

using ir::Op;
using Stack = std::vector<PendingValue>;

// How many steps a jump looks past its target.
constexpr size_t kLookAhead = 32;

std::optional<Op> arithmetic_of(Opcode opcode) {
  static const std::map<Opcode, Op> kOperations = {{Opcode::add, Op::add},
                                                   {Opcode::sub, Op::subtract},
                                                   {Opcode::mul, Op::multiply},
                                                   {Opcode::div_signed, Op::divide_signed},
                                                   {Opcode::div_unsigned, Op::divide_unsigned},
                                                   {Opcode::rem_signed, Op::remainder_signed},
                                                   {Opcode::rem_unsigned, Op::remainder_unsigned},
                                                   {Opcode::lsh, Op::shift_left},
                                                   {Opcode::rsh_signed, Op::shift_right_signed},
                                                   {Opcode::rsh_unsigned, Op::shift_right_unsigned},
                                                   {Opcode::bit_and, Op::bit_and},
                                                   {Opcode::bit_or, Op::bit_or},
                                                   {Opcode::bit_xor, Op::bit_xor}};
  const auto found = kOperations.find(opcode);
  return found != kOperations.end() ? std::optional(found->second) : std::nullopt;
}

ir::Condition condition_of(Opcode opcode) {
  if (opcode == Opcode::equal) return ir::Condition::equal;
  return opcode == Opcode::less_signed ? ir::Condition::less_signed : ir::Condition::less_unsigned;
}

class Translator {
 public:
  Translator(const Bytecode& steps, const Surroundings& around, const Exits& exits)
      : steps_(steps), around_(around), code_(around.code), exits_(exits) {}

  void run() {
    for (size_t index = 0; index < steps_.size(); index = next_) {
      next_ = index + 1;
      if (joins_.contains(index)) enter_join(index);
      if (is_reached_) execute(steps_[index]);
    }
  }

 private:
  struct Position {
    size_t step = 0;
    Stack stack;
  };

  // A step that jumps lead to. Each path fills the temporaries; those that turn out needless are dropped.
  struct Join {
    ir::Label label = 0;
    std::vector<ir::Temp> temps;
    Stack stack;  // a value that all paths share, or else the temporary
  };

  PendingValue pop() {
    const PendingValue top = stack_.back();
    stack_.pop_back();
    return top;
  }

  // The next step, if it can be done together with this one.
  [[nodiscard]] Step peek() const { return joins_.contains(next_) ? Step{} : steps_[next_]; }

  void execute(const Step& step) {
    using enum Opcode;
    if (step.is_constant()) return stack_.push_back(PendingValue::constant(step.operand));
    if (step.load_width() != 0) return load(step.load_width(), false);
    if (step.names_variable()) return use_variable(step);
    if (step.opcode == reg) return stack_.push_back(register_value(step.operand, around_));
    if (step.opcode == go_to) return leave_for(label_for({step.operand, stack_}));
    if (step.opcode == if_goto) return branch(step.operand);
    if (step.opcode == end) return finish();
    if (!rearrange(step) && !collect(step)) calculate(step);
  }

  bool rearrange(const Step& step) {
    if (step.opcode == Opcode::pop) {
      stack_.pop_back();
    } else if (step.opcode == Opcode::dup || step.opcode == Opcode::pick) {
      stack_.push_back(PendingValue(stack_[stack_.size() - 1 - step.operand]));
    } else if (step.opcode == Opcode::swap || step.opcode == Opcode::rot) {
      std::rotate(stack_.end() - (step.opcode == Opcode::swap ? 2 : 3), stack_.end() - 1, stack_.end());
    } else {
      return false;
    }
    return true;
  }

  bool collect(const Step& step) {
    if (step.opcode == Opcode::trace || step.opcode == Opcode::tracenz) {
      const PendingValue size = pop();
      const PendingValue address = pop();
      if (step.opcode == Opcode::trace) around_.frame->add_memory(address, size);
      if (step.opcode == Opcode::tracenz) around_.frame->add_string(address, size);
      return true;
    }
    if (step.opcode != Opcode::trace_quick && step.opcode != Opcode::trace16) return false;
    if (step.operand != 0 && peek().load_width() == step.operand) {
      load(steps_[next_++].load_width(), true);
    } else {
      around_.frame->add_memory(stack_.back(), PendingValue::constant(step.operand));
    }
    return true;
  }

  void calculate(const Step& step) {
    const PendingValue top = pop();
    if (const std::optional<Op> op = arithmetic_of(step.opcode)) {
      stack_.push_back(code_.binary(*op, pop(), top, exits_.failed));
    } else if (step.opcode == Opcode::log_not) {
      stack_.push_back(code_.is_zero(top));
    } else if (step.opcode == Opcode::bit_not) {
      stack_.push_back(code_.binary(Op::bit_xor, top, PendingValue::constant(UINT64_MAX)));
    } else if (step.opcode == Opcode::ext || step.opcode == Opcode::zero_ext) {
      stack_.push_back(code_.extend(top, step.operand, step.opcode == Opcode::ext));
    } else {
      stack_.push_back(code_.compare(condition_of(step.opcode), pop(), top));
    }
  }

  void load(uint8_t width, bool collects) {
    const bool is_signed = peek().opcode == Opcode::ext && peek().operand == uint64_t{8} * width;
    if (is_signed) next_++;
    const PendingValue address = pop();
    stack_.push_back(code_.load(address, width, is_signed, exits_.failed));
    if (collects) around_.frame->add_loaded(address, width, stack_.back());
  }

  void use_variable(const Step& step) {
    const auto number = static_cast<uint16_t>(step.operand);
    const std::optional<Timestamp>& clock = around_.settings.timestamp;
    const bool is_clock = clock && clock->number == number;
    if (step.opcode == Opcode::setv) {
      if (!is_clock) set_variable(around_.settings.variables.at(number));
      return;
    }
    const PendingValue value =
        is_clock ? microseconds(*clock) : get_variable(around_.settings.variables.at(number));
    if (step.opcode == Opcode::getv) return stack_.push_back(value);
    around_.frame->add_variable(number, value);
  }

  PendingValue get_variable(uint32_t index) {
    PendingValue value = code_.compute({.op = Op::get_variable, .index = index});
    value.reading = static_cast<ir::Temp>(value.base.value);
    readings_[*value.reading] = index;
    return value;
  }

  // `$n = $n + X` becomes one atomic addition, so that counters are exact under threads.
  void set_variable(uint32_t index) {
    PendingValue& top = stack_.back();
    const auto reading = top.reading ? readings_.find(*top.reading) : readings_.end();
    if (reading != readings_.end() && reading->second == index) {
      const PendingValue old{ir::Operand::temp(reading->first)};
      const PendingValue added =
          top.base == old.base ? PendingValue::constant(top.offset) : code_.binary(Op::subtract, top, old);
      top = code_.binary(
          Op::add, code_.compute({.op = Op::add_to_variable, .a = code_.operand(added), .index = index}),
          added);
    } else {
      code_.emit({.op = Op::set_variable, .a = code_.operand(top), .index = index});
    }
    std::erase_if(readings_, [&](const auto& entry) { return entry.second == index; });
  }

  // The product fits for as long as the ticks have 53 bits: weeks.
  PendingValue microseconds(const Timestamp& clock) {
    constexpr uint64_t kDroppedBits = 8;
    constexpr uint64_t kFractionBits = 32;
    const auto scale = static_cast<uint64_t>(std::ldexp(1, kFractionBits) / clock.ticks_per_microsecond);
    PendingValue time = plus(code_.builtin(ir::Builtin::ticks), -clock.ticks);
    time = code_.binary(Op::shift_right_signed, time, PendingValue::constant(kDroppedBits));
    time = code_.binary(Op::multiply, time, PendingValue::constant(scale));
    time = code_.binary(Op::shift_right_signed, time, PendingValue::constant(kFractionBits - kDroppedBits));
    return plus(time, clock.microseconds);
  }

  void branch(size_t target) {
    const PendingValue condition = pop();
    if (!condition.is_constant()) return code_.jump_if(condition, label_for({target, stack_}));
    if (condition.base.value != 0) leave_for(label_for({target, stack_}));
  }

  void finish() {
    if (exits_.if_true != exits_.if_false) code_.jump_if(stack_.back(), exits_.if_true);
    leave_for(exits_.if_false);
  }

  void leave_for(ir::Label label) {
    code_.jump(label);
    is_reached_ = false;
  }

  // Takes one step if that needs no code.
  bool skip_step(Position& at) const {
    const Step& step = steps_[at.step];
    const bool knows_top = !at.stack.empty() && at.stack.back().is_constant();
    const bool is_true = knows_top && at.stack.back().base.value != 0;
    if (step.is_constant()) {
      at.stack.push_back(PendingValue::constant(step.operand));
    } else if (step.opcode == Opcode::log_not && knows_top) {
      at.stack.back() = PendingValue::constant(is_true ? 0 : 1);
    } else if (step.opcode == Opcode::if_goto && knows_top) {
      at.stack.pop_back();
    } else if (step.opcode != Opcode::go_to) {
      return false;
    }
    const bool jumps = step.opcode == Opcode::go_to || (step.opcode == Opcode::if_goto && is_true);
    at.step = jumps ? step.operand : at.step + 1;
    return true;
  }

  // GDB spells && and || as jumps to a 0 or a 1, which is then tested again. This goes straight on.
  ir::Label label_for(Position target) {
    Position ahead = target;
    for (size_t count = 0; count < kLookAhead && skip_step(ahead); count++)
      if (ahead.stack.size() <= target.stack.size()) target = ahead;
    if (steps_[ahead.step].opcode == Opcode::end) {
      if (exits_.if_true == exits_.if_false) return exits_.if_true;
      const PendingValue& result = ahead.stack.back();
      if (result.is_constant()) return result.base.value != 0 ? exits_.if_true : exits_.if_false;
    }
    return arrive(target);
  }

  ir::Label arrive(const Position& target) {
    const auto [entry, is_new] = joins_.try_emplace(target.step);
    Join& join = entry->second;
    if (is_new) {
      join = {code_.new_label(), std::vector<ir::Temp>(target.stack.size()), target.stack};
      std::ranges::generate(join.temps, [&] { return code_.new_temp(); });
    }
    for (size_t slot = 0; slot < join.temps.size(); slot++) {
      code_.assign(join.temps[slot], target.stack[slot]);
      if (join.stack[slot] != target.stack[slot]) join.stack[slot] = {ir::Operand::temp(join.temps[slot])};
    }
    return join.label;
  }

  void enter_join(size_t index) {
    if (is_reached_) code_.jump(label_for({index, stack_}));
    Join& join = joins_.at(index);
    code_.define(join.label);
    stack_ = std::move(join.stack);
    is_reached_ = true;
  }

  const Bytecode& steps_;
  const Surroundings& around_;
  Code& code_;
  const Exits& exits_;
  size_t next_ = 0;
  bool is_reached_ = true;
  Stack stack_;
  std::map<size_t, Join> joins_;
  std::map<ir::Temp, uint32_t> readings_;  // of the variables that have not been set since
};

}  // namespace

PendingValue register_value(uint64_t number, const Surroundings& around) {
  if (number < kRipNumber) return {ir::Operand::reg(general_register(number))};
  if (number == kRipNumber) return PendingValue::constant(around.address.value);
  return around.code.builtin(around.settings.in_kernel ? ir::Builtin::kernel_flags : ir::Builtin::flags);
}

void translate(const Bytecode& steps, const Surroundings& around, const Exits& exits) {
  Translator(steps, around, exits).run();
}

}  // namespace weft::agent

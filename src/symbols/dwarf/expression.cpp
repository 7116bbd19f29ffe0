#include "symbols/dwarf/expression.h"

#include <algorithm>

#include "symbols/dwarf/piece_location.h"
#include "symbols/dwarf/stack_values.h"
#include "symbols/module_state.h"
#include "symbols/thread_locals.h"

namespace weft::symbols {
namespace {

constexpr unsigned kStepBudget = 2000;
constexpr unsigned kMostNestedRuns = 24;
constexpr uint64_t kInstructionPointer = 16;

// Shared by the branches and the nested expressions of one evaluation.
struct Progress {
  const EvaluationContext& context;
  uint64_t bit_size = 0;  // of the variable
  unsigned steps = 0;
  unsigned nested_runs = 0;
  bool needs_prologue = false;
};

// Evaluates one piece. A branch on a value that only the target knows copies the machine, and both run on.
class Machine {
 public:
  Machine(const DwarfExpression& expression, const Frame& frame, Progress& progress)
      : expression_(expression), frame_(frame), progress_(progress), reader_(expression.bytes) {}

  // Stops before a DW_OP_piece, or at the end.
  PieceLocation run() {
    if (++progress_.nested_runs > kMostNestedRuns) fail();
    while (reader_.remaining() > 0 && !is_at_piece() && !reader_.failed()) {
      if (++progress_.steps > kStepBudget) fail();
      const auto operation = reader_.read<uint8_t>();
      // Once the place is named, nothing can add to it.
      if (place_ && operation != DW_OP_nop && operation != DW_OP_GNU_uninit && operation != DW_OP_skip)
        fail();
      step(operation);
    }
    progress_.nested_runs--;
    if (reader_.failed()) return {Piece::Kind::unsupported};
    if (missing_) return {*missing_};
    if (place_) return *place_;
    return stack_.empty() ? PieceLocation() : PieceLocation{Piece::Kind::memory, stack_.back().term};
  }

  Pieces run_all_pieces(uint64_t bit_size) {
    Pieces pieces;
    uint64_t left = bit_size;
    do {
      const PieceLocation place = run();
      if (reader_.remaining() == 0 && pieces.empty()) return pieces_of(place, bit_size, 0);
      if (reader_.remaining() == 0) break;
      const bool in_bits = reader_.read<uint8_t>() == DW_OP_bit_piece;
      const uint64_t size = std::min(reader_.uleb128() * (in_bits ? 1 : 8), left);
      for (Piece& piece : pieces_of(place, size, in_bits ? reader_.uleb128() : 0)) {
        pieces.push_back(std::move(piece));
      }
      left -= size;
      stack_.clear();
      place_.reset();
      missing_.reset();
    } while (left > 0);
    if (left > 0)
      pieces.push_back({reader_.failed() ? Piece::Kind::unsupported : Piece::Kind::optimised_out, left});
    return pieces;
  }

 private:
  [[nodiscard]] bool is_at_piece() const {
    const uint8_t next = expression_.bytes[reader_.offset()];
    return next == DW_OP_piece || next == DW_OP_bit_piece;
  }

  // Gives up on the rest of the expression.
  void fail() { reader_.take(UINT64_MAX); }

  // Gives up on this piece only.
  TermRef missing(Piece::Kind why = Piece::Kind::unsupported) {
    if (!missing_) missing_ = why;
    return terms::constant(0);
  }

  void push(const TermRef& term, StackType type = {}) {
    stack_.emplace_back(term != nullptr ? term : missing(), type);
  }

  StackValue peek(size_t depth) {
    return depth < stack_.size() ? stack_[stack_.size() - 1 - depth] : missing();
  }

  StackValue pop() {
    StackValue top = peek(0);
    if (!stack_.empty()) stack_.pop_back();
    return top;
  }

  [[nodiscard]] StackValue checked(uint8_t operation, const StackValue& operand) const {
    if (!expression_.unit->is_from_gcc()) return operand;
    return unless_width_matters(operation, operand, progress_.bit_size <= 32);
  }

  uint64_t signed_operand() { return static_cast<uint64_t>(reader_.sleb128()); }

  StackType type_operand() {
    const uint64_t offset = reader_.uleb128();
    const auto type = offset == 0 ? StackType() : StackType::of(expression_.unit->die_at(offset));
    if (!type) missing();
    return type.value_or(StackType());
  }

  TermRef register_value(uint64_t number) {
    if (number == kInstructionPointer) return frame_.runtime_address(frame_.position.address);
    // rbx, rbp, rsp, and r12 to r15.
    progress_.needs_prologue |= number == 3 || number == 6 || number == 7 || (number >= 12 && number <= 15);
    const TermRef term = terms::dwarf_register(number);
    return term != nullptr ? term : missing();
  }

  // The linker gives 0 or -1 for what it dropped.
  TermRef address(uint64_t linked) {
    if (linked == 0 || linked == UINT64_MAX) return missing(Piece::Kind::optimised_out);
    return frame_.runtime_address(FileAddress(linked));
  }

  TermRef load(const TermRef& from, uint64_t size) {
    return size == 0 || size > 8 ? missing() : terms::load(from, size);
  }

  // Clang names rbp as the base of the whole function, also of code that runs before it is set or after it is
  // restored. At the entry, the ABI is asked instead.
  [[nodiscard]] bool is_callers_frame_pointer(const Term& base) const {
    const auto is_register = [](const Term& term, Register name) {
      return term.kind == Term::Kind::reg && term.value == static_cast<uint64_t>(name);
    };
    if (!is_register(base, Register::rbp) || frame_.position.is_function_entry) return false;
    const TermRef frame_address = frame_.canonical_frame_address();
    return frame_address != nullptr && frame_address->kind == Term::Kind::add &&
           is_register(*frame_address->operands[0], Register::rsp);
  }

  PieceLocation implicit_pointer() {
    const Unit& unit = *expression_.unit;
    // In version 2 a reference has the size of an address.
    const uint64_t target = little_endian(reader_.take(unit.version() == 2 ? 8 : unit.offset_size()));
    PieceLocation place{.target_offset = signed_operand()};
    Dwarf_Die die;
    if (progress_.context.describe_target &&
        dwarf_offdie(dwarf_cu_getdwarf(unit.root().unit()), target, &die) != nullptr) {
      place.target = progress_.context.describe_target(Die(die));
    }
    return place;
  }

  TermRef in_frame(int64_t offset) {
    // Above the canonical frame address is the caller's memory. Any other base is a register that counts.
    progress_.needs_prologue |= offset < 0;
    if (frame_.function == nullptr) return missing();
    const DwarfExpression base =
        expression_at(*frame_.module().debug(), frame_.function->die(), DW_AT_frame_base, frame_.position);
    const TermRef term = Machine(base, frame_, progress_).run().term;
    if (term != nullptr && is_callers_frame_pointer(*term)) return missing(Piece::Kind::optimised_out);
    return term != nullptr ? terms::plus(term, static_cast<uint64_t>(offset)) : missing();
  }

  void push_entry_value() {
    const DwarfExpression inner{reader_.take(reader_.uleb128()), expression_.unit};
    Machine machine(inner, frame_, progress_);
    const TermRef term = machine.run().term;
    const bool is_now = frame_.position.is_function_entry || term == nullptr;
    push(is_now ? term : terms::unary(Term::Kind::at_entry, term),
         machine.stack_.empty() ? StackType() : machine.stack_.back().type);
  }

  void jump(int16_t distance) {
    const uint64_t target = reader_.offset() + static_cast<uint64_t>(distance);
    if (reader_.failed()) return;
    reader_ = ByteReader(expression_.bytes);
    reader_.take(target);
  }

  void branch(const TermRef& condition, int16_t distance) {
    if (const auto known = terms::constant_value(condition)) return jump(*known != 0 ? distance : int16_t{0});
    Machine taken = *this;
    taken.jump(distance);
    const PieceLocation if_true = taken.run();
    place_ = either(condition, if_true, run());
    if (taken.reader_.offset() != reader_.offset()) fail();
  }

  void step(uint8_t operation) {
    if (operation >= DW_OP_lit0 && operation <= DW_OP_lit31) {
      push(terms::constant(uint64_t{operation} - DW_OP_lit0));
    } else if (operation >= DW_OP_reg0 && operation <= DW_OP_reg31) {
      place_ = {Piece::Kind::value, register_value(uint64_t{operation} - DW_OP_reg0)};
    } else if (operation >= DW_OP_breg0 && operation <= DW_OP_breg31) {
      push(terms::plus(register_value(uint64_t{operation} - DW_OP_breg0), signed_operand()));
    } else if (operation >= DW_OP_const1u && operation <= DW_OP_const8s) {
      const unsigned variant = operation - unsigned{DW_OP_const1u};
      const uint64_t size = uint64_t{1} << (variant / 2);
      push(terms::extend(terms::constant(little_endian(reader_.take(size))), size, variant % 2 == 1));
    } else if (is_unary_operation(operation)) {
      stack_.push_back(apply_unary(operation, checked(operation, pop())));
    } else if (is_binary_operation(operation)) {
      const StackValue right = pop();
      // Such a shift can only be a wide one, and is how GCC extends a number.
      const bool is_wide_shift =
          operation != DW_OP_div && terms::constant_value(right.term).value_or(0) >= 32;
      const StackValue left = is_wide_shift ? pop() : checked(operation, pop());
      const auto result =
          apply_binary(operation, left, operation == DW_OP_div ? checked(operation, right) : right);
      stack_.push_back(result ? *result : missing());
    } else if (!step_operand(operation) && !step_stack(operation) && !step_typed(operation) &&
               !step_control(operation)) {
      fail();
    }
  }

  bool step_operand(uint8_t operation) {
    const TermRef term = operand(operation);
    if (term != nullptr) push(term);
    return term != nullptr;
  }

  // Null if the operation is of another kind.
  TermRef operand(uint8_t operation) {
    switch (operation) {
      case DW_OP_addr:
        return address(reader_.read<uint64_t>());
      case DW_OP_addrx:
      case DW_OP_GNU_addr_index:
        return address(expression_.unit->indexed_address(reader_.uleb128()));
      case DW_OP_constx:
      case DW_OP_GNU_const_index:
        return terms::constant(expression_.unit->indexed_address(reader_.uleb128()));
      case DW_OP_constu:
        return terms::constant(reader_.uleb128());
      case DW_OP_consts:
        return terms::constant(signed_operand());
      case DW_OP_fbreg:
        return in_frame(reader_.sleb128());
      case DW_OP_bregx: {
        const TermRef base = register_value(reader_.uleb128());
        return terms::plus(base, signed_operand());
      }
      case DW_OP_call_frame_cfa: {
        const TermRef frame_address = frame_.canonical_frame_address();
        return frame_address != nullptr ? frame_address : missing();
      }
      case DW_OP_deref:
        return load(pop().term, 8);
      case DW_OP_deref_size:
        return load(pop().term, reader_.read<uint8_t>());
      case DW_OP_form_tls_address:
      case DW_OP_GNU_push_tls_address: {
        const auto offset = terms::constant_value(pop().term);
        const TermRef found = offset ? thread_local_address(frame_.image, frame_.process, *offset) : nullptr;
        return found != nullptr ? found : missing();
      }
      case DW_OP_GNU_parameter_ref:
        reader_.take(4);
        return missing(Piece::Kind::optimised_out);
      case DW_OP_push_object_address:
        return progress_.context.object_address != nullptr ? progress_.context.object_address : missing();
      default:
        return nullptr;
    }
  }

  bool step_stack(uint8_t operation) {
    switch (operation) {
      case DW_OP_dup:
        stack_.push_back(peek(0));
        return true;
      case DW_OP_over:
        stack_.push_back(peek(1));
        return true;
      case DW_OP_pick:
        stack_.push_back(peek(reader_.read<uint8_t>()));
        return true;
      case DW_OP_drop:
        pop();
        return true;
      case DW_OP_swap:
      case DW_OP_rot: {
        const ptrdiff_t count = operation == DW_OP_swap ? 2 : 3;
        if (std::ssize(stack_) < count) return false;
        std::rotate(stack_.end() - count, stack_.end() - 1, stack_.end());
        return true;
      }
      default:
        return false;
    }
  }

  bool step_typed(uint8_t operation) {
    switch (operation) {
      case DW_OP_plus_uconst: {
        const StackValue value = pop();
        push(terms::plus(value.term, reader_.uleb128()), value.type);
        return true;
      }
      case DW_OP_convert:
      case DW_OP_GNU_convert:
        stack_.push_back(convert(pop(), type_operand()));
        return true;
      case DW_OP_reinterpret:
      case DW_OP_GNU_reinterpret:
        push(pop().term, type_operand());
        return true;
      case DW_OP_regval_type:
      case DW_OP_GNU_regval_type: {
        const TermRef value = register_value(reader_.uleb128());
        push(value, type_operand());
        return true;
      }
      case DW_OP_deref_type:
      case DW_OP_GNU_deref_type: {
        const TermRef value = load(pop().term, reader_.read<uint8_t>());
        push(value, type_operand());
        return true;
      }
      case DW_OP_const_type:
      case DW_OP_GNU_const_type: {
        const StackType type = type_operand();
        push(terms::constant(little_endian(reader_.take(reader_.read<uint8_t>()))), type);
        return true;
      }
      case DW_OP_entry_value:
      case DW_OP_GNU_entry_value:
        push_entry_value();
        return true;
      default:
        return false;
    }
  }

  bool step_control(uint8_t operation) {
    switch (operation) {
      case DW_OP_regx:
        place_ = {Piece::Kind::value, register_value(reader_.uleb128())};
        return true;
      case DW_OP_stack_value:
        place_ = {Piece::Kind::value, pop().term};
        return true;
      case DW_OP_implicit_value:
        place_ = {Piece::Kind::literal, nullptr, reader_.take(reader_.uleb128())};
        return true;
      case DW_OP_implicit_pointer:
      case DW_OP_GNU_implicit_pointer:
        place_ = implicit_pointer();
        return true;
      case DW_OP_GNU_uninit:
        missing(Piece::Kind::optimised_out);
        return true;
      case DW_OP_skip:
        jump(reader_.read<int16_t>());
        return true;
      case DW_OP_bra:
        branch(pop().term, reader_.read<int16_t>());
        return true;
      default:
        return operation == DW_OP_nop;
    }
  }

  const DwarfExpression& expression_;
  const Frame& frame_;
  Progress& progress_;
  ByteReader reader_;
  std::vector<StackValue> stack_;
  std::optional<PieceLocation> place_;
  std::optional<Piece::Kind> missing_;
};

}  // namespace

Evaluation evaluate(const DwarfExpression& expression, const Frame& frame, uint64_t bit_size,
                    const EvaluationContext& context) {
  if (expression.is_malformed) return {unsupported(bit_size)};
  Progress progress{context, bit_size};
  Pieces pieces = Machine(expression, frame, progress).run_all_pieces(bit_size);
  return {std::move(pieces), progress.needs_prologue};
}

}  // namespace weft::symbols

// What a body or a return handler saves of the program's state, and where that can then be found.
#pragma once

#include "base/x86_64.h"
#include "codegen/emitter.h"

namespace weft::codegen {

// Where a value is: a register, memory or a constant; or the address of `operand`.
struct ValueOperand {
  asmjit::Operand operand;
  bool is_address = false;
};

// What must be saved shows only once the code exists, and the code depends on it. So code is emitted with
// what is known, and again for as long as widen() finds more.
class SavedState {
 public:
  // `read` are the registers whose values the programs use.
  static SavedState for_body(DeadState dead, RegisterMask read);
  // The caller has put the scratch registers and the flags in HandlerCall.
  static SavedState for_handler(RegisterMask read);

  // Makes room for the code's effects. False if there already was.
  bool widen(RegisterMask written, bool calls);

  void emit_prologue(Emitter& code) const;
  void emit_epilogue(Emitter& code) const;
  // For code that uses the stack and leaves all registers as they were, so that nothing is saved for it.
  template <typename Emit>
  void below_red_zone(Emitter& code, Emit emit_path) const {
    const bool must_skip = !moves_stack() && !is_handler_;
    code.without_effects([&] {
      if (must_skip) code.lea(rsp, x86::ptr(rsp, -kRedZoneSize));
      emit_path();
      if (must_skip) code.lea(rsp, x86::ptr(rsp, kRedZoneSize));
    });
  }
  // Fills HandlerCall, except for its key, and puts the other registers back.
  void emit_handler_call_setup(Emitter& code) const;

  [[nodiscard]] ValueOperand program_register(Register name) const;
  // 16 bits: what lahf gives, above the overflow flag.
  [[nodiscard]] asmjit::Operand program_flags() const;
  // For use within one instruction of the IR. It may be rax, but is never rcx or rdx.
  [[nodiscard]] Gp scratch() const { return x86::gpq(scratch_); }
  // For temporaries, the cheapest first.
  [[nodiscard]] std::span<const uint8_t> allocatable() const {
    return {allocatable_.data(), allocatable_count_};
  }

 private:
  SavedState(RegisterMask dead, RegisterMask read, bool keeps_flags, bool is_handler);
  [[nodiscard]] bool moves_stack() const { return pushed_.any() || flags_pushed_ || calls_; }
  [[nodiscard]] Mem pushed_place(size_t number) const;

  RegisterMask dead_;
  bool keeps_flags_;
  bool is_handler_;
  uint8_t scratch_ = Gp::kIdAx;
  std::array<uint8_t, 16> allocatable_{};
  size_t allocatable_count_ = 0;

  RegisterMask pushed_;
  bool flags_pushed_ = false;  // otherwise they wait in rax
  bool calls_ = false;
};

// Sets the flags from what program_flags() put in ax.
void restore_flags_from_ax(Emitter& code);
void load_place(Emitter& code, const Gp& to, const ValueOperand& from);

}  // namespace weft::codegen

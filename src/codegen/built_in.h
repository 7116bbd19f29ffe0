// Work that a feature has written by hand, where probes in the IR would cost too much. Other folders hold
// these classes only by pointer.
#pragma once

#include "codegen/runtime.h"
#include "codegen/saved_state.h"

namespace weft::codegen {

// Where a BuiltIn's code goes.
struct BuiltInSite {
  Emitter& code;
  const SavedState& saved;
  RuntimeAddress address;
  // A body has a second copy of its work, which runs while probes are paused.
  bool paused = false;
  // For exit work. After a jump, HandlerCall::exit says whether the return site is probed.
  const Exit* exit = nullptr;

  void load_register(const Gp& to, Register name) const {
    load_place(code, to, saved.program_register(name));
  }
  // The program's rsp + `offset`. At an entry and at an exit, rsp is where the return address is stored.
  void load_stack_pointer(const Gp& to, int32_t offset = 0) const {
    code.lea(to, saved.program_register(Register::rsp).operand.as<Mem>().cloneAdjusted(offset));
  }
};

// Its code may overwrite the flags and any register, which the body then saves.
class BuiltIn {
 public:
  virtual ~BuiltIn() = default;

  // The program's registers that it reads, other than rsp.
  [[nodiscard]] virtual RegisterMask reads() const { return {}; }
  // Its functions are known to be compiled C, which leaves nothing in the flags at an entry or a `ret`.
  [[nodiscard]] virtual bool frees_flags() const { return false; }
  // It calls routines, and the same ones while probes are paused. So a body needs only one copy of it.
  [[nodiscard]] virtual bool ignores_pauses() const { return false; }
  // For exit work, at a jump: whether the caller's return site must be probed.
  [[nodiscard]] virtual bool needs_return_site(const Exit& /*exit*/) const { return true; }
  // Comes before all work of the body. Code that sets kReturnSiteWanted or kInstrumentAsked jumps to
  // `asked`, and the body is run again once there is an answer.
  virtual void emit_questions(const BuiltInSite& /*site*/, const Label& /*asked*/) const {}
  // Exit work runs only if the exit is taken.
  virtual void emit(const BuiltInSite& site) const = 0;
};

// Subroutines for BuiltIns, of which each region has a copy. They may overwrite rax, rcx, rdx and the flags.
class BuiltInRoutines {
 public:
  virtual ~BuiltInRoutines() = default;

  // Gives their entries. `shared` are those of the runtime.
  virtual std::vector<Label> emit(Emitter& code, const RoutineLabels& shared) const = 0;
};

// `index` is a place in what BuiltInRoutines::emit gave.
void call_built_in_routine(Emitter& code, size_t index);

}  // namespace weft::codegen

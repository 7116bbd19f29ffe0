#include "codegen/saved_state.h"

#include <algorithm>

namespace weft::codegen {
namespace {

constexpr int32_t kWord = 8;

Mem handed_over(size_t number) {
  return part_of(WEFT_SLOT(scratch.call.scratch_registers), number * kWord, kWord);
}

}  // namespace

SavedState::SavedState(RegisterMask dead, RegisterMask read, bool keeps_flags, bool is_handler)
    : dead_(dead), keeps_flags_(keeps_flags), is_handler_(is_handler) {
  const RegisterMask candidates = ~RegisterMask(kScratchRegisters).set(Gp::kIdSp);
  for (const RegisterMask group : {dead, ~dead & ~read, ~dead & read}) {
    for (size_t number = 0; number < group.size(); number++) {
      if (group[number] && candidates[number])
        allocatable_[allocatable_count_++] = static_cast<uint8_t>(number);
    }
  }
  const bool rax_is_free = dead[Gp::kIdAx] && !keeps_flags;
  if (!rax_is_free && (dead & candidates).count() >= 2) {
    scratch_ = allocatable_[0];
    std::shift_left(allocatable_.begin(), allocatable_.end(), 1);
    allocatable_count_--;
  }
  pushed_[Gp::kIdAx] = keeps_flags && !dead[Gp::kIdAx];
}

SavedState SavedState::for_body(DeadState dead, RegisterMask read) {
  RegisterMask unused;
  for (size_t number = 0; number < unused.size(); number++) {
    unused[number] = dead.registers.contains(static_cast<Register>(number)) && !read[number];
  }
  return {unused, read, !dead.flags, false};
}

SavedState SavedState::for_handler(RegisterMask read) { return {kScratchRegisters, read, false, true}; }

bool SavedState::widen(RegisterMask written, bool calls) {
  const SavedState before = *this;
  pushed_ |= written & ~dead_;
  flags_pushed_ |= keeps_flags_ && written[Gp::kIdAx];
  calls_ |= calls;
  return pushed_ != before.pushed_ || flags_pushed_ != before.flags_pushed_ ||
         moves_stack() != before.moves_stack();
}

void SavedState::emit_prologue(Emitter& code) const {
  if (moves_stack() && !is_handler_) code.lea(rsp, x86::ptr(rsp, -kRedZoneSize));
  for (uint32_t number = 0; number < pushed_.size(); number++) {
    if (pushed_[number]) code.push(x86::gpq(number));
  }
  if (!keeps_flags_) return;
  code.lahf(ah);
  code.seto(al);
  if (flags_pushed_) code.push(rax);
}

void SavedState::emit_epilogue(Emitter& code) const {
  if (flags_pushed_) code.pop(rax);
  if (keeps_flags_) restore_flags_from_ax(code);
  for (uint32_t number = 16; number-- > 0;) {
    if (pushed_[number]) code.pop(x86::gpq(number));
  }
  if (moves_stack() && !is_handler_) code.lea(rsp, x86::ptr(rsp, kRedZoneSize));
}

void SavedState::emit_handler_call_setup(Emitter& code) const {
  for (uint32_t number = 0; number < pushed_.size(); number++) {
    if (pushed_[number]) code.mov(x86::gpq(number), pushed_place(number));
    if (kScratchRegisters[number]) code.mov(handed_over(number), x86::gpq(number));
  }
  code.emit(Inst::kIdMovzx, eax, program_flags());
  code.mov(WEFT_SLOT(scratch.call.flags), rax);
}

Mem SavedState::pushed_place(size_t number) const {
  const size_t pushed_later = (pushed_ >> (number + 1)).count() + (flags_pushed_ ? 1 : 0);
  return x86::qword_ptr(rsp, static_cast<int32_t>(pushed_later) * kWord);
}

ValueOperand SavedState::program_register(Register name) const {
  const auto number = static_cast<uint32_t>(name);
  if (is_handler_ && name == Register::rsp) return {WEFT_SLOT(scratch.call.key)};
  if (is_handler_ && kScratchRegisters[number]) return {handed_over(number)};
  if (name == Register::rsp) {
    const int32_t words = static_cast<int32_t>(pushed_.count()) + (flags_pushed_ ? 1 : 0);
    return {x86::ptr(rsp, moves_stack() ? kRedZoneSize + words * kWord : 0), true};
  }
  if (pushed_[number]) return {pushed_place(number)};
  return {x86::gpq(number)};
}

asmjit::Operand SavedState::program_flags() const {
  if (is_handler_) return part_of(WEFT_SLOT(scratch.call.flags), 0, 2);
  if (flags_pushed_) return x86::word_ptr(rsp);
  return ax;
}

void restore_flags_from_ax(Emitter& code) {
  code.add(al, 0x7f);  // overflows if al is 1
  code.sahf(ah);
}

void load_place(Emitter& code, const Gp& to, const ValueOperand& from) {
  if (from.is_address) {
    code.lea(to, from.operand.as<Mem>());
  } else if (from.operand.isImm()) {
    code.move_constant(to, from.operand.as<Imm>().valueAs<uint64_t>());
  } else if (from.operand != to) {
    code.emit(Inst::kIdMov, to, from.operand);
  }
}

}  // namespace weft::codegen

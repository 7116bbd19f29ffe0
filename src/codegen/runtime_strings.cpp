// Copies and compares the target's memory: by words, except near the end of a page or of the data.
#include "codegen/runtime.h"

namespace weft::codegen {
namespace {

using trace::ValueStatus;

constexpr uint64_t kLowBits = 0x0101'0101'0101'0101;

// Jumps unless a word can be read at rax + `done` without passing `total` or the end of the page.
void require_word(Emitter& code, const Gp& done, const Gp& total, const Gp& spare, const Label& otherwise) {
  code.lea(spare, x86::ptr(done, 8));
  code.cmp(spare, total);
  code.ja(otherwise);
  code.lea(spare, x86::ptr(rax, done));
  code.and_(spare.r32(), kPageSize - 1);
  code.cmp(spare.r32(), kPageSize - 8);
  code.ja(otherwise);
}

// Moves ecx bytes to the place edx, last ones first. `fetch` puts those at offset rcx into rsi.
template <typename Fetch>
void fill_backwards(Emitter& code, Fetch fetch) {
  for (const uint32_t step : {8U, 1U}) {
    const Label done = code.newLabel();
    const Label again = code.here();
    code.cmp(ecx, step);
    code.jb(done);
    code.sub(ecx, step);
    fetch(step);
    Mem target = in_slot(rdx, 0, step);
    target.setIndex(rcx);
    code.mov(target, low_bytes(rsi, step));
    code.jmp(again);
    code.bind(done);
  }
}

void emit_copy_memory(Emitter& code) {
  const Label unreadable = code.newLabel();
  const Label done = code.newLabel();
  code.push_all({rsi, rdi});
  code.mov(edi, ecx);
  code.reject_bad_address(rax, 0, rsi, unreadable);
  fill_backwards(code, [&](uint32_t size) {
    code.on_fault(unreadable);
    code.mov(low_bytes(rsi, size), x86::ptr(rax, rcx, 0, 0, size));
  });
  code.mov(eax, 1);
  code.bind(done);
  code.pop_all({rsi, rdi});
  code.ret();

  code.bind(unreadable);
  code.mov(ecx, edi);
  fill_backwards(code, [&](uint32_t) { code.xor_(esi, esi); });
  code.xor_(eax, eax);
  code.jmp(done);
}

// rax is the source, rdx its greatest length, rcx the most to copy, rsi the count, and rdi the target.
class StringAppender {
 public:
  StringAppender(Emitter& code, bool stops_at_nul) : code_(code), stops_at_nul_(stops_at_nul) {}

  void emit() {
    code_.push_all({rsi, rdi, r8, r9, r10});
    code_.mov(edi, WEFT_SLOT(scratch.tail));
    code_.xor_(esi, esi);
    code_.test(rdx, rdx);
    code_.jz(present_);
    code_.reject_bad_address(rax, 0, r8, fault_);
    code_.cmp(rdx, rcx);
    code_.cmovb(rcx, rdx);
    copy_words();
    copy_byte();
    judge_full_copy();
    emit_endings();
  }

 private:
  static Mem target(size_t size) {
    Mem memory = in_slot(rdi, 0, size);
    memory.setIndex(rsi);
    return memory;
  }

  void copy_words() {
    code_.bind(next_);
    require_word(code_, rsi, rcx, r8, byte_);
    code_.on_fault(fault_);
    code_.mov(r8, x86::ptr(rax, rsi));
    code_.mov(target(8), r8);
    if (stops_at_nul_) {
      // The lowest bit of (word - 0x01..) & ~word & 0x80.. is in the first zero byte.
      code_.mov(r9, kLowBits);
      code_.mov(r10, r8);
      code_.sub(r10, r9);
      code_.not_(r8);
      code_.and_(r8, r10);
      code_.shl(r9, 7);
      code_.and_(r8, r9);
      code_.jnz(nul_in_word_);
    }
    code_.add(esi, 8);
    code_.jmp(next_);
  }

  void copy_byte() {
    code_.bind(byte_);
    code_.cmp(esi, ecx);
    code_.jae(full_);
    code_.on_fault(fault_);
    code_.movzx(r8d, x86::byte_ptr(rax, rsi));
    if (stops_at_nul_) {
      code_.test(r8d, r8d);
      code_.jz(present_);
    }
    code_.mov(target(1), r8b);
    code_.inc(esi);
    code_.jmp(next_);
  }

  // A string that just fits is not truncated.
  void judge_full_copy() {
    code_.bind(full_);
    code_.cmp(rsi, rdx);
    code_.je(present_);
    if (stops_at_nul_) {
      code_.on_fault(fault_);
      code_.cmp(x86::byte_ptr(rax, rsi), 0);
      code_.je(present_);
    }
    code_.jmp(truncated_);
  }

  // With zeros, as a key needs.
  void pad() {
    const Label aligned = code_.newLabel();
    code_.test(esi, kRecordAlignment - 1);
    code_.short_().jz(aligned);
    code_.lea(ecx, x86::ptr(0, rsi, 3));
    code_.mov(r8, -1);
    code_.shl(r8, cl);
    code_.not_(r8);
    code_.and_(esi, -8);
    code_.and_(target(8), r8);
    code_.add(esi, 8);
    code_.bind(aligned);
  }

  void emit_endings() {
    const Label done = code_.newLabel();
    code_.bind(fault_);
    code_.mov(eax, ValueStatus::unreadable);
    code_.test(esi, esi);
    code_.jz(done);
    code_.bind(truncated_);
    code_.mov(eax, ValueStatus::truncated);
    code_.jmp(done);

    code_.bind(nul_in_word_);
    code_.bsf(r8, r8);
    code_.shr(r8d, 3);
    code_.add(esi, r8d);
    code_.bind(present_);
    code_.mov(eax, ValueStatus::present);
    code_.bind(done);
    code_.mov(edx, esi);
    pad();
    code_.mov(ecx, edi);
    code_.add(edi, esi);
    code_.mov(WEFT_SLOT(scratch.tail), edi);
    code_.pop_all({rsi, rdi, r8, r9, r10});
    code_.ret();
  }

  Emitter& code_;
  bool stops_at_nul_;
  Label next_ = code_.newLabel();
  Label byte_ = code_.newLabel();
  Label full_ = code_.newLabel();
  Label nul_in_word_ = code_.newLabel();
  Label fault_ = code_.newLabel();
  Label truncated_ = code_.newLabel();
  Label present_ = code_.newLabel();
};

// rdx becomes the number of bytes to compare: the literal's and its NUL, unless the string ends sooner. r8d
// becomes the answer if they all match.
void limit_comparison(Emitter& code) {
  code.mov(esi, x86::dword_ptr(rcx));
  code.xor_(r8d, r8d);
  code.cmp(rdx, rsi);
  code.setae(r8b);
  code.lea(esi, x86::ptr(rsi, 1));
  code.cmova(rdx, rsi);
}

void emit_compare_string(Emitter& code) {
  const Label byte = code.newLabel();
  const Label matches = code.newLabel();
  const Label differs = code.newLabel();
  const Label unreadable = code.newLabel();
  const auto compare = [&](uint32_t size, const Label& next) {
    code.on_fault(unreadable);
    code.mov(low_bytes(rdi, size), x86::ptr(rax, rsi, 0, 0, size));
    code.cmp(low_bytes(rdi, size), x86::ptr(rcx, rsi, 0, sizeof(uint32_t), size));
    code.jne(differs);
    code.add(esi, size);
    code.cmp(esi, edx);
    code.jb(next);
    code.jmp(matches);
  };
  code.push_all({rsi, rdi, r8});
  limit_comparison(code);
  code.test(edx, edx);
  code.jz(matches);
  code.reject_bad_address(rax, 0, rsi, unreadable);
  code.xor_(esi, esi);
  const Label next = code.here();
  require_word(code, rsi, rdx, rdi, byte);
  compare(8, next);
  code.bind(byte);
  compare(1, next);

  const auto answer = [&](const Label& label, const asmjit::Operand& value) {
    code.bind(label);
    code.emit(Inst::kIdMov, eax, value);
    code.pop_all({rsi, rdi, r8});
    code.ret();
  };
  answer(matches, r8d);
  answer(differs, Imm(0));
  answer(unreadable, Imm(-1));
}

}  // namespace

void emit_string_routines(Emitter& code, RoutineLabels& routines) {
  routines.begin(Routine::copy_memory);
  emit_copy_memory(code);
  routines.begin(Routine::append_string);
  StringAppender(code, true).emit();
  routines.begin(Routine::append_bytes);
  StringAppender(code, false).emit();
  routines.begin(Routine::compare_string);
  emit_compare_string(code);
}

}  // namespace weft::codegen

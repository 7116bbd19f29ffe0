// The compact unwind tables, and the subroutine that walks a stack with them.
#include <sys/ucontext.h>

#include <algorithm>
#include <bit>
#include <map>

#include "codegen/runtime.h"
#include "layout/shared_header.h"
#include "trace/code_word.h"

namespace weft::codegen {
namespace {

using Base = symbols::UnwindRow::Base;
using layout::SharedHeader;
using layout::UnwindTableEntry;
using trace::ValueStatus;

// A table is a 64-bit count, that many Spans by address with the first at 0, and then the distinct Rules.
struct Span {
  uint32_t start;  // from the module's code_begin
  uint32_t rule;   // from the start of the table
};

struct Rule {
  uint32_t base;
  int32_t offset;
  int16_t saved_rbp;
  int16_t saved_rbx;
  uint32_t for_cache = 0;  // 0 if it does not fit there

  friend auto operator<=>(const Rule&, const Rule&) = default;
};

// A word of the cache starts with 16 bits of the frame's offset. Then come these: where rbp and rbx are
// saved, in words below the frame's address; whether the base is rbp; and the address's bits beyond its place
// in the cache.
constexpr uint32_t kRbpShift = 16;
constexpr uint32_t kRbxShift = 20;
constexpr uint32_t kMostSavedWords = 15;
constexpr uint32_t kFromRbpBit = 24;
constexpr uint32_t kTagShift = 25;
// All threads share the cache, so a write to it slows them all. Only one miss in 16 replaces another address.
constexpr uint32_t kMissesPerReplacement = 16;

uint32_t cached_form(const symbols::UnwindRow& row) {
  const auto fits = [](int saved) {
    return saved <= 0 && saved % 8 == 0 && -saved / 8 <= int{kMostSavedWords};
  };
  if ((row.base != Base::rsp && row.base != Base::rbp) || row.offset <= 0 || row.offset > UINT16_MAX ||
      !fits(row.saved_rbp) || !fits(row.saved_rbx))
    return 0;
  return static_cast<uint32_t>(row.offset | -row.saved_rbp / 8 << kRbpShift |
                               -row.saved_rbx / 8 << kRbxShift |
                               (row.base == Base::rbp ? 1 : 0) << kFromRbpBit);
}

constexpr int32_t kSpansOffset = sizeof(uint64_t);
// From this byte of its 16, a PLT entry has pushed a word.
constexpr uint32_t kPltPushEnd = 11;

constexpr int32_t context_offset(size_t reg) {
  return static_cast<int32_t>(offsetof(ucontext_t, uc_mcontext.gregs) + reg * sizeof(greg_t));
}

// rsi, rbp and rbx are the frame's rsp, rbp and rbx; rax is its address, and r8 the address to look up. rdi
// is the tail's end, r9 its limit, r10 the module's entry, and r11 the rule.
class Unwinder {
 public:
  explicit Unwinder(Emitter& code) : code_(code) {}

  void emit() {
    code_.push_all({rbx, rbp, rsi, rdi, r8, r9, r10, r11});
    code_.mov(rsi, WEFT_SLOT(scratch.unwind_rsp));
    code_.mov(rbp, WEFT_SLOT(scratch.unwind_rbp));
    code_.mov(rbx, WEFT_SLOT(scratch.unwind_rbx));
    code_.mov(edi, WEFT_SLOT(scratch.tail));
    code_.and_(ecx, -8);
    code_.lea(r9d, x86::ptr(rdi, rcx));
    code_.lea(r10, code_.in_header(offsetof(SharedHeader, unwind_tables), 8));

    code_.move_constant(r8, (uint64_t{1} << trace::kScopeKeyShift) - 1);
    code_.and_(r8, rax);
    code_.bind(frame_);
    code_.cmp(edi, r9d);
    code_.jae(truncated_);
    code_.mov(in_slot(rdi, 0, 8), rax);
    code_.add(edi, 8);
    step_by_cache();
    find_module();
    find_rule();
    add_to_cache();
    find_frame_address();
    step_to_caller();
    emit_endings();
  }

 private:
  static Mem module(size_t offset) { return x86::qword_ptr(r10, static_cast<int32_t>(offset)); }
  static Mem rule(size_t offset, uint32_t size) { return x86::ptr(r11, static_cast<int32_t>(offset), size); }

  void load(const Gp& to, const Mem& from) {
    code_.on_fault(truncated_);
    code_.mov(to, from);
  }

  // Of the address in r8. It overwrites rcx and rdx.
  Mem cache_word() {
    code_.mov(ecx, r8d);
    code_.and_(ecx, (1U << layout::kUnwindCacheBits) - 1);
    code_.lea(rdx, code_.in_header(offsetof(SharedHeader, unwind_cache), 8));
    return x86::qword_ptr(rdx, rcx, 3);
  }

  void restore_by_cache(const Gp& reg, uint32_t shift) {
    const Label unchanged = code_.newLabel();
    code_.mov(ecx, edx);
    code_.shr(ecx, shift);
    code_.and_(ecx, kMostSavedWords);
    code_.short_().jz(unchanged);
    code_.neg(rcx);
    load(reg, x86::ptr(rsi, rcx, 3));
    code_.bind(unchanged);
  }

  // Falls through if the cache lacks the address. The word is read once, since other threads write it.
  void step_by_cache() {
    const Label missed = code_.newLabel();
    code_.mov(rdx, cache_word());
    code_.mov(rcx, rdx);
    code_.shr(rcx, kTagShift);
    code_.mov(r11, r8);
    code_.shr(r11, layout::kUnwindCacheBits);
    code_.cmp(rcx, r11);
    code_.jne(missed);
    code_.movzx(ecx, dx);
    code_.test(ecx, ecx);
    code_.jz(missed);
    // Branches, unlike conditional moves, keep the next frame's load from waiting for these tests.
    const Label has_base = code_.newLabel();
    const Label restored = code_.newLabel();
    code_.test(edx, 1U << kFromRbpBit);
    code_.short_().jz(has_base);
    code_.mov(rsi, rbp);
    code_.bind(has_base);
    code_.add(rsi, rcx);
    code_.reject_bad_address(rsi, -8, rcx, truncated_);
    code_.test(edx, kMostSavedWords << kRbpShift | kMostSavedWords << kRbxShift);
    code_.short_().jz(restored);
    restore_by_cache(rbp, kRbpShift);
    restore_by_cache(rbx, kRbxShift);
    code_.bind(restored);
    return_to_caller();
    code_.jmp(complete_);
    code_.bind(missed);
  }

  // It overwrites r8.
  void add_to_cache() {
    const Label store = code_.newLabel();
    const Label done = code_.newLabel();
    code_.add(r8, module(offsetof(UnwindTableEntry, code_begin)));
    code_.on_fault(truncated_);
    code_.cmp(rule(offsetof(Rule, for_cache), 4), 0);
    code_.je(done);
    code_.lea(rdx, cache_word());
    code_.cmp(x86::qword_ptr(rdx), 0);
    code_.je(store);
    code_.add(WEFT_SLOT(scratch.unwind_misses), 256 / kMissesPerReplacement);
    code_.jnz(done);
    code_.bind(store);
    code_.shr(r8, layout::kUnwindCacheBits);
    code_.shl(r8, kTagShift);
    load(ecx, rule(offsetof(Rule, for_cache), 4));
    code_.or_(r8, rcx);
    code_.mov(x86::qword_ptr(rdx), r8);
    code_.bind(done);
  }

  void jump_if_in_module(const Label& found) {
    const Label outside = code_.newLabel();
    code_.cmp(r8, module(offsetof(UnwindTableEntry, code_begin)));
    code_.short_().jb(outside);
    code_.cmp(r8, module(offsetof(UnwindTableEntry, code_end)));
    code_.jb(found);
    code_.bind(outside);
  }

  // Tries the last frame's module first.
  void find_module() {
    const Label found = code_.newLabel();
    jump_if_in_module(found);
    code_.mov(ecx, code_.in_header(offsetof(SharedHeader, unwind_table_count), 4));
    code_.cmp(ecx, layout::kMaxUnwindTables);
    code_.ja(truncated_);
    code_.lea(r10, code_.in_header(offsetof(SharedHeader, unwind_tables) - sizeof(UnwindTableEntry), 8));
    const Label again = code_.here();
    code_.sub(ecx, 1);
    code_.jb(truncated_);
    code_.add(r10, sizeof(UnwindTableEntry));
    jump_if_in_module(found);
    code_.jmp(again);
    code_.bind(found);
  }

  // The answer is among the ecx spans from r11. Halving without branches avoids mispredictions.
  void find_rule() {
    const Label found = code_.newLabel();
    code_.sub(r8, module(offsetof(UnwindTableEntry, code_begin)));
    code_.mov(r11, module(offsetof(UnwindTableEntry, table)));
    load(ecx, x86::dword_ptr(r11));
    const Label again = code_.here();
    code_.mov(edx, ecx);
    code_.shr(edx, 1);
    code_.jz(found);
    code_.sub(ecx, edx);
    code_.lea(rdx, x86::ptr(r11, rdx, 3));
    code_.on_fault(truncated_);
    code_.cmp(r8d, x86::dword_ptr(rdx, kSpansOffset + offsetof(Span, start)));
    code_.cmovae(r11, rdx);
    code_.jmp(again);
    code_.bind(found);
    load(r11d, x86::dword_ptr(r11, kSpansOffset + offsetof(Span, rule)));
    code_.add(r11, module(offsetof(UnwindTableEntry, table)));
  }

  template <typename Emit>
  void for_base(Base base, Emit emit_case) {
    const Label other = code_.newLabel();
    code_.cmp(ecx, base);
    code_.jne(other);
    emit_case();
    code_.bind(other);
  }

  // Into rsi, which is then the caller's rsp.
  void find_frame_address() {
    const Label found = code_.newLabel();
    load(ecx, rule(offsetof(Rule, base), 4));
    code_.movsxd(rdx, rule(offsetof(Rule, offset), 4));
    for (const auto& [base, reg] : {std::pair{Base::rsp, rsi}, {Base::rbp, rbp}, {Base::rbx, rbx}}) {
      for_base(base, [&, from = reg] {
        code_.lea(rsi, x86::ptr(from, rdx));
        code_.jmp(found);
      });
    }
    for_base(Base::outermost, [&] { code_.jmp(complete_); });
    for_base(Base::rbp_indirect, [&] {
      code_.reject_bad_address(rbp, 0, rcx, truncated_);
      load(rsi, x86::ptr(rbp, rdx));
      load(rbp, x86::ptr(rbp));
      code_.jmp(rbp_restored_);
    });
    for_base(Base::plt, [&] {
      code_.and_(eax, 15);
      code_.add(eax, 16 - kPltPushEnd);
      code_.shr(eax, 4);
      code_.lea(rsi, x86::ptr(rsi, rax, 3, 8));
      code_.jmp(found);
    });
    for_base(Base::signal_frame, [&] { step_out_of_signal(); });
    code_.jmp(truncated_);
    code_.bind(found);
  }

  void step_out_of_signal() {
    load(rax, x86::ptr(rsi, context_offset(REG_RIP)));
    load(rbp, x86::ptr(rsi, context_offset(REG_RBP)));
    load(rbx, x86::ptr(rsi, context_offset(REG_RBX)));
    load(rsi, x86::ptr(rsi, context_offset(REG_RSP)));
    code_.mov(r8, rax);
    code_.btc(rax, std::countr_zero(trace::kOwnAddressMark));
    code_.jmp(frame_);
  }

  void restore(const Gp& reg, size_t rule_offset) {
    const Label unchanged = code_.newLabel();
    code_.movsx(rdx, rule(rule_offset, 2));
    code_.test(edx, edx);
    code_.short_().jz(unchanged);
    load(reg, x86::ptr(rsi, rdx));
    code_.bind(unchanged);
  }

  void step_to_caller() {
    code_.reject_bad_address(rsi, -8, rcx, truncated_);
    restore(rbp, offsetof(Rule, saved_rbp));
    code_.bind(rbp_restored_);
    restore(rbx, offsetof(Rule, saved_rbx));
    return_to_caller();
  }

  // Falls through at the stack's end.
  void return_to_caller() {
    load(rax, x86::ptr(rsi, -8));
    // A call that never returns may be its function's last instruction.
    code_.lea(r8, x86::ptr(rax, -1));
    code_.test(rax, rax);
    code_.jnz(frame_);
  }

  void emit_endings() {
    const Label done = code_.newLabel();
    code_.bind(complete_);
    code_.mov(eax, ValueStatus::present);
    code_.jmp(done);
    code_.bind(truncated_);
    code_.mov(eax, ValueStatus::truncated);
    code_.bind(done);
    code_.mov(ecx, WEFT_SLOT(scratch.tail));
    code_.mov(WEFT_SLOT(scratch.tail), edi);
    code_.mov(edx, edi);
    code_.sub(edx, ecx);
    code_.pop_all({rbx, rbp, rsi, rdi, r8, r9, r10, r11});
    code_.ret();
  }

  Emitter& code_;
  Label frame_ = code_.newLabel();
  Label rbp_restored_ = code_.newLabel();
  Label complete_ = code_.newLabel();
  Label truncated_ = code_.newLabel();
};

}  // namespace

void emit_unwinder(Emitter& code, RoutineLabels& routines) {
  routines.begin(Routine::append_stack);
  Unwinder(code).emit();
}

Bytes encode_unwind_table(std::span<const symbols::UnwindRow> rows, FileAddress code_begin) {
  std::vector<Rule> rules = {{.base = static_cast<uint32_t>(Base::unknown)}};
  std::map<Rule, uint32_t> rule_numbers = {{rules[0], 0}};
  std::vector<Span> spans = {{0, 0}};
  for (const symbols::UnwindRow& row : rows) {
    const uint64_t start = std::max(row.address, code_begin) - code_begin;
    if (start > UINT32_MAX || start < spans.back().start) continue;
    const Rule rule{static_cast<uint32_t>(row.base), row.offset, row.saved_rbp, row.saved_rbx,
                    cached_form(row)};
    const auto [known, is_new] = rule_numbers.try_emplace(rule, static_cast<uint32_t>(rules.size()));
    if (is_new) rules.push_back(rule);
    if (start == spans.back().start) {
      spans.back().rule = known->second;
    } else if (spans.back().rule != known->second) {
      spans.push_back({static_cast<uint32_t>(start), known->second});
    }
  }

  Bytes table;
  append(table, bytes_of(uint64_t{spans.size()}));
  const size_t rules_offset = kSpansOffset + spans.size() * sizeof(Span);
  for (const Span& span : spans) {
    append(table, bytes_of(Span{span.start, static_cast<uint32_t>(rules_offset + span.rule * sizeof(Rule))}));
  }
  for (const Rule& rule : rules) append(table, bytes_of(rule));
  return table;
}

}  // namespace weft::codegen

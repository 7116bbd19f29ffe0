// What a body of `weft calls` calls. A plain call and a plain return take short paths of their own.
#include "features/calls/x86_64/routines.h"

#include "layout/shared_header.h"

namespace weft::codegen::calls {
namespace {

using layout::ShadowFrame;

// `mov rax, SYS_rt_sigreturn` and the first byte of `syscall`: where a signal handler returns to.
constexpr uint64_t kSignalReturnCode = 0x0f'00'00'00'0f'c0'c7'48;

class EntryEmitter {
 public:
  EntryEmitter(Emitter& code, Settings settings) : code_(code), settings_(settings), steps_(code) {
    for (Label& label : entries_) label = code.newLabel();
  }

  std::vector<Label> emit(const RoutineLabels& shared) {
    emit_enter();
    emit_leave(shared);
    emit_leave_by_jump();
    emit_come_back();
    emit_switch_away();
    emit_introduce();
    emit_stack_steps(code_, steps_, shared, settings_);
    emit_fiber_steps(code_, steps_);
    return {entries_.begin(), entries_.end()};
  }

 private:
  const Label& label_of(Entry entry) { return entries_[static_cast<size_t>(entry)]; }
  void begin(Entry entry) { code_.bind(label_of(entry)); }

  // Gives the path what Steps says, with r9 from rdx, and returns behind it. The path may jump there.
  template <typename Emit>
  void with_steps(Emit emit_path) {
    const Label done = code_.newLabel();
    code_.push_all({rbx, rsi, rdi, r8, r9, r10, r11});
    code_.mov(r8, rax);
    code_.mov(r9, rdx);
    read_thread_clock(code_);
    code_.mov(rbx, rax);
    emit_path(done);
    code_.bind(done);
    code_.pop_all({rbx, rsi, rdi, r8, r9, r10, r11});
    code_.ret();
  }

  // Leaves the top frame in ecx.
  void compare_top_with(const Gp& key) {
    code_.mov(ecx, WEFT_CALL_STATE(code_, top));
    code_.cmp(WEFT_SHADOW(code_, rcx, key), key);
  }

  void jump_if_without_stack(const Label& target) {
    code_.cmp(WEFT_CALL_STATE(code_, top), 0);
    code_.je(target);
  }

  void take_top_for_caller() {
    code_.mov(ecx, WEFT_CALL_STATE(code_, top));
    code_.mov(r10d, WEFT_SHADOW(code_, rcx, arc));
    code_.mov(r10d, WEFT_ARC(code_, r10, callee));
  }

  void emit_enter() {
    const Label unusual = code_.newLabel();
    const Label grows = code_.newLabel();
    const Label other_arc = code_.newLabel();
    begin(Entry::enter);
    compare_top_with(rax);
    code_.jbe(unusual);
    code_.push_all({rsi, rdi});
    code_.mov(esi, WEFT_SHADOW(code_, rcx, arc));
    code_.mov(ecx, WEFT_SHADOW(code_, rcx, child));
    code_.test(ecx, ecx);
    code_.jz(grows);
    code_.mov(WEFT_SHADOW(code_, rcx, key), rax);
    code_.mov(WEFT_CALL_STATE(code_, top), ecx);
    code_.mov(eax, WEFT_ARC(code_, rsi, callee));
    code_.mov(edi, arc_bucket(code_, edi, eax, edx));
    code_.cmp(WEFT_ARC(code_, rdi, callee), edx);
    code_.jne(other_arc);
    code_.cmp(WEFT_ARC(code_, rdi, caller), eax);
    code_.jne(other_arc);
    const Label has_arc = code_.here();
    start_call();
    code_.pop_all({rsi, rdi});
    code_.ret();

    code_.bind(other_arc);
    code_.call(steps_.find_arc);
    code_.jmp(has_arc);
    code_.bind(grows);
    code_.pop_all({rsi, rdi});
    code_.bind(unusual);
    with_steps([&](const Label&) { enter_unusually(); });
  }

  // Of the function edx, in the frame ecx, on the arc edi, from the arc esi.
  void start_call() {
    code_.mov(part_of(WEFT_SHADOW(code_, rcx, arc), 0, 8), rdi);  // and no flags
    code_.inc(WEFT_ARC(code_, rdi, calls));
    if (settings_.timeline_probe == 0) {
      read_thread_clock(code_);
    } else {
      code_.read_ordered_ticks_to_rax();
      code_.mov(WEFT_SHADOW(code_, rcx, started), rax);
      code_.sub(rax, WEFT_SLOT(thread.held_ticks));
    }
    code_.add(WEFT_ARC(code_, rsi, self), rax);
    code_.sub(WEFT_ARC(code_, rdi, self), rax);
    open_call(code_, rdi, rcx, rax);
  }

  // A key that is not below the top frame's means a signal stack, a tail call, or frames that were left
  // without an exit.
  void enter_unusually() {
    const Label has_stack = code_.newLabel();
    const Label nested = code_.newLabel();
    const Label has_caller = code_.newLabel();
    const Label on_signal_stack = code_.newLabel();
    const Label same_key = code_.newLabel();
    const Label replaces = code_.newLabel();
    code_.xor_(r11d, r11d);
    code_.cmp(WEFT_CALL_STATE(code_, top), 0);
    code_.jne(has_stack);
    code_.call(steps_.new_stack);
    code_.bind(has_stack);
    compare_top_with(r8);
    code_.ja(nested);
    code_.je(same_key);
    jump_if_on_signal_stack(on_signal_stack);
    code_.call(steps_.settle);
    compare_top_with(r8);
    code_.jne(nested);

    code_.bind(same_key);
    follow_tail_call(replaces);
    code_.jmp(has_caller);
    code_.bind(on_signal_stack);
    code_.mov(r11d, ShadowFrame::kForeign);
    code_.jmp(nested);
    code_.bind(replaces);
    settle_above_key();
    code_.bind(nested);
    take_top_for_caller();
    code_.bind(has_caller);
    code_.call(steps_.push);
    code_.inc(WEFT_ARC(code_, rdi, calls));
    note_if_first_foreign();
  }

  // The frame ecx is below the key. A thread's own stack ends at its thread pointer.
  void jump_if_on_signal_stack(const Label& target) {
    const Label is_no_handler = code_.newLabel();
    const Label is_own_stack = code_.newLabel();
    code_.on_fault(is_no_handler);
    code_.mov(rax, x86::ptr(r8));
    code_.reject_bad_address(rax, 0, rdx, is_no_handler);
    code_.mov(rdx, kSignalReturnCode);
    code_.on_fault(is_no_handler);
    code_.cmp(x86::ptr(rax), rdx);
    code_.je(target);
    code_.bind(is_no_handler);
    Mem thread_pointer = x86::qword_ptr_abs(0);
    thread_pointer.setSegment(fs);
    code_.on_fault(is_own_stack);
    code_.mov(rdx, thread_pointer);
    code_.cmp(WEFT_SHADOW(code_, rcx, key), rdx);
    code_.jae(is_own_stack);
    code_.cmp(r8, rdx);
    code_.ja(target);
    code_.bind(is_own_stack);
  }

  // After `push`, whose ecx is the new frame or 0.
  void note_if_first_foreign() {
    const Label done = code_.newLabel();
    code_.test(r11d, ShadowFrame::kForeign);
    code_.jz(done);
    code_.cmp(WEFT_CALL_STATE(code_, foreign), 0);
    code_.jne(done);
    code_.mov(WEFT_CALL_STATE(code_, foreign), ecx);
    code_.bind(done);
  }

  // The frame ecx has the key. Sets the caller and the flags if it has jumped here.
  void follow_tail_call(const Label& has_not) {
    const Label done = code_.newLabel();
    code_.test(WEFT_SHADOW(code_, rcx, flags), ShadowFrame::kLeft);
    code_.jz(has_not);
    code_.on_fault(has_not);
    code_.mov(rax, x86::ptr(r8));
    code_.cmp(WEFT_SHADOW(code_, rcx, return_address), rax);
    code_.jne(has_not);
    code_.mov(r11d, ShadowFrame::kChained);
    take_top_for_caller();
    // A loop of tail calls must not grow the stack. An inner call has no total to keep running.
    code_.test(WEFT_SHADOW(code_, rcx, flags), ShadowFrame::kChained);
    code_.jz(done);
    code_.mov(eax, WEFT_SHADOW(code_, rcx, arc));
    code_.cmp(open_calls_of(code_, rax, rax), -1);
    code_.je(done);
    code_.call(steps_.pop);
    code_.bind(done);
  }

  void settle_above_key() {
    code_.inc(r8);
    code_.call(steps_.settle);
    code_.dec(r8);
  }

  // Makes the call with the key the top frame, ecx. If there is none, counts that and jumps.
  void find_own_frame(const Label& none) {
    const Label unseen = code_.newLabel();
    const Label found = code_.newLabel();
    jump_if_without_stack(unseen);
    code_.call(steps_.settle);
    compare_top_with(r8);
    code_.je(found);
    code_.bind(unseen);
    code_.inc(WEFT_CALL_STATE(code_, entry_not_seen));
    code_.jmp(none);
    code_.bind(found);
  }

  void pop_frames_of_key() {
    const Label again = code_.here();
    code_.call(steps_.pop);
    compare_top_with(r8);
    code_.je(again);
  }

  // Gives rax = the thread's clock, and ecx = the top frame. One reading serves the record and the totals.
  void record_and_read_clock(const RoutineLabels& shared) {
    const Label unrecorded = code_.newLabel();
    code_.push_all({rsi, rdi});
    record_top_call(code_, shared, settings_.timeline_probe, unrecorded);
    code_.mov(rax, rcx);
    code_.sub(rax, WEFT_SLOT(thread.held_ticks));
    const Label has_clock = code_.here();
    code_.pop_all({rsi, rdi});
    code_.mov(ecx, WEFT_CALL_STATE(code_, top));
    code_.out_of_line([&] {
      code_.bind(unrecorded);
      read_thread_clock(code_);
      code_.jmp(has_clock);
    });
  }

  void emit_leave(const RoutineLabels& shared) {
    const Label unusual = code_.newLabel();
    begin(Entry::leave);
    compare_top_with(rax);
    code_.jne(unusual);
    code_.cmp(WEFT_SHADOW(code_, rcx, flags), 0);
    code_.jne(unusual);
    settings_.timeline_probe != 0 ? record_and_read_clock(shared) : read_thread_clock(code_);
    pop_frame(code_, rax);
    code_.ret();
    code_.bind(unusual);
    with_steps([&](const Label& done) {
      find_own_frame(done);
      pop_frames_of_key();
    });
  }

  void emit_leave_by_jump() {
    const Label unusual = code_.newLabel();
    const Label done = code_.newLabel();
    const auto mark = [&](const Gp& key, const Label& marked) {
      code_.or_(WEFT_SHADOW(code_, rcx, flags), ShadowFrame::kLeft);
      code_.on_fault(marked);
      code_.mov(rdx, x86::ptr(key));
      code_.mov(WEFT_SHADOW(code_, rcx, return_address), rdx);
    };
    begin(Entry::leave_by_jump);
    compare_top_with(rax);
    code_.jne(unusual);
    code_.cmp(WEFT_SLOT(scratch.call.exit), layout::TailExit::probed);
    code_.jne(unusual);
    mark(rax, done);
    code_.bind(done);
    code_.ret();

    code_.bind(unusual);
    with_steps([&](const Label& finished) {
      find_own_frame(finished);
      mark(r8, finished);
      code_.cmp(WEFT_SLOT(scratch.call.exit), layout::TailExit::probed);
      code_.je(finished);
      code_.inc(WEFT_CALL_STATE(code_, cut_at_tail_call));
      pop_frames_of_key();
    });
  }

  void emit_come_back() {
    const Label has_work = code_.newLabel();
    const Label none_parked = code_.newLabel();
    begin(Entry::come_back);
    compare_top_with(rax);
    code_.jbe(has_work);
    code_.mov(ecx, WEFT_CALL_STATE(code_, parked));
    code_.or_(ecx, WEFT_CALL_STATE(code_, foreign));
    code_.jnz(has_work);
    code_.ret();
    code_.bind(has_work);
    with_steps([&](const Label& done) {
      jump_if_without_stack(done);
      code_.cmp(WEFT_CALL_STATE(code_, parked), 0);
      code_.je(none_parked);
      code_.call(steps_.resume);
      code_.bind(none_parked);
      settle_above_key();
    });
  }

  void emit_switch_away() {
    begin(Entry::switch_away);
    with_steps([&](const Label& done) {
      jump_if_without_stack(done);
      code_.call(steps_.park);
    });
  }

  void emit_introduce() {
    const Label needs_no_answer = code_.newLabel();
    begin(Entry::introduce);
    code_.mov(cl, code_.in_header(offsetof(layout::SharedHeader, unattended), 1));
    code_.or_(cl, WEFT_SLOT(thread.muted));
    code_.jnz(needs_no_answer);
    code_.cmp(WEFT_CALL_STATE(code_, seeding.key), 0);
    code_.jne(needs_no_answer);
    code_.mov(WEFT_CALL_STATE(code_, seeding.key), rax);
    code_.mov(WEFT_CALL_STATE(code_, seeding.rbp), rbp);
    code_.mov(WEFT_CALL_STATE(code_, seeding.rbx), rbx);
    code_.mov(WEFT_CALL_STATE(code_, seeding.function), edx);
    read_thread_clock(code_);
    code_.mov(WEFT_CALL_STATE(code_, seeding.clock), rax);
    code_.or_(WEFT_SLOT(thread.attention), layout::kInstrumentAsked);
    code_.xor_(eax, eax);
    code_.ret();

    code_.bind(needs_no_answer);
    with_steps([&](const Label&) {
      code_.call(steps_.new_stack);
      push_seeds();
      code_.mov(eax, 1);
    });
  }

  void push_seeds() {
    const Label done = code_.newLabel();
    const auto seed = [](size_t member) { return in_slot(rax, member, 8); };
    code_.mov(rbx, WEFT_CALL_STATE(code_, seeding.clock));
    code_.mov(r11d, ShadowFrame::kSeeded);
    const Label again = code_.here();
    code_.mov(eax, WEFT_CALL_STATE(code_, seeding.count));
    code_.sub(eax, 1);
    code_.jb(done);
    code_.mov(WEFT_CALL_STATE(code_, seeding.count), eax);
    code_.imul(eax, eax, sizeof(layout::SeedFrame));
    code_.add(eax, WEFT_CALL_STATE(code_, seeding.seeds));
    code_.mov(r8, seed(offsetof(layout::SeedFrame, key)));
    code_.mov(r9, seed(offsetof(layout::SeedFrame, function)));
    take_top_for_caller();
    code_.call(steps_.push);
    code_.jmp(again);
    code_.bind(done);
  }

  Emitter& code_;
  Settings settings_;
  Steps steps_;
  std::array<Label, static_cast<size_t>(Entry::count)> entries_;
};

class CallRoutines final : public BuiltInRoutines {
 public:
  explicit CallRoutines(Settings settings) : settings_(settings) {}

  std::vector<Label> emit(Emitter& code, const RoutineLabels& shared) const override {
    return EntryEmitter(code, settings_).emit(shared);
  }

 private:
  Settings settings_;
};

}  // namespace

std::shared_ptr<const BuiltInRoutines> make_routines(Settings settings) {
  return std::make_shared<CallRoutines>(settings);
}

}  // namespace weft::codegen::calls

#include "codegen/site_work.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "codegen/built_in.h"
#include "codegen/frame_nodes.h"
#include "layout/shared_header.h"

namespace weft::codegen {
namespace {

using layout::TailExit;

constexpr int32_t kReturnAddressSize = 8;

// Languages that pin a variable to a register choose among the other two that a call must keep.
constexpr std::array kFingerprinted = {Register::rbx, Register::rbp, Register::r12, Register::r13};

bool leaves_by_tail_call(const SiteWork& work) {
  return work.exit && work.exit->kind != Exit::Kind::ret &&
         std::ranges::any_of(work.closes, [](const auto& frame) { return frame->on_return != nullptr; });
}

StateUse state_of_programs(const SiteWork& work) {
  StateUse use;
  for (const auto& frame : work.opens) {
    if (frame->on_entry) use.add(*frame->on_entry);
  }
  for (const SiteProbe& probe : work.probes) {
    use.add(*probe.program);
    use.flags |= probe.condition_code.has_value();
  }
  for (const auto& frame : work.closes) {
    if (frame->on_return) use.add(*frame->on_return);
  }
  return use;
}

class WorkEmitter {
 public:
  WorkEmitter(Emitter& code, const SavedState& saved, const SiteWork& work, RuntimeAddress site, bool paused)
      : code_(code), saved_(saved), work_(work), site_(site), paused_(paused) {}

  // A body that only asks the keeper something leaves by `check`.
  void emit(const Label& check) {
    std::vector<const CallFrame*> closes;
    std::vector<const CallFrame*> silent_closes;
    for (const auto& frame : work_.closes)
      (frame->on_return && (!paused_ || is_hook(*frame)) ? closes : silent_closes).push_back(frame.get());
    const bool is_jump = work_.exit && work_.exit->kind != Exit::Kind::ret;
    const bool is_tail_call = is_jump && !closes.empty();
    const BuiltInWork& built_in = work_.built_in;
    if (!paused_ && state_of_programs(work_).name) ask_for_name(check);
    for (const BuiltIn* asking : built_ins_of(work_)) {
      if (asking != nullptr) asking->emit_questions(built_in_site(), check);
    }
    if (is_jump)
      classify_tail_call(check,
                         is_tail_call || (built_in.exit && built_in.exit->needs_return_site(*work_.exit)));
    if (work_.completes_tail_calls) if_anything_pending([&] { complete_tail_calls(); });
    for (const BuiltIn* first : {built_in.return_site.get(), built_in.support.get(), built_in.entry.get()}) {
      if (first != nullptr) first->emit(built_in_site());
    }
    // Last first, so that they close innermost first.
    for (auto frame = work_.opens.rbegin(); frame != work_.opens.rend(); ++frame) open(**frame);
    for (const SiteProbe& probe : work_.probes) run(probe);
    if (built_in.exit) if_exit_is_taken([&] { built_in.exit->emit(built_in_site()); });
    for (const CallFrame* frame : silent_closes) if_exit_is_taken([&] { close_silently(*frame); });
    if (is_tail_call) {
      leave_by_tail_call(closes);
    } else {
      for (const CallFrame* frame : closes) close(*frame);
    }
    if (work_.discards_tail_calls) if_anything_pending([&] { discard_tail_calls(); });
    if (work_.unwinds_to) unwind_frames();
  }

  // For a thread that has no slot. A condition is not tried, and a jump that may stay in the function is no
  // exit.
  void emit_for_stub() {
    const auto count_hit = [&](uint32_t probe) {
      const size_t offset = offsetof(layout::SharedHeader, hits_in_stubs) + probe * sizeof(uint64_t);
      if (!paused_) code_.lock().inc(code_.in_header(offset, 8));
    };
    if (work_.built_in.entry) count_hit(1);
    for (const SiteProbe& probe : work_.probes) {
      if (probe.program->probe == 0) {
        run(probe);
        continue;
      }
      const Label done = code_.newLabel();
      if (probe.condition_code) jump_unless(*probe.condition_code, done);
      count_hit(probe.program->probe);
      code_.bind(done);
    }
    for (const auto& frame : work_.closes) {
      const bool leaves = work_.exit->kind == Exit::Kind::ret || work_.exit->kind == Exit::Kind::tail_call;
      if (leaves && frame->on_return && !frame->runs_at_unwind) count_hit(frame->on_return->probe);
    }
  }

 private:
  [[nodiscard]] BuiltInSite built_in_site() const {
    return {code_, saved_, site_, paused_, work_.exit ? &*work_.exit : nullptr};
  }

  void ask_for_name(const Label& check) {
    const Label is_stale = code_.newLabel();
    const size_t renames =
        offsetof(layout::SharedHeader, variables) + layout::kRenamesVariable * sizeof(uint64_t);
    code_.mov(rax, code_.in_header(renames, 8));
    code_.inc(rax);
    code_.cmp(rax, WEFT_SLOT(thread.name_version));
    code_.jne(is_stale);
    code_.out_of_line([&] {
      code_.bind(is_stale);
      code_.or_(WEFT_SLOT(thread.attention), layout::kNameWanted);
      code_.jmp(check);
    });
  }

  template <typename Emit>
  void if_exit_is_taken(Emit emit_path) {
    const Label done = code_.newLabel();
    if (work_.exit->kind != Exit::Kind::ret && work_.exit->kind != Exit::Kind::tail_call) {
      code_.cmp(WEFT_SLOT(scratch.call.exit), TailExit::not_taken);
      code_.je(done);
    }
    emit_path();
    code_.bind(done);
  }

  void load_register(const Gp& to, Register name) { load_place(code_, to, saved_.program_register(name)); }

  void load_key(int32_t from_rsp) {
    code_.lea(rax, saved_.program_register(Register::rsp).operand.as<Mem>().cloneAdjusted(from_rsp));
  }

  void put_fingerprint(const CallFrame& frame) {
    code_.xor_(eax, eax);
    for (const Register name :
         frame.has_fingerprint ? std::span(kFingerprinted) : std::span<const Register>()) {
      load_register(rdx, name);
      code_.rol(eax, 7);
      code_.add(eax, edx);
    }
    code_.mov(WEFT_SLOT(scratch.call.fingerprint), eax);
  }

  // Only a probe of the call's end says how many were unwound.
  void put_node_start(const CallFrame& frame, uint32_t flags) {
    constexpr size_t kProbeShift =
        8 * (offsetof(layout::FrameNode, probe) - offsetof(layout::FrameNode, saved));
    const uint64_t probe = frame.on_return && !frame.only_follows ? frame.on_return->probe : 0;
    code_.move_constant(rax, probe << kProbeShift | flags | (frame.is_closed ? layout::kFrameOpen : 0));
    code_.mov(WEFT_SLOT(scratch.call.node_start), rax);
  }

  void call_for_frame(Routine routine, const CallFrame& frame) {
    put_fingerprint(frame);
    load_key(0);
    code_.mov(edx, frame.id);
    call_routine(code_, routine);
  }

  void open(const CallFrame& frame) {
    if (!frame.on_entry) return;
    // What an earlier call left must not be taken for this one's, should probes resume before it returns.
    if (paused_ && !is_hook(frame)) return call_for_frame(Routine::close_frame, frame);
    put_node_start(frame, frame.runs_at_unwind ? layout::kFrameHasUnwindHandler : 0);
    call_for_frame(Routine::open_frame, frame);
    if (frame.runs_at_unwind) keep_for_unwinding(frame);
    ProgramEmitter(code_, saved_, *frame.on_entry, {.frame = CallContext::Frame::current}).emit();
  }

  void keep_for_unwinding(const CallFrame& frame) {
    if (!frame.return_handler)
      return code_.fail(error("codegen.not_provided", {{"needs", "return_handler"}}));
    code_.move_constant(rax, frame.return_handler->value);
    code_.mov(more_of_node(layout::kUnwindHandlerValue), rax);
    load_register(rax, Register::rbx);
    code_.mov(more_of_node(layout::kUnwindRbxValue), rax);
    load_register(rax, Register::rbp);
    code_.mov(more_of_node(layout::kUnwindRbpValue), rax);
  }

  void unwind_frames() {
    const Label done = code_.newLabel();
    prepare_for_handlers(0);
    load_operand(*work_.unwinds_to, done);
    call_routine(code_, Routine::unwind_frames);
    code_.bind(done);
  }

  void close_silently(const CallFrame& frame) {
    if (frame.on_entry) call_for_frame(Routine::close_frame, frame);
  }

  void run(const SiteProbe& probe) {
    if (paused_ && probe.program->probe != 0) return;
    const auto frame = probe.frame != 0 ? CallContext::Frame::looked_up : CallContext::Frame::none;
    const Label done = code_.newLabel();
    if (probe.condition_code) jump_unless(*probe.condition_code, done);
    ProgramEmitter(code_, saved_, *probe.program, {.frame = frame, .frame_id = probe.frame}).emit();
    code_.bind(done);
  }

  // By the program's own flags.
  void jump_unless(uint8_t condition_code, const Label& label) {
    code_.emit(Inst::kIdMovzx, eax, saved_.program_flags());
    restore_flags_from_ax(code_);
    code_.j(x86::negateCond(static_cast<x86::CondCode>(condition_code & 15U)), label);
  }

  void close(const CallFrame& frame) {
    close_silently(frame);
    if (frame.runs_at_unwind && !frame.only_follows) return;
    const auto source = frame.on_entry ? CallContext::Frame::current : CallContext::Frame::none;
    ProgramEmitter(code_, saved_, *frame.on_return, {.frame = source}).emit();
  }

  // Sets HandlerCall::exit.
  void classify_tail_call(const Label& check, bool needs_return_site) {
    const Label not_taken = code_.newLabel();
    if (work_.exit->kind != Exit::Kind::tail_call)
      code_.mov(WEFT_SLOT(scratch.call.exit), TailExit::not_taken);
    if (work_.exit->kind == Exit::Kind::conditional_tail_call) {
      jump_unless(work_.exit->condition_code, not_taken);
    } else if (work_.exit->kind == Exit::Kind::indirect_jump) {
      load_operand(work_.exit->operand, not_taken);
      jump_if_own_code(not_taken);
    }
    if (needs_return_site) {
      load_key(0);
      call_routine(code_, Routine::look_up_return_site);
      code_.test(eax, eax);
      code_.jz(check);
    } else {
      code_.mov(WEFT_SLOT(scratch.call.exit), TailExit::probed);
    }
    code_.bind(not_taken);
  }

  // Into rax. If the operand is unreadable, the program's own use of it is about to fault.
  void load_operand(const JumpOperand& operand, const Label& unreadable) {
    code_.move_constant(rax, operand.displacement);
    for (const auto& [name, scale] : {std::pair{operand.base, uint8_t{1}}, {operand.index, operand.scale}}) {
      if (!name) continue;
      load_register(rdx, *name);
      code_.lea(rax, x86::ptr(rax, rdx, static_cast<uint32_t>(std::countr_zero(scale))));
    }
    if (!operand.in_memory) return;
    code_.on_fault(unreadable);
    code_.mov(rax, x86::ptr(rax));
  }

  void jump_if_own_code(const Label& inside) {
    uint64_t entry_size = 1;  // a jump to the function's start is a new call
    for (const RuntimeRange& range : work_.exit->own_code) {
      const uint64_t begin = range.begin.value + std::exchange(entry_size, 0);
      if (begin >= range.end.value) continue;
      code_.move_constant(rdx, 0 - begin);
      code_.add(rdx, rax);
      code_.move_constant(rcx, range.end.value - begin);
      code_.cmp(rdx, rcx);
      code_.jb(inside);
    }
  }

  void prepare_for_handlers(int32_t key_from_rsp) {
    saved_.emit_handler_call_setup(code_);
    load_key(key_from_rsp);
    code_.mov(WEFT_SLOT(scratch.call.key), rax);
    code_.mov(WEFT_SLOT(scratch.call.paused), paused_ ? 1 : 0);
  }

  void leave_by_tail_call(std::span<const CallFrame* const> frames) {
    const Label done = code_.newLabel();
    code_.cmp(WEFT_SLOT(scratch.call.exit), TailExit::not_taken);
    code_.je(done);
    prepare_for_handlers(0);
    // A rank starts as the number of frames already pending. This turns it round among the function's own
    // frames, so that its probes complete in their order.
    auto rank_adjustment = static_cast<int32_t>(frames.size()) - 1;
    for (const CallFrame* frame : frames) {
      if (!frame->return_handler)
        return code_.fail(error("codegen.not_provided", {{"needs", "return_handler"}}));
      put_node_start(*frame, 0);
      put_fingerprint(*frame);
      code_.move_constant(rax, frame->return_handler->value);
      code_.mov(edx, frame->id);
      code_.mov(ecx, rank_adjustment);
      call_routine(code_, Routine::leave_by_tail_call);
      rank_adjustment -= 2;
    }
    code_.bind(done);
  }

  template <typename Emit>
  void if_anything_pending(Emit emit_path) {
    const Label pending = code_.newLabel();
    code_.cmp(WEFT_SLOT(frames.pending), 0);
    code_.jne(pending);
    const Label done = code_.here();
    code_.out_of_line([&] {
      code_.bind(pending);
      emit_path();
      code_.jmp(done);
    });
  }

  void complete_tail_calls() {
    prepare_for_handlers(-kReturnAddressSize);
    code_.move_constant(rax, site_.value);
    call_routine(code_, Routine::complete_tail_calls);
  }

  void discard_tail_calls() {
    load_key(-kReturnAddressSize);
    call_routine(code_, Routine::discard_tail_calls);
  }

  Emitter& code_;
  const SavedState& saved_;
  const SiteWork& work_;
  RuntimeAddress site_;
  bool paused_;
};

}  // namespace

bool is_hook(const CallFrame& frame) {
  const auto& program = frame.on_return ? frame.on_return : frame.on_entry;
  return program && program->probe == 0;
}

std::array<const BuiltIn*, 4> built_ins_of(const SiteWork& work) {
  const BuiltInWork& all = work.built_in;
  return {all.return_site.get(), all.support.get(), all.entry.get(), all.exit.get()};
}

StateUse state_used_by(const SiteWork& work) {
  // Return handlers are compiled apart, and may read anything.
  if (work.completes_tail_calls || work.unwinds_to || leaves_by_tail_call(work))
    return {RegisterMask().set(), true};
  StateUse use = state_of_programs(work);
  for (const BuiltIn* built_in : built_ins_of(work)) {
    if (built_in != nullptr) use.registers |= built_in->reads();
  }
  if (work.exit && work.exit->kind == Exit::Kind::indirect_jump) use.registers.set();
  if (work.exit && work.exit->kind == Exit::Kind::conditional_tail_call) use.flags = true;
  const auto reads_kept_registers = [](const auto& frame) {
    return frame->has_fingerprint || frame->runs_at_unwind;
  };
  if (std::ranges::any_of(work.opens, reads_kept_registers) ||
      std::ranges::any_of(work.closes, reads_kept_registers)) {
    for (const Register name : kFingerprinted) use.registers.set(static_cast<size_t>(name));
  }
  return use;
}

void emit_work(Emitter& code, const SavedState& saved, const SiteWork& work, RuntimeAddress site, bool paused,
               const Label& check) {
  WorkEmitter(code, saved, work, site, paused).emit(check);
}

void emit_work_for_stub(Emitter& code, const SavedState& saved, const SiteWork& work, RuntimeAddress site,
                        bool paused) {
  WorkEmitter(code, saved, work, site, paused).emit_for_stub();
}

}  // namespace weft::codegen

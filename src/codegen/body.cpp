#include "codegen/body.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "codegen/built_in.h"
#include "codegen/guard.h"
#include "codegen/site_work.h"
#include "layout/shared_header.h"

namespace weft::codegen {
namespace {

bool ignores_pauses(const SiteWork& work) {
  return work.probes.empty() && work.opens.empty() && work.closes.empty() && !work.completes_tail_calls &&
         !work.unwinds_to && std::ranges::all_of(built_ins_of(work), [](const BuiltIn* it) {
           return it == nullptr || it->ignores_pauses();
         });
}

// Lays a body out as layout::Body says.
class BodyEmitter {
 public:
  BodyEmitter(Emitter& code, const SavedState& saved) : code_(code), saved_(saved) {}

  // Everything from the prologue up to `check`. The emitter's effects are then those of the work alone.
  void emit_front(const SiteWork& work, RuntimeAddress site) {
    const Label gate_closed = code_.newLabel();
    code_.bind(prologue_);
    saved_.emit_prologue(code_);
    code_.forget_effects();
    code_.cmp(code_.in_header(layout::kGateOffset, 2), 0);
    code_.jne(gate_closed);
    const std::optional<Label> in_stub = jump_if_in_stub();
    code_.bind(work_);
    emit_work(code_, saved_, work, site, false, check_);

    code_.switch_to(Section::side);
    code_.bind(gate_closed);
    leave_if_keeper_is_dead();
    const std::optional<Label> paused_in_stub = jump_if_in_stub();
    emit_paused(work, site);
    for (const auto& [start, paused] : {std::pair(in_stub, false), std::pair(paused_in_stub, true)}) {
      if (!start) continue;
      code_.bind(*start);
      emit_work_for_stub(code_, saved_, work, site, paused);
      code_.jmp(check_);
    }
    code_.switch_to(Section::hot);
  }

  Result<BodyCode> finish(RuntimeAddress at, const std::optional<Guard>& guard) {
    code_.bind(check_);
    code_.cmp(WEFT_SLOT(thread.attention), 0);
    code_.jne(emit_wait());
    code_.bind(epilogue_);
    saved_.emit_epilogue(code_);
    const Label entry = guard ? emit_guard(*guard) : prologue_;
    code_.bind(end_);

    BodyCode result{.bytes = WEFT_TRY(code_.finish())};
    result.body = {.code = {at, code_.address_of(end_)},
                   .entry = code_.address_of(entry),
                   .prologue = code_.address_of(prologue_),
                   .check = code_.address_of(check_),
                   .epilogue = code_.address_of(epilogue_),
                   .fixups = code_.fixups(),
                   .switches = code_.load_switches()};
    return result;
  }

 private:
  std::optional<Label> jump_if_in_stub() {
    if (code_.environment().geometry.stub_room == 0) return std::nullopt;
    const Label in_stub = code_.newLabel();
    code_.cmp(WEFT_SLOT(thread.slot), layout::kFirstStub);
    code_.jae(in_stub);
    return in_stub;
  }

  // Before the start and after the end, a function may have its entry patched and not its exits. So then no
  // call is followed, and nobody is asked about one.
  void emit_paused(const SiteWork& work, RuntimeAddress site) {
    SiteWork hooks;
    std::ranges::copy_if(work.probes, std::back_inserter(hooks.probes),
                         [](const SiteProbe& probe) { return probe.program->probe == 0; });
    const Label only_hooks = hooks.probes.empty() ? check_ : code_.newLabel();
    const bool follows_calls =
        work.exit || !work.opens.empty() || work.completes_tail_calls ||
        std::ranges::any_of(built_ins_of(work), [](const BuiltIn* it) { return it != nullptr; });
    if (follows_calls) {
      code_.test(code_.in_header(offsetof(layout::SharedHeader, paused), 1), layout::kNotRecording);
      code_.jnz(only_hooks);
    }
    if (ignores_pauses(work)) return void(code_.jmp(work_));
    emit_work(code_, saved_, work, site, true, check_);
    code_.jmp(check_);
    if (!follows_calls || hooks.probes.empty()) return;
    code_.bind(only_hooks);
    emit_work(code_, saved_, hooks, site, true, check_);
    code_.jmp(check_);
  }

  // It stands last, so that a false condition takes no branch.
  Label emit_guard(const Guard& guard) {
    code_.short_().jmp(end_);
    const Label start = code_.here();
    code_.cmp(guard.value, guard.bound);
    code_.j(guard.enters, prologue_);
    return start;
  }

  Label emit_wait() {
    const Label start = code_.newLabel();
    code_.out_of_line([&] {
      code_.bind(start);
      leave_if_keeper_is_dead();
      saved_.below_red_zone(code_, [&] { call_routine(code_, Routine::wait); });
      code_.jmp(check_);
    });
    return start;
  }

  void leave_if_keeper_is_dead() {
    code_.cmp(code_.in_header(layout::kKeeperDeadOffset, 1), 0);
    code_.jne(epilogue_);
  }

  Emitter& code_;
  const SavedState& saved_;
  Label prologue_ = code_.newLabel();
  Label work_ = code_.newLabel();
  Label check_ = code_.newLabel();
  Label epilogue_ = code_.newLabel();
  Label end_ = code_.newLabel();
};

}  // namespace

Result<BodyCode> compile_body(const SiteWork& work, RuntimeAddress site, DeadState dead,
                              const Environment& environment, RuntimeAddress at) {
  const StateUse use = state_used_by(work);
  for (const BuiltIn* built_in : built_ins_of(work))
    dead.flags |= built_in != nullptr && built_in->frees_flags();
  dead.flags &= !use.flags;
  SavedState saved = SavedState::for_body(environment.keeps_dead_state ? DeadState{} : dead, use.registers);
  // It spares the attempt that would find this out.
  if (ignores_pauses(work) && (work.built_in.entry || work.built_in.exit))
    saved.widen(kScratchRegisters, true);
  const auto guard = dead.flags && !environment.keeps_dead_state ? find_guard(work) : std::nullopt;
  while (true) {
    Emitter& code = Emitter::start(environment, at);
    BodyEmitter body(code, saved);
    body.emit_front(work, site);
    if (!saved.widen(code.written(), code.has_called())) return body.finish(at, guard);
  }
}

Result<SubroutineCode> compile_return_handler(const CallFrame& frame, const Environment& environment,
                                              RuntimeAddress at) {
  if (!frame.on_return) return error("codegen.not_provided", {{"needs", "on_return"}});
  StateUse use;
  use.add(*frame.on_return);
  SavedState saved = SavedState::for_handler(use.registers);
  while (true) {
    Emitter& code = Emitter::start(environment, at);
    const Label entry = code.here();
    const Label done = code.newLabel();
    if (!is_hook(frame)) {
      code.cmp(WEFT_SLOT(scratch.call.paused), 0);
      code.jne(done);
    }
    if (frame.runs_at_unwind && !frame.only_follows) {
      code.cmp(WEFT_SLOT(scratch.call.has_result), layout::kIsUnwinding);
      code.jne(done);
    }
    saved.emit_prologue(code);
    ProgramEmitter(code, saved, *frame.on_return, {.frame = CallContext::Frame::current, .is_handler = true})
        .emit();
    if (saved.widen(code.written(), false)) continue;
    saved.emit_epilogue(code);
    code.bind(done);
    code.ret();

    SubroutineCode result{.bytes = WEFT_TRY(code.finish()), .entry = code.address_of(entry)};
    result.subroutines = {{at, at + result.bytes.size()}, code.fixups(), code.load_switches()};
    return result;
  }
}

}  // namespace weft::codegen

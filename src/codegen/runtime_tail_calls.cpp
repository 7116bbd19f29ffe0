// Keeps the frames of functions that left by a tail call, until the caller's return site is reached.
#include "codegen/frame_nodes.h"
#include "codegen/runtime.h"
#include "layout/return_sites.h"

namespace weft::codegen {
namespace {

using layout::SharedHeader;
using layout::TailExit;

// Searches SharedHeader::return_sites for rax, and falls through if it counts as unprobed.
void search_return_sites(Emitter& code, const Label& probed, const Label& absent) {
  static_assert(layout::kReturnSiteSlots == 1 << 16 && layout::kReturnSiteUnprobed == uint64_t{1} << 63);
  const Label unprobed = code.newLabel();
  code.imul(ecx, eax, static_cast<int32_t>(layout::kReturnSiteMultiplier));
  code.shr(ecx, 16);
  code.lea(rsi, code.in_header(offsetof(SharedHeader, return_sites), 8));
  code.mov(edi, layout::kReturnSiteSearch);
  const Label again = code.here();
  code.mov(rdx, x86::ptr(rsi, rcx, 3));
  code.test(rdx, rdx);
  code.jz(absent);
  code.xor_(rdx, rax);
  code.jz(probed);
  code.add(rdx, rdx);
  code.jz(unprobed);
  code.inc(cx);
  code.dec(edi);
  code.jnz(again);
  code.bind(unprobed);
}

void emit_look_up_return_site(Emitter& code) {
  const Label probed = code.newLabel();
  const Label unprobed = code.newLabel();
  const Label absent = code.newLabel();
  const auto leave = [&](TailExit exit) {
    code.mov(WEFT_SLOT(scratch.call.exit), exit);
    code.mov(eax, exit);
    code.pop_all({rsi, rdi});
    code.ret();
  };
  code.push_all({rsi, rdi});
  code.on_fault(unprobed);
  code.mov(rax, x86::ptr(rax));
  code.reject_bad_address(rax, 0, rcx, unprobed);
  search_return_sites(code, probed, absent);
  code.bind(unprobed);
  leave(TailExit::unprobed);
  code.bind(probed);
  leave(TailExit::probed);

  code.bind(absent);
  code.mov(cl, code.in_header(offsetof(SharedHeader, unattended), 1));
  code.or_(cl, WEFT_SLOT(thread.muted));
  code.jnz(unprobed);
  code.mov(WEFT_SLOT(thread.wanted_return_site), rax);
  code.or_(WEFT_SLOT(thread.attention), layout::kReturnSiteWanted);
  leave(TailExit::not_taken);
}

// Visits the nodes that are pending for the key rax. rsi is their link, and rdi is in use.
template <typename Visit>
void walk_pending(Emitter& code, Visit visit) {
  find_bucket(code, rsi, rax);
  walk_chain(code, rsi, rdi, [&](const ChainWalk& walk) {
    code.cmp(WEFT_NODE(key), rax);
    code.jne(walk.pass);
    code.cmp(WEFT_NODE(handler), 0);
    code.je(walk.pass);
    visit(walk);
  });
}

// Adds to the rank the length of the key's chain of tail calls, and jumps if that is at its limit.
void count_pending(Emitter& code, const Label& too_many) {
  code.push_all({rsi, rdi, r8});
  code.xor_(r8d, r8d);
  walk_pending(code, [&](const ChainWalk&) { code.inc(r8d); });
  code.add(WEFT_SLOT(scratch.call.rank), r8d);
  code.cmp(r8d, layout::kMaxTailChain);
  code.pop_all({rsi, rdi, r8});
  code.jae(too_many);
}

void emit_leave_by_tail_call(Emitter& code, const RoutineLabels& routines) {
  const Label run_now = code.newLabel();
  const Label needs_node = code.newLabel();
  const Label has_node = code.newLabel();
  code.mov(WEFT_SLOT(scratch.call.handler), rax);
  code.mov(WEFT_SLOT(scratch.call.rank), ecx);
  code.mov(rax, WEFT_SLOT(scratch.call.key));
  code.cmp(WEFT_SLOT(scratch.call.exit), TailExit::probed);
  code.jne(run_now);
  count_pending(code, run_now);
  code.call(routines[Routine::find_frame]);
  code.cmp(ecx, layout::kUnseenFrame);
  code.je(needs_node);
  code.mov(eax, WEFT_SLOT(scratch.call.fingerprint));
  code.cmp(WEFT_NODE(fingerprint), eax);
  code.je(has_node);
  code.mov(rax, WEFT_SLOT(scratch.call.key));
  code.bind(needs_node);
  // It stands for a call whose entry was not seen, and must not count the one whose place it takes.
  code.or_(WEFT_SLOT(scratch.call.node_start), layout::kFrameFollowsReturn);
  code.call(routines[Routine::open_frame]);
  code.cmp(ecx, layout::kDiscardedFrame);
  code.je(run_now);

  code.bind(has_node);
  code.mov(rax, WEFT_SLOT(scratch.call.handler));
  code.mov(WEFT_NODE(handler), rax);
  code.mov(eax, WEFT_SLOT(scratch.call.rank));
  code.mov(WEFT_NODE(rank), ax);
  code.inc(WEFT_SLOT(frames.pending));
  code.ret();

  code.bind(run_now);
  code.mov(rax, WEFT_SLOT(scratch.call.key));
  code.call(routines[Routine::close_frame]);
  code.mov(WEFT_SLOT(scratch.call.has_result), 0);
  code.jmp(WEFT_SLOT(scratch.call.handler));
}

// Releases the innermost node that is pending for this return and leaves it in ecx; or jumps.
void take_innermost(Emitter& code, const Label& none) {
  const Label done = code.newLabel();
  code.push_all({rsi, rdi, r8, r9});
  code.mov(rax, WEFT_SLOT(scratch.call.key));
  code.mov(rdx, WEFT_SLOT(scratch.call.return_site));
  code.xor_(r8d, r8d);
  code.xor_(r9d, r9d);
  walk_pending(code, [&](const ChainWalk& walk) {
    code.cmp(WEFT_NODE(return_address), rdx);
    code.jne(walk.pass);
    code.cmp(WEFT_NODE(rank), r9w);
    code.jb(walk.pass);
    code.movzx(r9d, WEFT_NODE(rank));
    code.mov(r8d, esi);
  });
  code.test(r8d, r8d);
  code.jz(done);
  code.mov(ecx, in_slot(r8, 0, 4));
  take_back_unwinding(code);
  end_call(code, r9);
  release_node(code, r8, r9);
  code.dec(WEFT_SLOT(frames.pending));
  code.bind(done);
  code.test(r8d, r8d);
  code.pop_all({rsi, rdi, r8, r9});
  code.jz(none);
}

void emit_complete_tail_calls(Emitter& code, const RoutineLabels& routines) {
  const Label done = code.newLabel();
  // After a return, its address is still below rsp. If not, the thread came by a jump, as from a `catch`.
  code.mov(WEFT_SLOT(scratch.call.return_site), rax);
  code.mov(rdx, rax);
  code.mov(rax, WEFT_SLOT(scratch.call.key));
  code.on_fault(done);
  code.cmp(x86::ptr(rax), rdx);
  code.jne(routines[Routine::discard_tail_calls]);

  code.mov(WEFT_SLOT(scratch.call.has_result), 1);
  code.mov(WEFT_SLOT(scratch.call.rounds_left), layout::kMaxTailChain);
  const Label again = code.here();
  take_innermost(code, done);
  code.mov(WEFT_SLOT(frames.current), ecx);
  code.call(WEFT_NODE(handler));
  code.cmp(WEFT_SLOT(frames.pending), 0);
  code.je(done);
  code.dec(WEFT_SLOT(scratch.call.rounds_left));
  code.jnz(again);
  code.bind(done);
  code.ret();
}

void emit_discard_tail_calls(Emitter& code) {
  code.push_all({rsi, rdi});
  walk_pending(code, [&](const ChainWalk& walk) {
    end_call_if_it_strayed(code, rdx);
    release_node(code, rsi, rdx);
    code.dec(WEFT_SLOT(frames.pending));
    code.jmp(walk.released);
  });
  code.pop_all({rsi, rdi});
  code.ret();
}

}  // namespace

void emit_tail_call_routines(Emitter& code, RoutineLabels& routines) {
  routines.begin(Routine::look_up_return_site);
  emit_look_up_return_site(code);
  routines.begin(Routine::leave_by_tail_call);
  emit_leave_by_tail_call(code, routines);
  routines.begin(Routine::complete_tail_calls);
  emit_complete_tail_calls(code, routines);
  routines.begin(Routine::discard_tail_calls);
  emit_discard_tail_calls(code);
}

}  // namespace weft::codegen

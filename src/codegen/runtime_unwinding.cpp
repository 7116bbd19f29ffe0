// Ends the open call frames that an exception or a longjmp is about to abandon.
#include "codegen/frame_nodes.h"
#include "codegen/runtime.h"

namespace weft::codegen {
namespace {

// The handler sees the two registers that a stack is unwound by as they were at the call's entry.
void run_unwind_handler(Emitter& code) {
  code.push_all({rbx, rbp});
  code.mov(rbx, more_of_node(layout::kUnwindRbxValue));
  code.mov(rbp, more_of_node(layout::kUnwindRbpValue));
  code.mov(rax, more_of_node(layout::kUnwindHandlerValue));
  code.xor_(edx, edx);
  code.test(WEFT_NODE(saved), layout::kFrameContested);
  code.cmovnz(ecx, edx);
  code.mov(WEFT_SLOT(frames.current), ecx);
  code.call(rax);
  code.pop_all({rbx, rbp});
}

}  // namespace

// The difference of two keys wraps, so a jump from a signal stack above the thread's own is no special case.
void emit_unwinding_routine(Emitter& code, RoutineLabels& routines) {
  static_assert(layout::kUnseenFrame == 0);
  routines.begin(Routine::unwind_frames);
  const Label done = code.newLabel();
  code.mov(rdx, WEFT_SLOT(scratch.call.key));
  code.sub(rax, rdx);
  code.mov(WEFT_SLOT(scratch.call.unwound_from), rdx);
  code.mov(WEFT_SLOT(scratch.call.unwound_size), rax);
  code.mov(WEFT_SLOT(scratch.call.has_result), layout::kIsUnwinding);

  const Label again = code.here();
  code.mov(ecx, WEFT_SLOT(frames.top));
  code.test(WEFT_NODE(saved), layout::kFrameOpen);
  code.jz(done);
  code.mov(rax, WEFT_NODE(key));
  code.mov(WEFT_SLOT(scratch.call.key), rax);
  code.sub(rax, WEFT_SLOT(scratch.call.unwound_from));
  code.cmp(rax, WEFT_SLOT(scratch.call.unwound_size));
  code.jae(done);
  end_call(code, eax);
  code.cmp(WEFT_SLOT(scratch.call.paused), 0);
  code.jne(again);
  code.or_(WEFT_NODE(saved), layout::kFrameUnwound);
  count_for_node(code, offsetof(layout::ProbeCounters, unwound));
  code.test(WEFT_NODE(saved), layout::kFrameHasUnwindHandler);
  code.jz(again);
  run_unwind_handler(code);
  code.jmp(again);
  code.bind(done);
  code.ret();
}

}  // namespace weft::codegen

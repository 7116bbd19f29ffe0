// The subroutines of `weft calls`, and the operands that they share.
#pragma once

#include "codegen/built_in.h"
#include "codegen/pool_code.h"
#include "features/calls/call_area.h"
#include "features/calls/x86_64/work.h"

#define WEFT_CALL_STATE(code, member)                                                             \
  ::weft::codegen::in_slot((code).map().instrument + offsetof(::weft::layout::CallState, member), \
                           sizeof(std::declval<::weft::layout::CallState>().member))
#define WEFT_CALL_PLACE(code, member) \
  static_cast<uint32_t>((code).map().instrument + offsetof(::weft::layout::CallArea, member))
#define WEFT_CALL_ELEMENT(code, array, Type, base, member)                                       \
  ::weft::codegen::in_slot(base,                                                                 \
                           (code).map().instrument + offsetof(::weft::layout::CallArea, array) + \
                               offsetof(::weft::layout::Type, member),                           \
                           sizeof(::weft::layout::Type::member))
#define WEFT_ARC(code, base, member) WEFT_CALL_ELEMENT(code, arcs, ArcCounters, base, member)
#define WEFT_SHADOW(code, base, member) WEFT_CALL_ELEMENT(code, frames, ShadowFrame, base, member)
#define WEFT_ROOT(code, base, member) WEFT_CALL_ELEMENT(code, frames, ShadowRoot, base, member)

namespace weft::codegen::calls {

// What bodies call, with rax = a key.
enum class Entry : uint8_t {
  enter,          // edx = the function
  leave,          //
  leave_by_jump,  // HandlerCall::exit is set
  // Control has come back to the caller whose call had the key. rdx = the return site, or 0.
  come_back,
  switch_away,
  // At a thread's first hit; edx is Seeding::function. Gives eax = 0 if it has asked the front end.
  introduce,
  count,
};

// What the rare paths are made of. They have rbx = the thread's clock, r8 = the key and r9d = the function,
// and a step may overwrite rax, rcx, rdx, rsi and rdi.
struct Steps {
  explicit Steps(Emitter& code);

  Label find_arc;  // gives edi for the caller eax and the callee edx, or kDiscardedArc; it keeps ecx, edx and
                   // esi
  Label new_frame;  // gives ecx, or 0 if there is none; it keeps the others
  Label new_stack;  // makes an empty stack the one in use, and gives ecx = its root; or gives ecx = 0
  Label push;       // opens a call from r10d with the flags r11d, and gives edi = its arc
  Label pop;
  Label abandon;  // pops a frame whose exit was not seen
  Label settle;   // abandons the frames below the key
  Label park;
  Label resume;  // the stack that was parked for the key and the return address r9, if there is one
};

void emit_stack_steps(Emitter& code, const Steps& steps, const RoutineLabels& shared, Settings settings);
void emit_fiber_steps(Emitter& code, const Steps& steps);

// For a timeline. Gives rcx = the record's time, or jumps. Overwrites rax, rdx, rsi and rdi.
void record_top_call(Emitter& code, const RoutineLabels& shared, uint32_t probe, const Label& unrecorded);
// Into rax. Overwrites rdx.
void read_thread_clock(Emitter& code);
Mem arc_bucket(Emitter& code, const Gp& spare, const Gp& caller, const Gp& callee);
// One more or one fewer call of the arc's callee is open. The first starts the total, and the last stops it.
void open_call(Emitter& code, const Gp& arc, const Gp& spare, const Gp& clock);
void close_call(Emitter& code, const Gp& arc, const Gp& spare, const Gp& clock);
// Of the arc's callee. Overwrites `spare`, which the operand needs.
Mem open_calls_of(Emitter& code, const Gp& arc, const Gp& spare);
// The parent of the frame ecx becomes the top. Overwrites ecx and edx.
void pop_frame(Emitter& code, const Gp& clock);

}  // namespace weft::codegen::calls

// How a thread waits at the end of a body. Nothing here needs the keeper to be alive.
#include <linux/futex.h>
#include <sys/syscall.h>

#include <ranges>

#include "codegen/runtime.h"
#include "layout/shared_header.h"

namespace weft::codegen {
namespace {

using layout::Wait;

// 10 to 50 ms. The keeper would have come long before, if it could get a CPU.
constexpr uint32_t kSpinsBeforeSleep = 1 << 19;
constexpr uint64_t kNapNs = 100'000;
constexpr size_t kUnknownFilterOffset =
    offsetof(layout::SharedHeader, variables) + layout::kUnknownFilterVariable * sizeof(uint64_t);

// It is also how a thread stops at once for a keeper that runs it under PTRACE_SYSEMU.
void emit_nap(Emitter& code) {
  const Label time = code.newLabel();
  code.out_of_line([&] {
    code.bind(time);
    code.embedUInt64(0);
    code.embedUInt64(kNapNs);
  });
  code.lea(r10, x86::ptr(time));
  // Any aligned word that does not change serves as the futex.
  code.mov(rdi, r10);
  code.and_(rdi, -4);
  code.mov(edx, x86::dword_ptr(rdi));
  code.mov(esi, FUTEX_WAIT_PRIVATE);
  code.mov(eax, SYS_futex);
  code.syscall();
}

void leave_if_ring_has_room(Emitter& code, const Label& done) {
  const Label has_room = code.newLabel();
  const Label waits_on = code.newLabel();
  code.cmp(WEFT_SLOT(thread.attention), layout::kRingFull);
  code.jne(waits_on);
  jump_if_room(code, has_room);
  code.jmp(waits_on);

  code.bind(has_room);
  code.mov(al, Wait::announced);
  code.mov(dl, Wait::none);
  code.lock().cmpxchg(WEFT_SLOT(thread.wait), dl, al);
  code.cmp(al, Wait::claimed);
  code.je(waits_on);
  code.and_(WEFT_SLOT(thread.attention), ~layout::kRingFull);
  code.jmp(done);
  code.bind(waits_on);
}

// Again and again, since the keeper clears one of these, and the target might clear either.
void announce_wait(Emitter& code) {
  const auto set_if_zero = [&](const Mem& flag) {
    const Label is_set = code.newLabel();
    code.cmp(flag, 0);
    code.short_().jne(is_set);
    code.mov(flag, 1);
    code.bind(is_set);
  };
  static_assert(static_cast<uint8_t>(Wait::announced) == 1);
  set_if_zero(WEFT_SLOT(thread.wait));
  set_if_zero(code.in_header(offsetof(layout::SharedHeader, has_waiters), 1));
}

// esi counts the spins that are left.
void emit_wait_loop(Emitter& code, const Label& done) {
  const Label nap = code.newLabel();
  code.mov(esi, kSpinsBeforeSleep);
  const Label again = code.here();
  code.cmp(code.in_header(layout::kKeeperDeadOffset, 1), 0);
  code.jne(done);
  announce_wait(code);
  code.test(WEFT_SLOT(thread.attention), layout::kKeeperWaits);
  code.jnz(nap);
  code.pause();
  const Environment& environment = code.environment();
  if (environment.wait_when_full && environment.geometry.ring_size != 0) leave_if_ring_has_room(code, done);
  code.cmp(code.in_header(kUnknownFilterOffset, 8), 0);
  code.jne(again);
  code.cmp(WEFT_SLOT(thread.sleeps_at_once), 0);
  code.jne(nap);
  code.dec(esi);
  code.jnz(again);

  code.bind(nap);
  emit_nap(code);
  code.mov(esi, 1);
  code.jmp(again);
}

}  // namespace

std::pair<Label, Label> emit_wait_routine(Emitter& code, RoutineLabels& routines) {
  const auto as_operand = [](Register name) { return x86::gpq(static_cast<uint32_t>(name)); };
  const Label done = code.newLabel();
  routines.begin(Routine::wait);
  for (const Register name : std::views::reverse(layout::kSavedInWait)) code.push(as_operand(name));
  code.read_ticks_to_rax();
  code.mov(WEFT_SLOT(thread.waits_since_ticks), rax);
  const Label loop = code.here();
  emit_wait_loop(code, done);

  code.bind(done);
  code.mov(WEFT_SLOT(thread.wait), Wait::none);
  code.read_ticks_to_rax();
  code.sub(rax, WEFT_SLOT(thread.waits_since_ticks));
  code.add(WEFT_SLOT(thread.held_ticks), rax);
  for (const Register name : layout::kSavedInWait) code.pop(as_operand(name));
  code.ret();
  return {loop, done};
}

}  // namespace weft::codegen

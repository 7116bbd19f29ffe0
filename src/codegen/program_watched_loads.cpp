// Loads that the keeper can suspend: see layout/watched_load.h.
#include "codegen/program.h"
#include "layout/shared_header.h"

namespace weft::codegen {

// `emit_access` reads from `address` on, and `emit_skip` goes on without it.
void ProgramEmitter::emit_suspendable(const Instruction& instruction, const Mem& address,
                                      const std::function<void()>& emit_access,
                                      const std::function<void()>& emit_skip) {
  constexpr uint8_t kPushNumber = 0x68;
  const Emitter::SwitchLabels labels = code_.emit_load_switch();
  const Label access = code_.here();
  emit_access();
  code_.bind(labels.end);

  code_.out_of_line([&] {
    code_.bind(labels.watched);
    saved_.below_red_zone(code_, [&] {
      code_.push(rax);
      code_.lea(rax, address);
      code_.db(kPushNumber);
      code_.bind(labels.number);
      code_.dd(0);
      call_routine(code_, Routine::check_watched_load);
      code_.pop(rax);
    });
    code_.jz(access);
    count(offsetof(layout::ProbeCounters, suspended_loads));
    if (instruction.status_offset)
      code_.mov(in_record(*instruction.status_offset, 1), trace::ValueStatus::suspended);
    emit_skip();
  });
}

void emit_watched_load_routine(Emitter& code, RoutineLabels& routines) {
  using layout::WatchedLoad;
  const auto member = [](size_t offset) { return x86::qword_ptr(rcx, static_cast<int32_t>(offset)); };
  const Label skip = code.newLabel();
  const Label done = code.newLabel();
  routines.begin(Routine::check_watched_load);
  code.push(rcx);
  code.imul(rcx, x86::qword_ptr(rsp, 2 * sizeof(uint64_t)), sizeof(WatchedLoad));
  code.push(rax);
  code.lea(rax, code.in_header(offsetof(layout::SharedHeader, watched_loads), 8));
  code.add(rcx, rax);
  code.pop(rax);
  for (size_t index = 0; index < WatchedLoad().skipped.size(); index++) {
    const size_t range = offsetof(WatchedLoad, skipped) + index * sizeof(WatchedLoad::Range);
    const Label outside = code.newLabel();
    code.cmp(rax, member(range + offsetof(WatchedLoad::Range, begin)));
    code.jb(outside);
    code.cmp(rax, member(range + offsetof(WatchedLoad::Range, end)));
    code.jb(skip);
    code.bind(outside);
  }
  code.lock().inc(member(offsetof(WatchedLoad, attempts)));
  code.cmp(eax, eax);
  code.bind(done);
  code.pop(rcx);
  code.ret(sizeof(uint64_t));

  code.bind(skip);
  code.mov(member(offsetof(WatchedLoad, last_skipped)), rax);
  code.jmp(done);
}

}  // namespace weft::codegen

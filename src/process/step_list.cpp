#include "process/step_list.h"

#include <utility>

#include "base/address.h"
#include "process/spare_code.h"

// It is only ever copied. rbx points to a Step, and rsp to the Frame.
asm(R"(
  .pushsection .rodata
weft_steps_begin:
  mov 0(%rbx), %rax
  mov 8(%rbx), %rdi
  mov 16(%rbx), %rsi
  mov 24(%rbx), %rdx
  mov 32(%rbx), %r10
  mov 40(%rbx), %r8
  mov 48(%rbx), %r9
  syscall
weft_steps_after_call:
  test %rax, %rax
  jle 2f
  mov 56(%rbx), %rsi  # count_at
  test %rsi, %rsi
  jz 1f
  mov (%rsi), %eax
1:mov 64(%rbx), %rdi  # sum_at
  test %rdi, %rdi
  cmovz %rsp, %rdi
  add %eax, (%rdi)
  mov 72(%rbx), %rsi  # copy_from
  mov 80(%rbx), %rdi  # copy_to
  mov 88(%rbx), %ecx  # copy_size
  cld
  rep movsb
  add $96, %rbx
  cmp -4(%rbx), %eax  # full_count
  je weft_steps_begin
2:.irp name, rax, rdi, rsi, rdx, r10, r8, r9, rbx, r11, rcx
  pop %\name
  .endr
  popfq
  pop %rsp
  jmp *%rcx
weft_steps_end:
  .popsection
)");

extern "C" {
extern const uint8_t weft_steps_begin[], weft_steps_after_call[], weft_steps_end[];
}

namespace weft::process {
namespace {

using Step = StepList::Step;

// The program's call, in the order in which the routine restores it.
struct StepFrame {
  uint64_t total = 0;
  std::array<uint64_t, 6> arguments{};
  uint64_t rbx = 0;
  uint64_t r11 = 0;
  uint64_t rip = 0;
  uint64_t flags = 0;
  uint64_t rsp = 0;
  // These are for the next tracer.
  uint64_t number = 0;
  ControlRoom room;
};

static_assert(sizeof(Step) == 96 && offsetof(Step, count_at) == 56 && offsetof(Step, full_count) == 92);

constexpr uint32_t kNeverFull = UINT32_MAX;
constexpr size_t kLongestCopy = 16;

uint64_t offset_in_steps(const uint8_t* label) {
  return reinterpret_cast<uintptr_t>(label) - reinterpret_cast<uintptr_t>(weft_steps_begin);
}

ByteView steps_routine() { return {weft_steps_begin, offset_in_steps(weft_steps_end)}; }

// Returns what the step adds to the total.
uint32_t count_step(const SystemCall& call, uint64_t address, int64_t result) {
  const std::optional<Step> step = result > 0 ? call.read<Step>(address) : std::nullopt;
  if (!step) return 0;
  if (Bytes copied(std::min<size_t>(step->copy_size, kLongestCopy));
      !copied.empty() && call.read_bytes(step->copy_from, copied))
    call.write_bytes(step->copy_to, copied);
  const uint32_t count = call.read<uint32_t>(step->count_at).value_or(static_cast<uint32_t>(result));
  const std::optional<uint32_t> sum = call.read<uint32_t>(step->sum_at);
  if (sum) call.write_bytes(step->sum_at, bytes_of(*sum + count));
  return step->sum_at == 0 ? count : 0;
}

}  // namespace

bool StartedStep::is_about_to_call(const Registers& registers) const {
  return registers.rip == after_call_ - kSystemCallLength && registers.rsp == stack_pointer_;
}

bool StartedStep::is_in_call(const Registers& registers) const {
  return registers.rip == after_call_ && registers.rsp == stack_pointer_;
}

uint32_t StartedStep::count(const SystemCall& call, int64_t result) const {
  return count_step(call, frame_ + sizeof(StepFrame), result);
}

void StartedStep::leave(Registers& registers) const {
  registers.rip = registers.rcx = own_rip_;
  registers.rsp = own_rsp_;
  registers.rbx = own_rbx_;
}

uint64_t StepList::bottom() const {
  return round_down(call_.stack_pointer - kRedZoneSize, sizeof(uint64_t)) - image_.size();
}

uint64_t StepList::lend(ByteView bytes) {
  image_.insert(image_.begin(), bytes.begin(), bytes.end());
  return bottom();
}

std::optional<StartedStep> StepList::start(Registers& registers, int64_t total, ControlRoom room) {
  if (steps_.empty()) return std::nullopt;
  steps_.back().full_count = kNeverFull;
  lend({reinterpret_cast<const uint8_t*>(steps_.data()), steps_.size() * sizeof(Step)});
  lend(bytes_of(StepFrame{static_cast<uint64_t>(total), call_.arguments, registers.rbx, registers.r11,
                          registers.rip, registers.eflags, registers.rsp, call_.number, room}));
  if (!call_.write_bytes(bottom(), image_)) return std::nullopt;

  StartedStep started;
  started.frame_ = bottom();
  started.own_rip_ = registers.rip;
  started.own_rsp_ = registers.rsp;
  started.own_rbx_ = registers.rbx;
  const SystemCall first{call_.pid, call_.tid, steps_.front().number, steps_.front().arguments,
                         registers.rsp};
  // The program's own instruction serves if the step is its own call, or there is no room for the routine.
  if (const auto routine =
          first == call_ ? std::nullopt : put_in_spare_code(call_, registers.rip, steps_routine())) {
    registers.rip = *routine + offset_in_steps(weft_steps_after_call);
    registers.rsp = bottom();
    registers.rbx = bottom() + sizeof(StepFrame);
  } else {
    started.needs_tracer_ = first != call_;
  }
  started.after_call_ = registers.rip;
  started.stack_pointer_ = registers.rsp;
  first.put_into(registers);
  step_back_before_call(registers);
  return started;
}

std::optional<ControlRoom> StepList::take_back(pid_t pid, pid_t tid, Registers& registers) {
  const uint64_t end = round_up(registers.rip, kPageSize);
  const uint64_t routine = end - steps_routine().size();
  const uint64_t after_call = routine + offset_in_steps(weft_steps_after_call);
  if (registers.rip != after_call && registers.rip != after_call - kSystemCallLength) return std::nullopt;
  SystemCall call{pid, tid};
  const std::optional<StepFrame> frame = call.read<StepFrame>(registers.rsp);
  if (!frame || !has_code_at(call, routine, steps_routine())) return std::nullopt;

  const bool has_called = registers.rip == after_call;
  registers.rax = frame->total + (has_called ? count_step(call, registers.rbx, result_in(registers)) : 0);
  call.number = frame->number;
  call.arguments = frame->arguments;
  call.put_into(registers);
  registers.rbx = frame->rbx;
  registers.r11 = frame->r11;
  registers.rip = registers.rcx = frame->rip;
  registers.eflags = frame->flags;
  registers.rsp = frame->rsp;
  return frame->room;
}

}  // namespace weft::process

#include "process/call_list.h"

#include <sys/syscall.h>

#include <algorithm>

#include "layout/plan.h"
#include "process/seccomp.h"
#include "process/undo_log.h"

// It is only ever copied. The calls are from rbx to r14; r12 gets the last result, and r13 the first error.
// Then it lets in a SIGURG that the keeper has sent, and so stops. Only without a keeper does it get further:
// it closes r12 if r15 says so, and restores what the Frame behind it holds.
asm(R"(
  .pushsection .rodata
  .balign 8
weft_call_list_begin:
  .asciz "weft"
weft_call_list_entry:
  mov 0(%rbx), %rax
  mov 8(%rbx), %rdi
  mov 16(%rbx), %rsi
  mov 24(%rbx), %rdx
  mov 32(%rbx), %r10
  mov 40(%rbx), %r8
  mov 48(%rbx), %r9
  syscall
  mov %rax, %r12
  cmp $-4096, %rax
  jbe 1f
  test %r13, %r13
  cmovz %rax, %r13
1:add $56, %rbx
  cmp %r14, %rbx
  jne weft_call_list_entry

  mov $2, %edi  # SIG_SETMASK
  lea weft_call_list_end(%rip), %rsi
  xor %edx, %edx
  mov $8, %r10d
  mov $14, %eax  # rt_sigprocmask
  syscall

  add $8, %rsi
  mov $14, %eax
  syscall
  test %r15, %r15
  jz 2f
  mov %r12, %rdi
  mov $3, %eax  # close
  syscall
2:.set .Lsaved, 16
  .irp name, rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
  mov weft_call_list_end + .Lsaved(%rip), %\name
  .set .Lsaved, .Lsaved + 8
  .endr
  jmp *weft_call_list_end + .Lsaved(%rip)
  .balign 8
weft_call_list_end:
  .popsection
)");

extern "C" {
extern const char weft_call_list_begin[], weft_call_list_entry[], weft_call_list_end[];
}

namespace weft::process {
namespace {

// Programs ignore it by default, and one that handles it must expect false alarms.
constexpr int kStopSignal = SIGURG;
constexpr uint64_t kRoutineOffset = 32;
constexpr size_t kCallsAtOnce = 24;
constexpr size_t kMostRoutineBytes = 320;

struct Frame {
  uint64_t mask_to_stop = ~signal_bit(kStopSignal);
  uint64_t own_mask = 0;
  std::array<uint64_t, 16> registers{};  // by Register
  uint64_t rip = 0;
};

static_assert(sizeof(RegionHeader) <= kRoutineOffset && sizeof(CallList::Call) == 56);
static_assert(kRoutineOffset + kMostRoutineBytes + sizeof(Frame) + kCallsAtOnce * sizeof(CallList::Call) <=
              layout::kRegionHeaderSize);

uint64_t offset_in_routine(const char* label) {
  return reinterpret_cast<uintptr_t>(label) - reinterpret_cast<uintptr_t>(weft_call_list_begin);
}

}  // namespace

Result<std::unique_ptr<CallList>> CallList::borrow(Thread& thread, const Memory& memory, Waiter& waiter,
                                                   RuntimeAddress region) {
  const bool suspend = has_unknown_filter(thread.tid);
  if (suspend && !thread.suspend_seccomp(true)) return error("target.seccomp", {{"pid", thread.pid}});
  return std::unique_ptr<CallList>(new CallList(thread, memory, waiter, region, suspend));
}

CallList::CallList(Thread& thread, const Memory& memory, Waiter& waiter, RuntimeAddress region,
                   bool seccomp_suspended)
    : thread_(thread),
      memory_(memory),
      waiter_(waiter),
      routine_(region + kRoutineOffset),
      saved_registers_(thread.registers()),
      saved_mask_(thread.signal_mask()),
      seccomp_suspended_(seccomp_suspended) {}

CallList::~CallList() {
  thread_.registers() = saved_registers_;
  thread_.set_signal_mask(saved_mask_);
  if (seccomp_suspended_) thread_.suspend_seccomp(false);
}

RuntimeAddress CallList::address_of(const char* label) const { return routine_ + offset_in_routine(label); }

Result<void> CallList::run_to_stop() {
  for (int signal = 0;;) {
    thread_.run(PTRACE_CONT, signal);
    const Event event = waiter_.wait_for(thread_.tid);
    if (event.kind == Event::Kind::gone) return error("target.ended", {{"pid", thread_.pid}});
    thread_.note_stop(event);
    signal = event.kind == Event::Kind::signal ? event.signal : 0;
    if (signal == kStopSignal) return {};
    // SIGSTOP cannot be blocked.
    if (signal != 0 && signal != SIGSTOP) return error("target.call_faulted", {{"signal", signal}});
  }
}

Result<uint64_t> CallList::run_some(std::string_view name, std::span<const Call> calls, bool opens_file) {
  Frame frame{.own_mask = saved_mask_, .rip = saved_registers_.rip};
  for (uint8_t number = 0; uint64_t & value : frame.registers)
    value = register_in(saved_registers_, Register{number++});
  Bytes image;
  append(image, as_bytes(std::string_view(weft_call_list_begin, offset_in_routine(weft_call_list_end))));
  append(image, bytes_of(frame));
  Registers registers = saved_registers_;
  registers.rbx = routine_.value + image.size();
  for (const Call& call : calls) append(image, bytes_of(call));
  WEFT_TRY(memory_.write(routine_, image));

  registers.orig_rax = kNoCall;
  registers.rip = address_of(weft_call_list_entry).value;
  registers.r13 = 0;
  registers.r14 = routine_.value + image.size();
  registers.r15 = opens_file ? 1 : 0;
  // First, so that the routine restores the mask if the keeper cannot.
  WEFT_TRY(thread_.set_registers(registers));
  thread_.set_signal_mask(~uint64_t{0});
  thread_.send_signal(kStopSignal);
  WEFT_TRY(run_to_stop());
  const auto failure = static_cast<int>(thread_.registers().r13);
  if (failure != 0) return error("target.call_failed", {{"call", name}, {"errno", Errno{-failure}}});
  return uint64_t{thread_.registers().r12};
}

Result<void> CallList::run(std::string_view name, std::span<const Call> calls) {
  Result<void> outcome;
  for (size_t first = 0; first < calls.size() && thread_.state == Thread::State::stopped;
       first += kCallsAtOnce) {
    const Result<uint64_t> made =
        run_some(name, calls.subspan(first, std::min(kCallsAtOnce, calls.size() - first)), false);
    if (!made && outcome) outcome = made.error();
  }
  return outcome;
}

Result<uint64_t> CallList::create_memory_file(uint64_t flags) {
  const Call call{SYS_memfd_create, {address_of(weft_call_list_begin).value, flags}};
  return run_some("memfd_create", {&call, 1}, true);
}

// It runs from the fork's own `syscall`, and gives what that gives a child. So without a keeper the program
// goes on too, with only two arguments of that call changed.
bool CallList::unmap_own_region(RuntimeRange range) {
  const RuntimeAddress fork_call(saved_registers_.rip - kSystemCallLength);
  if (thread_.pending_signal || memory_.read_value<uint16_t>(fork_call) != kSystemCallOpcode) return false;
  Registers& registers = thread_.registers() = saved_registers_;
  registers.rip = fork_call.value;
  registers.rax = SYS_munmap;
  registers.orig_rax = kNoCall;
  registers.rdi = range.begin.value;
  registers.rsi = range.size();
  thread_.set_signal_mask(saved_mask_);
  for (int stops = 0; stops < 2;) {
    thread_.run(PTRACE_SYSCALL);
    const Event event = waiter_.wait_for(thread_.tid);
    if (event.kind == Event::Kind::gone) break;
    thread_.note_stop(event);
    if (event.kind == Event::Kind::system_call) stops++;
    if (event.kind != Event::Kind::signal) continue;
    thread_.pending_signal = thread_.signal_info();
    return false;
  }
  return true;
}

}  // namespace weft::process

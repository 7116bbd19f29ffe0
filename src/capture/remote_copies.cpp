#include "capture/remote_copies.h"

#include <sys/syscall.h>
#include <sys/uio.h>

#include <array>

#include "base/address.h"
#include "base/clock.h"
#include "base/descriptor.h"
#include "base/x86_64.h"
#include "capture/bpf/failure_copies.h"
#include "process/interruptible_calls.h"
#include "process/lingering.h"
#include "process/proc_files.h"

namespace {

// Returns how much there was before the first page that is not mapped.
size_t read_some(__s32 tid, void* to, size_t size, uint64_t address) {
  const size_t first = std::min<size_t>(size, weft::kPageSize - address % weft::kPageSize);
  const iovec local{to, size};
  const std::array<iovec, 2> remote = {
      {{reinterpret_cast<void*>(address), first}, {reinterpret_cast<void*>(address + first), size - first}}};
  return static_cast<size_t>(std::max<ssize_t>(process_vm_readv(tid, &local, 1, remote.data(), 2, 0), 0));
}

}  // namespace

WEFT_INLINE int weft_read(__s32 tid, void* to, __u64 size, __u64 address) {
  return read_some(tid, to, size, address) == size;
}

WEFT_INLINE __u64 weft_read_string(__s32 tid, void* to, __u64 size, __u64 address) {
  const size_t count = read_some(tid, to, size, address);
  if (count == size) static_cast<char*>(to)[size - 1] = '\0';
  const size_t length = strnlen(static_cast<char*>(to), count);
  return length < count ? length + 1 : 0;
}

WEFT_INLINE void weft_measure_all(weft_report* report) {
  for (int steps = 0; steps < WEFT_MOST_MEASURING_STEPS && weft_measure_step(report) == 0;) steps++;
}

namespace weft::capture {
namespace {

// An earlier weft may linger, and have the thread finish a transfer by calls of its own choice.
bool may_be_wefts_step(const process::SystemCall& call) {
  if (call.number != SYS_poll && process::rule_for(call.number).work == process::CallRule::Work::indivisible)
    return false;
  const std::optional<process::TaskStatus> status = process::read_status(call.tid);
  return status && status->tracer != 0 && process::is_lingering(status->tracer);
}

}  // namespace

void copy_at_entry(const weft_call_plan& plan, weft_call& call) {
  weft_clear_copies(&call);
  for (size_t index = 0; index < WEFT_CALL_COPIES; index++) {
    const weft_copy& copy = plan.copies[index];
    if (copy.method != WEFT_COPY_NOTHING && copy.is_at_exit == 0) weft_do_copy(&call, &copy, index);
  }
}

void copy_at_exit(const weft_call_plan& plan, weft_call& call) {
  for (size_t index = 0; index < WEFT_CALL_COPIES; index++) {
    const weft_copy& copy = plan.copies[index];
    if (copy.is_at_exit != 0 && weft_is_due_at_exit(&call, &copy, index) != 0)
      weft_do_copy(&call, &copy, index);
  }
}

bool copy_failure(const weft_call_plan& plan, weft_report& report) {
  weft_reply reply{.error = report.head.error};
  if (reply.error == 0) weft_find_carried_error(&report.head.call, &reply);
  if (reply.error == 0) return false;
  weft_call call{report.head.call};
  copy_at_entry(plan, call);
  report.head.call = call.head;
  report.head.error = reply.error;
  std::memcpy(report.data, call.data, call.head.data_size);
  weft_keep_part(&report, WEFT_CALL_DATA, call.head.data_size);
  if (reply.size != 0) weft_add_bytes(&report, WEFT_STRUCTURE, reply.address, reply.size);
  weft_copy_evidence(&report, &plan);
  return true;
}

std::optional<weft_call> read_waiting_call(const weft_capture_plan& plan, int pid, int tid) {
  const auto slept_in = process::SystemCall::slept_in(pid, tid);
  if (!slept_in) return std::nullopt;
  const auto& [shown, resumption] = *slept_in;
  weft_call call{{.time_ns = monotonic_ns(), .pid = pid, .tid = tid, .kind = WEFT_CALL_WAITING}};
  call.head.number = static_cast<uint32_t>(shown.number);
  std::ranges::copy(shown.arguments, call.head.arguments);
  uint16_t instruction = 0;
  if (weft_read(tid, &instruction, sizeof instruction, resumption - sizeof instruction) == 0)
    return std::nullopt;
  call.head.is_32_bit = instruction != kSystemCallOpcode;
  if (call.head.is_32_bit == 0) {
    if (may_be_wefts_step(shown)) return std::nullopt;
    call.head.number = static_cast<uint32_t>(shown.number_before_restart(resumption));
  }
  copy_at_entry(*weft_plan_of(&plan, call.head.number, call.head.is_32_bit), call);
  return call;
}

}  // namespace weft::capture

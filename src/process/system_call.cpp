#include "process/system_call.h"

#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <sstream>
#include <utility>

#include "base/descriptor.h"
#include "process/proc_files.h"

namespace weft::process {

void step_back_before_call(Registers& registers) {
  registers.rip -= kSystemCallLength;
  registers.rax = std::exchange(registers.orig_rax, kNoCall);
}

std::optional<std::pair<SystemCall, uint64_t>> SystemCall::slept_in(pid_t pid, pid_t tid) {
  const Result<std::string> line = read_file(proc_path(tid, "syscall"));
  std::istringstream fields(line ? *line : "");
  SystemCall call{pid, tid};
  uint64_t return_address = 0;
  fields >> call.number >> std::hex;
  for (uint64_t& argument : call.arguments) fields >> argument;
  if (!(fields >> call.stack_pointer >> return_address)) return std::nullopt;
  return std::pair(call, return_address);
}

ControlRoom SystemCall::control_room() const {
  const msghdr message = read<msghdr>(number == SYS_recvmsg ? arguments[1] : 0).value_or(msghdr{});
  return {reinterpret_cast<uintptr_t>(message.msg_control), message.msg_controllen, stack_pointer};
}

SystemCall SystemCall::shown_by(pid_t pid, pid_t tid, const Registers& registers) {
  return {pid,
          tid,
          registers.orig_rax,
          {registers.rdi, registers.rsi, registers.rdx, registers.r10, registers.r8, registers.r9},
          registers.rsp};
}

void SystemCall::put_into(Registers& registers) const {
  registers.orig_rax = number;
  registers.rdi = arguments[0];
  registers.rsi = arguments[1];
  registers.rdx = arguments[2];
  registers.r10 = arguments[3];
  registers.r8 = arguments[4];
  registers.r9 = arguments[5];
}

uint64_t SystemCall::number_before_restart(uint64_t return_address) const {
  constexpr uint8_t kMoveToEax = 0xb8;
  constexpr size_t kReach = 48;
  if (number != SYS_restart_syscall) return number;
  const auto code = read<std::array<uint8_t, kReach>>(return_address - kSystemCallLength - kReach);
  for (size_t at = kReach - sizeof(uint32_t); code && at > 0; at--) {
    const uint32_t set = *read_at<uint32_t>(*code, at);
    const bool has_restart =
        set == SYS_poll || set == SYS_nanosleep || set == SYS_clock_nanosleep || set == SYS_futex;
    if (has_restart && (*code)[at - 1] == kMoveToEax) return set;
  }
  return number;
}

bool SystemCall::read_bytes(uint64_t address, std::span<uint8_t> bytes) const {
  const iovec here{bytes.data(), bytes.size()};
  const iovec there{reinterpret_cast<void*>(address), bytes.size()};
  return process_vm_readv(tid, &here, 1, &there, 1, 0) == std::ssize(bytes);
}

bool SystemCall::write_bytes(uint64_t address, ByteView bytes) const {
  const iovec here{const_cast<uint8_t*>(bytes.data()), bytes.size()};
  const iovec there{reinterpret_cast<void*>(address), bytes.size()};
  return process_vm_writev(tid, &here, 1, &there, 1, 0) == std::ssize(bytes);
}

}  // namespace weft::process

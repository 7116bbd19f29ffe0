#include "process/system_call.h"

#include <sys/uio.h>

namespace weft::process {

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

#include "recipes/profile/transfer.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <utility>

#include "process/proc_files.h"
#include "process/seccomp.h"

namespace weft::recipes::profiling {
namespace {

constexpr unsigned long long kCodeSegment64 = 0x33;
constexpr unsigned long long kCallInstructionSize = 2;
constexpr unsigned kMemoryDevices = 1;
// The kernel's MAX_RW_COUNT: no call moves more.
constexpr unsigned long long kLargestTransfer = 0x7ffff000;

bool copy_from_target(pid_t tid, void* to, unsigned long long address, size_t size) {
  const iovec here{to, size};
  const iovec there{reinterpret_cast<void*>(address), size};  // NOLINT(performance-no-int-to-ptr)
  return process_vm_readv(tid, &here, 1, &there, 1, 0) == static_cast<ssize_t>(size);
}

std::string path_of_descriptor(pid_t tid, unsigned long long argument) {
  return process::proc_path(tid, "fd/" + std::to_string(static_cast<int>(argument)));
}

bool is_stream_socket(const std::string& path) {
  std::array<char, 32> name{};
  getxattr(path.c_str(), "system.sockprotoname", name.data(), name.size() - 1);
  const std::string_view protocol = name.data();
  return protocol.starts_with("TCP") || protocol.starts_with("MPTCP") || protocol == "UNIX-STREAM";
}

}  // namespace

std::optional<Transfer> Transfer::cut_short_in(pid_t tid, const user_regs_struct& registers) {
  if (static_cast<long long>(registers.rax) <= 0 || registers.cs != kCodeSegment64) return std::nullopt;
  Transfer transfer(registers);
  if (!transfer.take_arguments(tid)) return std::nullopt;
  transfer.advance(std::exchange(transfer.outcome_.rax, 0));
  if (transfer.is_whole() || !transfer.was_to_be_whole(tid)) return std::nullopt;
  if (process::has_unknown_filter(tid))
    return transfer.call_.orig_rax == registers.orig_rax ? std::optional(transfer) : std::nullopt;
  // Only this call can be told to raise no SIGPIPE.
  if (transfer.call_.orig_rax == SYS_write && is_stream_socket(path_of_descriptor(tid, registers.rdi))) {
    transfer.call_.orig_rax = SYS_sendto;
    transfer.call_.r10 = transfer.call_.r8 = transfer.call_.r9 = 0;
  }
  return transfer;
}

bool Transfer::take_pieces(pid_t tid, unsigned long long list, unsigned long long count) {
  if (count > IOV_MAX) return false;
  std::vector<Piece> pieces(count);
  if (!copy_from_target(tid, pieces.data(), list, count * sizeof(Piece))) return false;
  rest_.assign(pieces.begin(), pieces.end());
  return true;
}

// Ancillary data is sent with the first byte. On the way in it can come with any, and would be lost.
bool Transfer::take_message(pid_t tid, unsigned long long call) {
  msghdr message{};
  if (!copy_from_target(tid, &message, outcome_.rsi, sizeof message)) return false;
  if (call == SYS_recvfrom && message.msg_control != nullptr) return false;
  call_.orig_rax = call;
  call_.r10 = outcome_.rdx;
  call_.r8 = call_.r9 = 0;
  return take_pieces(tid, reinterpret_cast<uintptr_t>(message.msg_iov), message.msg_iovlen);
}

bool Transfer::take_arguments(pid_t tid) {
  switch (outcome_.orig_rax) {
    case SYS_getrandom:
      rest_ = {{outcome_.rdi, outcome_.rsi}};
      return true;
    case SYS_sendfile:
      rest_ = {{0, outcome_.r10}};
      return true;
    case SYS_read:
    case SYS_write:
    case SYS_recvfrom:
    case SYS_sendto:
      rest_ = {{outcome_.rsi, outcome_.rdx}};
      return true;
    case SYS_readv:
    case SYS_writev:
      call_.orig_rax = outcome_.orig_rax == SYS_readv ? SYS_read : SYS_write;
      return take_pieces(tid, outcome_.rsi, outcome_.rdx);
    case SYS_recvmsg:
      return take_message(tid, SYS_recvfrom);
    case SYS_sendmsg:
      return take_message(tid, SYS_sendto);
    default:
      return false;
  }
}

// Any other transfer is often short by itself, and its rest could block where the call would not have.
bool Transfer::was_to_be_whole(pid_t tid) const {
  if (call_.orig_rax == SYS_getrandom) return true;
  const std::string path = path_of_descriptor(tid, call_.rdi);
  struct stat file {};
  if (stat(path.c_str(), &file) != 0) return false;
  switch (call_.orig_rax) {
    case SYS_read:
      return S_ISCHR(file.st_mode) && major(file.st_rdev) == kMemoryDevices && minor(file.st_rdev) <= 9;
    case SYS_write:
      return !S_ISREG(file.st_mode);
    case SYS_sendfile:
      return !S_ISFIFO(file.st_mode);
    case SYS_recvfrom:
      return (call_.r10 & (MSG_WAITALL | MSG_PEEK | MSG_OOB | MSG_ERRQUEUE)) == MSG_WAITALL &&
             is_stream_socket(path);
    default:
      return (call_.r10 & (MSG_OOB | MSG_ZEROCOPY)) == 0;
  }
}

void Transfer::advance(unsigned long long count) {
  outcome_.rax += count;
  for (; !rest_.empty() && rest_.front().size <= count; rest_.pop_front()) count -= rest_.front().size;
  if (outcome_.rax >= kLargestTransfer) rest_.clear();
  if (!rest_.empty()) rest_.front() = {rest_.front().address + count, rest_.front().size - count};
}

// A socket reports these only once. Without them the program would find a clean end, or get SIGPIPE.
void Transfer::note_failure(int cause) {
  constexpr std::array kBrokenConnection = {ECONNRESET, ECONNABORTED, ECONNREFUSED,
                                            ETIMEDOUT,  EHOSTUNREACH, ENETUNREACH};
  if (std::ranges::count(kBrokenConnection, cause) != 0)
    outcome_.rax = static_cast<unsigned long long>(-cause);
}

user_regs_struct Transfer::next_call() const {
  user_regs_struct registers = call_;
  const unsigned long long size = std::min(rest_.front().size, kLargestTransfer - outcome_.rax);
  if (registers.orig_rax == SYS_sendfile) {
    registers.r10 = size;
  } else if (registers.orig_rax == SYS_getrandom) {
    registers.rdi = rest_.front().address;
    registers.rsi = size;
  } else {
    registers.rsi = rest_.front().address;
    registers.rdx = size;
  }
  // A send that has moved some bytes raises no SIGPIPE.
  if (registers.orig_rax == SYS_sendto) registers.r10 |= MSG_NOSIGNAL;
  registers.rax = registers.orig_rax;
  registers.rip -= kCallInstructionSize;
  return registers;
}

}  // namespace weft::recipes::profiling

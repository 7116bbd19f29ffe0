// A system call that a traced thread makes.
#pragma once

#include <sys/types.h>
#include <sys/user.h>

#include <array>
#include <cstdint>
#include <optional>

#include "base/bytes.h"
#include "base/x86_64.h"

namespace weft::process {

using Registers = user_regs_struct;

// The kernel's own results for a call that was woken. It acts on them on the way back to user space.
constexpr int64_t kRepeatIfHandlerAllows = -512;
constexpr int64_t kRepeatAlways = -513;
constexpr int64_t kRepeatUnlessHandled = -514;
constexpr int64_t kGoOnWithRestartSyscall = -516;

constexpr bool is_restart_code(int64_t result) {
  return result == kGoOnWithRestartSyscall ||
         (result >= kRepeatUnlessHandled && result <= kRepeatIfHandlerAllows);
}

constexpr uint64_t kNoCall = UINT64_MAX;  // in orig_rax

inline bool is_in_system_call(const Registers& registers) {
  return static_cast<int64_t>(registers.orig_rax) >= 0;
}
inline int64_t result_in(const Registers& registers) { return static_cast<int64_t>(registers.rax); }

// From a call's entry or exit back to its instruction, so that the thread makes it when it goes on.
void step_back_before_call(Registers& registers);

// What a recvmsg was given for ancillary data. The kernel overwrites the size when the call returns.
struct ControlRoom {
  uint64_t address = 0;
  uint64_t size = 0;
  uint64_t stack_pointer = 0;  // to tell that call from a later one
};

struct SystemCall {
  static SystemCall shown_by(pid_t pid, pid_t tid, const Registers& registers);
  // The call in which a thread sleeps, and where it will go on. It does not wake it.
  static std::optional<std::pair<SystemCall, uint64_t>> slept_in(pid_t pid, pid_t tid);
  void put_into(Registers& registers) const;
  // restart_syscall replaces the number of the call that it goes on with, but the code that set that number
  // is still there. Gives `number` for any other call, and if it is not found.
  [[nodiscard]] uint64_t number_before_restart(uint64_t return_address) const;
  // Empty for any call but recvmsg. It must not have returned yet.
  [[nodiscard]] ControlRoom control_room() const;
  bool operator==(const SystemCall&) const = default;

  // These take the rights of the program itself, so read-only memory stays as it is.
  [[nodiscard]] bool read_bytes(uint64_t address, std::span<uint8_t> bytes) const;
  bool write_bytes(uint64_t address, ByteView bytes) const;  // NOLINT(modernize-use-nodiscard)
  template <typename T>
  [[nodiscard]] std::optional<T> read(uint64_t address) const {
    T value{};
    if (address == 0 || !read_bytes(address, {reinterpret_cast<uint8_t*>(&value), sizeof value}))
      return std::nullopt;
    return value;
  }

  pid_t pid = 0;
  pid_t tid = 0;
  uint64_t number = 0;
  std::array<uint64_t, 6> arguments{};
  uint64_t stack_pointer = 0;
};

}  // namespace weft::process

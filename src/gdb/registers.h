// The registers as GDB is told of them. Their numbers are those in packets and in agent bytecode.
#pragma once

#include <array>
#include <bitset>
#include <span>
#include <string>

#include "base/bytes.h"
#include "base/registers.h"

namespace weft::gdb {

// Numbers 0 to 15.
constexpr std::array<Register, 16> kGeneralRegisters = {
    Register::rax, Register::rbx, Register::rcx, Register::rdx, Register::rsi, Register::rdi,
    Register::rbp, Register::rsp, Register::r8,  Register::r9,  Register::r10, Register::r11,
    Register::r12, Register::r13, Register::r14, Register::r15};

enum RegisterNumber : uint8_t {
  kRip = 16,
  kEflags = 17,
  kCs = 18,  // then ss, ds, es, fs and gs
  kSt0 = 24,
  kFctrl = 32,  // then fstat, ftag, fiseg, fioff, foseg, fooff and fop
  kXmm0 = 40,
  kMxcsr = 56,
  kOrigRax = 57,
  kFsBase = 58,
  kGsBase = 59,
  kYmm0High = 60,
  kRegisterCount = 76,
};

constexpr size_t register_size(size_t number) {
  if (number <= kRip || (number >= kOrigRax && number <= kGsBase)) return 8;
  if (number >= kSt0 && number < kFctrl) return 10;
  return number >= kXmm0 && number != kMxcsr ? 16 : 4;
}

// In the reply to `g`, and in the register block of a trace frame.
constexpr size_t register_offset(size_t number) {
  size_t offset = 0;
  for (size_t earlier = 0; earlier < number; earlier++) offset += register_size(earlier);
  return offset;
}

constexpr size_t kRegisterBlockSize = register_offset(kRegisterCount);
// A GDB that was built without XML cannot be told of any registers, and assumes those before AVX.
constexpr size_t kUndescribedRegisterCount = kYmm0High;

// One thread's registers. Those that were never set are shown as unavailable.
class RegisterFile {
 public:
  [[nodiscard]] bool has(size_t number) const { return is_set_[number]; }
  [[nodiscard]] ByteView bytes(size_t number) const;
  // The low eight bytes at most.
  [[nodiscard]] uint64_t value(size_t number) const;
  [[nodiscard]] ByteView block() const { return block_; }
  // Each is cut, or extended with zeros, to the register's size.
  void set(size_t number, ByteView bytes);
  void set(size_t number, uint64_t value) { set(number, bytes_of(value)); }

  // The replies to `p` and `g`.
  [[nodiscard]] std::string to_reply(size_t number) const;
  [[nodiscard]] std::string first_to_reply(size_t count) const;

 private:
  std::array<uint8_t, kRegisterBlockSize> block_{};
  std::bitset<kRegisterCount> is_set_;
};

// The XML that tells GDB all this.
std::string target_description();

}  // namespace weft::gdb

#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace weft {

// In the order of the instruction encoding, not DWARF's.
enum class Register : uint8_t {
  rax,
  rcx,
  rdx,
  rbx,
  rsp,
  rbp,
  rsi,
  rdi,
  r8,
  r9,
  r10,
  r11,
  r12,
  r13,
  r14,
  r15
};

constexpr std::array<std::string_view, 16> kRegisterNames = {"rax", "rcx", "rdx", "rbx", "rsp", "rbp",
                                                             "rsi", "rdi", "r8",  "r9",  "r10", "r11",
                                                             "r12", "r13", "r14", "r15"};

constexpr std::array<Register, 6> kArgumentRegisters = {Register::rdi, Register::rsi, Register::rdx,
                                                        Register::rcx, Register::r8,  Register::r9};

class RegisterSet {
 public:
  constexpr void add(Register reg) { bits_ |= bit(reg); }
  constexpr void remove(Register reg) { bits_ &= ~bit(reg); }
  [[nodiscard]] constexpr bool contains(Register reg) const { return (bits_ & bit(reg)) != 0; }
  friend constexpr bool operator==(RegisterSet, RegisterSet) = default;

 private:
  static constexpr uint32_t bit(Register reg) { return 1U << static_cast<unsigned>(reg); }
  uint32_t bits_ = 0;
};

}  // namespace weft

// GDB's agent bytecode: a stack machine over 64-bit words. Only what verify() has passed is compiled.
#pragma once

#include <cstdint>
#include <vector>

#include "base/bytes.h"
#include "error/result.h"

namespace weft::agent {

constexpr size_t kMaxBytecodeSize = 4096;
constexpr size_t kMaxStackDepth = 100;

// GDB's numbers for the registers of x86-64. Those before rip are the general ones.
constexpr uint16_t kRipNumber = 16;
constexpr uint16_t kFlagsNumber = 17;

enum class Opcode : uint8_t {
  add = 0x02,
  sub = 0x03,
  mul = 0x04,
  div_signed = 0x05,
  div_unsigned = 0x06,
  rem_signed = 0x07,
  rem_unsigned = 0x08,
  lsh = 0x09,
  rsh_signed = 0x0a,
  rsh_unsigned = 0x0b,
  trace = 0x0c,
  trace_quick = 0x0d,
  log_not = 0x0e,
  bit_and = 0x0f,
  bit_or = 0x10,
  bit_xor = 0x11,
  bit_not = 0x12,
  equal = 0x13,
  less_signed = 0x14,
  less_unsigned = 0x15,
  ext = 0x16,
  ref8 = 0x17,
  ref16 = 0x18,
  ref32 = 0x19,
  ref64 = 0x1a,
  if_goto = 0x20,
  go_to = 0x21,
  const8 = 0x22,
  const16 = 0x23,
  const32 = 0x24,
  const64 = 0x25,
  reg = 0x26,
  end = 0x27,
  dup = 0x28,
  pop = 0x29,
  zero_ext = 0x2a,
  swap = 0x2b,
  getv = 0x2c,
  setv = 0x2d,
  tracev = 0x2e,
  tracenz = 0x2f,
  trace16 = 0x30,
  pick = 0x32,
  rot = 0x33,
};

struct Step {
  Opcode opcode = Opcode::end;
  uint64_t operand = 0;  // of a jump, the index of a later step

  [[nodiscard]] bool is_constant() const { return opcode >= Opcode::const8 && opcode <= Opcode::const64; }
  [[nodiscard]] bool is_jump() const { return opcode == Opcode::if_goto || opcode == Opcode::go_to; }
  [[nodiscard]] bool names_variable() const { return opcode >= Opcode::getv && opcode <= Opcode::tracev; }
  // The bytes that it loads, or 0.
  [[nodiscard]] uint8_t load_width() const;
};

using Bytecode = std::vector<Step>;

// A condition leaves a value, and has no frame to collect into.
enum class Purpose : uint8_t { condition, action };

// On every path of what passes, the stack has the operands and stays within its limit, and an `end` comes.
Result<Bytecode> verify(ByteView bytes, Purpose purpose);

}  // namespace weft::agent

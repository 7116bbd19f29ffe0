// One instruction of the program, reduced to what control flow and patching need.
#pragma once

#include <optional>

#include "base/address.h"
#include "base/bytes.h"

namespace weft::patch {

constexpr uint8_t kInt3 = 0xcc;
constexpr uint8_t kLockPrefix = 0xf0;

struct Instruction {
  enum class Kind : uint8_t {
    plain,
    nop,
    endbr,
    jump,
    conditional_jump,
    counted_jump,  // loop and jrcxz, which have no long form
    indirect_jump,
    ret,
    call,
    indirect_call,
    fault,        // ud2 and hlt; a signal handler may go on after them
    system_call,  // this kind and the next three only work where they are
    breakpoint,
    transaction,
    fixed,
    padding,  // a nop or an int3 that is never executed
    data,     // bytes that are not understood
  };

  // What `target` is.
  enum class Reference : uint8_t {
    none,
    branch,
    address,   // of a RIP-relative lea
    memory,    // any other RIP-relative operand
    absolute,  // a constant or a table's base, which is an address only in a program with a fixed place
  };

  FileAddress address;
  FileAddress target;
  uint32_t length = 0;
  Kind kind = Kind::plain;
  Reference reference = Reference::none;
  bool may_change_rsp = false;
  bool reached = false;  // control flow is known to get here, so it is not data

  [[nodiscard]] FileAddress end() const { return address + length; }
  [[nodiscard]] FileRange range() const { return {address, end()}; }
  [[nodiscard]] bool is_call() const { return kind == Kind::call || kind == Kind::indirect_call; }
  [[nodiscard]] bool is_direct_jump() const { return kind >= Kind::jump && kind <= Kind::counted_jump; }
  [[nodiscard]] bool is_immovable() const { return kind >= Kind::system_call && kind <= Kind::fixed; }
  [[nodiscard]] bool is_filler() const {
    return kind == Kind::nop || kind == Kind::breakpoint || kind == Kind::padding;
  }
  [[nodiscard]] bool is_terminator() const {
    return kind == Kind::jump || kind == Kind::indirect_jump || kind == Kind::ret;
  }
  [[nodiscard]] bool falls_through() const { return !is_terminator() && kind != Kind::padding; }
  // A callee, the kernel or a signal handler comes back to the next address by itself.
  [[nodiscard]] bool ends_window() const { return kind >= Kind::call && kind <= Kind::fixed; }
  [[nodiscard]] bool is_rip_relative() const {
    return reference == Reference::address || reference == Reference::memory;
  }
};

std::optional<Instruction> decode_instruction(ByteView bytes, FileAddress address);

// The low four bits of a jcc's opcode.
uint8_t condition_code(ByteView conditional_jump);
// Whether a direct jump ends in four bytes of distance, rather than one.
bool has_long_distance(ByteView jump);

}  // namespace weft::patch

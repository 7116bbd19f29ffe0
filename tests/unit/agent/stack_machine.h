// Runs agent bytecode byte by byte, as GDB's manual describes it. It shares nothing with the compiler.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "base/bytes.h"

namespace weft::agent {

constexpr size_t kReadableSize = 8192;

// What a hit did, in terms that do not depend on how it was compiled.
struct Outcome {
  bool has_frame = false;
  uint64_t faults = 0;
  std::vector<int> memory = std::vector(kReadableSize, -1);  // by the low bits of the address
  std::vector<std::pair<uint16_t, uint64_t>> collected_variables;
  std::vector<uint64_t> variables;

  friend bool operator==(const Outcome&, const Outcome&) = default;
};

class StackMachine {
 public:
  std::map<uint64_t, uint64_t> registers;
  std::function<std::optional<uint8_t>(uint64_t)> read_byte;
  Outcome outcome;

  // Nothing if it fails.
  std::optional<uint64_t> run(const Bytes& code) {
    code_ = code;
    stack_.clear();
    for (place_ = 0; code[place_] != 0x27;)
      if (!step(code[place_++])) return std::nullopt;
    return stack_.back();
  }

 private:
  uint64_t operand(int size) {
    uint64_t value = 0;
    while (size-- > 0) value = value << 8 | code_[place_++];
    return value;
  }

  uint64_t pop() {
    const uint64_t top = stack_.back();
    stack_.pop_back();
    return top;
  }

  bool push(uint64_t value) {
    stack_.push_back(value);
    return true;
  }

  bool step(uint8_t opcode) {
    const bool follows_constant = std::exchange(was_constant_, opcode >= 0x22 && opcode <= 0x25);
    if (was_constant_) return push(operand(1 << (opcode - 0x22)));
    if (opcode >= 0x17 && opcode <= 0x1a) return load(1U << (opcode - 0x17));
    switch (opcode) {
      case 0x0c:
      case 0x2f: {
        const uint64_t size = pop();
        return opcode == 0x0c ? collect(pop(), size, follows_constant) : collect_string(pop(), size);
      }
      case 0x0d:
      case 0x30:
        return collect(stack_.back(), operand(opcode == 0x0d ? 1 : 2), true);
      case 0x0e:
        return push(pop() == 0 ? 1 : 0);
      case 0x12:
        return push(~pop());
      case 0x16:
      case 0x2a:
        return extend(operand(1), opcode == 0x16);
      case 0x20:
      case 0x21: {
        const uint64_t target = operand(2);
        if (opcode == 0x21 || pop() != 0) place_ = target;
        return true;
      }
      case 0x26:
        return push(registers.at(operand(2)));
      case 0x28:
      case 0x32:
        return push(stack_.rbegin()[opcode == 0x28 ? 0 : static_cast<ptrdiff_t>(operand(1))]);
      case 0x29:
        pop();
        return true;
      case 0x2c:
        return push(outcome.variables[operand(2)]);
      case 0x2d:
        outcome.variables[operand(2)] = stack_.back();
        return true;
      case 0x2e: {
        const uint64_t number = operand(2);
        outcome.collected_variables.emplace_back(number, outcome.variables[number]);
        return true;
      }
      default:
        const uint64_t b = pop();
        return combine(opcode, pop(), b);
    }
  }

  bool combine(uint8_t opcode, uint64_t a, uint64_t b) {
    const __int128 signed_a = static_cast<int64_t>(a);
    const __int128 signed_b = static_cast<int64_t>(b);
    if (opcode >= 0x05 && opcode <= 0x08) {
      outcome.faults += b == 0 ? 1U : 0U;
      if (b == 0) return false;
      const __int128 results[] = {signed_a / signed_b, a / b, signed_a % signed_b, a % b};
      return push(static_cast<uint64_t>(results[opcode - 0x05]));
    }
    if (opcode == 0x2b) return push(b) && push(a);
    if (opcode == 0x33) {
      const uint64_t third = pop();
      return push(b) && push(third) && push(a);
    }
    const std::map<int, uint64_t> results = {{0x02, a + b},
                                             {0x03, a - b},
                                             {0x04, a * b},
                                             {0x09, a << b % 64},
                                             {0x0a, signed_a >> b % 64},
                                             {0x0b, a >> b % 64},
                                             {0x0f, a & b},
                                             {0x10, a | b},
                                             {0x11, a ^ b},
                                             {0x13, a == b},
                                             {0x14, signed_a < signed_b},
                                             {0x15, a < b}};
    return push(results.at(opcode));
  }

  bool extend(uint64_t bits, bool is_signed) {
    if (bits >= 64) return true;
    const uint64_t range = uint64_t{1} << bits;
    const uint64_t low = pop() % range;
    return push(is_signed && low >= range / 2 ? low - range : low);
  }

  [[nodiscard]] Bytes read(uint64_t address, uint64_t size) const {
    Bytes bytes;
    for (std::optional<uint8_t> byte; bytes.size() < size && (byte = read_byte(address++));)
      bytes.push_back(*byte);
    return bytes;
  }

  bool load(size_t size) {
    Bytes bytes = read(pop(), size);
    outcome.faults += bytes.size() < size ? 1U : 0U;
    if (bytes.size() < size) return false;
    bytes.resize(8);
    return push(*read_at<uint64_t>(bytes, 0));
  }

  // A short block is kept whole or not at all, and a long one in pieces.
  bool collect(uint64_t address, uint64_t size, bool is_constant) {
    for (uint64_t done = 0; done < size; done += kPiece) {
      const Bytes bytes = read(address + done, std::min(size - done, kPiece));
      if (is_constant && size <= 256 && bytes.size() < size) break;
      for (size_t index = 0; index < bytes.size(); index++)
        outcome.memory[(address + done + index) % kReadableSize] = bytes[index];
    }
    return true;
  }

  bool collect_string(uint64_t address, uint64_t size) {
    for (uint64_t index = 0; index < std::min(size, kPiece) && read_byte(address + index); index++) {
      const uint8_t byte = *read_byte(address + index);
      outcome.memory[(address + index) % kReadableSize] = byte;
      if (byte == 0) break;
    }
    return true;
  }

  static constexpr uint64_t kPiece = 4032;

  Bytes code_;
  size_t place_ = 0;
  bool was_constant_ = false;
  std::vector<uint64_t> stack_;
};

}  // namespace weft::agent

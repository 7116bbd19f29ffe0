// Random agent bytecode that passes the verifier, as bytes.
#pragma once

#include <random>
#include <vector>

#include "lang/agent/bytecode.h"

namespace weft::agent {

// GDB's numbers of the registers that the bytecode reads. The first three hold addresses.
constexpr std::array<uint16_t, 8> kTestedRegisters = {5, 4, 3, 2, 0, 8, 1, 9};
constexpr uint16_t kTestedVariables = 3;

class RandomBytecode {
 public:
  RandomBytecode(std::mt19937_64& random, uint64_t readable) : random_(random), readable_(readable) {}

  uint64_t number() {
    constexpr uint64_t kEdges[] = {0, 1, 2, 8, 63, 64, 255, INT32_MAX, UINT32_MAX, INT64_MAX};
    const uint64_t edge = kEdges[below(std::size(kEdges))];
    const uint64_t choices[] = {edge, ~edge, random_(), random_() >> below(64), below(4)};
    return choices[below(std::size(choices))];
  }

  Bytes make(Purpose purpose, size_t steps) {
    bytes_.clear();
    depth_ = 0;
    for (size_t step = 0; step < steps; step++) add_step(purpose);
    while (!open_jumps_.empty()) land();
    need(1);
    emit(Opcode::end, 0);
    return bytes_;
  }

 private:
  using enum Opcode;

  struct OpenJump {
    size_t place;
    int depth;
  };

  uint64_t below(uint64_t limit) { return random_() % limit; }

  void emit(Opcode opcode, int growth, uint64_t operand = 0, int operand_size = 0) {
    bytes_.push_back(static_cast<uint8_t>(opcode));
    while (operand_size-- > 0) bytes_.push_back(static_cast<uint8_t>(operand >> 8 * operand_size));
    depth_ += growth;
  }

  void push_constant(uint64_t value) {
    const int size = value <= UINT8_MAX ? 0 : value <= UINT16_MAX ? 1 : value <= UINT32_MAX ? 2 : 3;
    emit(static_cast<Opcode>(static_cast<int>(const8) + size), 1, value, 1 << size);
  }

  void push() {
    const uint64_t choice = below(8);
    if (choice < 3) return push_constant(number());
    if (choice == 3) return emit(getv, 1, below(kTestedVariables), 2);
    emit(reg, 1, below(40) == 0 ? kRipNumber : kTestedRegisters[below(kTestedRegisters.size())], 2);
  }

  void push_address() {
    if (below(4) == 0) return push_constant(readable_ + below(64));
    emit(reg, 1, kTestedRegisters[below(3)], 2);
    if (below(2) == 0) return;
    push_constant(below(32) - 8);
    emit(add, -1);
  }

  void need(int depth) {
    while (depth_ < depth) push();
  }

  void add_step(Purpose purpose) {
    constexpr Opcode kBinary[] = {add,     sub,    mul,     lsh,   rsh_signed,  rsh_unsigned,
                                  bit_and, bit_or, bit_xor, equal, less_signed, less_unsigned};
    constexpr Opcode kDivisions[] = {div_signed, div_unsigned, rem_signed, rem_unsigned};
    constexpr uint64_t kWidths[] = {1, 5, 8, 16, 31, 32, 33, 63, 64, 200};
    need(2);
    const uint64_t choice = below(24);
    if (choice < 3) return push();
    if (choice < 8) return emit(kBinary[below(std::size(kBinary))], -1);
    if (choice == 8 && below(2) == 0) return emit(kDivisions[below(4)], -1);
    if (choice < 11) return emit(below(3) == 0 ? bit_not : log_not, 0);
    if (choice < 13) return emit(below(2) == 0 ? ext : zero_ext, 0, kWidths[below(std::size(kWidths))], 1);
    if (choice < 15) return rearrange();
    if (choice < 17) return load(purpose);
    if (choice == 17) return set_variable();
    if (choice < 20) return jump();
    if (choice < 22 && !open_jumps_.empty()) return land();
    if (purpose == Purpose::action) collect();
  }

  void rearrange() {
    need(3);
    constexpr std::pair<Opcode, int> kMoves[] = {{dup, 1}, {pop, -1}, {swap, 0}, {rot, 0}};
    if (below(5) == 0) return emit(pick, 1, below(static_cast<uint64_t>(depth_)), 1);
    const auto [opcode, growth] = kMoves[below(4)];
    emit(opcode, growth);
  }

  void load(Purpose purpose) {
    if (below(20) != 0) push_address();
    const uint64_t size = below(4);
    if (purpose == Purpose::action && below(2) == 0) emit(trace_quick, 0, uint64_t{1} << size, 1);
    emit(static_cast<Opcode>(static_cast<uint64_t>(ref8) + size), 0);
    if (below(2) == 0) emit(ext, 0, uint64_t{8} << size, 1);
  }

  void set_variable() {
    const uint64_t variable = below(kTestedVariables);
    if (below(2) == 0) {
      emit(getv, 1, variable, 2);
      if (below(2) == 0) push();
      emit(below(2) == 0 ? add : sub, -1);
    }
    emit(setv, 0, variable, 2);
  }

  // A size is either a constant right there, or plainly none.
  void collect() {
    constexpr uint64_t kSizes[] = {0, 1, 3, 8, 13, 24, 200, 256, 257, 3000, 5000};
    const uint64_t size = kSizes[below(std::size(kSizes))];
    const uint64_t choice = below(6);
    if (choice == 0) return emit(tracev, 0, below(kTestedVariables), 2);
    push_address();
    if (choice == 1) return size <= UINT8_MAX ? emit(trace_quick, 0, size, 1) : emit(trace16, 0, size, 2);
    if (below(5) != 0) {
      push_constant(size);
    } else {
      emit(reg, 1, kTestedRegisters.back(), 2);
      emit(zero_ext, 0, 5, 1);
    }
    emit(choice < 4 ? trace : tracenz, -2);
  }

  // Often to a constant that is tested at once, as GDB's && and || are.
  void jump() {
    const bool always = !open_jumps_.empty() && below(2) == 0;
    if (below(3) == 0) push_constant(below(2));
    emit(always ? go_to : if_goto, always ? 0 : -1, 0, 2);
    const OpenJump made{bytes_.size() - 2, depth_};
    if (always) {
      depth_ = open_jumps_.back().depth;
      land();
    }
    open_jumps_.push_back(made);
    std::swap(open_jumps_.back(), open_jumps_[below(open_jumps_.size())]);
  }

  void land() {
    const OpenJump jump = open_jumps_.back();
    open_jumps_.pop_back();
    need(jump.depth);
    while (depth_ > jump.depth) emit(depth_ > 1 ? bit_xor : pop, -1);
    bytes_[jump.place] = static_cast<uint8_t>(bytes_.size() >> 8);
    bytes_[jump.place + 1] = static_cast<uint8_t>(bytes_.size());
  }

  std::mt19937_64& random_;
  uint64_t readable_;
  Bytes bytes_;
  int depth_ = 0;
  std::vector<OpenJump> open_jumps_;
};

}  // namespace weft::agent

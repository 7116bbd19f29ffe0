// Writes eBPF instructions. It uses none that is newer than Linux 5.12, and jumps go forward only.
#pragma once

#include <linux/bpf.h>

#include <cstddef>
#include <cstdint>
#include <vector>

namespace weft::codegen::ebpf {

// A call takes its arguments in r1 to r5, destroys those, and answers in r0. r10 is the top of the stack.
enum Reg : uint8_t { r0, r1, r2, r3, r4, r5, r6, r7, r8, r9, r10 };

// An instruction's second operand. A number is sign-extended to 64 bits.
struct SecondOperand {
  SecondOperand(Reg name) : is_register(true), reg(name) {}
  SecondOperand(int32_t value) : number(value) {}

  bool is_register = false;
  Reg reg = r0;
  int32_t number = 0;
};

struct MemoryOperand {
  Reg base = r10;
  int32_t offset = 0;

  MemoryOperand operator+(size_t bytes) const { return {base, offset + static_cast<int32_t>(bytes)}; }
};

class Assembler {
 public:
  enum class Label : uint32_t {};

  Label new_label();
  void bind(Label label);

  // `operation` is BPF_ADD or the like, on 64 bits.
  void compute(int operation, Reg target, SecondOperand source);
  void move(Reg target, SecondOperand source) { compute(BPF_MOV, target, source); }
  void move_constant(Reg target, uint64_t value);
  void move_address(Reg target, MemoryOperand place);
  void move_map(Reg target, int map);
  // The address of a byte in the only value of an array.
  void move_map_value(Reg target, int map, size_t offset);

  void load(Reg target, MemoryOperand place, unsigned width = 8);
  void store(MemoryOperand place, SecondOperand source, unsigned width = 8);
  // `operation` is BPF_ADD, with or without BPF_FETCH, BPF_XCHG or BPF_CMPXCHG.
  void atomic(int operation, MemoryOperand place, Reg source);

  void jump(Label target);
  // `condition` is BPF_JEQ or the like.
  void jump_if(Reg left, int condition, SecondOperand right, Label target);
  void call(bpf_func_id helper);
  void exit();
  // Instructions without jumps.
  void append(const std::vector<bpf_insn>& instructions);

  // Leaves out what no path reaches, which the verifier would reject. A jump spans 32,767 instructions at
  // most.
  [[nodiscard]] std::vector<bpf_insn> finish() const;

 private:
  struct Step {
    enum class Kind : uint8_t { plain, jump, label };
    Kind kind = Kind::plain;
    bpf_insn instruction{};
    Label label{};
  };

  void add(int code, Reg target, uint8_t source, int32_t offset, int32_t number);
  void add_wide(Reg target, uint8_t meaning, uint64_t value);

  std::vector<Step> steps_;
  uint32_t label_count_ = 0;
};

}  // namespace weft::codegen::ebpf

#include "codegen/ebpf/assembler.h"

namespace weft::codegen::ebpf {
namespace {

int size_code(unsigned width) {
  return width == 1 ? BPF_B : width == 2 ? BPF_H : width == 4 ? BPF_W : BPF_DW;
}

int source_code(SecondOperand source) { return source.is_register ? BPF_X : BPF_K; }

bool ends_path(const bpf_insn& instruction) {
  return instruction.code == (BPF_JMP | BPF_JA) || instruction.code == (BPF_JMP | BPF_EXIT);
}

}  // namespace

Assembler::Label Assembler::new_label() { return Label{label_count_++}; }

void Assembler::bind(Label label) { steps_.push_back({.kind = Step::Kind::label, .label = label}); }

void Assembler::add(int code, Reg target, uint8_t source, int32_t offset, int32_t number) {
  bpf_insn instruction{
      .code = static_cast<uint8_t>(code), .off = static_cast<int16_t>(offset), .imm = number};
  instruction.dst_reg = target & 0xfU;
  instruction.src_reg = source & 0xfU;
  steps_.push_back({.instruction = instruction});
}

void Assembler::add_wide(Reg target, uint8_t meaning, uint64_t value) {
  add(BPF_LD | BPF_DW, target, meaning, 0, static_cast<int32_t>(value));
  add(0, r0, 0, 0, static_cast<int32_t>(value >> 32));
}

void Assembler::compute(int operation, Reg target, SecondOperand source) {
  add(BPF_ALU64 | operation | source_code(source), target, source.reg, 0, source.number);
}

void Assembler::move_constant(Reg target, uint64_t value) {
  const auto narrow = static_cast<int32_t>(value);
  if (narrow == static_cast<int64_t>(value)) return move(target, narrow);
  add_wide(target, 0, value);
}

void Assembler::move_address(Reg target, MemoryOperand place) {
  if (target != place.base) move(target, place.base);
  if (place.offset != 0) compute(BPF_ADD, target, place.offset);
}

void Assembler::move_map(Reg target, int map) {
  add_wide(target, BPF_PSEUDO_MAP_FD, static_cast<uint32_t>(map));
}

void Assembler::move_map_value(Reg target, int map, size_t offset) {
  add_wide(target, BPF_PSEUDO_MAP_VALUE, offset << 32 | static_cast<uint32_t>(map));
}

void Assembler::load(Reg target, MemoryOperand place, unsigned width) {
  add(BPF_LDX | BPF_MEM | size_code(width), target, place.base, place.offset, 0);
}

void Assembler::store(MemoryOperand place, SecondOperand source, unsigned width) {
  add((source.is_register ? BPF_STX : BPF_ST) | BPF_MEM | size_code(width), place.base, source.reg,
      place.offset, source.number);
}

void Assembler::atomic(int operation, MemoryOperand place, Reg source) {
  add(BPF_STX | BPF_ATOMIC | BPF_DW, place.base, source, place.offset, operation);
}

void Assembler::jump(Label target) { jump_if(r0, BPF_JA, 0, target); }

void Assembler::jump_if(Reg left, int condition, SecondOperand right, Label target) {
  add(BPF_JMP | condition | source_code(right), left, right.reg, 0, right.number);
  steps_.back().kind = Step::Kind::jump;
  steps_.back().label = target;
}

void Assembler::call(bpf_func_id helper) { add(BPF_JMP | BPF_CALL, r0, 0, 0, helper); }

void Assembler::exit() { add(BPF_JMP | BPF_EXIT, r0, 0, 0, 0); }

void Assembler::append(const std::vector<bpf_insn>& instructions) {
  for (const bpf_insn& instruction : instructions) steps_.push_back({.instruction = instruction});
}

std::vector<bpf_insn> Assembler::finish() const {
  std::vector<bpf_insn> code;
  std::vector<std::vector<size_t>> jumps_to(label_count_);
  bool is_reached = true;
  for (const Step& step : steps_) {
    if (step.kind == Step::Kind::label) {
      for (const size_t jump : jumps_to[static_cast<size_t>(step.label)]) {
        code[jump].off = static_cast<int16_t>(code.size() - jump - 1);
        is_reached = true;
      }
    } else if (is_reached) {
      if (step.kind == Step::Kind::jump) jumps_to[static_cast<size_t>(step.label)].push_back(code.size());
      code.push_back(step.instruction);
      is_reached = !ends_path(step.instruction);
    }
  }
  return code;
}

}  // namespace weft::codegen::ebpf

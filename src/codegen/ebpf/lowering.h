// Turns one IR program into eBPF. Between IR instructions only kContext and kFrame hold anything.
#pragma once

#include "codegen/ebpf/frame.h"
#include "codegen/ebpf/program.h"

namespace weft::codegen::ebpf {

constexpr Reg kContext = r6;
constexpr Reg kFrame = r7;

class Lowering {
 public:
  Lowering(const ir::Program& program, const ProgramSetup& environment);
  Result<std::vector<bpf_insn>> run();

 private:
  using Label = Assembler::Label;
  using Instruction = ir::Instruction;

  static MemoryOperand in_frame(size_t offset) { return MemoryOperand{kFrame} + offset; }
  [[nodiscard]] MemoryOperand in_record(size_t offset) const { return in_frame(frame_.record + offset); }
  [[nodiscard]] MemoryOperand field_of(const Instruction& it) const {
    return in_record(static_cast<size_t>(it.offset));
  }
  [[nodiscard]] Label target_of(const Instruction& it) const { return labels_.at(it.label); }
  [[nodiscard]] bool has_registers() const { return environment_.context <= Context::registers_after_return; }

  // program.cpp
  void begin(Label end);
  void find_ids();
  void lower(const Instruction& it);
  void refuse(const Error& reason);
  void point_to_control(Reg target, size_t offset);
  void count(size_t control_offset);
  void count_for_probe(size_t counter_offset);

  // values.cpp
  void fetch(Reg target, ir::Operand operand);
  void fetch_register(Reg target, Register name);
  SecondOperand fetch_second(Reg spare, ir::Operand operand);
  void keep(const Instruction& it, SecondOperand result);
  void limit(Reg value, SecondOperand most);
  void extend(Reg value, unsigned width, bool is_signed);
  void arithmetic(const Instruction& it, int operation);
  void shift(const Instruction& it, int operation);
  void divide(const Instruction& it);
  void branch(const Instruction& it, bool negated, Label target);
  void highest_bit(Reg result, Reg value);
  void compare(const Instruction& it);
  void read_builtin(const Instruction& it);

  // calls.cpp
  void point_to_call();
  void file_call();
  void take_call();
  void save(size_t offset, int32_t bit);
  void recall(const Instruction& it, size_t offset, int32_t bit);

  // memory.cpp
  void read_memory(bool is_string);
  void load(const Instruction& it);
  void fetch_bound(const Instruction& it);
  void count_wanted(Reg target, size_t most);
  void count_in_page(Reg target, const Instruction& it, size_t most);
  void string_equals(const Instruction& it);
  void put_memory(const Instruction& it);
  void put_string(const Instruction& it);

  // records.cpp
  void begin_record(const Instruction& it);
  void point_to_tail(Reg target);
  void end_tail(const Instruction& it);
  void put_stack(const Instruction& it);
  void end_record();
  void end_event();

  // tables.cpp
  void aggregate(const Instruction& it);
  void find_row(const TableMap& table, bool keyed, Label no_room);
  void raise(size_t offset, uint64_t mask, Label contended);
  void add_wide(bool is_signed);
  void count_in_bucket(bool is_signed);
  void count_in_bucket_r1();

  // entries.cpp
  [[nodiscard]] const ir::MapShape& map_of(const Instruction& it) const;
  [[nodiscard]] MemoryOperand in_buffer(uint32_t index) const {
    return in_frame(frame_.buffers + size_t{index} * kTextBufferSize);
  }
  [[nodiscard]] MemoryOperand in_entry(size_t offset) const { return in_frame(frame_.entry + offset); }
  [[nodiscard]] MemoryOperand entry_value(const Instruction& it) const;
  void keep_text_address(const Instruction& it, uint32_t buffer);
  void begin_entry(const Instruction& it);
  void end_entry_text(const Instruction& it);
  void call_for_entry(const Instruction& it, bpf_func_id helper);
  void insert_entry(const Instruction& it, int32_t flags);
  void map_get(const Instruction& it);
  void map_set(const Instruction& it);
  void map_add(const Instruction& it);
  void map_take(const Instruction& it);
  void map_swap(const Instruction& it);

  const ir::Program& program_;
  const ProgramSetup& environment_;
  ScratchLayout frame_;
  Assembler code_;
  std::vector<Label> labels_;
  ir::RecordShape record_;  // that is being filled
  Result<void> status_;
};

}  // namespace weft::codegen::ebpf

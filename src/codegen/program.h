// Emits one IR program, inside a body or a return handler.
#pragma once

#include <functional>

#include "codegen/analysis.h"
#include "codegen/runtime.h"
#include "codegen/saved_state.h"

namespace weft::codegen {

// The call that a program's entry values belong to.
struct CallContext {
  enum class Frame : uint8_t {
    none,
    current,    // FrameState::current names its node
    looked_up,  // each read finds the node of `frame_id`
  };

  Frame frame = Frame::none;
  uint32_t frame_id = 0;
  bool is_handler = false;
};

// Of an integer condition.
x86::CondCode condition_code(ir::Condition condition);

// Since a result may share a register with an operand, an instruction reads all operands before it writes.
class ProgramEmitter {
 public:
  ProgramEmitter(Emitter& code, const SavedState& saved, const ir::Program& program, CallContext call);

  void emit();

 private:
  using Instruction = ir::Instruction;
  using Operand = asmjit::Operand;

  // program.cpp: control, and the places of values.
  void emit_instruction(const Instruction& instruction);
  void emit_label(ir::Label label);
  [[nodiscard]] bool falls_to(size_t index, ir::Label label) const;
  Label target(ir::Label label);
  [[nodiscard]] ValueOperand place(ir::Operand operand) const;
  void load(const Gp& to, ir::Operand from) { load_place(code_, to, place(from)); }
  // Each uses `spare` if the operand is not already what it gives.
  Gp in_register(ir::Operand operand, const Gp& spare);
  Operand in_register_or_memory(ir::Operand operand, const Gp& spare);
  Operand as_source(ir::Operand operand, const Gp& spare);  // also a 32-bit constant
  // Where to compute a result: its own register, or the scratch register.
  [[nodiscard]] Gp result_register(const Instruction& instruction) const;
  void set_result(const Instruction& instruction, const Gp& from);
  void store(const Mem& to, ir::Operand from);

  // program_integers.cpp
  void emit_binary(const Instruction& instruction, asmjit::InstId operation);
  void emit_shift(const Instruction& instruction, asmjit::InstId operation);
  void emit_division(const Instruction& instruction);
  void emit_variable_division(const Instruction& instruction, bool is_signed, bool wants_remainder);
  void emit_extension(const Instruction& instruction);
  void extend(const Gp& to, const Operand& from, uint32_t width, bool is_signed);
  x86::CondCode emit_comparison(const Instruction& instruction);
  void emit_compare(const Instruction& instruction);

  // program_floats.cpp
  void save_float_state();
  void restore_float_state();
  void load_float(const x86::Xmm& to, ir::Operand from);
  void set_float_result(const Instruction& instruction);
  void emit_float_binary(const Instruction& instruction, asmjit::InstId narrow, asmjit::InstId wide);
  void emit_integer_to_float(const Instruction& instruction);
  void emit_float_conversion(const Instruction& instruction);
  x86::CondCode emit_float_comparison(const Instruction& instruction);
  void emit_read_vector(const Instruction& instruction);
  void emit_read_x87(const Instruction& instruction);
  void update_float_total(trace::AggregateKind kind, ir::Operand value, const Mem& row);

  // program_state.cpp: the target's memory, and what the thread and weft keep.
  void emit_load(const Instruction& instruction);
  std::optional<Mem> checked_address(const Instruction& instruction, const Gp& result);
  [[nodiscard]] uint32_t check_bit(ir::Operand operand) const;
  void emit_read_thread_pointer(const Instruction& instruction);
  void emit_read_builtin(const Instruction& instruction);
  void load_string_arguments(const Instruction& instruction);
  void emit_string_equals(const Instruction& instruction);
  Mem variable(uint32_t index);
  void emit_add_to_variable(const Instruction& instruction);
  void emit_exchange_variable(const Instruction& instruction);
  void emit_unless_muted(const Instruction& instruction);
  void emit_save_at_entry(const Instruction& instruction);
  void emit_read_entry(const Instruction& instruction);
  void count(size_t counter_offset);

  // program_watched_loads.cpp
  void emit_suspendable(const Instruction& instruction, const Mem& address,
                        const std::function<void()>& emit_access, const std::function<void()>& emit_skip);

  // program_maps.cpp
  [[nodiscard]] const ir::MapShape& map_of(const Instruction& instruction) const;
  void emit_buffer_address(const Instruction& instruction, uint32_t buffer);
  void emit_put_in_buffer(const Instruction& instruction);
  void with_tail_at_ecx(const std::function<void()>& emit_call);
  void emit_stack_to_buffer(const Instruction& instruction);
  void emit_begin_entry(const Instruction& instruction);
  void emit_put_entry_text(const Instruction& instruction);
  void put_entry_header(const ir::MapShape& map);
  void emit_map_get(const Instruction& instruction);
  void emit_map_change(const Instruction& instruction);

  // program_records.cpp
  ir::RecordShape shape(uint32_t schema);
  [[nodiscard]] Mem in_record(size_t offset, size_t size) const;
  void record_place(const Gp& to, size_t offset);
  void emit_begin_event(const Instruction& instruction);
  void reserve_room(const Instruction& instruction);
  void stamp_record();
  void emit_begin_key(const Instruction& instruction);
  void begin_tail();
  void emit_put(const Instruction& instruction);
  void put_field(size_t offset, size_t width, const Gp& value);  // overwrites rdx
  void emit_put_memory(const Instruction& instruction);
  void load_stack_arguments(const Instruction& instruction);
  void append_string(const Instruction& instruction);
  void emit_put_tail(const Instruction& instruction);
  void emit_tail_piece(const Instruction& instruction);
  void emit_end_event();

  // program_totals.cpp
  void emit_aggregate(const Instruction& instruction);
  Mem find_totals(const layout::TablePlace& table);
  Mem find_keyed_row(const layout::TablePlace& table);
  Mem find_cached_row(const layout::TablePlace& table, ir::Operand bucket);
  void update_quantiles(trace::NumberKind kind, const Instruction& instruction, const Mem& row);
  void update_histogram(trace::NumberKind kind, ir::Operand value, const Mem& row);
  void update_integer_total(const trace::Aggregation& aggregation, ir::Operand value, const Mem& row);

  Emitter& code_;
  const SavedState& saved_;
  const ir::Program& program_;
  const CallContext call_;
  const Gp scratch_;
  const Allocation allocation_;
  const bool uses_floats_;
  const bool reads_duration_;
  std::vector<bool> out_of_line_;
  std::vector<Label> labels_;

  // The bases that have passed the address check on every path to here, and to each label. A load without
  // the check is still safe, so this need only be nearly right.
  uint32_t checked_ = 0;
  std::vector<uint32_t> checked_at_label_;

  // The record that is being filled. A key has no register: it is in Scratch.
  ir::RecordShape record_;
  std::optional<Gp> record_register_;
  size_t events_begun_ = 0;
};

}  // namespace weft::codegen

#include "codegen/ebpf/program.h"

#include "codegen/ebpf/lowering.h"

namespace weft::codegen::ebpf {
namespace {

// The verifier rejects a function that nothing calls.
void append_called_function(std::vector<bpf_insn>& code, const std::vector<bpf_insn>& function) {
  bool is_called = false;
  for (size_t index = 0; index < code.size(); index++) {
    if (code[index].code != (BPF_JMP | BPF_CALL) || code[index].src_reg != BPF_PSEUDO_CALL) continue;
    code[index].imm = static_cast<int32_t>(code.size() - index - 1);
    is_called = true;
  }
  if (is_called) code.insert(code.end(), function.begin(), function.end());
}

}  // namespace
namespace {

using ir::Op;
using Role = ProgramSetup::Role;

// Per-CPU values and the offsets in instructions both end at 32 KiB.
constexpr size_t kMaxFrameSize = 32000;

size_t slot_offset(uint32_t index) { return offsetof(SavedCall, slots) + size_t{8} * index; }
size_t variable_offset(uint32_t index) { return offsetof(Control, variables) + size_t{8} * index; }

}  // namespace

Lowering::Lowering(const ir::Program& program, const ProgramSetup& environment)
    : program_(program), environment_(environment), frame_(ScratchLayout::plan(program)) {
  for (uint32_t label = 0; label < program.label_count; label++) labels_.push_back(code_.new_label());
}

Result<std::vector<bpf_insn>> Lowering::run() {
  const Label end = code_.new_label();
  begin(end);
  if (environment_.role == Role::exit) take_call();
  if (environment_.role == Role::entry) code_.store(in_frame(offsetof(FrameStart, call.saved)), 0);
  for (const Instruction& instruction : program_.instructions) lower(instruction);
  if (environment_.role == Role::entry) file_call();
  code_.bind(end);
  code_.move(r0, 0);
  code_.exit();
  WEFT_TRY(status_);
  std::vector<bpf_insn> code = code_.finish();
  if (code.size() > kMaxInstructions) return error("ebpf.too_large", {{"limit", kMaxInstructions}});
  append_called_function(code, environment_.finder_of_ids);
  return code;
}

void Lowering::begin(Label end) {
  code_.move(kContext, r1);
  point_to_control(r1, offsetof(Control, is_active));
  code_.load(r1, {r1});
  code_.jump_if(r1, BPF_JEQ, 0, end);
  if (!environment_.task_test.empty()) {
    find_ids();
    code_.append(environment_.task_test);
    code_.jump_if(r0, BPF_JNE, 1, end);
  }

  code_.store({r10, -8}, static_cast<int32_t>(environment_.frame), 4);
  code_.move_map(r1, environment_.frames);
  code_.move_address(r2, {r10, -8});
  code_.call(BPF_FUNC_map_lookup_elem);
  code_.jump_if(r0, BPF_JEQ, 0, end);
  code_.move(kFrame, r0);

  // The verifier refuses to load some types of argument directly, such as a pointer to a pointer.
  if (environment_.context != Context::typed_words || environment_.words.empty()) return;
  code_.move_address(r1, in_frame(offsetof(FrameStart, words)));
  code_.move(r2, static_cast<int32_t>(8 * environment_.words.size()));
  code_.move(r3, kContext);
  code_.call(BPF_FUNC_probe_read_kernel);
}

void Lowering::find_ids() {
  if (environment_.finder_of_ids.empty()) return code_.call(BPF_FUNC_get_current_pid_tgid);
  code_.move(r1, 0);
  code_.append({{.code = BPF_JMP | BPF_CALL, .src_reg = BPF_PSEUDO_CALL}});
}

void Lowering::refuse(const Error& reason) {
  if (status_) status_ = reason;
}

void Lowering::point_to_control(Reg target, size_t offset) {
  code_.move_map_value(target, environment_.control, offset);
}

void Lowering::count(size_t control_offset) {
  point_to_control(r1, control_offset);
  code_.move(r2, 1);
  code_.atomic(BPF_ADD, {r1}, r2);
}

void Lowering::count_for_probe(size_t counter_offset) {
  count(offsetof(Control, probes) + program_.probe * sizeof(MapCounters) + counter_offset);
}

void Lowering::lower(const Instruction& it) {
  switch (it.op) {
    case Op::move:
      return keep(it, fetch_second(r1, it.a));
    case Op::add:
      return arithmetic(it, BPF_ADD);
    case Op::subtract:
      return arithmetic(it, BPF_SUB);
    case Op::multiply:
      return arithmetic(it, BPF_MUL);
    case Op::bit_and:
      return arithmetic(it, BPF_AND);
    case Op::bit_or:
      return arithmetic(it, BPF_OR);
    case Op::bit_xor:
      return arithmetic(it, BPF_XOR);
    case Op::shift_left:
      return shift(it, BPF_LSH);
    case Op::shift_right_signed:
      return shift(it, BPF_ARSH);
    case Op::shift_right_unsigned:
      return shift(it, BPF_RSH);
    case Op::divide_signed:
    case Op::divide_unsigned:
    case Op::remainder_signed:
    case Op::remainder_unsigned:
      return divide(it);
    case Op::sign_extend:
    case Op::zero_extend:
      fetch(r1, it.a);
      extend(r1, it.width, it.op == Op::sign_extend);
      return keep(it, r1);
    case Op::compare:
      return compare(it);
    case Op::highest_bit:
      fetch(r4, it.a);
      highest_bit(r1, r4);
      return keep(it, r1);
    case Op::buffer_address:
      return keep_text_address(it, it.index);
    case Op::put_in_buffer:
      if (it.b.kind != ir::Operand::Kind::constant) return refuse(error("ebpf.user_space_only"));
      return code_.store(in_buffer(it.index) + (8 + it.b.value + static_cast<size_t>(it.offset)),
                         fetch_second(r1, it.a), it.width);
    case Op::begin_entry:
      return begin_entry(it);
    case Op::put_entry_word:
      return code_.store(in_entry(static_cast<size_t>(it.offset)), fetch_second(r1, it.a));
    case Op::map_get:
      return map_get(it);
    case Op::map_set:
      return map_set(it);
    case Op::map_add:
      return map_add(it);
    case Op::map_take:
      return map_take(it);
    case Op::map_swap:
      return map_swap(it);
    case Op::float_add:
    case Op::float_subtract:
    case Op::float_multiply:
    case Op::float_divide:
    case Op::signed_to_float:
    case Op::unsigned_to_float:
    case Op::float_to_signed:
    case Op::float_resize:
    case Op::read_vector:
    case Op::read_x87:
      return refuse(error("ebpf.floating_point"));
    case Op::load:
      return load(it);
    case Op::read_builtin:
      return read_builtin(it);
    case Op::string_equals:
      return string_equals(it);
    case Op::get_variable:
      point_to_control(r1, variable_offset(it.index));
      code_.load(r1, {r1});
      return keep(it, r1);
    case Op::set_variable:
      point_to_control(r1, variable_offset(it.index));
      return code_.store({r1}, fetch_second(r2, it.a));
    case Op::add_to_variable:
      point_to_control(r1, variable_offset(it.index));
      fetch(r2, it.a);
      code_.atomic(BPF_ADD | BPF_FETCH, {r1}, r2);
      return keep(it, r2);
    case Op::exchange_variable:
      point_to_control(r1, variable_offset(it.index));
      fetch(r0, it.a);
      fetch(r2, it.b);
      code_.atomic(BPF_CMPXCHG, {r1}, r2);
      return keep(it, r0);
    case Op::save_at_entry:
      fetch(r0, it.a);
      return save(slot_offset(it.index), 1 << it.index);
    case Op::save_entry_time:
      code_.call(BPF_FUNC_ktime_get_ns);
      return save(offsetof(SavedCall, time_ns), kTimeSaved);
    case Op::read_entry:
      return recall(it, slot_offset(it.index), 1 << it.index);
    case Op::read_duration:
      return recall(it, offsetof(SavedCall, time_ns), kTimeSaved);
    case Op::label:
      return code_.bind(target_of(it));
    case Op::jump:
      return code_.jump(target_of(it));
    case Op::branch:
      return branch(it, it.negated, target_of(it));
    case Op::begin_event:
    case Op::begin_key:
      return begin_record(it);
    case Op::put:
      return code_.store(field_of(it), fetch_second(r1, it.a), it.width);
    case Op::put_memory:
      return put_memory(it);
    case Op::put_string:
    case Op::put_entry_text:
      return put_string(it);
    case Op::put_stack:
      return put_stack(it);
    case Op::end_event:
      return end_event();
    case Op::aggregate:
      return aggregate(it);
    case Op::count_fault:
      return count_for_probe(offsetof(MapCounters, faults));
    case Op::snapshot:  // the recorder acts on the mark that comes before
      return;
    case Op::stop:
      point_to_control(r1, 0);
      code_.store({r1, offsetof(Control, is_active)}, 0);
      return code_.store({r1, offsetof(Control, stop_wanted)}, 1);
    default:
      return refuse(error("ebpf.user_space_only"));
  }
}

Result<uint32_t> frame_size(const ir::Program& program) {
  const size_t size = ScratchLayout::plan(program).size;
  if (size > kMaxFrameSize) return error("ebpf.too_large", {{"limit", kMaxInstructions}});
  return static_cast<uint32_t>(size);
}

Result<std::vector<bpf_insn>> compile(const ir::Program& program, const ProgramSetup& environment) {
  WEFT_TRY(frame_size(program));
  return Lowering(program, environment).run();
}

}  // namespace weft::codegen::ebpf

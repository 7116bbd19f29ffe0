// The instructions that read the target's memory, or use what the thread and weft keep.
#include <cpuid.h>

#include "codegen/frame_nodes.h"
#include "codegen/program.h"
#include "layout/shared_header.h"
#include "symbols/location.h"

namespace weft::codegen {
namespace {

using ir::Op;
using Kind = ir::Operand::Kind;

// Linux keeps the CPU's number in the low bits of what rdpid gives, and of the limit of this segment.
constexpr uint32_t kCpuSegment = 15 * 8 + 3;
constexpr uint32_t kCpuNumberMask = 0xfff;
constexpr uint32_t kInterruptFlag = 1 << 9;
constexpr uint32_t kOverflowFlagBit = 11;

bool has_rdpid() {
  static const bool present = [] {
    std::array<unsigned, 4> leaf{};
    return __get_cpuid_count(7, 0, &leaf[0], &leaf[1], &leaf[2], &leaf[3]) != 0 && (leaf[2] & bit_RDPID) != 0;
  }();
  return present;
}

void read_cpu(Emitter& code, const Gp& to) {
  if (has_rdpid()) {
    code.rdpid(to);
  } else {
    code.mov(to.r32(), kCpuSegment);
    code.lsl(to.r32(), to.r32());
  }
  code.and_(to.r32(), kCpuNumberMask);
}

void read_flags(Emitter& code, const Gp& to, const asmjit::Operand& saved_flags) {
  code.emit(Inst::kIdMovzx, to.r32(), saved_flags);
  code.movzx(edx, to.r8());
  code.shl(edx, kOverflowFlagBit);
  code.shr(to.r32(), 8);
  code.lea(to.r32(), x86::ptr(to, rdx, 0, kInterruptFlag));
}

// Overwrites rax if the probe's counters are not in the slot.
Mem counter_of(Emitter& code, uint32_t probe, size_t member) {
  const size_t offset = size_t{probe} * layout::kCountersStride + member;
  if (probe < layout::kProbesInSlot) return in_slot(WEFT_SLOT_OFFSET(counters) + offset, 8);
  code.mov(eax, offset);
  call_routine(code, Routine::find_tally);
  return in_slot(rax, 0, 8);
}

// Of the node in ecx.
Mem entry_slot(uint32_t index) {
  static_assert(ir::kMaxEntrySlots * sizeof(uint64_t) <= sizeof(layout::FrameNode::more_values));
  static_assert(layout::kEntryTimeSaved == 1U << ir::kMaxEntrySlots);
  const size_t offset = index * sizeof(uint64_t);
  if (offset < sizeof(layout::FrameNode::values)) return part_of(WEFT_NODE(values), offset, 8);
  return more_of_node(index);
}

}  // namespace

uint32_t ProgramEmitter::check_bit(ir::Operand operand) const {
  if (operand.kind == Kind::reg) return 1U << operand.value;
  const Home home = allocation_.temps[operand.value];
  return home.spilled ? 0 : 1U << (16 + home.number);
}

// Gives nothing if the load is sure to fail.
std::optional<Mem> ProgramEmitter::checked_address(const Instruction& instruction, const Gp& result) {
  const auto offset = static_cast<uint64_t>(int64_t{instruction.offset});
  if (instruction.a.kind == Kind::constant) {
    const RuntimeAddress address(instruction.a.value + offset);
    if ((address.value - kPageSize) >> kUserAddressBits != 0) return std::nullopt;
    if (code_.can_reach(address)) return code_.relative(address, instruction.width);
    code_.move_constant(result, address.value);
    return x86::ptr(result);
  }
  const ValueOperand from = place(instruction.a);
  if (from.is_address) {
    const uint64_t displacement = static_cast<uint64_t>(from.operand.as<Mem>().offset()) + offset;
    if (fits_int32(displacement)) return x86::ptr(rsp, static_cast<int32_t>(displacement));
  }
  const Gp base = in_register(instruction.a, result);
  if (instruction.a != ir::Operand::reg(Register::rsp) && (checked_ & check_bit(instruction.a)) == 0) {
    const Gp spare = base != result ? result : base != scratch_ ? scratch_ : Gp(rdx);
    code_.reject_bad_address(base, instruction.offset, spare, labels_[instruction.label]);
    checked_ |= check_bit(instruction.a);
  }
  return x86::ptr(base, instruction.offset);
}

void ProgramEmitter::emit_load(const Instruction& instruction) {
  const Label unreadable = target(instruction.label);
  const Gp result = result_register(instruction);
  const bool follows_good_load =
      instruction.a.kind != Kind::constant && (checked_ & check_bit(instruction.a)) != 0;
  const std::optional<Mem> address = checked_address(instruction, result);
  if (!address) return void(code_.jmp(unreadable));
  const auto emit_access = [&] {
    code_.on_fault(unreadable);
    extend(result, *address, instruction.width, instruction.is_signed);
  };
  const bool is_on_stack = address->hasBaseReg() && address->baseId() == Gp::kIdSp;
  if (follows_good_load || is_on_stack) {
    emit_access();
  } else {
    emit_suspendable(instruction, *address, emit_access, [&] { code_.jmp(unreadable); });
  }
  set_result(instruction, result);
}

void ProgramEmitter::emit_read_thread_pointer(const Instruction& instruction) {
  Mem self = x86::ptr_abs(0, 8);
  self.setSegment(fs);
  const Gp result = result_register(instruction);
  code_.on_fault(target(instruction.label));
  code_.mov(result, self);
  set_result(instruction, result);
  checked_ |= check_bit(ir::Operand::temp(instruction.result));
}

void ProgramEmitter::emit_read_builtin(const Instruction& instruction) {
  const Gp result = result_register(instruction);
  switch (static_cast<ir::Builtin>(instruction.index)) {
    case ir::Builtin::pid:
      code_.movsxd(result, WEFT_SLOT(thread.pid));
      break;
    case ir::Builtin::tid:
      code_.movsxd(result, WEFT_SLOT(thread.tid));
      break;
    case ir::Builtin::cpu:
      read_cpu(code_, result);
      break;
    case ir::Builtin::flags:
      read_flags(code_, result, saved_.program_flags());
      break;
    case ir::Builtin::has_result:
      load_place(code_, result,
                 {call_.is_handler ? Operand(WEFT_SLOT(scratch.call.has_result)) : Operand(Imm(1))});
      break;
    case ir::Builtin::kernel_counters:
      code_.mov(result, WEFT_SLOT(thread.kernel_counters));
      break;
    case ir::Builtin::ticks:
      code_.read_ordered_ticks_to_rax();
      return set_result(instruction, rax);
    case ir::Builtin::kernel_flags:
      return code_.fail(error("codegen.not_provided", {{"needs", "pt_regs"}}));
    case ir::Builtin::zeros:
      static_assert(sizeof(layout::SharedHeader::zeros) == symbols::kZerosSize);
      code_.lea(result, code_.in_header(offsetof(layout::SharedHeader, zeros), 8));
      break;
    case ir::Builtin::event_gaps:
      code_.mov(result, counter_of(code_, program_.probe, offsetof(layout::ProbeCounters, lost_ring_full)));
      code_.add(result, code_.in_header(offsetof(layout::SharedHeader, pauses), 8));
      break;
    case ir::Builtin::pauses:
      code_.mov(result, code_.in_header(offsetof(layout::SharedHeader, pauses), 8));
      break;
    case ir::Builtin::steady_ns:
      code_.read_ordered_ticks_to_rax();
      code_.turn_ticks_into_nanoseconds();
      return set_result(instruction, rax);
    case ir::Builtin::clock_offset:
      code_.mov(result, code_.in_header(offsetof(layout::SharedHeader, clock_offset), 8));
      break;
    case ir::Builtin::name_low:
      code_.mov(result, part_of(WEFT_SLOT(thread.name), 0, 8));
      break;
    case ir::Builtin::name_high:
      code_.mov(result, part_of(WEFT_SLOT(thread.name), 8, 8));
      break;
    case ir::Builtin::signal_mask:
      code_.mov(result, WEFT_SLOT(thread.signal_mask));
      break;
  }
  set_result(instruction, result);
}

void ProgramEmitter::load_string_arguments(const Instruction& instruction) {
  load(rax, instruction.a);
  load(rdx, instruction.b.kind == Kind::none ? ir::Operand::constant(UINT64_MAX) : instruction.b);
}

void ProgramEmitter::emit_string_equals(const Instruction& instruction) {
  const std::string& text = program_.strings[instruction.index];
  const Label literal = code_.newLabel();
  code_.out_of_line([&] {
    code_.bind(literal);
    code_.embedUInt32(static_cast<uint32_t>(text.size()));
    code_.embed(text.c_str(), text.size() + 1);
  });
  load_string_arguments(instruction);
  code_.lea(rcx, x86::ptr(literal));
  const Label unreadable = target(instruction.label);
  emit_suspendable(
      instruction, x86::ptr(rax), [&] { call_routine(code_, Routine::compare_string); },
      [&] { code_.jmp(unreadable); });
  code_.test(eax, eax);
  code_.js(unreadable);
  set_result(instruction, rax);
}

Mem ProgramEmitter::variable(uint32_t index) {
  if (index >= layout::kVariableCount)
    code_.fail(error("codegen.not_provided", {{"needs", "SharedHeader::variables"}}));
  return code_.in_header(offsetof(layout::SharedHeader, variables) + index * sizeof(uint64_t), 8);
}

void ProgramEmitter::emit_add_to_variable(const Instruction& instruction) {
  const Gp result = result_register(instruction);
  const Label done = code_.newLabel();
  load(result, instruction.a);
  code_.cmp(WEFT_SLOT(thread.muted), 0);
  code_.short_().jne(done);
  code_.lock().xadd(variable(instruction.index), result);
  code_.bind(done);
  set_result(instruction, result);
}

void ProgramEmitter::emit_exchange_variable(const Instruction& instruction) {
  const Label done = code_.newLabel();
  load(rax, instruction.a);
  load(rdx, instruction.b);
  code_.cmp(WEFT_SLOT(thread.muted), 0);
  code_.short_().jne(done);
  code_.lock().cmpxchg(variable(instruction.index), rdx, rax);
  code_.bind(done);
  set_result(instruction, rax);
}

void ProgramEmitter::emit_unless_muted(const Instruction& instruction) {
  const Label done = code_.newLabel();
  code_.cmp(WEFT_SLOT(thread.muted), 0);
  code_.short_().jne(done);
  if (instruction.op == Op::set_variable) {
    store(variable(instruction.index), instruction.a);
  } else if (instruction.op == Op::stop) {
    emit_stop_request(code_);
  } else if (instruction.op == Op::snapshot) {
    code_.mov(ecx, program_.probe);
    if (code_.environment().geometry.overwrites) call_routine(code_, Routine::freeze_rings);
  } else {
    code_.or_(WEFT_SLOT(thread.attention), layout::kLibrariesChanged);
  }
  code_.bind(done);
}

void ProgramEmitter::emit_save_at_entry(const Instruction& instruction) {
  if (call_.frame != CallContext::Frame::current) return;
  code_.mov(ecx, WEFT_SLOT(frames.current));
  if (instruction.op == Op::save_at_entry) {
    code_.or_(WEFT_NODE(saved), 1U << instruction.index);
    store(entry_slot(instruction.index), instruction.a);
  } else {
    code_.or_(WEFT_NODE(saved), layout::kEntryTimeSaved);
    code_.read_ordered_ticks_to_rax();
    code_.mov(WEFT_NODE(ticks), rax);
  }
}

void ProgramEmitter::emit_read_entry(const Instruction& instruction) {
  const Label not_seen = target(instruction.label);
  if (call_.frame == CallContext::Frame::none) {
    code_.jmp(not_seen);
    return;
  }
  if (call_.frame == CallContext::Frame::looked_up) {
    load(rax, instruction.a);
    code_.mov(edx, call_.frame_id);
    call_routine(code_, Routine::find_frame);
  } else {
    code_.mov(ecx, WEFT_SLOT(frames.current));
  }
  const bool wants_duration = instruction.op == Op::read_duration;
  code_.test(WEFT_NODE(saved), wants_duration ? layout::kEntryTimeSaved : 1U << instruction.index);
  code_.jz(not_seen);
  if (wants_duration) {
    call_routine(code_, Routine::elapsed_time);
    return set_result(instruction, rax);
  }
  code_.mov(result_register(instruction), entry_slot(instruction.index));
  set_result(instruction, result_register(instruction));
}

void ProgramEmitter::count(size_t counter_offset) {
  const auto emit_count = [&] { count_for_probe(code_, program_.probe, counter_offset); };
  if (program_.probe >= layout::kProbesInSlot) {
    saved_.below_red_zone(code_, emit_count);
  } else if (program_.probe != 0) {
    emit_count();
  }
}

}  // namespace weft::codegen

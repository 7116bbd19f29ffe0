#include "lang/agent/frame_writer.h"

#include <algorithm>
#include <bit>
#include <set>

#include "lang/agent/bytecode.h"
#include "lang/ir_properties.h"

namespace weft::agent {
namespace {

using ir::Op;
using ir::Operand;

// Up to here, a block is copied by a row of loads, and is collected whole or not at all.
constexpr uint16_t kMaxShortMemory = 256;
// For a block's address, bound, span and statuses, the record's serial, and padding.
constexpr size_t kSpareRoom = 48;
static_assert(sizeof(RecordHeader) + kMaxTailSize + kSpareRoom <= kMaxRecordSize);

constexpr uint64_t kAllMissing = 0x0101'0101 * static_cast<uint64_t>(trace::ValueStatus::unreadable);

}  // namespace

FrameWriter::FrameWriter(Code& code, uint32_t first_schema, bool in_kernel, ir::Label lost)
    : code_(code), first_schema_(first_schema), in_kernel_(in_kernel), lost_(lost) {
  begin_record();
}

void FrameWriter::begin_record() {
  code_.emit(
      {.op = Op::begin_event, .label = lost_, .index = first_schema_ + static_cast<uint32_t>(parts_.size())});
  parts_.emplace_back();
  start_ = code_.program().instructions.size();
  fixed_size_ = sizeof(RecordHeader);
  tail_size_ = statuses_left_ = registers_ = 0;
  status_groups_.clear();
}

void FrameWriter::end_record() {
  if (serial_) put(parts_.back().serial = take(8), *serial_);
  code_.emit({.op = Op::end_event});
  ir::Program& program = code_.program();
  program.instructions.insert(program.instructions.begin() + static_cast<ptrdiff_t>(start_),
                              status_groups_.begin(), status_groups_.end());
  const size_t fixed_size = round_up(fixed_size_, kRecordAlignment);
  program.records.push_back({first_schema_ + static_cast<uint32_t>(parts_.size() - 1),
                             static_cast<uint16_t>(fixed_size),
                             static_cast<uint16_t>(fixed_size + tail_size_), true});
}

// No jump may leave a record. So those that are open come here, and go on from the next record.
void FrameWriter::make_room(size_t size) {
  if (fixed_size_ + tail_size_ + size + kSpareRoom <= kMaxRecordSize) return;
  const ir::Temp choice = code_.new_temp();
  const std::vector<ir::Label> targets = gather_open_jumps(choice);
  if (!serial_) serial_ = code_.builtin(ir::Builtin::ticks);
  end_record();
  begin_record();
  for (size_t index = 0; index < targets.size(); index++) {
    code_.jump_if(code_.compare(ir::Condition::equal, {Operand::temp(choice)}, PendingValue::constant(index)),
                  targets[index]);
  }
}

// Gives the labels that they were for. `choice` tells which one the thread was heading for, if any.
std::vector<ir::Label> FrameWriter::gather_open_jumps(ir::Temp choice) {
  const auto record = std::span(code_.program().instructions).subspan(start_);
  std::set<ir::Label> defined;
  for (const ir::Instruction& instruction : record)
    if (instruction.op == Op::label) defined.insert(instruction.label);
  std::map<ir::Label, ir::Label> stand_ins;
  for (ir::Instruction& instruction : record) {
    if (!ir::may_jump(instruction) || defined.contains(instruction.label)) continue;
    instruction.label = stand_ins.try_emplace(instruction.label, code_.new_label()).first->second;
  }
  const ir::Label gathered = code_.new_label();
  std::vector<ir::Label> targets;
  code_.assign(choice, PendingValue::constant(stand_ins.size()));
  for (const auto& [target, stand_in] : stand_ins) {
    code_.jump(gathered);
    code_.define(stand_in);
    code_.assign(choice, PendingValue::constant(targets.size()));
    targets.push_back(target);
  }
  code_.define(gathered);
  return targets;
}

uint16_t FrameWriter::take(size_t size) {
  fixed_size_ += size;
  return static_cast<uint16_t>(fixed_size_ - size);
}

uint16_t FrameWriter::take_status() {
  if (statuses_left_ == 0) {
    statuses_left_ = fixed_size_ == sizeof(RecordHeader) ? 2 : 4;
    next_status_ = take(statuses_left_);
    status_groups_.push_back({.op = Op::put,
                              .a = Operand::constant(kAllMissing),
                              .width = static_cast<uint8_t>(statuses_left_),
                              .offset = static_cast<int32_t>(next_status_)});
  }
  statuses_left_--;
  return static_cast<uint16_t>(next_status_++);
}

void FrameWriter::put(size_t place, const PendingValue& value, uint8_t width) {
  code_.emit(
      {.op = Op::put, .a = code_.operand(value), .width = width, .offset = static_cast<int32_t>(place)});
}

void FrameWriter::complete(FrameBlock block, const PendingValue& status) {
  put(block.status, status, 1);
  parts_.back().blocks.push_back(block);
}

void FrameWriter::add_registers() {
  make_room(sizeof(Frame::Registers));
  fixed_size_ = round_up(fixed_size_, 8);
  registers_ = take(sizeof(Frame::Registers));
  for (size_t number = 0; number < kRipNumber; number++)
    put(registers_ + 8 * number, {Operand::reg(general_register(number))});
  put(registers_ + offsetof(Frame::Registers, flags),
      code_.builtin(in_kernel_ ? ir::Builtin::kernel_flags : ir::Builtin::flags));
  parts_.back().blocks.push_back({.kind = FrameBlock::Kind::registers, .data = registers_});
}

void FrameWriter::add_vector(uint32_t number) {
  make_room(16);
  const FrameBlock block{.kind = FrameBlock::Kind::vector, .data = take(16), .number = number};
  for (const int32_t half : {0, 8}) {
    put(block.data + static_cast<size_t>(half),
        code_.compute({.op = Op::read_vector, .offset = half, .index = number}));
  }
  parts_.back().blocks.push_back(block);
}

void FrameWriter::add_variable(uint16_t number, const PendingValue& value) {
  make_room(8);
  FrameBlock block{.kind = FrameBlock::Kind::variable, .status = take_status(), .number = number};
  put(block.data = take(8), value);
  complete(block);
}

// The address is stored only if the frame does not tell it anyway.
FrameBlock FrameWriter::memory_block(FrameBlock::Kind kind, const PendingValue& address) {
  FrameBlock block{.kind = kind, .status = take_status(), .number = address.offset};
  if (address.is_constant()) {
    block.number = address.base.value;
  } else if (address.base.kind == Operand::Kind::reg && !address.condition && registers_ != 0) {
    block.base = registers_;
    for (size_t number = 0; Operand::reg(general_register(number)) != address.base; number++) block.base += 8;
  } else {
    put(block.base = take(8), plus(address, -address.offset));
  }
  return block;
}

void FrameWriter::add_memory(const PendingValue& address, const PendingValue& size) {
  if (!size.is_constant()) return add_tail(FrameBlock::Kind::long_memory, address, size);
  const uint64_t total = size.base.value;
  if (total == 0) return;
  if (total <= kMaxShortMemory) return add_short_memory(address, static_cast<uint16_t>(total));
  for (uint64_t done = 0; done < total && parts_.size() <= kMaxFrameParts; done += kMaxTailSize) {
    add_tail(FrameBlock::Kind::long_memory, plus(address, done),
             PendingValue::constant(std::min<uint64_t>(total - done, kMaxTailSize)));
  }
}

// In the kernel each load is a call, so one copy is better.
void FrameWriter::add_short_memory(const PendingValue& address, uint16_t size) {
  make_room(size);
  FrameBlock block = memory_block(FrameBlock::Kind::memory, address);
  block.data = take(block.size = size);
  const ir::Label unreadable = code_.new_label();
  if (in_kernel_) {
    code_.emit({.op = Op::put_memory,
                .a = code_.operand(address),
                .label = unreadable,
                .offset = block.data,
                .size = size});
  }
  for (size_t done = 0; done < size && !in_kernel_;) {
    const auto width = static_cast<uint8_t>(std::bit_floor(std::min<size_t>(size - done, 8)));
    put(block.data + done, code_.load(plus(address, done), width, false, unreadable), width);
    done += width;
  }
  complete(block);
  code_.define(unreadable);
}

void FrameWriter::add_loaded(const PendingValue& address, uint8_t size, const PendingValue& loaded) {
  make_room(size);
  FrameBlock block = memory_block(FrameBlock::Kind::memory, address);
  put(block.data = take(block.size = size), loaded, size);
  complete(block);
}

void FrameWriter::add_string(const PendingValue& address, const PendingValue& bound) {
  add_tail(FrameBlock::Kind::string, address, bound);
}

void FrameWriter::add_tail(FrameBlock::Kind kind, const PendingValue& address, const PendingValue& bound) {
  const bool is_small = bound.is_constant() && bound.base.value <= kMaxTailSize;
  const auto size = is_small ? static_cast<uint16_t>(bound.base.value) : kMaxTailSize;
  if (size == 0) return;
  make_room(size);
  FrameBlock block = memory_block(kind, address);
  block.size = size;
  block.data = take(sizeof(TailSpan));
  if (kind == FrameBlock::Kind::string && !is_small) put(block.bound = take(8), bound);
  tail_size_ += round_up(size, kRecordAlignment);
  complete(block, code_.compute({.op = Op::put_string,
                                 .a = code_.operand(address),
                                 .b = code_.operand(bound),
                                 .exact_length = kind != FrameBlock::Kind::string,
                                 .offset = block.data,
                                 .size = size}));
}

std::optional<std::vector<FramePart>> FrameWriter::finish() {
  end_record();
  if (parts_.size() > kMaxFrameParts) return std::nullopt;
  return std::move(parts_);
}

}  // namespace weft::agent

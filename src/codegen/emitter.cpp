#include "codegen/emitter.h"

#include <algorithm>
#include <cstring>
#include <iterator>

#include "layout/shared_header.h"
#include "layout/watched_load.h"

namespace weft::codegen {
namespace {

// No piece of code is longer, so an address within this much less than 2 GiB is in reach of all of it.
constexpr uint64_t kReachMargin = 16 << 20;
constexpr uint8_t kCallOpcode = 0xe8;

Mem through_gs(Mem memory) {
  memory.setSegment(gs);
  return memory;
}

}  // namespace

Mem in_slot(size_t offset, size_t size) {
  return through_gs(x86::ptr_abs(offset, static_cast<uint32_t>(size)));
}

Mem in_slot(const Gp& base, size_t offset, size_t size) {
  return through_gs(x86::ptr(base.r64(), static_cast<int32_t>(offset), static_cast<uint32_t>(size)));
}

Mem in_slot_scaled(const Gp& index, uint32_t shift, size_t offset, size_t size) {
  return through_gs(x86::ptr(offset, index.r64(), shift, static_cast<uint32_t>(size)));
}

Mem part_of(Mem memory, size_t offset, size_t size) {
  memory.addOffset(static_cast<int64_t>(offset));
  memory.setSize(static_cast<uint32_t>(size));
  return memory;
}

Gp low_bytes(const Gp& reg, size_t size) {
  if (size == 1) return reg.r8();
  if (size == 2) return reg.r16();
  if (size == 4) return reg.r32();
  return reg.r64();
}

Emitter& Emitter::start(const Environment& environment, RuntimeAddress at) {
  thread_local Emitter emitter;
  emitter.reset(environment, at);
  return emitter;
}

// The holder goes before the base class does.
Emitter::~Emitter() { holder_.reset(); }

void Emitter::reset(const Environment& environment, RuntimeAddress at) {
  environment_ = &environment;
  map_ = layout::SlotMap(environment.geometry);
  at_ = at;
  fixups_.clear();
  switches_.clear();
  calls_.clear();
  failure_.reset();
  own_routines_ = {};
  forget_effects();

  holder_.reset();
  holder_.init(asmjit::Environment::host());
  holder_.setErrorHandler(&failure_handler_);
  sections_[0] = holder_.textSection();
  holder_.newSection(&sections_[1], "side");
  holder_.newSection(&sections_[2], "hot");
  holder_.attach(this);
  origin_ = here();
  switch_to(Section::hot);
}

void Emitter::switch_to(Section section) {
  section_ = section;
  x86::Assembler::section(sections_[static_cast<size_t>(section)]);
}

Label Emitter::here() {
  const Label label = newLabel();
  bind(label);
  return label;
}

bool Emitter::can_reach(RuntimeAddress address) const {
  return fits_int32(address - at_ + kReachMargin) && fits_int32(address - at_ - kReachMargin);
}

void Emitter::require_reach(RuntimeAddress address) {
  if (can_reach(address)) return;
  fail(error("codegen.out_of_reach", {{"code", Hex{at_.value}}, {"address", Hex{address.value}}}));
}

Mem Emitter::relative(RuntimeAddress address, size_t size) {
  require_reach(address);
  return x86::ptr(origin_, static_cast<int32_t>(address - at_), static_cast<uint32_t>(size));
}

// AsmJit would add a table of addresses behind the code, where the program's instruction must follow.
void Emitter::call_address(RuntimeAddress target) {
  require_reach(target);
  db(kCallOpcode);
  dd(0);
  calls_.push_back({here(), target});
  written_ |= kScratchRegisters;
  has_called_ = true;
}

void Emitter::move_constant(const Gp& to, uint64_t value) {
  mov(value <= UINT32_MAX ? Gp(to.r32()) : Gp(to.r64()), Imm(value));
}

Emitter::SwitchLabels Emitter::emit_load_switch() {
  SwitchLabels labels = switches_.emplace_back(SwitchLabels{here(), newLabel(), newLabel(), newLabel()});
  long_().jmp(labels.watched);
  return labels;
}

void Emitter::reject_bad_address(const Gp& base, int32_t offset, const Gp& spare, const Label& bad) {
  const uint64_t displacement = static_cast<uint64_t>(int64_t{offset}) - kPageSize;
  if (!fits_int32(displacement)) return;
  lea(spare, x86::ptr(base, static_cast<int32_t>(displacement)));
  shr(spare, kUserAddressBits);
  jnz(bad);
}

void Emitter::read_ticks_to_rax() {
  rdtsc(edx, eax);
  if (environment().clock_step != 1) and_(eax, -static_cast<int32_t>(environment().clock_step));
  shl(rdx, 32);
  or_(rax, rdx);
}

void Emitter::read_ordered_ticks_to_rax() {
  // Less than a reading takes, and more than the nanosecond that a duration is rounded to.
  constexpr int32_t kLeastTicksApart = 8;
  read_ticks_to_rax();
  mov(rdx, WEFT_SLOT(ring.earliest_ticks));
  cmp(rax, rdx);
  cmovb(rax, rdx);
  lea(rdx, x86::ptr(rax, kLeastTicksApart));
  mov(WEFT_SLOT(ring.earliest_ticks), rdx);
}

void Emitter::turn_ticks_into_nanoseconds() {
  mul(rdx, rax, in_header(offsetof(layout::SharedHeader, ns_per_tick), 8));
  shr(rax, 32);
  shl(rdx, 32);
  or_(rax, rdx);
}

void Emitter::push_all(std::initializer_list<Gp> registers) {
  for (const Gp& reg : registers) push(reg);
}

void Emitter::pop_all(std::initializer_list<Gp> registers) {
  for (auto reg = std::rbegin(registers); reg != std::rend(registers); ++reg) pop(*reg);
}

void Emitter::forget_effects() {
  written_.reset();
  has_called_ = false;
}

// Watching every instruction means that no emitting function can forget to declare a register.
asmjit::Error Emitter::_emit(asmjit::InstId instruction, const asmjit::Operand_& first,
                             const asmjit::Operand_& second, const asmjit::Operand_& third,
                             const asmjit::Operand_* others) {
  const bool only_reads = instruction == Inst::kIdCmp || instruction == Inst::kIdTest;
  if (!only_reads && x86::Reg::isGp(first)) written_.set(first.id());
  // Some write a second register, which nothing need have written before.
  if ((instruction == Inst::kIdXadd || instruction == Inst::kIdXchg) && x86::Reg::isGp(second))
    written_.set(second.id());
  constexpr std::array kWritersOfRax = {Inst::kIdRdtsc, Inst::kIdCmpxchg, Inst::kIdMul, Inst::kIdDiv,
                                        Inst::kIdIdiv};
  const bool is_wide_product = instruction == Inst::kIdImul && !third.isNone() && !third.isImm();
  if (is_wide_product || std::ranges::count(kWritersOfRax, instruction) != 0) written_.set(Gp::kIdAx);
  return x86::Assembler::_emit(instruction, first, second, third, others);
}

void Emitter::FailureHandler::handleError(asmjit::Error /*code*/, const char* message,
                                          asmjit::BaseEmitter* origin) {
  static_cast<Emitter*>(origin)->fail(error("codegen.cannot_encode", {{"reason", message}}));
}

void Emitter::fail(Error failure) {
  if (!failure_) failure_ = std::move(failure);
}

Result<Bytes> Emitter::finish() {
  if (failure_) return *failure_;
  asmjit::Error status = holder_.flatten();
  if (status == asmjit::kErrorOk) status = holder_.resolveUnresolvedLinks();
  if (status == asmjit::kErrorOk && holder_.hasUnresolvedLinks()) status = asmjit::kErrorInvalidLabel;
  if (status != asmjit::kErrorOk) {
    return error("codegen.cannot_encode", {{"reason", asmjit::DebugUtils::errorAsString(status)}});
  }

  Bytes bytes;
  bytes.reserve(holder_.codeSize());
  for (const asmjit::Section* section : sections_) append(bytes, {section->data(), section->bufferSize()});
  for (const Call& call : calls_) {
    const RuntimeAddress after = address_of(call.after);
    const auto distance = static_cast<uint32_t>(call.target - after);
    std::memcpy(&bytes[after - at_ - sizeof distance], &distance, sizeof distance);
  }
  for (const SwitchLabels& labels : switches_) bytes[address_of(labels.opcode) - at_] = layout::kSwitchOff;
  return bytes;
}

RuntimeAddress Emitter::address_of(const Label& label) const {
  return at_ + holder_.labelOffsetFromBase(label);
}

std::vector<layout::Fixup> Emitter::fixups() const {
  std::vector<layout::Fixup> fixups;
  fixups.reserve(fixups_.size());
  for (const auto& [load, resume] : fixups_) fixups.push_back({address_of(load), address_of(resume)});
  std::ranges::sort(fixups, {}, &layout::Fixup::load);
  return fixups;
}

std::vector<layout::LoadSwitch> Emitter::load_switches() const {
  std::vector<layout::LoadSwitch> switches;
  switches.reserve(switches_.size());
  for (const SwitchLabels& labels : switches_)
    switches.push_back({address_of(labels.opcode), address_of(labels.number), address_of(labels.end)});
  return switches;
}

}  // namespace weft::codegen

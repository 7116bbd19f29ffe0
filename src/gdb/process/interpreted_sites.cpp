#include "gdb/process/interpreted_sites.h"

#include "base/clock.h"
#include "gdb/process/register_areas.h"
#include "lang/interpreter.h"

namespace weft::gdb {
namespace {

class MemoryLines {
 public:
  explicit MemoryLines(const KeeperClient& keeper) : keeper_(&keeper) {}

  std::optional<uint8_t> operator()(uint64_t address) {
    const auto [line, is_new] = lines_.try_emplace(round_down(address, kLineSize));
    if (is_new) {
      Result<Bytes> bytes =
          keeper_->ask_for_bytes(process::debug::ReadMemory{RuntimeAddress(line->first), kLineSize});
      if (bytes) line->second = std::move(*bytes);
    }
    return read_at<uint8_t>(line->second, address - line->first);
  }

 private:
  static constexpr uint64_t kLineSize = 512;

  const KeeperClient* keeper_;
  std::map<uint64_t, Bytes> lines_;
};

ir::Machine machine_with(const RegisterFile& registers) {
  constexpr uint64_t kArithmeticFlags = 0x8d5;
  constexpr uint64_t kFixedFlags = 0x202;
  ir::Machine machine{.thread_pointer = registers.value(kFsBase), .ticks = read_ticks()};
  for (size_t number = 0; number < kGeneralRegisters.size(); number++) {
    machine.registers.at(static_cast<size_t>(kGeneralRegisters.at(number))) = registers.value(number);
    machine.vectors.at(number) = *read_at<std::array<uint64_t, 2>>(registers.bytes(kXmm0 + number), 0);
  }
  machine.builtins[ir::Builtin::flags] = (registers.value(kEflags) & kArithmeticFlags) | kFixedFlags;
  return machine;
}

bool uses_variable(const ir::Instruction& instruction) {
  return instruction.op == ir::Op::get_variable || instruction.op == ir::Op::add_to_variable;
}

}  // namespace

ir::Program InterpretedSites::waiting_program() { return {.instructions = {{.op = ir::Op::note_libraries}}}; }

bool InterpretedSites::run(const KeeperClient& keeper, int32_t tid, layout::SharedHeader& header) {
  if (programs_.empty()) return false;
  const Result<Bytes> areas = keeper.ask_for_bytes(process::debug::ReadRegisters{tid});
  if (!areas) return false;
  const RegisterFile registers = registers_from_areas(*areas);
  const auto [first, end] = programs_.equal_range(RuntimeAddress(registers.value(kRip)));

  ir::Machine machine = machine_with(registers);
  machine.read_byte = MemoryLines(keeper);
  machine.builtins[ir::Builtin::pid] = static_cast<uint64_t>(keeper.pid);
  machine.builtins[ir::Builtin::tid] = static_cast<uint64_t>(tid);
  for (auto site = first; site != end; ++site) {
    for (const ir::Instruction& instruction : site->second->instructions) {
      if (uses_variable(instruction))
        machine.variables[instruction.index] = header.variables.at(instruction.index);
    }
    ir::Effects effects = ir::interpret(*site->second, machine);
    for (const auto& [index, value] : machine.variables) header.variables.at(index) = value;
    for (Bytes& record : effects.events) records_.emplace_back(tid, std::move(record));
    faults_ += effects.faults;
  }
  return first != end;
}

void InterpretedSites::drain(const TraceEngine::RecordVisitor& visit) {
  for (const auto& [tid, record] : std::exchange(records_, {})) visit(tid, record);
}

}  // namespace weft::gdb

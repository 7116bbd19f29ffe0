#include "process/program_view.h"

#include <algorithm>

namespace weft::process {
namespace {

std::vector<const layout::Edit*> edits_within(const CodeMap& code, RuntimeRange range) {
  std::vector<const layout::Edit*> edits;
  for (const layout::DetourId id : code.all_detours()) {
    for (const layout::Edit& edit : code.find(id)->edits) {
      if (range.overlaps({edit.address, edit.address + edit.patched.size()})) edits.push_back(&edit);
    }
  }
  return edits;
}

}  // namespace

std::optional<RuntimeAddress> where_instruction_runs(const CodeMap& code, RuntimeAddress address) {
  if (const layout::Resumption* resumption = code.resumption_of(address)) return resumption->after_probes;
  // A redirected branch is edited in its place.
  const auto starts_earlier = [&](const layout::Edit* edit) { return edit->address != address; };
  if (code.place_at(address) || code.is_in_probe(address) ||
      std::ranges::any_of(edits_within(code, {address, address + 1}), starts_earlier)) {
    return std::nullopt;
  }
  return address;
}

bool is_at_instruction(const CodeMap& code, RuntimeAddress pc) {
  const layout::Resumption* resumption = code.resumption_of(program_point_at(code, pc).address);
  return resumption != nullptr ? resumption->after_probes == pc : !code.place_at(pc);
}

layout::ProgramPoint program_point_at(const CodeMap& code, RuntimeAddress pc) {
  const std::optional<CodeMap::DetourPoint> place = code.place_at(pc);
  return place ? place->position->point : layout::ProgramPoint{pc};
}

void turn_into_program_registers(Registers& registers, const layout::Position& position,
                                 const Memory& memory) {
  if (position.saved_register) {
    register_in(registers, *position.saved_register) =
        memory.read_value<uint64_t>(RuntimeAddress(registers.rsp)).value_or(0);
  }
  registers.rsp += static_cast<unsigned long long>(position.stack_adjustment);
  registers.rip = position.point.address.value;
}

Registers program_registers(const CodeMap& code, Registers registers, const Memory& memory) {
  if (const std::optional<CodeMap::DetourPoint> place = code.place_at(RuntimeAddress(registers.rip)))
    turn_into_program_registers(registers, *place->position, memory);
  return registers;
}

void hide_patches(const CodeMap& code, RuntimeAddress address, std::span<uint8_t> bytes) {
  for (const layout::Edit* edit : edits_within(code, {address, address + bytes.size()})) {
    for (size_t index = 0; index < edit->patched.size(); index++) {
      const uint64_t offset = edit->address + index - address;
      if (offset < bytes.size() && bytes[offset] == edit->patched[index])
        bytes[offset] = edit->original[index];
    }
  }
}

bool is_patched(const CodeMap& code, RuntimeRange range) {
  constexpr uint64_t kLongestInstruction = 15;
  const auto may_reach_in = [&](const layout::Resumption& moved) {
    return range.overlaps({moved.address, moved.address + kLongestInstruction});
  };
  const auto moves_some = [&](layout::DetourId id) {
    return std::ranges::any_of(code.find(id)->resumptions, may_reach_in);
  };
  return !edits_within(code, range).empty() || std::ranges::any_of(code.all_detours(), moves_some);
}

}  // namespace weft::process

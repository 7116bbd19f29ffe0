#include "process/breakpoints.h"

#include <tuple>

#include "process/program_view.h"

namespace weft::process {
namespace {

constexpr uint8_t kBreakpointOpcode = 0xcc;

// Its library may be gone, and another in its place.
void take_out_trap(const Memory& memory, RuntimeAddress place, uint8_t original) {
  if (memory.read_value<uint8_t>(place) == kBreakpointOpcode)
    std::ignore = memory.write(place, bytes_of(original));
}

}  // namespace

Result<void> Breakpoints::insert(RuntimeAddress address, const CodeMap& code) {
  remove(address);
  WEFT_TRY(lay_trap(address, code));
  wanted_.insert(address);
  return {};
}

Result<void> Breakpoints::lay_trap(RuntimeAddress address, const CodeMap& code) {
  const std::optional<RuntimeAddress> place = where_instruction_runs(code, address);
  if (!place) return {};
  const uint8_t original = WEFT_TRY(memory_.read(*place, 1)).front();
  if (lifts_ == 0) WEFT_TRY(memory_.write(*place, bytes_of(kBreakpointOpcode)));
  traps_.try_emplace(*place, Trap{address, original});
  return {};
}

void Breakpoints::remove(RuntimeAddress address) {
  if (wanted_.erase(address) == 0) return;
  std::erase_if(traps_, [&](const auto& entry) {
    if (entry.second.breakpoint != address) return false;
    if (lifts_ == 0) take_out_trap(memory_, entry.first, entry.second.original);
    return true;
  });
}

// A breakpoint that has gone with its library is forgotten, or it would be laid in whatever comes next.
void Breakpoints::lift() {
  if (lifts_++ != 0) return;
  for (const auto& [place, trap] : traps_) {
    if (memory_.read_value<uint8_t>(place) != kBreakpointOpcode) wanted_.erase(trap.breakpoint);
  }
  remove_from(memory_);
}

void Breakpoints::lay(const CodeMap& code) {
  if (--lifts_ != 0) return;
  traps_.clear();
  std::erase_if(wanted_, [&](RuntimeAddress address) { return !lay_trap(address, code); });
}

void Breakpoints::remove_from(const Memory& copy) const {
  for (const auto& [place, trap] : traps_) take_out_trap(copy, place, trap.original);
}

void Breakpoints::hide(RuntimeAddress address, std::span<uint8_t> bytes) const {
  for (auto next = traps_.lower_bound(address); next != traps_.end() && next->first - address < bytes.size();
       ++next) {
    uint8_t& byte = bytes[next->first - address];
    if (byte == kBreakpointOpcode) byte = next->second.original;
  }
}

}  // namespace weft::process

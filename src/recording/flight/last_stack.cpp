#include "recording/flight/last_stack.h"

#include "symbols/stack_walk.h"
#include "trace/code_word.h"

namespace weft::recording::flight {

CallStack unwind_last_stack(const process::Died& death, trace::AddressSpaceId space, Symbolizer& symbolizer) {
  constexpr size_t kMostFramesAtDeath = 256;
  // A call through a bad pointer has pushed its return address, and nothing else.
  constexpr symbols::UnwindRow kJustCalled{.base = symbols::UnwindRow::Base::rsp, .offset = 8};
  const auto value_of = [&](Register name) { return death.registers[static_cast<size_t>(name)]; };
  const uint64_t rip = death.registers[kRegisterNames.size()];

  symbols::StackWalk walk(death.stack, death.stack_begin.value,
                          {value_of(Register::rbx), value_of(Register::rbp), value_of(Register::rsp), rip});
  CallStack stack{{trace::own_address_word(rip)}};
  std::optional<symbols::UnwindRow> row = death.fault_address == RuntimeAddress(rip)
                                              ? kJustCalled
                                              : symbolizer.unwind_row_at(space, RuntimeAddress(rip));
  while (row && stack.addresses.size() < kMostFramesAtDeath) {
    if (const std::optional<symbols::StackWalk::End> end = walk.step(*row)) {
      stack.is_whole = end == symbols::StackWalk::End::outermost;
      break;
    }
    // As a return address, which is named by the byte before it.
    stack.addresses.push_back(walk.address() + 1);
    row = symbolizer.unwind_row_at(space, RuntimeAddress(walk.address()));
  }
  return stack;
}

}  // namespace weft::recording::flight

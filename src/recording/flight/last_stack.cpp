#include "recording/flight/last_stack.h"

#include "stacks/unwinder.h"
#include "trace/code_word.h"

namespace weft::recording::flight {

CallStack unwind_last_stack(const process::Died& death, trace::AddressSpaceId space,
                            stacks::Symbolizer& symbolizer) {
  constexpr size_t kMostFramesAtDeath = 256;
  const auto value_of = [&](Register name) { return death.registers[static_cast<size_t>(name)]; };
  const uint64_t rip = death.registers[kRegisterNames.size()];

  const auto lock = symbolizer.lock_modules();
  const stacks::AddressSpace& code = symbolizer.space(space);
  stacks::Unwinder unwinder(death.stack, death.stack_begin.value,
                            {value_of(Register::rbx), value_of(Register::rbp), value_of(Register::rsp), rip});
  CallStack stack{{trace::own_address_word(rip)}};
  // A call through a bad pointer faults at the address that it leads to.
  symbols::UnwindRow row =
      death.fault_address == RuntimeAddress(rip) ? stacks::kJustCalled : code.rule_at(RuntimeAddress(rip));
  for (; stack.addresses.size() < kMostFramesAtDeath; row = code.rule_at(unwinder.address())) {
    if (const std::optional<stacks::Unwinder::End> end = unwinder.step(row)) {
      stack.is_whole = end == stacks::Unwinder::End::outermost;
      break;
    }
    // As a return address, which is named by the byte before it.
    stack.addresses.push_back(unwinder.address().value + 1);
  }
  return stack;
}

}  // namespace weft::recording::flight

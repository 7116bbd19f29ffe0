#include "recording/flight/last_stack.h"

#include "stacks/callers.h"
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
  const symbols::UnwindRow row =
      death.fault_address == RuntimeAddress(rip) ? stacks::kJustCalled : code.rule_at(RuntimeAddress(rip));
  stack.is_whole = add_callers(unwinder, code, row, kMostFramesAtDeath, stack.addresses);
  return stack;
}

}  // namespace weft::recording::flight

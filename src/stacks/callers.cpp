#include "stacks/callers.h"

namespace weft::stacks {

bool add_callers(Unwinder& unwinder, const AddressSpace& code, symbols::UnwindRow row, size_t most,
                 std::vector<uint64_t>& addresses) {
  for (; addresses.size() < most; row = code.rule_at(unwinder.address())) {
    if (const std::optional<Unwinder::End> end = unwinder.step(row)) return end == Unwinder::End::outermost;
    // As a return address, which is named by the byte before it.
    addresses.push_back(unwinder.address().value + 1);
  }
  return false;
}

}  // namespace weft::stacks

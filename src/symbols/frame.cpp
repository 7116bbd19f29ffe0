#include "symbols/frame.h"

#include "symbols/module_state.h"

namespace weft::symbols {

TermRef Frame::canonical_frame_address() const {
  const auto rules = module().call_frame_at(position.address);
  if (!rules && position.is_function_entry) return terms::plus(terms::general_register(Register::rsp), 8);
  const auto rule = rules ? rules->frame_address() : std::nullopt;
  const TermRef base = rule ? terms::dwarf_register(rule->dwarf_register) : nullptr;
  if (base == nullptr) return nullptr;
  const TermRef address = terms::plus(base, static_cast<uint64_t>(rule->offset));
  return terms::plus(rule->is_indirect ? terms::load(address) : address, rule->addend);
}

}  // namespace weft::symbols

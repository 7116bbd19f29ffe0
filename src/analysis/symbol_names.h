#pragma once

#include <map>
#include <tuple>

#include "analysis/field_value.h"
#include "trace/items.h"

namespace weft::analysis {

// The names that a trace has given to code addresses so far, and the stacks that have been made of them.
class SymbolNames {
 public:
  // What tells two frames apart. Those without a line always go by their addresses.
  enum class Identity : uint8_t { address, line };

  void add(const trace::Symbol& symbol) {
    if (!symbol.functions.empty()) places_[key(symbol.space, symbol.address.value)] = stacks_->add(symbol);
  }
  // What it finds has at least one function, and lives until the next change.
  [[nodiscard]] const trace::Symbol* find(trace::AddressSpaceId space, uint64_t address) const {
    const auto found = places_.find(key(space, address));
    return found == places_.end() ? nullptr : &stacks_->symbols[found->second];
  }
  // Of a value that has Encoding::stack.
  trace::StackId intern(trace::AddressSpaceId space, const SlotValue& stack, Identity identity);
  [[nodiscard]] std::shared_ptr<const trace::Stacks> stacks() const { return stacks_; }

 private:
  using Key = std::pair<trace::AddressSpaceId, uint64_t>;

  // The kernel's half is the same in all spaces.
  static Key key(trace::AddressSpaceId space, uint64_t address) {
    return {address >> 63 != 0 ? 0 : space, address};
  }
  uint32_t first_on_line_of(uint32_t place);

  std::shared_ptr<trace::Stacks> stacks_ = std::make_shared<trace::Stacks>();
  std::map<Key, uint32_t> places_;
  std::map<Key, uint32_t> nameless_;
  std::unordered_map<uint32_t, uint32_t> first_on_line_;
  std::unordered_map<std::string, uint32_t> lines_;
};

// Stands in for an address of which the trace says nothing.
trace::Symbol nameless_symbol(uint64_t word);

// Equal for two symbols whose frames are on the same lines.
std::string line_identity(const trace::Symbol& symbol);

}  // namespace weft::analysis

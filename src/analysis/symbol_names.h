#pragma once

#include <map>
#include <utility>

#include "trace/items.h"

namespace weft::analysis {

// The names that a trace has given to code addresses so far.
class SymbolNames {
 public:
  void add(const trace::Symbol& symbol) {
    if (!symbol.functions.empty()) symbols_[key(symbol.space, symbol.address.value)] = symbol;
  }

  // What it finds has at least one function.
  [[nodiscard]] const trace::Symbol* find(trace::AddressSpaceId space, uint64_t address) const {
    const auto found = symbols_.find(key(space, address));
    return found == symbols_.end() ? nullptr : &found->second;
  }

 private:
  using Key = std::pair<trace::AddressSpaceId, uint64_t>;

  // The kernel's half is the same in all spaces.
  static Key key(trace::AddressSpaceId space, uint64_t address) {
    return {address >> 63 != 0 ? 0 : space, address};
  }

  std::map<Key, trace::Symbol> symbols_;
};

}  // namespace weft::analysis

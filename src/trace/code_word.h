// A word of a stack, or a `$caller`, is a return address, which is named by the call before it. An address
// that is named by itself has a mark, since the same number can also be a return address.
#pragma once

#include <cstdint>

namespace weft::trace {

// From this bit on, a marked user address has a symbols::CodeSite::scope_key, or 0. That says which of the
// functions that were inlined there is meant.
constexpr unsigned kScopeKeyShift = 47;
constexpr uint64_t kOwnAddressMark = uint64_t{1} << 60;
constexpr uint64_t kLargestMarkedScopeKey = (kOwnAddressMark >> kScopeKeyShift) - 1;

// In the kernel's half, the mark is a zero among the leading ones.
constexpr uint64_t own_address_word(uint64_t address, uint64_t scope_key = 0) {
  return (address ^ kOwnAddressMark) | scope_key << kScopeKeyShift;
}

constexpr bool is_own_address(uint64_t word) { return word >> 60 == 0x1 || word >> 60 == 0xe; }

constexpr uint64_t scope_key_in(uint64_t word) {
  return word >> 60 == 0x1 ? word >> kScopeKeyShift & kLargestMarkedScopeKey : 0;
}

constexpr uint64_t address_in(uint64_t word) {
  return is_own_address(word) ? word ^ kOwnAddressMark ^ scope_key_in(word) << kScopeKeyShift : word;
}

// A byte of the instruction that the word stands for. A return address itself may be on the next line, or in
// the next function.
constexpr uint64_t instruction_in(uint64_t word) {
  return is_own_address(word) ? address_in(word) : word - 1;
}

}  // namespace weft::trace

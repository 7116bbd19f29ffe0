// Builds terms and pieces, folding constants on the way.
#pragma once

#include <optional>
#include <vector>

#include "base/address.h"
#include "symbols/location.h"

namespace weft::symbols::terms {

TermRef constant(uint64_t value);
TermRef constant(RuntimeAddress address);
TermRef leaf(Term::Kind kind, uint64_t value = 0);
TermRef general_register(Register reg);
// A general register, or the low half of a vector one. Null for others.
TermRef dwarf_register(uint64_t number);
TermRef unary(Term::Kind kind, TermRef operand, uint64_t width = 8);
TermRef binary(Term::Kind kind, TermRef left, TermRef right, uint64_t width = 8);
TermRef plus(TermRef term, uint64_t offset);
TermRef load(const TermRef& address, uint64_t width = 8);
TermRef extend(TermRef term, uint64_t width, bool is_signed);
// A null arm is unsupported.
TermRef select(TermRef condition, TermRef if_true, TermRef if_false);
// Loading from it, or from anywhere near it, fails.
TermRef unreadable_address();
// A bit-field of at most 64 bits, which starts `bit_offset` bits after the address.
TermRef load_bits(const TermRef& address, uint64_t bit_offset, uint64_t bit_size, bool is_signed);

std::optional<uint64_t> constant_value(const TermRef& term);

}  // namespace weft::symbols::terms

namespace weft::symbols {

using Pieces = std::vector<Piece>;

Pieces in_memory(TermRef address, uint64_t bit_size);
// What a term cannot hold is `unsupported`, except for the upper half of a vector register.
Pieces in_value(const TermRef& term, uint64_t bit_size);
Pieces optimised_out(uint64_t bit_size);
Pieces unsupported(uint64_t bit_size);

// A pointer's or an integer's bits, extended; null if they are not all there.
TermRef value_of(const Variable& variable);

}  // namespace weft::symbols

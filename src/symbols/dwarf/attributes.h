// Tells whether an entry says anything that its reader would pass over. The lists are of what is allowed,
// so an attribute or a tag that weft has never heard of makes a value "unsupported", and not wrong.
#pragma once

#include <initializer_list>

#include "symbols/dwarf/die.h"

namespace weft::symbols {

// Whether each attribute is one of `understood`, or has no bearing on a value's place, size or meaning.
// Those of the entry's abstract origin and of its declaration count too.
bool has_only(const Die& die, std::initializer_list<unsigned> understood);

// For a child of a struct: it declares something, such as a method or a type, that takes no room in it.
bool takes_no_room(const Die& child);

// Nothing if the attribute is absent, or is computed at run time. The fixed-size forms do not say whether
// they are signed.
std::optional<int64_t> constant_of(const Die& die, unsigned name, bool is_signed = false);

}  // namespace weft::symbols

#pragma once

#include <vector>

#include "trace/schema.h"

namespace weft::trace {

// Where the records of a schema hold code addresses: a stack, a return address or a pointer to a function.
struct AddressField {
  Slot slot;
  bool is_return_address = false;
};

std::vector<AddressField> address_fields(const Schema& schema);

}  // namespace weft::trace

// A place for a few instructions in a process that cannot be asked to map any.
#pragma once

#include "process/system_call.h"

namespace weft::process {

// Puts `code` in the padding at the end of the vDSO, or else of the code that holds `caller`, so that it ends
// with a page. It stays there for good, since a thread may run it after its tracer has gone. Returns its
// address.
std::optional<uint64_t> put_in_spare_code(const SystemCall& call, uint64_t caller, ByteView code);

bool has_code_at(const SystemCall& call, uint64_t address, ByteView code);

}  // namespace weft::process

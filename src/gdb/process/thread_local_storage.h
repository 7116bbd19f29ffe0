#pragma once

#include "base/address.h"
#include "error/result.h"

namespace weft::gdb {

// Where a thread keeps the thread-local variables of the module that has this entry in the loader's list.
// A static program has no list, and 0 for the entry.
Result<uint64_t> find_thread_local_block(int32_t pid, RuntimeAddress thread_pointer, RuntimeAddress link_map);

}  // namespace weft::gdb

// Counts the waits that `weft locks` cannot put in a row.
#pragma once

#include <memory>

#include "codegen/body.h"

namespace weft::codegen {

enum class WaitSite : uint8_t {
  after_futex_call,  // just behind a `syscall` instruction
  syscall_function,  // this and the next two are entries of the C library's functions
  semaphore_wait,
  library_lock_wait,
};

std::shared_ptr<const BuiltIn> other_wait_work(WaitSite site);

}  // namespace weft::codegen

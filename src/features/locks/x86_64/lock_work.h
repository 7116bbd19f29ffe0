// The code of `weft locks`, for the entries and exits of the C library's lock functions.
#pragma once

#include <memory>

#include "codegen/body.h"
#include "features/locks/lock_area.h"

namespace weft::codegen {

struct LockFunction {
  enum class Action : uint8_t { waits, tries, awaits_condition, releases };

  Action action = Action::waits;
  layout::LockKind kind = layout::LockKind::mutex;
  bool is_in_musl = false;  // or else in glibc
};

std::shared_ptr<const BuiltIn> lock_entry_work(LockFunction function);
// For each `ret` by which a function that takes a lock can return, also in functions that it jumps to.
std::shared_ptr<const BuiltIn> lock_exit_work();
std::shared_ptr<const BuiltInRoutines> lock_routines();

}  // namespace weft::codegen

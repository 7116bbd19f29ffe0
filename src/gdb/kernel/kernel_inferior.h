// The running kernel, for GDB. It is never halted or changed: GDB is shown one thread that has stopped.
#pragma once

#include <memory>

#include "gdb/inferior.h"

namespace weft::gdb {

Result<std::unique_ptr<Inferior>> open_kernel();

}  // namespace weft::gdb

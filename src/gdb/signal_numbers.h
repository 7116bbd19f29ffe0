// GDB has numbers of its own for signals.
#pragma once

#include <cstdint>

namespace weft::gdb {

unsigned to_gdb_signal(int linux_signal);
// 0 for one that Linux does not have.
int to_linux_signal(uint64_t gdb_signal);

}  // namespace weft::gdb

// A stopped thread's XSAVE area: its x87, SSE, AVX, AVX-512 and AMX registers, and its protection keys.
#pragma once

#include <sys/types.h>

#include "base/bytes.h"

namespace weft::process {

// Empty if the thread is gone. A processor without XSAVE has only the start of the area.
Bytes read_vector_state(pid_t tid);
// Sets errno if it fails.
bool write_vector_state(pid_t tid, ByteView area);

// Copies all that comes after the AVX registers.
void copy_state_after_avx(ByteView from, Bytes& to);

}  // namespace weft::process

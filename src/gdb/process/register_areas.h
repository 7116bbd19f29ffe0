// Between the registers as ptrace has them, a user_regs_struct and then the XSAVE area, and as GDB has.
#pragma once

#include "gdb/registers.h"

namespace weft::gdb {

RegisterFile registers_from_areas(ByteView areas);
// Changes the registers that differ in `wanted`. Leaves out the XSAVE area if none of its own does.
Bytes areas_with_registers(Bytes areas, const RegisterFile& wanted);

}  // namespace weft::gdb

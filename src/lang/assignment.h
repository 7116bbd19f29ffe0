// Lowers `set`, so that no thread's update of a variable overwrites another's.
#pragma once

#include "lang/ir_builder.h"

namespace weft::lang {

// If `value` reads the variable, that read and the write are one step. It jumps to `if_failed` if the value
// is missing, or if other threads keep coming between the two.
void emit_assignment(IrBuilder& builder, uint32_t variable, const NodeRef& value, ir::Label if_failed);

}  // namespace weft::lang

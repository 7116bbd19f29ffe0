// A test in front of a body that skips it, with nothing saved, when its condition is false.
#pragma once

#include "codegen/emitter.h"

namespace weft::codegen {

// Emits nothing unless the site has one probe, which starts by comparing a register with a constant. The
// guard changes only the flags. The body tests the condition again, so a thread in the guard may be sent on
// into it.
void emit_guard(Emitter& code, const SiteWork& work, const Label& skip);

}  // namespace weft::codegen

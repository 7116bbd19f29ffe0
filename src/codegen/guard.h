// A test that skips a body, with nothing saved, when its condition is false.
#pragma once

#include "codegen/emitter.h"

namespace weft::codegen {

// It changes only the flags. The body tests the condition again, so a thread in the guard may be sent into
// it.
struct Guard {
  Gp value;
  int64_t bound = 0;
  x86::CondCode enters = x86::CondCode::kEqual;
};

// There is one if the site has one probe, which starts by comparing a register with a constant.
std::optional<Guard> find_guard(const SiteWork& work);

}  // namespace weft::codegen

// Gets the verifier's log for a program that was loaded without one, by loading it again.
#pragma once

#include <linux/bpf.h>

#include "features/why/failure.h"

namespace weft::why {

// The load has no more capabilities than the target's had, and the target gets nothing from it. Empty unless
// it fails with the same errno.
std::string replay_verifier(const Failure& failure, const bpf_attr& load);

}  // namespace weft::why

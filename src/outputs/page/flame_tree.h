#pragma once

#include "analysis/stack_profile.h"

namespace weft::outputs {

// The Flame of types.js, or null for a trace without stacks.
std::string flame_tree_as_json(const analysis::StackProfile& profile);

}  // namespace weft::outputs

#pragma once

#include "analysis/stack_profile.h"
#include "outputs/json_writer.h"

namespace weft::outputs {

// The Flame of types.js, or null for a trace without stacks.
void write_flame_tree(JsonWriter& json, const analysis::StackProfile& profile);

}  // namespace weft::outputs

// A large plan is applied in parts, so that no pause is long.
#pragma once

#include "process/keeper_link.h"

namespace weft::process {

// They take a few milliseconds.
constexpr size_t kDetoursInOnePause = 1000;

// Returns what Apply does. Only while probes are paused can the program be shown some detours without the
// others.
Result<std::vector<layout::DetourId>> apply_in_parts(KeeperLink& keeper, Apply request,
                                                     bool probes_are_paused);

}  // namespace weft::process

// Finds the pieces whose code must be made again, and which of them share a detour.
//
// A detour refers to no other detour's code or bytes, so any one can be replaced alone.
#pragma once

#include <set>
#include <span>
#include <vector>

#include "patch/module_code_state.h"
#include "patch/placement.h"

namespace weft::patch {

// The direct jumps and calls that must go to the window's copies, not to its bytes. Its own are among them.
std::vector<FileAddress> branches_into(ModuleCode::State& code, const Placement& placement,
                                       const Piece& window);

struct Grouping {
  std::vector<std::vector<Piece>> groups;  // each sorted
  std::set<layout::DetourId> replaced;
};

// Starts from the pieces that changed since the placement was last kept, and from those at `stale`.
Grouping group_pieces(ModuleCode::State& code, const Placement& placement,
                      std::span<const FileAddress> stale);

}  // namespace weft::patch

// Turns pieces that belong together into one detour: its code, its edits, and its maps for the keeper.
#pragma once

#include <span>

#include "patch/module_code_state.h"
#include "patch/patcher.h"
#include "patch/placement.h"

namespace weft::patch {

struct DetourContext {
  ModuleCode::State& code;
  Placement& placement;  // each site's `last_seen` is updated
  LoadBias bias;
  const BodyMaker& make_body;
  RuntimeAddress code_address;  // of the first byte of `output`
  Bytes& output;
};

// `pieces` are sorted, and hold every branch into the windows among them.
Result<layout::Detour> build_detour(const DetourContext& context, std::span<const Piece> pieces);

}  // namespace weft::patch

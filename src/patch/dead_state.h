// Which registers and flags the program overwrites after a site, before it reads them.
#pragma once

#include <functional>

#include "codegen/body.h"
#include "patch/instruction_map.h"

namespace weft::patch {

// The analysis sees no instruction that starts this far after the site, and none before it.
constexpr uint64_t kDeadStateReach = 96;

struct DeadStateFinding {
  codegen::DeadState dead;
  FileAddress last_seen;  // a site that is added up to here may read what was found dead
};

// Stops at every other address for which `is_site` holds, since probes there can read anything.
DeadStateFinding find_dead_state(const CodeStretch& stretch, FileAddress site,
                                 const std::function<bool(FileAddress)>& is_site);

}  // namespace weft::patch

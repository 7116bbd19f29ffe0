// What a body does between its gate and its check.
#pragma once

#include "codegen/program.h"

namespace weft::codegen {

bool is_hook(const CallFrame& frame);
// Null for those that it lacks.
std::array<const BuiltIn*, 4> built_ins_of(const SiteWork& work);
StateUse state_used_by(const SiteWork& work);

// All of the work, or what still runs while probes are paused. What only asks the keeper leaves by `check`.
void emit_work(Emitter& code, const SavedState& saved, const SiteWork& work, RuntimeAddress site, bool paused,
               const Label& check);
// For a thread that has no slot.
void emit_work_for_stub(Emitter& code, const SavedState& saved, const SiteWork& work, RuntimeAddress site,
                        bool paused);

}  // namespace weft::codegen

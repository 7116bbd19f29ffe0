// Says where in the thread an event's values were, so that a debugger can find them again.
#pragma once

#include "lang/compiler.h"
#include "lang/record_plan.h"

namespace weft::lang {

// Gives the plan a copy of the place's scene, with origins. The registers and pointers that lead to a value
// are added to the record, as far as it has room. The plan's fields stay as they are.
void add_scene(RecordPlan& plan, std::span<const RecordItem> items, const SiteContext& place, bool at_return);

}  // namespace weft::lang

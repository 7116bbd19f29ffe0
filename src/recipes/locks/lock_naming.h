#pragma once

#include "recipes/locks/lock_sums.h"

namespace weft::recipes {

// Gives locks and sites their names, and merges the rows of calls on one line of source.
trace::LockTable name_locks(const LockSums& sums, const recording::InstrumentOutput& output);

}  // namespace weft::recipes

#pragma once

#include "features/locks/lock_report.h"
#include "features/locks/lock_sums.h"

namespace weft::locks {

// Gives locks and sites their names, and merges the rows of calls on one line of source.
LockReport name_locks(const LockSums& sums, const recording::InstrumentOutput& output);

}  // namespace weft::locks

// What can be concluded from the totals of `weft locks`.
#pragma once

#include <set>
#include <span>
#include <string>
#include <vector>

#include "trace/items.h"

namespace weft::analysis {

// Its symbol, or else its address.
std::string lock_name(const trace::LockTotals& row);
void add_lock_totals(trace::LockTotals& sum, const trace::LockTotals& row);

// The rows of a lock stay together. Those with the most waiting come first, then those held longest.
std::vector<const trace::LockTotals*> rank_locks(std::span<const trace::LockTotals> rows);

// The threads that have long been waiting for each other, or for one of those.
std::set<int32_t> deadlocked_threads(const trace::LockTable& table);

}  // namespace weft::analysis

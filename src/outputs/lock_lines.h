// The results of `weft locks`.
#pragma once

#include <string>

#include "trace/items.h"

namespace weft::outputs {

void append_text_locks(std::string& out, const trace::LockTable& table);
void append_json_locks(std::string& out, const trace::LockTable& table);
// A line that starts with "weft: ".
void append_closing_summary(std::string& out, const trace::LockTable& table);
// Whether it is the probe on the lock functions, with nothing to tell of its sites.
bool is_plain_lock_probe(const trace::ProbeTotals& totals);

}  // namespace weft::outputs

// Stands between a recording and its output, and answers for the clock samples that pass.
#pragma once

#include <memory>

#include "trace/items.h"

namespace weft::recording {

// Gives times as the clock of weft's time namespace has them. Adds a notice to the summary if the time-stamp
// counter, by which probes tell the time, has gone back or is one that the kernel does not trust.
std::unique_ptr<trace::Sink> with_clock_check(std::unique_ptr<trace::Sink> output);

}  // namespace weft::recording

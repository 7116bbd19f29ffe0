// The longest time for which any of weft's tracers has held a thread.
#pragma once

#include <cstdint>

namespace weft::process {

// Before a tracer process is forked, so that it shares the figure.
void start_timing_pauses();
void note_pause(uint64_t nanoseconds);
uint64_t longest_pause_ns();

}  // namespace weft::process

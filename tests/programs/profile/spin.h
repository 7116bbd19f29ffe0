// Uses a known amount of CPU time, however loaded the machine is.
#pragma once

#include <time.h>

#include "testing.h"

static inline long cpu_time_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * 1000000000 + now.tv_nsec;
}

#define FOR_CPU_TIME(ms) for (long end_ns = cpu_time_ns() + (ms)*1000000L; cpu_time_ns() < end_ns;)

__attribute__((always_inline)) static inline void spin(long ms) {
  FOR_CPU_TIME(ms) {
    for (long step = 0; step < 200000; step++) KEEP(step);  // line: loop
  }
}

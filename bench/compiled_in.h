// What fill_order does beyond its own work when a probe is compiled in. Each kind defines PROBE(o, i),
// start_probe(calls) and probe_saw_all(calls).
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#if defined WITH_LTTNG
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "lttng_events.h"
#define PROBE(o, i) lttng_ust_tracepoint(hot, fill, (o)->id, i)

#elif defined WITH_TRACEPOINT
#include <weft/trace.h>
#define PROBE(o, i) WEFT_TRACE(hot, fill, (o)->id, i)

#elif defined WITH_HAND_FILTER
static _Thread_local long matches;
#define PROBE(o, i) \
  if (__builtin_expect((i) < 0, 0)) matches++
#define probe_saw_all(calls) (matches == 1)

#elif defined WITH_HAND_COUNT
static _Thread_local long hits;
#define PROBE(o, i) hits++
#define probe_saw_all(calls) (hits == (calls) + 1)

#elif defined WITH_HAND_RECORD
struct record {
  uint64_t ticks;
  uint64_t kind;
  long values[2];
};
static _Thread_local struct record *first, *cursor, *limit;
#define PROBE(o, i)                                 \
  if (cursor < limit) *cursor++ = (struct record) { \
      __builtin_ia32_rdtsc(), 1, { (o)->id, i }     \
    }
#define probe_saw_all(calls) (cursor == limit && first[calls].values[1] < 0)
#define start_probe allocate_records
static inline void allocate_records(long calls) {
  const size_t size = ((size_t)calls + 1) * sizeof *first;
  cursor = first = memset(malloc(size), 1, size);
  limit = first + calls + 1;
}

#elif defined WITH_HAND_STACK || defined WITH_LIBUNWIND
#ifdef WITH_LIBUNWIND
// The package with its header cannot be installed beside libc++'s.
int unw_backtrace(void** frames, int most);
#define backtrace unw_backtrace
#else
#include <execinfo.h>
#endif
static _Thread_local void* frames[64];
static _Thread_local int deepest;
#define PROBE(o, i) \
  if ((i) >= 0) deepest = backtrace(frames, 64)
#define probe_saw_all(calls) (deepest == 17)

#elif defined WITH_XRAY
// XRay's flight-data mode, the faster of its two. Its header is C++ only, so these are its functions' own
// names.
int __xray_log_select_mode(const char* mode);
int __xray_log_init_mode(const char* mode, const char* options);
int __xray_patch(void);
int __xray_log_finalize(void);
int __xray_log_flushLog(void);
#define PROBED __attribute__((xray_always_instrument))
#define start_probe(calls)                                                                            \
  (__xray_log_select_mode("xray-fdr"),                                                                \
   __xray_log_init_mode("xray-fdr", "func_duration_threshold_us=0:buffer_size=65536:buffer_max=512"), \
   __xray_patch())
#define probe_saw_all(calls) (__xray_log_finalize(), __xray_log_flushLog(), true)
#endif

#ifndef PROBE
#define PROBE(o, i)
#endif
#ifndef PROBED
#define PROBED
#endif
#ifndef start_probe
#define start_probe(calls)
#endif
#ifndef probe_saw_all
#define probe_saw_all(calls) true
#endif

// The tracepoint that is compiled into the target for LTTng, which reads this file several times.
#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER hot
#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "lttng_events.h"

#if !defined(BENCH_LTTNG_EVENTS_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define BENCH_LTTNG_EVENTS_H
#include <lttng/tracepoint.h>

LTTNG_UST_TRACEPOINT_EVENT(hot, fill, LTTNG_UST_TP_ARGS(long, id, long, i),
                           LTTNG_UST_TP_FIELDS(lttng_ust_field_integer(long, id, id)
                                                   lttng_ust_field_integer(long, i, i)))
#endif

#include <lttng/tracepoint-event.h>

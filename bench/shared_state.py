"""Maps, spans and `within`, each as weft's probes and as bpftrace's."""

from tracers import bpftrace, weft

LIVE_KEYS = 10_000
# bpftrace keeps at most 4,096 keys unless its environment says otherwise.
_BPFTRACE_KEYS = 4_000

MAP = weft([f"fill_order {{ set $m[i] = 1; set $seen = has($m[i - {LIVE_KEYS}]); delete $m[i - {LIVE_KEYS}]; count }}"])
BPFTRACE_MAP = bpftrace("count()", f"@m[arg1] = 1; @seen = @m[arg1 - {_BPFTRACE_KEYS}]; delete(@m[arg1 - {_BPFTRACE_KEYS}]);")

SPAN = weft(["fill_order { begin work }", "fill_order:return { end work; count }"])
BPFTRACE_SPAN = bpftrace(
    "count()", "@start[tid] = nsecs;", [("uretprobe:fill_order", "@last = nsecs - @start[tid]; delete(@start[tid])")]
)

KEYED_SPAN = weft(["fill_order { begin work by i }", "fill_order:return { end work by i@entry; count }"])
BPFTRACE_KEYED_SPAN = bpftrace(
    "count()",
    "@key[tid] = arg1; @start[arg1] = nsecs;",
    [("uretprobe:fill_order", "@last = nsecs - @start[@key[tid]]; delete(@start[@key[tid]])")],
)

WITHIN = weft(["fill_order if within(level_10) || i < 0 { count }"])
BPFTRACE_WITHIN = bpftrace(
    "count()", "@seen = @inside[tid];", [("uprobe:level_10", "@inside[tid] = 1"), ("uretprobe:level_10", "delete(@inside[tid])")]
)

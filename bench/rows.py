"""What is measured, and the targets that weft is held to."""

import os
from dataclasses import dataclass

import attaching
import compiled_in
import forking
import large_programs as large
import library_values
import profilers
import redis_tracers as redis
import shared_state as state
import syscall_tracers as calls
from call_tracers import uftrace, weft_calls
from gdb_tracers import Tracepoint, gdbserver, weft_gdbserver
from readers import reading
from target import STEPS, Load
from tracers import (
    Tracer,
    as_root,
    bpftrace,
    error_record,
    lttng,
    tracepoint_off,
    untraced,
    weft,
    weft_locks,
    weighing_file,
    with_tracepoint,
)


@dataclass(frozen=True)
class Row:
    name: str
    about: str
    tracer: Tracer | str  # or the row whose runs give this figure on the side
    load: Load
    baseline: str | None = "untraced"  # the row whose cost is taken off
    scales: bool = True


@dataclass(frozen=True)
class Bound:
    """A target that no peer stands beside."""

    row: str
    most: float
    unit: str = "ns"


@dataclass(frozen=True)
class Comparison:
    """A row's added cost against another's. With no bound, it is for information."""

    row: str
    other: str
    times_less: float | None = None
    at_most: float | None = None
    at_most_ns: float | None = None
    flat: bool = False


CORES = len(os.sched_getaffinity(0))
SIMPLE = "i < 0"
COMPLEX = "o->qty * o->price + i < 0 || (o->id % 7 == 9 && o->qty > 2)"
RECORD = ["fill_order { collect o->id, i }"]
COUNT = ["fill_order { count }"]
COUNT_STEPS = [f"step_{step:03} {{ count }}" for step in range(STEPS)]
DURATION = ["fill_order:return { hist $duration }"]
OFF_CPU = ["fill_order:return { hist $offcpu }"]
TO_FILE = ["-o", "trace.weft"]
FLIGHT = ["--flight", *TO_FILE]
TIMELINE = ["--timeline", *TO_FILE]

LONG = Load(50_000_000)
ON_ALL_CORES = Load(LONG.calls, threads=CORES)
SPREAD = Load(20_000_000, "spread")
# The loop makes events faster than a tracer stores them, so a run is a burst that fits the ring.
FITS_32M = Load(900_000)
FITS_DEFAULT_RING = Load(450_000)
TRAPPED = Load(20_000)


def _filter(condition: str) -> Tracer:
    return weft([f"fill_order if {condition} {{ collect o->id }}"], filtered=True)


def _static(options: list[str]) -> Tracer:
    return weft(["usdt:hot:fill"], options, build=with_tracepoint)


ROWS = [
    Row("untraced", "the call alone", untraced, LONG, None),
    Row("untraced-threads", f"on {CORES} threads", untraced, ON_ALL_CORES, None),
    Row("untraced-spread", "1,000 functions in turn", untraced, SPREAD, None),
    Row("rdtsc", "reading the clock, as a unit", untraced, Load(10_000_000, "rdtsc"), None),
    Row("error-record", "writing an error record with three fields", error_record, Load(10_000_000), None),
    Row("false-simple", f"if {SIMPLE}", _filter(SIMPLE), LONG),
    Row("gdb-simple", "the same, GDB fast tracepoint", gdbserver(Tracepoint(condition=SIMPLE)), Load(3_000_000)),
    Row("false-complex", "a false condition with members, * and %", _filter(COMPLEX), LONG),
    Row("gdb-complex", "the same, GDB fast tracepoint", gdbserver(Tracepoint(condition=COMPLEX)), Load(400_000)),
    Row("record", "two values, --buffer 32M -o FILE", weft(RECORD, ["--buffer", "32M", *TO_FILE]), FITS_32M),
    Row("record-default", "two values, default ring, -o FILE", weft(RECORD, TO_FILE), FITS_DEFAULT_RING),
    Row("lttng-record", "two values, LTTng-UST compiled in", lttng, FITS_32M),
    Row("record-flight", "two values, --flight", weft(RECORD, FLIGHT), Load(10_000_000)),
    Row("static-off", "WEFT_TRACE with two values, off", tracepoint_off, LONG),
    Row("static-on", "the same, on, --buffer 32M -o FILE", _static(["--buffer", "32M", *TO_FILE]), FITS_32M),
    Row("static-flight", "the same, on, --flight", _static(FLIGHT), Load(10_000_000)),
    Row("count", "count", weft(COUNT), LONG),
    Row("bpftrace-count", "the same, bpftrace uprobe", bpftrace("count()"), TRAPPED),
    Row("hist", "hist i", weft(["fill_order { hist i }"]), LONG),
    Row("bpftrace-hist", "the same, bpftrace uprobe", bpftrace("hist(arg1)"), TRAPPED),
    Row("quantiles", "quantiles i", weft(["fill_order { quantiles i }"]), LONG),
    Row("map", "a map's set, read and delete; 10,000 keys", state.MAP, Load(3_000_000)),
    Row("bpftrace-map", "the same, bpftrace uprobe; 4,000 keys", state.BPFTRACE_MAP, TRAPPED),
    Row("span", "a span by thread, from entry to return", state.SPAN, Load(5_000_000)),
    Row("bpftrace-span", "the same, bpftrace uprobes", state.BPFTRACE_SPAN, TRAPPED),
    Row("span-key", "a span by key", state.KEYED_SPAN, Load(3_000_000)),
    Row("bpftrace-span-key", "the same, bpftrace uprobes", state.BPFTRACE_KEYED_SPAN, TRAPPED),
    Row("within", "if within(f) { count }", state.WITHIN, Load(LONG.calls, "deep")),
    Row("bpftrace-within", "the same, bpftrace uprobes and a map", state.BPFTRACE_WITHIN, Load(TRAPPED.calls, "deep")),
    Row("count-stack", "count by $stack, 17 frames", weft(["fill_order { count by $stack }"]), Load(2_000_000, "deep")),
    Row("hand-stack", "the same stack, by glibc's backtrace", compiled_in.by_hand("stack"), Load(100_000, "deep")),
    Row("libunwind", "the same, by libunwind's", compiled_in.libunwind, Load(1_000_000, "deep")),
    Row("count-string", "count by a string of 16 bytes", weft(["fill_order { count by o->customer }"]), Load(10_000_000)),
    Row("count-keys", "count by an integer among 100,000", weft(["fill_order { count by i % 100000 }"]), Load(10_000_000)),
    Row("count-threads", f"count on {CORES} threads", weft(COUNT), ON_ALL_CORES, "untraced-threads"),
    Row("count-1000", "count, one hot probe of 1,000", weft(COUNT_STEPS[1:] + COUNT), LONG),
    Row("count-spread", "count, 1,000 probes in turn", weft(COUNT_STEPS), SPREAD, "untraced-spread"),
    Row("duration", "entry and return: hist $duration", weft(DURATION), Load(3_000_000)),
    Row("offcpu", "entry and return: hist $offcpu", as_root(weft(OFF_CPU)), Load(3_000_000)),
    Row("calls", "weft calls", weft_calls("fill_order"), Load(10_000_000)),
    Row("calls-spread", "weft calls, 1,000 functions in turn", weft_calls("step_*"), SPREAD, "untraced-spread"),
    Row("calls-timeline", "weft calls --timeline -o FILE", weft_calls("fill_order", TIMELINE), FITS_DEFAULT_RING),
    Row("uftrace", "the same, uftrace --patch", uftrace, FITS_32M),
    Row("xray", "the same, clang's XRay compiled in", compiled_in.xray, FITS_32M),
    Row("hand-filter", f"if ({SIMPLE}), written in the source", compiled_in.by_hand("filter"), LONG),
    Row("hand-count", "a count, written in the source", compiled_in.by_hand("count"), LONG),
    Row("hand-record", "two values, written in the source", compiled_in.by_hand("record"), FITS_32M),
]


def _syscall_rows(name: str, call: str) -> list[Row]:
    many, few = Load(100_000, call), Load(10_000, call)
    rows = [
        ("weft", "weft syscalls -o FILE", calls.weft(), many),
        ("beside", "untraced, while weft traces another", calls.beside_weft, many),
        ("ptrace", "weft syscalls --ptrace -o FILE", calls.weft(["--ptrace"]), few),
        ("why", "weft why -o FILE", calls.why(), many),
        ("why-ptrace", "weft why --ptrace -o FILE", calls.why(["--ptrace"]), few),
        ("strace", "strace -o FILE", calls.strace, few),
        ("perf", "perf trace -o FILE", calls.perf_trace, many),
        ("bpftrace", "bpftrace, count and time by call", calls.bpftrace(calls.BPFTRACE_TOTALS), many),
        ("counting", "bpftrace, count by call at entry", calls.bpftrace(calls.BPFTRACE_COUNTS), many),
    ]
    alone = Row(f"{name}-alone", f"the system call {call}", calls.untraced, many, None)
    return [alone, *(Row(f"{name}-{kind}", about, tracer, load, alone.name) for kind, about, tracer, load in rows)]


def _syscall_comparisons(name: str) -> list[Comparison]:
    return [
        Comparison(f"{name}-weft", f"{name}-strace", times_less=50),
        Comparison(f"{name}-weft", f"{name}-perf", times_less=1),
        Comparison(f"{name}-weft", f"{name}-bpftrace", times_less=1),
        Comparison(f"{name}-weft", f"{name}-counting"),
        Comparison(f"{name}-ptrace", f"{name}-strace"),
        Comparison(f"{name}-why", f"{name}-weft", times_less=1),
        Comparison(f"{name}-why-ptrace", f"{name}-ptrace"),
    ]


# Weft copies the start of the buffer that is written, as strace does and the others do not.
ROWS += _syscall_rows("syscall", "getppid") + _syscall_rows("write", "pwrite64")
# Of successful calls, weft why does the most for those that change a file.
ROWS += [row for row in _syscall_rows("chmod", "chmod") if row.name in ("chmod-alone", "chmod-weft", "chmod-why")]


def _lock_rows(name: str, about: str, load: Load) -> list[Row]:
    alone = Row(f"{name}-alone", about, untraced, load, None)
    return [alone, Row(name, "the same under weft locks", weft_locks, load, alone.name)]


ROWS += _lock_rows("mutex", "an uncontended lock and unlock", Load(5_000_000, "mutex"))
ROWS += _lock_rows("mutex-threads", f"on {CORES} threads, a mutex each", Load(5_000_000, "mutex", CORES))
ROWS += _lock_rows("read-lock", "an uncontended read lock and unlock", Load(5_000_000, "rwlock"))

FORKS, THREADS, SIGNALS = Load(1000, "fork"), Load(2000, "thread"), Load(10_000, "signal")
ROWS += [
    Row("fork-alone", "a fork and its child's exit; large libraries", forking.untraced, FORKS, None),
    Row("fork-follow", "the same in all, --follow, count by $stack", forking.weft(["--follow"]), FORKS, None),
    Row("fork-cleaned", "the same without --follow", forking.weft([]), FORKS, None),
    Row("thread-alone", "a new thread and its end", forking.untraced, THREADS, None),
    Row("thread-traced", "the same in all, count by $stack", forking.weft([]), THREADS, None),
    Row("signal-alone", "a signal and its handler's return", forking.untraced, SIGNALS, None),
    Row("signal-traced", "the same in all, count by $stack", forking.weft([]), SIGNALS, None),
]

READINGS = Load(100_000_000, "rdtsc")
PYTHON_MS = Load(3000, "python")


def _profile_rows(name: str, profiler: profilers.Choice) -> list[Row]:
    return [
        Row(name, f"the same, under {name} at 1 kHz", profilers.slowdown(profiler), READINGS, "unsampled"),
        Row(f"{name}-wait", "ms from Python's end to the report", profilers.wait_for_report(profiler), PYTHON_MS, None),
        Row(f"{name}-size", "KiB of that file", profilers.file_size(profiler), PYTHON_MS, None),
    ]


ROWS += [Row("unsampled", "ns of each ms that a loop is interrupted", profilers.alone, READINGS, None)]
ROWS += _profile_rows("profile", profilers.weft) + _profile_rows("perf", profilers.perf)

# With --scale 10, a hundred million.
EVENTS = Load(10_000_000)
SUMMARISING = {"slowest": ["report", "--slowest", "10"], "html": ["export", "--format", "html", "-o", "-"]}
PRINTING = {"text": ["report"], "json": ["report", "--json"], "perfetto": ["export", "--format", "perfetto", "-o", "-"]}
ROWS += [
    Row(f"read-{name}", f"ns an event, weft {' '.join(arguments)}", reading(arguments), EVENTS, None)
    for name, arguments in (SUMMARISING | PRINTING).items()
]
BOUNDS = [*(Bound(f"read-{name}", 200) for name in SUMMARISING), *(Bound(f"read-{name}", 1000) for name in PRINTING)]


def _whole(name: str, about: str, tracer: Tracer | str, load: Load = Load(1)) -> Row:
    return Row(name, about, tracer, load, None, scales=False)


SUSTAINED = weighing_file("trace.weft", weft(RECORD, ["--on-full", "wait", *TO_FILE]))
SIXTEEN_THREADS = Load(1, threads=16)
EVERY_FUNCTION = {"count": ["trace", "-e", "unit* { count }"], "calls": ["calls", "--only", "unit*"]}
ROWS += [
    Row("sustained", "two values to disk, flat out, --on-full wait", SUSTAINED, Load(400_000_000), None),
    _whole("sustained-bytes", "bytes an event in that file", "sustained"),
    Row("sustained-paced", "20M a second for 10 s, none lost", weft(RECORD, TO_FILE), Load(200_000_000, "paced"), None),
    _whole("attach", "ms to the first event of a line of python3.11", attaching.weft_first_event),
    _whole("attach-gdb", "the same, GDB", attaching.gdb_first_event),
    _whole("attach-memory", "MiB of weft and its keeper, at most, there", "attach"),
    _whole("pause-untraced", "ms of the longest pause; 16 threads", attaching.pause_untraced, SIXTEEN_THREADS),
    _whole("pause-attach", "the same, at the attach", attaching.pauses("pause"), SIXTEEN_THREADS),
    _whole("pause-add", "the same, at ctl add", "pause-attach"),
    _whole("pause-detach", "the same, at the detach", "pause-attach"),
    _whole("pause-10k-attach", "ms of the longest pause; 10,000 sleepers", attaching.pauses("pause-10k"), Load(1, threads=10_002)),
    _whole("pause-10k-add", "the same, at ctl add", "pause-10k-attach"),
    _whole("pause-10k-detach", "the same, at the detach", "pause-10k-attach"),
    _whole("pause-node-attach", "ms of Node's longest pause under calls -p", attaching.pauses_of_node),
    _whole("pause-node-said", "the same in all, by weft's summary", "pause-node-attach"),
    _whole("pause-node-detach", "the same, at the detach", "pause-node-attach"),
    _whole("thread-memory", "KiB a thread beyond its records; 1,000", attaching.memory_of_threads, Load(128, threads=1000)),
    _whole("memory-added", "MiB added to 32 threads that flood their rings", attaching.memory_added, Load(500_000, threads=32)),
    _whole("memory-idle", "KiB of address space an idle thread; 2,000", attaching.memory_of_idle_threads, Load(1, threads=2000)),
    *(
        _whole(f"ready-{name}-{thousands}k", f"ms until weft {' '.join(arguments)} is ready", tracer, Load(thousands * 1000))
        for name, arguments in EVERY_FUNCTION.items()
        for tracer in [attaching.time_until_ready(arguments)]
        for thousands in (1, 10, 100)
    ),
    _whole("redis-weft", "ns that hist $duration adds to a command", redis.added_by(redis.weft, 7), Load(10_000)),
    _whole("redis-bpftrace", "the same, bpftrace", as_root(redis.added_by(redis.bpftrace, 1)), Load(5_000)),
    _whole("redis-cpu", "ns of the untraced server's CPU time a command", "redis-weft"),
]
BOUNDS += [
    Bound("sustained", 50),
    Bound("sustained-paced", 50.1),
    Bound("sustained-bytes", 6, "bytes"),
    Bound("attach", 300, "ms"),
    Bound("attach-memory", 150, "MiB"),
    *(Bound(f"pause-{moment}", 2, "ms") for moment in ("attach", "add", "detach")),
    *(Bound(f"pause-10k-{moment}", 20, "ms") for moment in ("attach", "add", "detach")),
    *(Bound(f"pause-node-{moment}", 50, "ms") for moment in ("attach", "said", "detach")),
    # A page each for its state, its counters and its ring's log, and a share of the header.
    Bound("thread-memory", 16, "KiB"),
    Bound("memory-added", 64 + 32 / 16, "MiB"),
    Bound("memory-idle", 64, "KiB"),
    *(Bound(f"ready-{name}-10k", 2000, "ms") for name in EVERY_FUNCTION),
]

COUNT_WRITES = ["trace", "-e", "libc!write { count }"]
PROFILED = {"node": large.busy_node, "dwarf": large.busy_weft}
ROWS += [
    _whole("chromium", "CPU ms of a count in libc; chromium --version", large.cpu_ms("chromium", COUNT_WRITES, [large.CHROMIUM, "--version"], "1 hit")),
    _whole("chromium-memory", "MB there", "chromium"),
    _whole("sha256sum", "CPU ms of a checksum of its executable", large.checksum_of_chromium),
    _whole("node-calls", "CPU ms of calls -- node -e 0", large.cpu_ms("node-calls", ["calls"], ["node", "-e", "0"], "v8::internal::")),
    _whole("node-calls-memory", "MB there", "node-calls"),
    _whole("libraries", "ms to attach, for each of 450 libraries", large.attach_with_libraries, Load(450)),
    _whole("worker", "ms to attach one probe to one process", large.attach_to_workers("worker"), Load(1)),
    _whole("worker-memory", "MB of weft and its keeper there", "worker"),
    _whole("workers", "the same, to 100 of one program", large.attach_to_workers("workers"), Load(100)),
    _whole("workers-memory", "MB there", "workers"),
    _whole("dwarf-line", "ms to the first event of a line of weft -g", large.first_event("dwarf-line", True)),
    _whole("dwarf-line-memory", "MB there", "dwarf-line"),
    _whole("dwarf-function", "the same for a function", large.first_event("dwarf-function", False)),
    _whole("dwarf-function-memory", "MB there", "dwarf-function"),
    _whole("dwarf-gdb", "ms until GDB stops at that line", large.gdb_first_event),
    *(
        _whole(f"{tool}-{name}", f"ms from the end to the report of {tool}", profilers.wait_for_report(choice, program), Load(2000))
        for name, program in PROFILED.items()
        for tool, choice in (("profile", profilers.weft), ("perf", profilers.perf_without_inlining))
    ),
]
BOUNDS += [
    Bound("chromium-memory", 200, "MB"),
    Bound("node-calls-memory", 400, "MB"),
    Bound("libraries", 1, "ms"),
    Bound("workers-memory", 200, "MB"),
    Bound("dwarf-line-memory", 300, "MB"),
]


def _on_containers(name: str, about: str, tracer: Tracer, load: Load) -> Row:
    return Row(name, about, tracer, load, "untraced-containers")


def _container_filter(condition: str) -> Tracer:
    return weft([f"serve if {condition} {{ collect key }}"], filtered=True, build=library_values.build)


ROWS += [
    Row("untraced-containers", "a C++ function alone", library_values.untraced, LONG, None),
    _on_containers("false-size", "a false condition on v.size()", _container_filter("shop.sizes.size() < 2"), LONG),
    _on_containers("false-pointer", "the same on p->m, through a unique_ptr", _container_filter("shop.order->qty < 0"), LONG),
    _on_containers("record-vector", "a vector of 8 integers, -o FILE", weft(["serve { collect shop.sizes }"], TO_FILE, build=library_values.build), Load(150_000)),
    _on_containers("map-lookup", "m[k] in a std::map of 1,000, random keys", _container_filter("shop.prices[key] < 0"), Load(5_000_000)),
    _on_containers("map-find", "the same, the program's own find", library_values.untraced, Load(5_000_000, "find")),
    _on_containers("map-in-order", "m[k] with the keys in order", weft(["serve if shop.prices[key] < 0 { collect key }"], filtered=True, build=library_values.build_in_order), Load(5_000_000)),
    _on_containers("map-find-in-order", "the same, the program's own find", library_values.untraced_in_order, Load(5_000_000, "find")),
    _on_containers("gdb-dprintf", "a vector's size, by GDB's dprintf", library_values.gdb_dprintf, Load(2_000)),
]

GDB_ACTIONS = {"collect": "collect i", "actions": "collect o->qty * o->price + i, o->id % 7, *o, fee"}


def _gdb_rows() -> list[Row]:
    """One GDB script, against gdbserver ("gdb-") and against weft ("serve-")."""
    trapped = Tracepoint(condition=SIMPLE, command="trace")
    rows = [
        Row("gdb-none", "gdbserver, no tracepoint", gdbserver(None), LONG),
        Row("serve-none", "weft gdbserver, no tracepoint", weft_gdbserver(None), LONG),
        Row("gdb-trap", f"gdbserver, trace if {SIMPLE}", gdbserver(trapped), Load(5_000)),
        Row("serve-trap", "the same, weft --entry trap", weft_gdbserver(trapped, ["--entry", "trap"]), TRAPPED),
    ]
    works = {name: Tracepoint(actions) for name, actions in GDB_ACTIONS.items()}
    rows += [Row(f"gdb-{name}", f"gdbserver, {it.actions}", gdbserver(it), Load(50_000)) for name, it in works.items()]
    for name, it in works.items():
        rows.append(Row(f"burst-{name}", "weft gdbserver, within one ring", weft_gdbserver(it), Load(50_000)))
    works |= {"simple": Tracepoint(condition=SIMPLE), "complex": Tracepoint(condition=COMPLEX)}
    for name, it in works.items():
        # The frames are many times what a ring holds, so the cost includes reading them.
        about, load = f"weft gdbserver, as gdb-{name}", LONG if it.condition else Load(2_000_000)
        rows.append(Row(f"serve-{name}", about, weft_gdbserver(it), load))
        rows.append(Row(f"interp-{name}", "the same, --interpret", weft_gdbserver(it, ["--interpret"]), Load(2_000)))
    return rows


ROWS += _gdb_rows()

COMPARISONS = [
    Comparison("error-record", "rdtsc", at_most=2),
    Comparison("false-simple", "gdb-simple", times_less=10),
    Comparison("false-simple", "rdtsc", at_most=0.2),
    Comparison("false-complex", "gdb-complex", times_less=100),
    Comparison("record", "rdtsc", at_most=1.6),
    Comparison("record", "lttng-record", times_less=8),
    Comparison("record-default", "rdtsc"),
    Comparison("record-default", "record", at_most=1.15),
    Comparison("record-default", "lttng-record", times_less=8),
    Comparison("record-flight", "rdtsc"),
    Comparison("static-off", "rdtsc", at_most_ns=0.5),
    Comparison("static-on", "rdtsc", at_most=1.6),
    Comparison("static-flight", "rdtsc", at_most=1.6),
    Comparison("count", "rdtsc", at_most=0.2),
    Comparison("count", "bpftrace-count"),
    Comparison("hist", "rdtsc", at_most=0.4),
    Comparison("hist", "bpftrace-hist"),
    Comparison("quantiles", "rdtsc", at_most=0.5),
    Comparison("quantiles", "bpftrace-hist"),
    *(
        comparison
        for name, most in (("map", 5), ("span", 3), ("span-key", 7), ("within", 0.3))
        for comparison in (Comparison(name, "rdtsc", at_most=most), Comparison(name, f"bpftrace-{name}"))
    ),
    Comparison("count-stack", "rdtsc", at_most=10),
    Comparison("count-stack", "hand-stack"),
    Comparison("count-stack", "libunwind"),
    Comparison("count-string", "rdtsc", at_most=1.5),
    Comparison("count-keys", "rdtsc", at_most=2),
    Comparison("count-threads", "count", flat=True),
    Comparison("count-1000", "count", flat=True),
    Comparison("count-spread", "count"),
    Comparison("duration", "rdtsc"),
    Comparison("offcpu", "duration"),
    Comparison("fork-follow", "fork-alone", at_most=5),
    Comparison("fork-cleaned", "fork-alone"),
    Comparison("thread-traced", "thread-alone"),
    Comparison("signal-traced", "signal-alone"),
    Comparison("false-size", "rdtsc", at_most=0.3),
    Comparison("false-pointer", "rdtsc", at_most=0.3),
    Comparison("record-vector", "rdtsc", at_most=2),
    Comparison("record-vector", "gdb-dprintf"),
    Comparison("map-lookup", "map-find", at_most=2),
    Comparison("map-in-order", "map-find-in-order", at_most=2),
    Comparison("chromium", "sha256sum", at_most=1),
    Comparison("workers", "worker", at_most=5),
    Comparison("dwarf-line", "dwarf-gdb", times_less=10),
    Comparison("dwarf-function", "dwarf-gdb"),
    *(Comparison(f"profile-{name}", f"perf-{name}", times_less=10) for name in PROFILED),
    Comparison("mutex", "rdtsc", at_most=4),
    Comparison("mutex-threads", "rdtsc", at_most=4),
    Comparison("read-lock", "rdtsc", at_most=4),
    Comparison("calls", "rdtsc", at_most=3),
    Comparison("calls", "uftrace", times_less=5),
    Comparison("calls-spread", "calls"),
    Comparison("calls-timeline", "uftrace"),
    Comparison("calls-timeline", "rdtsc", at_most=3),
    Comparison("calls-timeline", "xray", times_less=6),
    Comparison("calls", "xray"),
    Comparison("false-simple", "hand-filter"),
    Comparison("count", "hand-count"),
    Comparison("record", "hand-record"),
    Comparison("attach", "attach-gdb", times_less=5),
    *(
        Comparison(f"ready-{name}-{10 * thousands}k", f"ready-{name}-{thousands}k", at_most=12)
        for name in EVERY_FUNCTION
        for thousands in (1, 10)
    ),
    Comparison("redis-weft", "redis-cpu", at_most=0.01),
    Comparison("redis-bpftrace", "redis-cpu"),
    Comparison("redis-weft", "redis-bpftrace"),
    Comparison("serve-none", "gdb-none"),
    Comparison("serve-trap", "gdb-trap"),
    Comparison("serve-simple", "gdb-simple", times_less=10),
    Comparison("serve-complex", "gdb-complex", times_less=50),
    *(Comparison(f"serve-{name}", f"gdb-{name}", times_less=100) for name in GDB_ACTIONS),
    *(Comparison(f"burst-{name}", f"gdb-{name}", times_less=100) for name in GDB_ACTIONS),
    *(Comparison(f"serve-{name}", f"interp-{name}") for name in ("simple", "complex", *GDB_ACTIONS)),
    *_syscall_comparisons("syscall"),
    *_syscall_comparisons("write"),
    Comparison("profile", "perf", times_less=1),
    Comparison("profile-wait", "perf-wait", times_less=5),
    Comparison("profile-size", "perf-size", times_less=10),
    Comparison("chmod-why", "chmod-weft", times_less=1),
]

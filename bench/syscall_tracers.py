"""Runs a loop of one system call under one tracer, checks what that tracer saw, and gives the ns per call."""

import json
import os
import re
import subprocess
from collections.abc import Sequence

from target import Load, Skipped, Workshop, need, require
from tracers import Tracer, with_tracefs

_NUMBERS = {"getppid": 110, "pwrite64": 18}

# Counts and times by call, as the totals of `weft syscalls` have them.
BPFTRACE_TOTALS = """
tracepoint:raw_syscalls:sys_enter /pid == cpid/ { @start[tid] = nsecs; }
tracepoint:raw_syscalls:sys_exit /pid == cpid/ { @calls[args->id] = count(); @ns[args->id] = sum(nsecs - @start[tid]); }
"""
BPFTRACE_COUNTS = "tracepoint:raw_syscalls:sys_enter /pid == cpid/ { @calls[args->id] = count(); }"


def _target(shop: Workshop, load: Load) -> list[str]:
    return load.command(shop.build("calls", source="calls.c"))


def _need_root() -> None:
    if os.geteuid() != 0:
        raise Skipped("it needs root")


def _require_all(seen: int, load: Load) -> None:
    require(seen == load.calls, f"it counted {seen}, not {load.calls}")


def untraced(shop: Workshop, load: Load) -> float:
    return shop.measure(_target(shop, load))[0]


def weft(options: Sequence[str] = ()) -> Tracer:
    def run(shop: Workshop, load: Load) -> float:
        if "--ptrace" not in options:
            _need_root()
        command = [str(shop.weft), "syscalls", "-o", "trace.weft", *options, "--"]
        cost = shop.measure([*command, *_target(shop, load)])[0]
        report = shop.output_of([str(shop.weft), "report", "--json", "trace.weft"])
        totals = [json.loads(line) for line in report.splitlines() if '"syscall_total"' in line]
        _require_all(sum(total["calls"] for total in totals if total["name"] == load.work), load)
        return cost

    return run


def why(options: Sequence[str] = ()) -> Tracer:
    def run(shop: Workshop, load: Load) -> float:
        if "--ptrace" not in options:
            _need_root()
        command = [str(shop.weft), "why", "--all", "-o", "trace.weft", *options, "--"]
        cost = shop.measure([*command, *_target(shop, load)])[0]
        # The loader's look for ld.so.preload fails.
        require("why.missing" in shop.output_of([str(shop.weft), "report", "trace.weft"]), "it saw no failure")
        return cost

    return run


def beside_weft(shop: Workshop, load: Load) -> float:
    """The loop is not traced, while weft traces another process."""
    _need_root()
    command = [str(shop.weft), "syscalls", "-o", "idle.weft", "--", "cat"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, cwd=shop.folder, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as other:
        require(other.stderr and other.stderr.readline().startswith("weft: tracing"), "weft did not start")
        cost = untraced(shop, load)
        other.communicate()
    return cost


def _lines_of_call(shop: Workshop, load: Load) -> int:
    """perf gives a second line to a call that it could not print at once."""
    text = (shop.folder / "calls.txt").read_text(errors="replace")
    return len(re.findall(rf"(?<!continued\]: )\b{load.work}\(", text))


def strace(shop: Workshop, load: Load) -> float:
    need("strace")
    cost = shop.measure(["strace", "-o", "calls.txt", *_target(shop, load)])[0]
    _require_all(_lines_of_call(shop, load), load)
    return cost


def perf_trace(shop: Workshop, load: Load) -> float:
    _need_root()
    need("perf")
    cost = shop.measure(with_tracefs(["perf", "trace", "-m", "64M", "-o", "calls.txt", *_target(shop, load)]))[0]
    _require_all(_lines_of_call(shop, load), load)
    return cost


def bpftrace(script: str) -> Tracer:
    def run(shop: Workshop, load: Load) -> float:
        _need_root()
        need("bpftrace")
        command = ["bpftrace", "-f", "json", "-e", script, "-c", " ".join(_target(shop, load))]
        cost, output = shop.measure(with_tracefs(command))
        maps = [json.loads(line)["data"] for line in output.splitlines() if '"@calls"' in line]
        _require_all(sum(found["@calls"].get(str(_NUMBERS[load.work]), 0) for found in maps), load)
        return cost

    return run

"""Samples a program at 1 kHz with whole stacks, checks that the report shows it, and gives one figure."""

import os
import select
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass

from target import HERE, Load, Workshop, need, require
from tracers import Tracer

_FILE = "profile.data"
_PYTHON = "/usr/bin/python3.11"
_WORKLOAD = HERE.parent / "tests" / "programs" / "profile" / "workload.py"


@dataclass(frozen=True)
class Profiler:
    record: list[str]  # before the command
    report: list[str]


@dataclass(frozen=True)
class Program:
    command: list[str]
    hot_function: str


Choice = Callable[[Workshop], Profiler]


def weft(shop: Workshop) -> Profiler:
    record = [str(shop.weft), "profile", "--event", "cpu-clock", "--frequency", "1000", "-o", _FILE, "--"]
    return Profiler(record, [str(shop.weft), "report", _FILE])


def perf(_shop: Workshop) -> Profiler:
    need("perf")
    record = ["perf", "record", "-q", "-N", "-e", "cpu-clock", "-F", "1000", "--call-graph", "dwarf", "-o", _FILE, "--"]
    return Profiler(record, ["perf", "report", "--stdio", "-i", _FILE])


def perf_without_inlining(shop: Workshop) -> Profiler:
    """With inlined functions, which weft shows, its report of a large program takes minutes."""
    usual = perf(shop)
    return Profiler(usual.record, [*usual.report, "--no-inline"])


def _interrupted(shop: Workshop, load: Load) -> list[str]:
    return load.command(shop.build("interrupted", source="interrupted.c"))


def alone(shop: Workshop, load: Load) -> float:
    return shop.measure(_interrupted(shop, load))[0]


def slowdown(choose: Choice) -> Tracer:
    def run(shop: Workshop, load: Load) -> float:
        profiler = choose(shop)
        cost = shop.measure([*profiler.record, *_interrupted(shop, load)])[0]
        require("share_lost" in shop.output_of(profiler.report), "its report lacks the loop")
        return cost

    return run


def python(_shop: Workshop, load: Load) -> Program:
    """A load's calls are milliseconds here."""
    need(_PYTHON)
    return Program([_PYTHON, str(_WORKLOAD), str(load.calls / 1000)], "_PyEval_EvalFrameDefault")


def _record(shop: Workshop, profiler: Profiler, program: Program) -> float:
    """Gives the time at which the program ended."""
    with shop.start([*profiler.record, "sh", "-c", 'echo $$; exec "$@" >/dev/null', "sh", *program.command], subprocess.DEVNULL) as recorder:
        process = os.pidfd_open(int(recorder.read_line()))
        select.select([process], [], [])
        ended = time.monotonic()
        os.close(process)
        recorder.finish()
    return ended


def wait_for_report(choose: Choice, prepare: Callable[[Workshop, Load], Program] = python) -> Tracer:
    def run(shop: Workshop, load: Load) -> float:
        profiler, program = choose(shop), prepare(shop, load)
        ended = _record(shop, profiler, program)
        require(program.hot_function in shop.output_of(profiler.report), f"its report lacks {program.hot_function}")
        return (time.monotonic() - ended) * 1000

    return run


def file_size(choose: Choice) -> Tracer:
    def run(shop: Workshop, load: Load) -> float:
        _record(shop, choose(shop), python(shop, load))
        return (shop.folder / _FILE).stat().st_size / 1024

    return run

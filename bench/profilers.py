"""Samples a program at 1 kHz with whole stacks, checks that the report shows it, and gives one figure."""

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


Choice = Callable[[Workshop], Profiler]


def weft(shop: Workshop) -> Profiler:
    record = [str(shop.weft), "profile", "--event", "cpu-clock", "--frequency", "1000", "-o", _FILE, "--"]
    return Profiler(record, [str(shop.weft), "report", _FILE])


def perf(_shop: Workshop) -> Profiler:
    need("perf")
    record = ["perf", "record", "-q", "-N", "-e", "cpu-clock", "-F", "1000", "--call-graph", "dwarf", "-o", _FILE, "--"]
    return Profiler(record, ["perf", "report", "--stdio", "-i", _FILE])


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


def _record_python(shop: Workshop, profiler: Profiler, load: Load) -> float:
    """A load's calls are milliseconds here. Gives the time at which the script ended."""
    need(_PYTHON)
    return float(shop.output_of([*profiler.record, _PYTHON, str(_WORKLOAD), str(load.calls / 1000)]))


def wait_for_report(choose: Choice) -> Tracer:
    def run(shop: Workshop, load: Load) -> float:
        profiler = choose(shop)
        ended = _record_python(shop, profiler, load)
        require("_PyEval_EvalFrameDefault" in shop.output_of(profiler.report), "its report lacks the interpreter")
        return (time.monotonic() - ended) * 1000

    return run


def file_size(choose: Choice) -> Tracer:
    def run(shop: Workshop, load: Load) -> float:
        _record_python(shop, choose(shop), load)
        return (shop.folder / _FILE).stat().st_size / 1024

    return run

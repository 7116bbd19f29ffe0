"""Samples a loop at 1 kHz, checks that the profile shows it, and gives one figure of that run."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from target import Load, Workshop, need, require
from tracers import Tracer

_FILE = "profile.data"


@dataclass(frozen=True)
class Profiled:
    ns_per_call: float
    report_ms: float  # from the start to the printed report, less the loop's own time
    file_kb: float


Profiler = Callable[[Workshop, Load], Profiled]


def _run(shop: Workshop, load: Load, record: list[str], report: list[str]) -> Profiled:
    command = [*record, "-o", _FILE, "--", *load.command(shop.build())]
    (shop.folder / _FILE).unlink(missing_ok=True)
    start = time.monotonic()
    cost = shop.measure(command)[0]
    text = shop.output_of([*report, _FILE])
    seconds = time.monotonic() - start
    require("fill_order" in text and "clone" in text, "its report lacks the loop or the outermost frame")
    return Profiled(cost, seconds * 1e3 - cost * load.calls / 1e6, (shop.folder / _FILE).stat().st_size / 1024)


def weft(shop: Workshop, load: Load) -> Profiled:
    record = [str(shop.weft), "profile", "--event", "cpu-clock", "--frequency", "1000"]
    return _run(shop, load, record, [str(shop.weft), "report"])


def perf(shop: Workshop, load: Load) -> Profiled:
    need("perf")
    record = ["perf", "record", "-q", "-N", "-e", "cpu-clock", "-F", "1000", "--call-graph", "dwarf"]
    return _run(shop, load, record, ["perf", "report", "--stdio", "-i"])


def figure(profiler: Profiler, name: str) -> Tracer:
    return lambda shop, load: float(getattr(profiler(shop, load), name))

"""Reads a large trace file with one command, checks its memory, and gives the ns for each event."""

import json
import os
import subprocess
import time
from collections.abc import Sequence

from target import Load, Workshop, require
from tracers import Tracer

_PROBE = "fill_order:return { collect $duration, i@entry }"
_MOST_MIB = 256


def _trace_of(shop: Workshop, load: Load) -> str:
    name = f"{load.hits}.weft"
    if not (shop.folder / name).exists():
        record = [str(shop.weft), "trace", "--json", "--on-full", "wait", "-e", _PROBE, "-o", name, "--"]
        shop.measure([*record, *load.command(shop.build())])
        [totals] = map(json.loads, shop.output_of([str(shop.weft), "report", "--json", "--totals", name]).splitlines())
        require(totals["events"] == load.hits, f"it recorded {totals['events']}, not {load.hits}")
    return name


def reading(arguments: Sequence[str]) -> Tracer:
    def run(shop: Workshop, load: Load) -> float:
        command = [str(shop.weft), *arguments, _trace_of(shop, load)]
        start = time.monotonic_ns()
        with subprocess.Popen(command, cwd=shop.folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as reader:
            _, status, usage = os.wait4(reader.pid, 0)
        elapsed = time.monotonic_ns() - start
        require(status == 0, f"status {os.waitstatus_to_exitcode(status)}")
        require(usage.ru_maxrss < _MOST_MIB * 1024, f"it took {usage.ru_maxrss // 1024} MiB")
        return elapsed / load.hits

    return run

"""Reads a large trace file with one command, checks its memory, and gives the ns for each event."""

import json
import subprocess
import time
from collections.abc import Sequence

from target import Load, Workshop, need, require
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
        # A child of this process would inherit its peak of memory.
        need("time")
        command = ["time", "-f", "%M", "-o", "kib", str(shop.weft), *arguments, _trace_of(shop, load)]
        start = time.monotonic_ns()
        ended = subprocess.run(command, cwd=shop.folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        elapsed = time.monotonic_ns() - start
        require(ended.returncode == 0, f"status {ended.returncode}")
        mib = int((shop.folder / "kib").read_text()) // 1024
        require(mib < _MOST_MIB, f"it took {mib} MiB")
        return elapsed / load.hits

    return run

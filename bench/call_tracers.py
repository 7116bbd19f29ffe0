"""Tracers that time every call."""

import json
import re
import shutil
from collections.abc import Sequence

from target import Load, Workshop, need, require
from tracers import Tracer


def weft_calls(pattern: str, options: Sequence[str] = ()) -> Tracer:
    def run(shop: Workshop, load: Load) -> float:
        command = [str(shop.weft), "calls", "--json", "--only", pattern, *options, "--"]
        cost, output = shop.measure([*command, *load.command(shop.build())])
        lines = [json.loads(line) for line in output.splitlines()]
        require(not any(line["lost"] for line in lines if line["type"] == "probe"), "it lost events")
        seen = sum(line["calls"] for line in lines if line["type"] == "calls")
        require(seen == load.hits, f"it counted {seen}, not {load.hits}")
        return cost

    return run


def uftrace(shop: Workshop, load: Load) -> float:
    """It patches the running program, as weft does."""
    need("uftrace")
    shutil.rmtree(shop.folder / "uftrace.data", ignore_errors=True)
    command = ["uftrace", "record", "--no-libcall", "--no-event", "--patch", "fill_order"]
    cost, _ = shop.measure([*command, *load.command(shop.build())])
    found = re.search(r"(\d+) +fill_order$", shop.output_of(["uftrace", "report"]), re.MULTILINE)
    require(found and int(found[1]) == load.hits, f"it did not count {load.hits} calls")
    return cost

"""What a fork, a new thread or a signal costs a program with large libraries."""

import json
from collections.abc import Sequence

from target import Load, Workshop, require
from tracers import Tracer

_LIBRARIES = ["-Wl,--no-as-needed", "-l:libcrypto.so.3", "-l:libstdc++.so.6", "-l:libsqlite3.so.0"]


def _command(shop: Workshop, load: Load) -> list[str]:
    return [shop.build("forks", *_LIBRARIES, source="forks.c"), load.work, str(load.calls)]


def untraced(shop: Workshop, load: Load) -> float:
    return float(shop.output_of(_command(shop, load)))


def weft(options: Sequence[str]) -> Tracer:
    def run(shop: Workshop, load: Load) -> float:
        tracing = [str(shop.weft), "trace", "--json", *options, "-e", "probed { count by $stack }", "--"]
        cost, *lines = map(json.loads, shop.output_of([*tracing, *_command(shop, load)]).splitlines())
        seen = sum(row["value"] for line in lines if line["type"] == "aggregate" for row in line["rows"])
        expected = load.calls if "--follow" in options or load.work != "fork" else 0
        require(seen == expected, f"it counted {seen}, not {expected}")
        return float(cost)

    return run

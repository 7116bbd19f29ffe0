"""Runs the target once under one tracer, checks what that tracer saw, and gives the ns per call."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Sequence
from typing import Any

from target import HERE, Load, Skipped, Workshop, last_line, need, require

Tracer = Callable[[Workshop, Load], float]

_TRACEFS = "/sys/kernel/tracing"


def untraced(shop: Workshop, load: Load) -> float:
    return shop.measure(load.command(shop.build()))[0]


def error_record(shop: Workshop, load: Load) -> float:
    program = shop.build("error_record", f"-I{HERE.parent / 'include'}", source="error_record.c")
    return shop.measure(load.command(program))[0]


def with_tracepoint(shop: Workshop) -> str:
    return shop.build("hot-tracepoint", "-DWITH_TRACEPOINT", f"-I{HERE.parent / 'include'}")


def tracepoint_off(shop: Workshop, load: Load) -> float:
    return shop.measure(load.command(with_tracepoint(shop)))[0]


def _hits_in(value: Any) -> int:
    """Of a count, of quantiles, or of a histogram's list of buckets."""
    if isinstance(value, dict):
        return int(value["count"])
    return sum(bucket["count"] for bucket in value) if isinstance(value, list) else int(value)


def weft(
    probes: Sequence[str],
    options: Sequence[str] = (),
    filtered: bool = False,
    build: Callable[[Workshop], str] = Workshop.build,
) -> Tracer:
    """With `filtered`, the probes' condition holds only for each thread's last call."""

    def run(shop: Workshop, load: Load) -> float:
        (shop.folder / "probes").write_text("\n".join(probes) + "\n")
        command = [str(shop.weft), "trace", "--json", "-f", "probes", *options, "--"]
        cost, output = shop.measure([*command, *load.command(build(shop))])
        lines = [json.loads(line) for line in output.splitlines()]
        totals = [line for line in lines if line["type"] == "probe"]
        rows = [row for line in lines if line["type"] == "aggregate" for row in line["rows"]]

        require(len(totals) == len(probes), f"{len(totals)} of {len(probes)} probes reported")
        for kind in ("lost", "faults"):
            require(not any(probe[kind] for probe in totals), f"{kind}: {sum(probe[kind] for probe in totals)}")
        seen = sum(probe["events"] + probe.get("overwritten", 0) for probe in totals)
        seen += sum(_hits_in(row["value"]) for row in rows)
        expected = load.threads if filtered else load.hits
        require(seen == expected, f"it counted {seen}, not {expected}")
        return cost

    return run


def weighing_file(name: str, tracer: Tracer) -> Tracer:
    def run(shop: Workshop, load: Load) -> float:
        cost = tracer(shop, load)
        shop.side_figures["sustained-bytes"] = (shop.folder / name).stat().st_size / load.hits
        return cost

    return run


def weft_locks(shop: Workshop, load: Load) -> float:
    cost, output = shop.measure([str(shop.weft), "locks", "--json", "--", *load.command(shop.build())])
    lines = [json.loads(line) for line in output.splitlines()]
    seen = sum(line["count"] for line in lines if line["type"] == "lock" and line["site"] == f"take_{load.work}")
    require(seen == load.hits, f"it counted {seen}, not {load.hits}")
    return cost


def as_root(tracer: Tracer) -> Tracer:
    def run(shop: Workshop, load: Load) -> float:
        if os.geteuid() != 0:
            raise Skipped("it needs root")
        return tracer(shop, load)

    return run


def _in_namespaces(*kinds: str) -> list[str]:
    need("unshare")
    unshare = ["unshare", *kinds, *([] if os.geteuid() == 0 else ["--map-root-user"])]
    trial = subprocess.run([*unshare, "true"], capture_output=True, text=True)
    if trial.returncode != 0:
        raise Skipped(f"it needs namespaces of its own: {last_line(trial.stderr)}")
    return unshare


def with_tracefs(command: Sequence[str]) -> list[str]:
    """The mount is seen by the command alone."""
    script = f'mountpoint -q {_TRACEFS} || mount -t tracefs none {_TRACEFS}; exec "$@"'
    return [*_in_namespaces("--mount"), "sh", "-c", script, "sh", *command]


def lttng(shop: Workshop, load: Load) -> float:
    need("lttng", "lttng-sessiond")
    program = shop.build("hot-lttng", "-DWITH_LTTNG", "-llttng-ust")
    unshare = _in_namespaces("--mount", "--net", "--pid", "--kill-child")
    trace = shop.folder / "lttng-trace"
    shutil.rmtree(trace, ignore_errors=True)
    cost, output = shop.measure([*unshare, str(HERE / "under-lttng"), *load.command(program)])
    require(re.search(r"Discarded events: 0$", output, re.MULTILINE), "it discarded events")
    size = sum(path.stat().st_size for path in trace.rglob("ring_*"))
    require(size >= 16 * load.hits, "its trace is too small to hold two values for each hit")
    return cost


def bpftrace(aggregation: str, before: str = "", others: Sequence[tuple[str, str]] = ()) -> Tracer:
    """`before` runs first in the same probe. `others` are further probes, as in ("uretprobe:fill_order", "...")."""

    def run(shop: Workshop, load: Load) -> float:
        if os.geteuid() != 0:
            raise Skipped("it needs root")
        need("bpftrace")
        program = shop.build()
        probes = [("uprobe:fill_order", f"{before} @ = {aggregation}"), *others]
        script = " ".join(f"{where.replace(':', f':{program}:')} /pid == cpid/ {{ {what} }}" for where, what in probes)
        command = ["bpftrace", "-f", "json", "-e", script, "-c", " ".join(load.command(program))]
        cost, output = shop.measure(with_tracefs(command))
        lines = [json.loads(line) for line in output.splitlines() if line]
        seen = sum(_hits_in(line["data"].get("@", 0)) for line in lines if line["type"] in ("map", "hist"))
        require(seen == load.hits, f"it counted {seen}, not {load.hits}")
        return cost

    return run

"""What it takes to attach to a running program: time, pauses and memory."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from target import Child, Load, Skipped, Workshop, need, require
from tracers import Tracer

_PYTHON = "/usr/bin/python3.11"
_GROWS_LISTS = "print(flush=True)\nwhile True: [number for number in range(40)]"
_LINE, _VARIABLE = "listobject.c:70", "newsize"
_UNIT_FUNCTIONS = 1000
_RECORD_BYTES = 32
# As crowd.c, with a timer in place of the loop.
_NODE_WATCHES_THE_CLOCK = """
let before = process.hrtime.bigint(), longest = 0n;
setInterval(() => {
  const now = process.hrtime.bigint();
  if (now - before > longest) longest = now - before;
  before = now;
}, 1);
process.stdin.on("data", () => setTimeout(() => { console.log(String(longest)); longest = 0n; }, 2));
setTimeout(() => console.log("ready"), 100);
"""


def ms_until(child: Child, mark: str) -> float:
    child.skip_to(mark)
    return (time.monotonic() - child.started) * 1000


def status_field(pid: int, field: str) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().partition(f"\n{field}:")[2].split()[0])


def _python(shop: Workshop) -> Child:
    need(_PYTHON)
    if not Path("/usr/share/doc/python3.11-dbg").exists():
        raise Skipped("python3.11-dbg is not installed")
    python = shop.start([_PYTHON, "-c", _GROWS_LISTS])
    python.read_line()
    return python


def weft_first_event(shop: Workshop, _load: Load) -> float:
    with _python(shop) as python:
        probe = f"{_LINE} {{ collect {_VARIABLE} }}"
        with shop.start([str(shop.weft), "trace", "-p", str(python.pid), "-e", probe]) as weft:
            elapsed = ms_until(weft, f"{_VARIABLE} = ")
            # At the full rate of events, with the printer's queues full.
            weft.discard_output_for(1.0)
            keeper = status_field(python.pid, "TracerPid")
            shop.side_figures["attach-memory"] = (status_field(weft.pid, "VmHWM") + status_field(keeper, "VmHWM")) / 1024
            return elapsed


def gdb_first_event(shop: Workshop, _load: Load) -> float:
    need("gdb")
    with _python(shop) as python:
        script = ["-ex", f"tbreak {_LINE}", "-ex", "continue", "-ex", f"print {_VARIABLE}"]
        with shop.start(["gdb", "-nx", "-batch", "-p", str(python.pid), *script]) as gdb:
            return ms_until(gdb, "$1 = ")


def _crowd(shop: Workshop, load: Load) -> list[str]:
    return [shop.build("crowd", source="crowd.c"), str(load.threads), str(load.calls)]


def _pause_ms(target: Child) -> float:
    return int(target.ask()) / 1e6


def pause_untraced(shop: Workshop, load: Load) -> float:
    with shop.start(_crowd(shop, load)) as target:
        target.read_line()
        _pause_ms(target)
        time.sleep(0.03)
        return _pause_ms(target)


def pauses(row: str) -> Tracer:
    """At the attach. The rows `row`-add and `row`-detach get the others."""

    def run(shop: Workshop, load: Load) -> float:
        with shop.start(_crowd(shop, load)) as target:
            target.read_line()
            _pause_ms(target)
            with shop.start([str(shop.weft), "trace", "--json", "-p", str(target.pid), "-e", "tick { count }"]) as weft:
                weft.skip_to("weft: tracing")
                at_attach = _pause_ms(target)
                shop.output_of([str(shop.weft), "ctl", str(target.pid), "add", "tock { count }"])
                shop.side_figures[f"{row}-add"] = _pause_ms(target)
                weft.send_signal(signal.SIGINT)
                tables = [json.loads(line) for line in weft.finish().splitlines() if '"aggregate"' in line]
                shop.side_figures[f"{row}-detach"] = _pause_ms(target)
        require(len(tables) == 2 and all(table["rows"][0]["value"] for table in tables), "a probe counted nothing")
        return at_attach

    return run


def pauses_of_node(shop: Workshop, _load: Load) -> float:
    """Under `weft calls`, at the attach. The other rows get the detach, and weft's own figure for the whole."""
    need("node")
    with shop.start(["node", "-e", _NODE_WATCHES_THE_CLOCK]) as node:
        node.read_line()
        _pause_ms(node)
        with shop.start([str(shop.weft), "calls", "--json", "-o", os.devnull, "-p", str(node.pid)]) as weft:
            weft.skip_to("weft: tracing")
            at_attach = _pause_ms(node)
            time.sleep(1)
            _pause_ms(node)  # the probes make its garbage collections longer, which is no pause of weft's
            weft.send_signal(signal.SIGINT)
            totals = next(json.loads(line) for line in weft.finish().splitlines() if "longest_pause_ns" in line)
            shop.side_figures["pause-node-said"] = totals["longest_pause_ns"] / 1e6
            shop.side_figures["pause-node-detach"] = _pause_ms(node)
    return at_attach


def _shared_kib(shop: Workshop, load: Load) -> float:
    command = [str(shop.weft), "trace", "--json", "-o", os.devnull, "-e", "work { collect id, number }", "--"]
    with shop.start([*command, *_crowd(shop, load)], stderr=subprocess.DEVNULL) as weft:
        pid = int(weft.read_line())
        time.sleep(0.3)  # for weft to read every ring, and to touch the start of the pool
        descriptors = Path(f"/proc/{status_field(pid, 'TracerPid')}/fd").iterdir()
        shared = next(path for path in descriptors if "memfd:weft" in os.readlink(path))
        kib = shared.stat().st_blocks / 2
        [totals] = map(json.loads, weft.finish().splitlines())
    require(totals["events"] == (load.threads - 2) * load.calls, f"it recorded {totals['events']}")
    return kib


def memory_of_threads(shop: Workshop, load: Load) -> float:
    """The KiB of the shared file that each further thread takes, beyond those that hold its records."""
    few = Load(load.calls, threads=load.threads // 10)
    added = _shared_kib(shop, load) - _shared_kib(shop, few)
    return added / (load.threads - few.threads) - load.calls * _RECORD_BYTES / 1024


def _address_space_kib(shop: Workshop, load: Load, tracer: Sequence[str]) -> int:
    with shop.start([*tracer, *_crowd(shop, load)], stderr=subprocess.DEVNULL) as target:
        peak = status_field(int(target.read_line()), "VmPeak")
        target.finish()
    return peak


def _added_kib(shop: Workshop, load: Load, probe: str) -> int:
    tracer = [str(shop.weft), "trace", "--json", "-o", os.devnull, "-e", probe, "--"]
    return _address_space_kib(shop, load, tracer) - _address_space_kib(shop, load, [])


def memory_added(shop: Workshop, load: Load) -> float:
    return _added_kib(shop, load, "work { collect id, number; count by number }") / 1024


def memory_of_idle_threads(shop: Workshop, load: Load) -> float:
    return _added_kib(shop, load, "work { count }") / load.threads


def _program_of(shop: Workshop, functions: int) -> str:
    """Copies of one compiled unit under other names, since compiling each would take minutes."""
    name = f"functions-{functions}"
    if not (shop.folder / name).exists():
        unit = (shop.folder / shop.build("unit.s", "-S", source="unit.c")).read_text()
        sources = [shop.folder / f"unit{number:04}.s" for number in range(functions // _UNIT_FUNCTIONS)]
        for source in sources:
            source.write_text(unit.replace("unitNNNN", source.stem))
        shop.build(name, "-DMAIN", *(source.name for source in sources), source="unit.c")
    return f"./{name}"


def time_until_ready(arguments: Sequence[str]) -> Tracer:
    """A load's calls are functions here."""

    def run(shop: Workshop, load: Load) -> float:
        with shop.start([_program_of(shop, load.calls)]) as target:
            target.read_line()
            with shop.start([str(shop.weft), *arguments, "--json", "-p", str(target.pid)]) as weft:
                elapsed = ms_until(weft, "weft: tracing")
                target.ask()
                weft.send_signal(signal.SIGINT)
                lines = [json.loads(line) for line in weft.finish().splitlines() if line.startswith("{")]
        seen = sum(line["calls"] for line in lines if line["type"] == "function")
        seen += sum(row["value"] for line in lines if line["type"] == "aggregate" for row in line["rows"])
        require(seen == load.calls, f"it counted {seen}, not {load.calls}")
        return elapsed

    return run

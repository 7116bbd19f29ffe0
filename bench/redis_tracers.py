"""Times each command of a loaded redis-server, and gives the ns that this adds by the server's own clock.

Redis times the function of each command, so whatever probes add to that function shows there, cold caches and all.
"""

import json
import re
import shutil
import signal
import socket
import statistics
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from target import Load, Workshop, need, require
from tracers import Tracer, with_tracefs

_COMMANDS = ("set", "get", "incr", "lpush", "lpop")
# A copy, since a uprobe is on the file and must reach no other server.
_SERVER = "./redis-server"
_BPFTRACE_READY = "__BPFTRACE_NOTIFY_PROBES_ATTACHED"

# Traces a server while it is entered, and checks that it saw that many commands.
Attachment = Callable[[Workshop, int, int], AbstractContextManager[None]]


@contextmanager
def weft(shop: Workshop, pid: int, commands: int) -> Iterator[None]:
    probes = [part for name in _COMMANDS for part in ("-e", f"{name}Command:return {{ hist $duration }}")]
    with shop.start([str(shop.weft), "trace", "--json", "-p", str(pid), *probes]) as tracer:
        tracer.skip_to("weft: tracing")
        yield
        tracer.send_signal(signal.SIGINT)
        tables = [json.loads(line) for line in tracer.finish().splitlines() if '"aggregate"' in line]
    seen = sum(bucket["count"] for table in tables for row in table["rows"] for bucket in row["value"])
    require(seen == commands, f"it counted {seen}, not {commands}")


@contextmanager
def bpftrace(shop: Workshop, _pid: int, commands: int) -> Iterator[None]:
    need("bpftrace")
    script = ""
    for name in _COMMANDS:
        script += f" uprobe:{_SERVER}:{name}Command {{ @start[tid] = nsecs }}"
        script += f" uretprobe:{_SERVER}:{name}Command {{ @{name} = hist(nsecs - @start[tid]) }}"
    with shop.start(with_tracefs(["env", f"{_BPFTRACE_READY}=1", "bpftrace", "-f", "json", "-e", script])) as tracer:
        tracer.skip_to(_BPFTRACE_READY)
        yield
        tracer.send_signal(signal.SIGINT)
        tables = [json.loads(line)["data"] for line in tracer.finish().splitlines() if '"hist"' in line]
    seen = sum(bucket["count"] for table in tables for buckets in table.values() for bucket in buckets)
    require(seen == commands, f"it counted {seen}, not {commands}")


def _free_port() -> str:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return str(listener.getsockname()[1])


@dataclass(frozen=True)
class _Burst:
    """Nanoseconds a command."""

    in_function: float
    cpu: float


def _burst(shop: Workshop, port: str, load: Load) -> _Burst:
    def totals() -> tuple[float, float]:
        text = shop.output_of(["redis-cli", "-p", port, "info", "cpu", "commandstats"])
        microseconds = re.findall(rf"^cmdstat_(?:{'|'.join(_COMMANDS)}):calls=\d+,usec=(\d+)", text, re.MULTILINE)
        seconds = re.findall(r"^used_cpu_(?:sys|user):([\d.]+)", text, re.MULTILINE)
        return sum(map(int, microseconds)) * 1e3, sum(map(float, seconds)) * 1e9

    before = totals()
    shop.output_of(["redis-benchmark", "-p", port, "-q", "-n", str(load.calls), "-t", ",".join(_COMMANDS)])
    return _Burst(*((late - early) / (load.calls * len(_COMMANDS)) for early, late in zip(before, totals())))


def added_by(attach: Attachment, bursts: int) -> Tracer:
    """The server's speed drifts by more than weft adds, so each traced burst stands between two untraced ones."""

    def run(shop: Workshop, load: Load) -> float:
        need("redis-server", "redis-benchmark", "redis-cli")
        if not (shop.folder / _SERVER).exists():
            shutil.copy(Path(shutil.which("redis-server") or ""), shop.folder / _SERVER)
        port = _free_port()
        with shop.start([_SERVER, "--bind", "127.0.0.1", "--port", port, "--save", ""]) as server:
            server.skip_to("Ready to accept connections")
            untraced, added = [_burst(shop, port, load)], []
            for _ in range(bursts):
                with attach(shop, server.pid, load.calls * len(_COMMANDS)):
                    traced = _burst(shop, port, load)
                untraced.append(_burst(shop, port, load))
                added.append(traced.in_function - statistics.mean(burst.in_function for burst in untraced[-2:]))
        shop.side_figures["redis-cpu"] = statistics.median(burst.cpu for burst in untraced)
        return statistics.median(added)

    return run

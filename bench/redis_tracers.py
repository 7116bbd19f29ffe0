"""Times each command of a loaded redis-server, and gives the ns that the server's own clock finds in one.

Redis times the function of each command, so whatever probes add to that function shows there, cold caches and all.
"""

import json
import shutil
import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

from target import Load, Workshop, need, require
from tracers import Tracer, with_tracefs

_COMMANDS = ("set", "get", "incr", "lpush", "lpop")
# A copy, since a uprobe is on the file and must reach no other server.
_SERVER = "./redis-server"
_BPFTRACE_READY = "__BPFTRACE_NOTIFY_PROBES_ATTACHED"

# Traces a server while it is entered, and checks that it saw that many commands.
Attachment = Callable[[Workshop, int, int], AbstractContextManager[None]]


def nothing(_shop: Workshop, _pid: int, _commands: int) -> AbstractContextManager[None]:
    return nullcontext()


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


def _info(shop: Workshop, port: str) -> dict[str, str]:
    lines = shop.output_of(["redis-cli", "-p", port, "info", "cpu", "commandstats"]).splitlines()
    return {name: value for name, _, value in (line.partition(":") for line in lines)}


def _cpu_seconds(info: dict[str, str]) -> float:
    return float(info["used_cpu_sys"]) + float(info["used_cpu_user"])


def under(attach: Attachment) -> Tracer:
    """A load's calls are those of each command."""

    def run(shop: Workshop, load: Load) -> float:
        need("redis-server", "redis-benchmark", "redis-cli")
        if not (shop.folder / _SERVER).exists():
            shutil.copy(Path(shutil.which("redis-server") or ""), shop.folder / _SERVER)
        port, commands = _free_port(), load.calls * len(_COMMANDS)
        with shop.start([_SERVER, "--bind", "127.0.0.1", "--port", port, "--save", ""]) as server:
            server.skip_to("Ready to accept connections")
            with attach(shop, server.pid, commands):
                before = _info(shop, port)
                shop.output_of(["redis-benchmark", "-p", port, "-q", "-n", str(load.calls), "-t", ",".join(_COMMANDS)])
                after = _info(shop, port)
        shop.side_figures["redis-cpu"] = (_cpu_seconds(after) - _cpu_seconds(before)) * 1e9 / commands
        statistics = [dict(field.split("=") for field in after[f"cmdstat_{name}"].split(",")) for name in _COMMANDS]
        return sum(int(command["usec"]) for command in statistics) * 1000 / commands

    return run

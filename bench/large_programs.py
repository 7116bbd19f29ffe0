"""What it takes to start on the largest programs: CPU time, waiting and memory."""

import functools
import json
import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from attaching import ms_until, status_field
from profilers import Program
from target import HERE, Load, Workshop, last_line, need, require
from tracers import Tracer

CHROMIUM = "/usr/lib/chromium/chromium"
_DEBUG_BUILD = HERE.parent / "build-debug"
_SOURCE, _STATEMENT, _VARIABLE = HERE.parent / "src" / "cli" / "command_line.cpp", "weft.parse(flags);", "first"
_FUNCTION = "weft::cli::run_command_line"
# Weft needs these itself, so they are there. The target loads copies.
_LIBRARIES = ["libz.so.1", "libzstd.so.1", "libdw.so.1", "libelf.so.1", "libjansson.so.4", "libbpf.so.1"]
_WORKERS = """import os, sys
def work(): os.read(0, 1); os.getppid(); os._exit(0)
print(os.getpid(), *(os.fork() or work() for _ in range(int(sys.argv[1]) - 1)), sep=",", flush=True)
work()"""


class Usage(NamedTuple):
    cpu_ms: float
    megabytes: float  # of the largest process


def _usage_of(shop: Workshop, command: Sequence[str], must_say: str) -> Usage:
    """With that of the processes that it has waited for. A child of this one would inherit its peak of memory."""
    need("time")
    timed = ["time", "-f", "%M", "-o", "kib", *command]
    with subprocess.Popen(timed, cwd=shop.folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as child:
        assert child.stdout
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    require(status == 0 and must_say in output, f"status {status}: {last_line(output)}")
    return Usage((usage.ru_utime + usage.ru_stime) * 1000, int((shop.folder / "kib").read_text()) * 1024 / 1e6)


def checksum_of_chromium(shop: Workshop, _load: Load) -> float:
    need(CHROMIUM)
    return _usage_of(shop, ["sha256sum", CHROMIUM], "").cpu_ms


def cpu_ms(row: str, arguments: Sequence[str], command: Sequence[str], must_say: str) -> Tracer:
    """The row `row`-memory gets the MB of the largest process."""

    def run(shop: Workshop, _load: Load) -> float:
        need(command[0])
        usage = _usage_of(shop, [str(shop.weft), *arguments, "--", *command], must_say)
        shop.side_figures[f"{row}-memory"] = usage.megabytes
        return usage.cpu_ms

    return run


def attach_with_libraries(shop: Workshop, load: Load) -> float:
    """A load's calls are libraries here. Gives the ms for each."""
    copies = [shop.folder / f"libcopy{number}.so" for number in range(load.calls)]
    for number, copy in enumerate(copies):
        if not copy.exists():
            shutil.copy(Path("/usr/lib/x86_64-linux-gnu") / _LIBRARIES[number % len(_LIBRARIES)], copy)
    with shop.start([shop.build("libraries", source="libraries.c"), *map(str, copies)]) as target:
        target.read_line()
        with shop.start([str(shop.weft), "trace", "--json", "-p", str(target.pid), "-e", "getppid { count }"]) as weft:
            elapsed = ms_until(weft, "weft: tracing")
            target.finish()
            [table] = (json.loads(line) for line in weft.finish().splitlines() if '"aggregate"' in line)
    require(table["rows"][0]["value"] == 1, "it did not count the call")
    return elapsed / load.calls


def attach_to_workers(row: str) -> Tracer:
    """A load's calls are the processes of a forking Python server here. `row`-memory gets weft's and its keeper's MB."""

    def run(shop: Workshop, load: Load) -> float:
        with shop.start(["/usr/bin/python3", "-c", _WORKERS, str(load.calls)]) as server:
            pids = server.read_line()
            with shop.start([str(shop.weft), "trace", "--json", "-p", pids, "-e", "libc!getppid { count }"]) as weft:
                elapsed = ms_until(weft, "weft: tracing")
                keeper = status_field(server.pid, "TracerPid")
                shop.side_figures[f"{row}-memory"] = sum(status_field(pid, "VmHWM") for pid in (weft.pid, keeper)) * 1024 / 1e6
                server.finish()
                [table] = (json.loads(line) for line in weft.finish().splitlines() if '"aggregate"' in line)
        require(table["rows"][0]["value"] == load.calls, "it did not count each process's call")
        return elapsed

    return run


@functools.cache
def _weft_with_dwarf() -> str:
    """A C++ program with some hundred megabytes of it. The first build takes minutes."""
    configure = ["cmake", "-S", HERE.parent, "-B", _DEBUG_BUILD, "-GNinja", "-DWEFT_TESTS=OFF", "-DCMAKE_CXX_FLAGS=-g"]
    for command in (configure, ["cmake", "--build", _DEBUG_BUILD, "--target", "weft"]):
        subprocess.run([str(word) for word in command], check=True, capture_output=True)
    return str(_DEBUG_BUILD / "weft")


def _line() -> str:
    return f"{_SOURCE.name}:{_SOURCE.read_text().partition(_STATEMENT)[0].count(chr(10)) + 1}"


def first_event(row: str, at_line: bool) -> Tracer:
    """The row `row`-memory gets the MB."""

    def run(shop: Workshop, _load: Load) -> float:
        probe = f"{_line()} {{ collect {_VARIABLE} }}" if at_line else f"{_FUNCTION} {{ collect words }}"
        command = [str(shop.weft), "trace", "-e", probe, "--", _weft_with_dwarf(), "--version"]
        shop.side_figures[f"{row}-memory"] = _usage_of(shop, command, " 1 event, ").megabytes
        with shop.start(command) as weft:
            return ms_until(weft, " = ")

    return run


def gdb_first_event(shop: Workshop, _load: Load) -> float:
    need("gdb")
    script = ["-ex", f"tbreak {_line()}", "-ex", "run", "-ex", f"print {_VARIABLE}"]
    with shop.start(["gdb", "-nx", "-batch", *script, "--args", _weft_with_dwarf(), "--version"]) as gdb:
        return ms_until(gdb, "$1 = ")


def busy_node(_shop: Workshop, load: Load) -> Program:
    """A load's calls are milliseconds here."""
    need("node")
    script = f"for (const end = Date.now() + {load.calls}; Date.now() < end; ) JSON.parse(JSON.stringify(process.versions))"
    return Program(["node", "-e", script], "JsonParser")


def busy_weft(_shop: Workshop, _load: Load) -> Program:
    return Program([_weft_with_dwarf(), "list", "/usr/bin/python3.11", "*"], "find_functions")

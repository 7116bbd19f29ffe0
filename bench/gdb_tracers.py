"""Runs the target under one GDB script, served by gdbserver or by weft."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from target import Load, Void, Workshop, need, require
from tracers import Tracer


@dataclass(frozen=True)
class Tracepoint:
    """With a condition, it holds only for each thread's last call."""

    actions: str = "collect o->id"
    condition: str = ""
    command: str = "ftrace"


def _first_long_instruction(shop: Workshop, program: str) -> str:
    listing = shop.output_of(["objdump", "--disassemble=fill_order", "--insn-width=15", program])
    found = re.search(r"^ *([0-9a-f]+):\t(?:[0-9a-f]{2} ){5}", listing, re.MULTILINE)
    if found is None:
        raise Void("fill_order has no instruction of five bytes")
    return f"0x{found[1]}"


def _run(shop: Workshop, load: Load, server: Sequence[str], tracepoint: Tracepoint | None) -> float:
    """gdbserver needs its agent linked in, a fixed load address, and an instruction that a jump fits in."""
    need("gdb", "objdump")
    program = shop.build("hot-gdb", "-no-pie", "-Wl,--no-as-needed", "-linproctrace")
    script = [
        "set sysroot /",
        "set circular-trace-buffer on",
        f"target remote | {shlex.join([*server, *load.command(program)])}",
        "break main",
        "break report",
        "continue",
    ]
    if tracepoint:
        condition = tracepoint.condition and f" if {tracepoint.condition}"
        place = f"*{_first_long_instruction(shop, program)}{condition}"
        script += [f"{tracepoint.command} {place}", "actions", tracepoint.actions, "end"]
        script += ["tstart", "continue", "tstop", "tstatus"]
    else:
        script += ["continue"]
    (shop.folder / "script.gdb").write_text("\n".join([*script, "continue", ""]))
    cost, output = shop.measure(["gdb", "-nx", "-batch", "-x", "script.gdb", program])
    if tracepoint:
        found = re.search(r"(?:Collected|\(of) (\d+) (?:trace frames|created)", output)
        frames, expected = int(found[1]) if found else 0, load.threads if tracepoint.condition else load.hits
        require(frames == expected, f"it made {frames} frames, not {expected}")
    return cost


def gdbserver(tracepoint: Tracepoint | None) -> Tracer:
    def run(shop: Workshop, load: Load) -> float:
        need("gdbserver")
        return _run(shop, load, ["gdbserver", "-"], tracepoint)

    return run


def weft_gdbserver(tracepoint: Tracepoint | None, options: Sequence[str] = ()) -> Tracer:
    return lambda shop, load: _run(shop, load, [str(shop.weft), "gdbserver", *options, "-", "--"], tracepoint)

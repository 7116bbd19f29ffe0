"""Trace files that the tests of reports and exports share. Each is recorded once."""

import functools
import json
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from .processes import Word
from .programs import program
from .tracing import weft

REQUESTS = program("viewing/requests.c", compiler="clang")
FLOOD = program("viewing/flood.c")
DEPOT = program("viewing/depot.c")
HOSTILE = "</script><b>"
SLEEPS, SPINS, WAITS_FOR_LOCK, IS_PREEMPTED = range(1, 5)

_FOLDER = tempfile.TemporaryDirectory(prefix="weft-recordings-")


@dataclass(frozen=True)
class Recorded:
    path: Path
    stdout: str

    def report(self, *options: Word) -> list[dict[str, Any]]:
        result = weft("report", "--json", self.path, *options)
        assert result.status == 0, result.stderr
        return [json.loads(line) for line in result.stdout.splitlines()]

    def export(self, form: str, *options: Word) -> Path:
        output = self.path.with_suffix(f".{form}")
        result = weft("export", self.path, "--format", form, "-o", output, *options)
        assert result.status == 0, result.stderr
        return output


@functools.cache
def recorded(subcommand: str, *arguments: Word, clock_step: int = 0) -> Recorded:
    """With a step, probes see a time-stamp counter that moves by that many ticks at once."""
    path = Path(tempfile.mkdtemp(dir=_FOLDER.name)) / "a trace.weft"
    result = weft(subcommand, "-o", path, *arguments, env={"WEFT_TEST_CLOCK_STEP": str(clock_step)} if clock_step else None)
    assert result.status == 0, result.stderr
    return Recorded(path, result.stdout)


def requests() -> Recorded:
    if os.geteuid() != 0:
        pytest.skip("wake-ups and system calls need root")
    timed = [f"{name}:return {{ collect $duration }}" for name in ("nap", "compute")]
    probes = ["serve:return { collect $duration, $retval }", *timed, f'"{HOSTILE}" {{ collect $arg0, $stack }}']
    return recorded("trace", "-k", "sched,syscalls", *(word for probe in probes for word in ("-e", probe)), "--", REQUESTS)

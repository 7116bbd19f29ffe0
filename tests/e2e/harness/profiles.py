"""Runs `weft profile` and `weft stat`, and reads their results and those of gprof."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

from .processes import Command, Finished, Process, Word, run
from .programs import need
from .tracing import WEFT, Line, Trace, weft


class Profile(Trace):
    @classmethod
    def of(cls, ended: Finished) -> "Profile":
        """The target's own lines do not start with a brace."""
        lines = [json.loads(line) for line in ended.stdout.splitlines() if line.startswith("{")]
        return cls(ended.status, ended.stdout, ended.stderr, lines)

    @property
    def totals(self) -> Line:
        (totals,) = self.of_type("samples")
        return totals

    def hotspots(self, column: str = "self", module: str | None = None) -> Counter[str]:
        found: Counter[str] = Counter()
        for line in self.of_type("hotspot"):
            if module in (None, line["module"]):
                found[line["name"]] += line[column]
        return found

    def stacks_through(self, function: str) -> list[Line]:
        found = [line for line in self.of_type("stack") if function in line["frames"]]
        assert found, f"no sample is in {function}: {self.stderr}"
        return found

    def counters(self) -> dict[str, Line]:
        return {line["event"]: line for line in self.of_type("counter")}

    def notices(self) -> set[str]:
        lines = [json.loads(line) for line in self.stderr.splitlines() if line.startswith("{")]
        return {line["name"] for line in lines if "name" in line}


def record(subcommand: str, *arguments: Word, **options: Any) -> Profile:
    result = Profile.of(weft(subcommand, "--json", *arguments, **options))
    assert result.status == 0, result.stderr
    return result


def start_recording(subcommand: str, target: Process, options: Command = ()) -> Process:
    recording = Process([WEFT, subcommand, "--json", *options, "-p", target.pid])
    recording.stderr.skip_to("weft: tracing")
    return recording


def gprof_seconds(binary: Word, gmon: Path, options: Command = ()) -> dict[str, float]:
    """The column `self seconds` of the flat profile."""
    ended = run([need("gprof"), "-b", "-p", *options, binary, gmon])
    assert ended.status == 0, ended.stderr
    rows = re.findall(r"^ *[\d.]+ +[\d.]+ +([\d.]+) .* (\S+)$", ended.stdout, re.MULTILINE)
    return {name: float(seconds) for seconds, name in rows}


def pprof_top(path: Path, *options: str) -> tuple[Counter[str], Counter[str]]:
    """Flat and cumulative values."""
    ended = run([need("go"), "tool", "pprof", "-top", "-nodefraction=0", *options, path])
    assert ended.status == 0, ended.stderr
    rows = re.findall(r"^ *(\d+) +\S+% +\S+% +(\d+) +\S+% +(\S+)", ended.stdout, re.MULTILINE)
    return Counter({name: int(flat) for flat, _, name in rows}), Counter({name: int(total) for _, total, name in rows})

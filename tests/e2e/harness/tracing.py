"""Runs weft, and reads its JSON Lines."""

import json
import os
import signal
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .processes import TIMEOUT, Command, Finished, Nobody, Process, Word, run
from .programs import ROOT

WEFT = Path(os.environ.get("WEFT", ROOT / "build" / "weft")).resolve()
IS_SANITIZED = b"__asan_init" in WEFT.read_bytes()

Line = dict[str, Any]
Probes = str | Sequence[str]


def weft(*arguments: Word, **options: Any) -> Finished:
    return run([WEFT, *arguments], **options)


def hashable(value: Any) -> Any:
    return tuple(hashable(part) for part in value) if isinstance(value, list) else value


@dataclass(repr=False)
class Trace(Finished):
    """A finished run. A `location` is as typed; it may be left out to mean all probes, or the only one."""

    lines: list[Line]

    def __repr__(self) -> str:
        return f"<status {self.status}, {len(self.lines)} lines, stderr {self.stderr[-1000:]!r}>"

    def of_type(self, kind: str, location: str | None = None) -> list[Line]:
        return [line for line in self.lines if line["type"] == kind and location in (None, line.get("probe"))]

    def events(self, location: str | None = None) -> list[Line]:
        return self.of_type("event", location)

    def values(self, location: str | None = None) -> list[dict[str, Any]]:
        return [event["values"] for event in self.events(location)]

    def column(self, expression: str, location: str | None = None) -> list[Any]:
        return [values[expression] for values in self.values(location)]

    def probe(self, location: str | None = None) -> Line:
        found = self.of_type("probe", location)
        assert len(found) == 1, self.stderr
        return found[0]

    def rows(self, location: str | None = None, action: str | None = None) -> dict[Any, Any]:
        """An aggregation by key. A key of one part is that part; other keys, and stacks, are tuples."""
        tables = [line for line in self.of_type("aggregate", location) if action in (None, line["action"])]
        assert len(tables) <= 1, "several aggregations match"
        rows = [row for table in tables for row in table["rows"]]
        keyed = {
            hashable(row["key"][0] if len(row["key"]) == 1 else row["key"]): row["value"] for row in rows
        }
        assert len(keyed) == len(rows), "rows with equal keys were not merged"
        return keyed

    def count(self, location: str | None = None) -> int:
        assert self.of_type("probe", location), self.stderr
        return sum(self.rows(location, "count").values())

    def hits(self, location: str | None = None) -> int:
        """Of a probe that either collects or counts, whatever became of them."""
        totals = self.probe(location)
        return int(len(self.events(location)) + self.count(location) + totals["lost"] + totals["faults"])

    def methods(self, location: str | None = None) -> set[str]:
        return {site["method"] for probe in self.of_type("probe", location) for site in probe["sites"]}

    def errors(self) -> list[Line]:
        lines = [json.loads(line) for line in self.stderr.splitlines() if line.startswith("{")]
        return [line for line in lines if line["type"] == "error"]

    def notice_fields(self, name: str) -> list[Line]:
        """Of each notice with that name."""
        lines = [json.loads(line) for line in self.stderr.splitlines() if line.startswith("{")]
        return [line["fields"] for line in lines if (line["type"], line["name"]) == ("notice", name)]

    def refusal(self) -> Line:
        """Checks that weft failed with one error, and gives that."""
        assert self.status == 125, self.stderr
        assert len(self.errors()) == 1, self.stderr
        assert "weft: tracing" not in self.stderr
        return self.errors()[0]


class Recording:
    """A running `weft trace --json`, with its results kept apart from the target's output."""

    def __init__(
        self,
        probes: Probes,
        target: Command,
        options: Command = (),
        user: Nobody | None = None,
        subcommand: str = "trace",
        prints: bool = True,
        **spawn: Any,
    ) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="weft-results-", dir=user.folder if user else None)
        self.results = Path(self._folder.name) / "results.jsonl"
        if user:
            os.chown(self._folder.name, user.uid, -1)
            spawn |= user.options
        flags = [
            word for probe in ([probes] if isinstance(probes, str) else probes) for word in ("-e", probe)
        ]
        executable = user.copy(WEFT) if user else WEFT
        printing = ["--print-to", self.results] if prints else []
        self.process = Process([executable, subcommand, "--json", *printing, *options, *flags, *target], **spawn)

    def wait_until_tracing(self) -> "Recording":
        self.process.stderr.skip_to("weft: tracing")
        return self

    def finish(self, timeout: float = TIMEOUT) -> Trace:
        """Waits for weft to end by itself."""
        ended = self.process.finish(timeout)
        with self._folder:
            lines = self.results.read_bytes().splitlines() if self.results.exists() else []
        return Trace(ended.status, ended.stdout, ended.stderr, [json.loads(line.decode()) for line in lines])

    def detach(self) -> Trace:
        self.process.signal(signal.SIGINT)
        result = self.finish()
        assert result.status == 0, result.stderr
        return result


def launch(probes: Probes, command: Command, options: Command = (), **spawn: Any) -> Recording:
    """Starts a command under weft. The recording's process has the command's standard streams."""
    return Recording(probes, ["--", *command], options, **spawn)


def attach(probes: Probes, target: Process | int, options: Command = (), **spawn: Any) -> Recording:
    """Returns once the probes are in place."""
    pid = target if isinstance(target, int) else target.pid
    return Recording(probes, ["-p", pid], options, **spawn).wait_until_tracing()


def trace(
    probes: Probes,
    command: Command,
    options: Command = (),
    stdin: str = "",
    timeout: float = TIMEOUT,
    **spawn: Any,
) -> Trace:
    recording = launch(probes, command, options, **spawn)
    if stdin:
        recording.process.send(stdin)
    return recording.finish(timeout)


def trace_unharmed(
    probes: Probes,
    command: Command,
    options: Command = (),
    status: int = 0,
    user: Nobody | None = None,
    **spawn: Any,
) -> Trace:
    """Traces a command, and checks that its output and status are as without weft."""
    untraced = run(command, **spawn, **(user.options if user else {}))
    assert untraced.status == status, f"it fails without weft: {untraced.stderr}"
    traced = trace(probes, command, options, user=user, **spawn)
    assert traced.status == untraced.status, traced.stderr
    assert traced.stdout == untraced.stdout, traced.stderr
    return traced

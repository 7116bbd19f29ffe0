"""Tests as table rows: a program, its probes, and what each must report.

    @each_case([Case("recursion", program("fib.c"), {"fib": 177, "main:return { collect $retval }": [0]})])
    def test_calls(case: Case, entry: list[str]) -> None:
        case.check(entry)

What a probe must report is written as
    a number or a Tally   its hits; the probe is written without actions
    a dict                the rows of its aggregation, by key
    a list                its events: each a value, a tuple of values, or a dict of them by name
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pytest

from .processes import Command, Finished, Word
from .tracing import Trace, trace_unharmed


@dataclass(frozen=True)
class Tally:
    """A count that differs from run to run, and that the program keeps itself: see testing.h."""

    name: str


def tallies(finished: Finished) -> dict[str, int]:
    return {name: int(count) for name, count in re.findall(r"^tally (\S+) (\d+)$", finished.stderr, re.M)}


@dataclass(frozen=True)
class Case:
    name: str
    program: Word
    expected: dict[str, Any]
    arguments: Command = ()
    options: Command = ()
    status: int = 0
    faults: dict[str, int] = field(default_factory=dict)  # by location; none elsewhere
    needs_traps: bool = False

    def check(self, entry: Command = ()) -> Trace:
        probes = [
            f"{probe} {{ count }}" if isinstance(wanted, (int, Tally)) else probe
            for probe, wanted in self.expected.items()
        ]
        options = [*self.options, *(entry or (["--entry", "any"] if self.needs_traps else []))]
        result = trace_unharmed(probes, [self.program, *self.arguments], options, self.status)
        totals = result.of_type("probe")
        assert [line["id"] for line in totals] == list(range(1, len(probes) + 1)), result.stderr
        for line, wanted in zip(totals, self.expected.values()):
            self._check_probe(result, line["probe"], wanted)
            assert (line["lost"], line["faults"]) == (0, self.faults.get(line["probe"], 0)), line["probe"]
        if entry:
            assert result.methods() == {"trap"}
        elif not self.needs_traps:
            assert "trap" not in result.methods(), [line["sites"] for line in totals]
        return result

    @staticmethod
    def _check_probe(result: Trace, location: str, wanted: Any) -> None:
        if isinstance(wanted, Tally):
            assert result.count(location) == tallies(result)[wanted.name], location
        elif isinstance(wanted, int):
            assert result.count(location) == wanted, location
        elif isinstance(wanted, dict):
            assert result.rows(location) == wanted, location
        else:
            shape = wanted[0] if wanted else {}
            assert [shaped_like(shape, values) for values in result.values(location)] == wanted, location
            assert result.probe(location)["events"] == len(wanted), location


def shaped_like(example: Any, values: dict[str, Any]) -> Any:
    if isinstance(example, dict):
        return values
    collected = tuple(values.values())
    return collected if isinstance(example, tuple) or len(collected) != 1 else collected[0]


def each_case(cases: Sequence[Case]) -> pytest.MarkDecorator:
    return pytest.mark.parametrize("case", cases, ids=[case.name.replace(" ", "_") for case in cases])

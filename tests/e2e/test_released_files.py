"""Files that release 0.1.0 wrote of viewing/depot.c, beside what that release printed of them.

Each keeps every JSON key and value.
"""

import gzip
import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import pytest
from harness import ROOT, weft

RELEASED = ROOT / "tests/released/0.1.0"
TRACES = sorted(RELEASED.glob("*.weft"))


def printed_by_release(file: Path) -> list[Any]:
    return [json.loads(line) for line in gzip.decompress(file.with_suffix(".jsonl.gz").read_bytes()).splitlines()]


def printed_now(*arguments: Any) -> list[Any]:
    ended = weft(*arguments)
    assert ended.status == 0, ended.stderr
    return [json.loads(line) for line in ended.stdout.splitlines()]


def with_keys_of(old: Any, new: Any) -> Any:
    """`new` without the keys that have been added."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: with_keys_of(old[key], new[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [with_keys_of(*pair) for pair in zip(old, new)]
    return new


def by_kind(lines: list[Any]) -> dict[Any, list[Any]]:
    """Stacks had no order."""
    kinds = defaultdict(list)
    for line in sorted(lines, key=lambda it: (it["thread"], it["frames"]) if it["type"] == "stack" else ()):
        kinds[line["type"], "interim" in line].append(line)
    return kinds


def test_every_command_has_a_file() -> None:
    assert {"trace", "calls", "locks", "profile", "stat", "syscalls", "why"} <= {file.stem for file in TRACES}


@pytest.mark.parametrize("file", TRACES, ids=lambda file: file.stem)
def test_json(file: Path) -> None:
    old = printed_by_release(file)
    new = by_kind(printed_now("report", "--json", file))
    for kind, lines in by_kind(old).items():
        assert len(new[kind]) == len(lines)
        for before, now in zip(lines, new[kind]):
            # Events of one thread that had the same time are now a nanosecond apart.
            if "time_ns" in before and now["time_ns"] == before["time_ns"] + 1:
                now["time_ns"] -= 1
            assert with_keys_of(before, now) == before


@pytest.mark.parametrize("folded", sorted(RELEASED.glob("*.folded")), ids=lambda file: file.stem)
def test_folded_stacks(folded: Path) -> None:
    ended = weft("export", folded.with_suffix(".weft"), "--format", "folded", "-o", "-")
    assert sorted(ended.stdout.splitlines()) == sorted(folded.read_text().splitlines())


@pytest.mark.parametrize("file", TRACES, ids=lambda file: file.stem)
def test_every_other_output_opens_it(file: Path, tmp_path: Path) -> None:
    assert weft("report", file).stdout.strip() or file.stem == "kernel-locks"
    for form in ("html", "perfetto"):
        assert weft("export", file, "--format", form, "-o", tmp_path / form).status == 0


def test_error_log() -> None:
    old = printed_by_release(RELEASED / "errors.log")
    assert old and with_keys_of(old, printed_now("explain", "--json", RELEASED / "errors.log")) == old

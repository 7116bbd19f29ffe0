"""`weft diff`."""

import json
from pathlib import Path

import pytest
from harness import program, weft

STUCK = program("stuck.c")
REBUILT = STUCK.built_with("-O1 -no-pie")


def record(path: Path, arguments: list, *command) -> Path:
    ended = weft(*arguments, "-o", path, "--", *command)
    assert ended.status == 0, ended.stderr
    return path


def changes(tmp_path: Path, arguments: list, before: list, after: list) -> list[dict]:
    ended = weft("diff", "--json", record(tmp_path / "a", arguments, *before), record(tmp_path / "b", arguments, *after))
    assert ended.status == 0, ended.stderr
    return [json.loads(line) for line in ended.stdout.splitlines()]


def amounts(found: list[dict], measure: str) -> list[tuple]:
    return [(it["name"], it["before"], it["after"]) for it in found if it["measure"] == measure]


def test_calls_across_builds(tmp_path: Path) -> None:
    found = changes(tmp_path, ["calls"], [STUCK, 100, 1], [REBUILT, 120, 1])
    assert [it for it in amounts(found, "calls") if it[0] in ("parse", "render")] == [("parse", 100, 120)]


def test_aggregations_and_events(tmp_path: Path) -> None:
    probes = ["trace", "-e", "parse { count by $stack; avg rounds; quantiles rounds; max rounds by rounds }", "-e", "parse"]
    found = changes(tmp_path, probes, [STUCK, 100, 7], [REBUILT, 120, 9])
    assert amounts(found, "count") == [("parse", 100, 120), ("", 100, 120)]
    assert amounts(found, "avg") == amounts(found, "p50") == [("", 7, 9)]
    assert [it for it in amounts(found, "max") if it[0]] == [("9", None, 9), ("7", 7, None)]
    assert amounts(found, "events") == [("parse", 100, 120)]
    assert " +20  +20.0%     100    120  parse (stuck.c:" in weft("diff", tmp_path / "a", tmp_path / "b").stdout


def test_a_regression_stands_out_from_noise(tmp_path: Path) -> None:
    found = changes(tmp_path, ["profile"], [STUCK, 100, 2_000_000], [STUCK, 1000, 2_000_000])
    assert (found[0]["name"], found[0]["measure"], found[0]["significant"]) == ("parse", "self_weight", True)
    assert found[0]["place"].startswith("stuck.c:")
    assert not any(it["significant"] for it in found if it["measure"] == "self" and it["before"] + it["after"] < 9)
    assert weft("diff", tmp_path / "a", tmp_path / "a").stdout.endswith("no change\n")


@pytest.mark.parametrize(
    "before, after, error",
    [
        (["calls"], ["profile"], "diff.different_kinds"),
        (["profile", "--wall"], ["profile"], "diff.different_kinds"),
        (["trace", "-e", "parse { count }"], ["trace", "-e", "render { count }"], "diff.nothing_in_common"),
    ],
)
def test_refusals(before: list, after: list, error: str, tmp_path: Path) -> None:
    ended = weft("diff", "--json", record(tmp_path / "a", before, STUCK, 1, 1), record(tmp_path / "b", after, STUCK, 1, 1))
    assert (ended.status, json.loads(ended.stderr)["name"]) == (125, error)


def test_a_damaged_file(tmp_path: Path) -> None:
    whole = record(tmp_path / "a", ["calls"], STUCK, 1, 1)
    (tmp_path / "cut").write_bytes(whole.read_bytes()[:-5])
    assert weft("diff", whole, tmp_path / "cut").status == 125

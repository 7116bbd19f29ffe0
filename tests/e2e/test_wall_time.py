"""`weft profile --wall`."""

import json
from pathlib import Path

import pytest
from harness import Nobody, Recording, program, start_target, weft

STUCK = program("stuck.c")


@pytest.mark.parametrize("flags", ["", "-fno-omit-frame-pointer"])
def test_a_slow_dependency_beside_an_idle_pool(flags: str, nobody: Nobody) -> None:
    target = start_target([nobody.copy(STUCK.built_with(flags)), "serving"], **nobody.options)
    recording = Recording([], ["-p", target.pid], ["--wall"], subcommand="profile", user=nobody).wait_until_tracing()
    tid, lived, computed, waited = (float(word) for word in target.ask("").split())
    result = recording.detach()
    first = result.of_type("wall_time")[0]
    assert (first["function"], first["place"], first["cause"]) == ("call_database", STUCK.line("database"), "sleep")
    assert first["weight"] / 1e9 == pytest.approx(waited, rel=0.2)
    [times] = [row for row in result.of_type("thread_time") if row["tid"] == tid]
    assert times["wall_ns"] / 1e9 == pytest.approx(lived, rel=0.02)
    assert times["running_ns"] / 1e9 == pytest.approx(computed, rel=0.1)
    idle = result.of_type("idle_time")[0]
    assert (idle["function"], idle["cause"], idle["threads"]) == ("idles", "condition work", 20)


def test_waits_that_began_before_and_never_end(tmp_path: Path) -> None:
    target = start_target([STUCK, "deadlock"])
    assert weft("profile", "--wall", "-p", target.pid, "--duration", "600ms", "-o", tmp_path / "wall.weft").status == 0
    lines = [json.loads(line) for line in weft("report", "--json", tmp_path / "wall.weft").stdout.splitlines()]
    first = [line for line in lines if line["type"] == "wall_time"][:3]
    assert {(row["function"], row["cause"]) for row in first} == {(f"takes_{it}", f"lock {it}") for it in ("first", "second", "third")}
    lengths = [line["wall_ns"] for line in lines if line["type"] == "thread_time"]
    assert len(lengths) == 24 and max(lengths) == pytest.approx(min(lengths), rel=0.02)
    assert ";[lock first] " in weft("export", tmp_path / "wall.weft", "--format", "folded", "-o", "-").stdout


def test_a_launched_command_and_its_children() -> None:
    result = Recording([], ["--", "sh", "-c", "sleep 0.5; exit 3"], ["--wall", "--follow"], subcommand="profile").finish()
    assert result.status == 3
    assert {row["cause"] for row in result.of_type("wall_time") + result.of_type("idle_time")} >= {"sleep", "child"}


def test_refusal() -> None:
    assert json.loads(weft("profile", "--json", "--wall", "--event", "cycles", "--", "true").stderr)["name"] == "profile.wall_cannot"

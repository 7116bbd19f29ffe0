"""A hit that triggers counts once, and `weft ctl` can clear a flight recorder's history or reset its totals."""

import os
from pathlib import Path

import pytest
from harness import Recording, Trace, attach, program, start_target, trace
from harness.control import ctl, report, try_ctl

SERVICE = program("flight/service.c")
TRIGGERING = "step { collect n; snapshot }"

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="kernel events need root")
WITH_KERNEL = pytest.param(["-k", "signals"], marks=needs_root)


def marked(result: Trace, name: str, value: str) -> list[int]:
    return [line["values"][value] for line in result.of_type("mark") if line["name"] == name]


@pytest.mark.parametrize("options", [[], ["--flight"], WITH_KERNEL], ids=str)
def test_trigger_is_no_second_event(options: list[str], tmp_path: Path) -> None:
    result = trace(TRIGGERING, [SERVICE, "end", 10], [*options, "--metrics", tmp_path / "a.prom"])
    assert result.column("n") == list(range(1, 11))
    assert (result.probe()["events"], result.probe().get("overwritten", 0)) == (10, 0)
    assert sum(marked(result, "snapshot", "events")) == (10 if "--flight" in options else 0)
    metrics = (tmp_path / "a.prom").read_text().splitlines()
    assert [row.split()[-1] for row in metrics if row.startswith("weft_events_total")] == ["10"]


@pytest.mark.parametrize("options", [[], WITH_KERNEL], ids=str)
def test_trigger_does_not_count_towards_the_limit(options: list[str]) -> None:
    assert trace(TRIGGERING, [SERVICE, "end", 10], [*options, "--limit", 4]).column("n") == [1, 2, 3, 4]


def test_trigger_alone_is_its_hits_event() -> None:
    result = trace("step { snapshot }", [SERVICE, "end", 10], ["--limit", 4])
    assert (len(result.of_type("mark")), result.probe()["events"]) == (4, 4)


def test_each_hit_is_overwritten_or_lost_once() -> None:
    result = trace(TRIGGERING, [SERVICE, "end", 50_000], ["--flight", "--buffer", "16K"])
    totals = result.probe()
    assert (totals["events"], totals["overwritten"]) == (len(result.events()), 50_000 - len(result.events()))
    assert sum(marked(result, "overwritten", "events")) == totals["overwritten"] > 0


def test_clear_forgets_what_is_held(tmp_path: Path) -> None:
    target = start_target([SERVICE])
    recording = attach(["step { collect n }", "step:return { count }"], target, ["--flight"])
    target.ask("s500")
    target.ask("c2")
    assert ctl(target, "clear") == {"type": "cleared"}
    ctl(target, "snapshot", tmp_path / "empty.weft")
    target.ask("s5")
    ctl(target, "snapshot", tmp_path / "five.weft")
    target.finish()
    result = recording.finish()

    assert report(tmp_path / "empty.weft").events() == []
    assert report(tmp_path / "five.weft").column("n") == result.column("n") == [501, 502, 503, 504, 505]
    assert (result.probe("step")["events"], result.probe("step")["overwritten"]) == (5, 700)
    assert sum(marked(result, "overwritten", "events")) == 700
    assert (result.count("step:return"), len(result.notice_fields("control.was_cleared"))) == (705, 1)


def test_clear_needs_a_flight_recorder() -> None:
    target = start_target([SERVICE])
    attach("step", target)
    assert try_ctl(target, "clear").refusal()["name"] == "control.clear_needs_flight"


@pytest.mark.parametrize("verb, listed", [("clear", 3), ("reset", 10)])
def test_totals_of_held_system_calls_start_again(verb: str, listed: int, tmp_path: Path) -> None:
    target = start_target([SERVICE])
    options = ["--flight", "-e", "getppid"]
    recording = Recording([], ["-p", target.pid], options, subcommand="syscalls").wait_until_tracing()
    target.ask("k7")
    ctl(target, verb)
    target.ask("k3")
    ctl(target, "snapshot", tmp_path / "now.weft")
    for result in (report(tmp_path / "now.weft"), recording.detach()):
        assert len(result.of_type("syscall")) == listed
        assert [line["calls"] for line in result.of_type("syscall_total")] == [3]

"""`weft stat` and `weft list --events`."""

import re
from pathlib import Path

import pytest
from harness import need, program, run, start_target, weft
from harness.control import ctl
from harness.profiles import Profile, record, start_recording

SPLIT = program("profile/split.c", flags="-fomit-frame-pointer")
SHAPES = program("profile/shapes.c", flags="-fomit-frame-pointer -fno-builtin")


def test_counts_are_exact() -> None:
    target = start_target([SHAPES, "on_request"])
    assert target.ask() == "done"
    recording = start_recording("stat", target, ["--event", "page-faults, task-clock"])
    assert [target.ask() for _ in range(3)] == ["done"] * 3
    target.close_input()
    counters = Profile.of(recording.finish()).counters()
    assert 3000 <= counters["page-faults"]["value"] <= 3030
    assert counters["task-clock"]["value"] == pytest.approx(300e6, rel=0.25)
    per_second = counters["page-faults"]["value"] / counters["task-clock"]["value"] * 1e9
    assert counters["page-faults"]["ratio"] == pytest.approx(per_second)


def test_pause_reset_and_metrics(tmp_path: Path) -> None:
    target = start_target([SHAPES, "on_request"])
    recording = start_recording("stat", target, ["--event", "page-faults", "--metrics", tmp_path / "m.prom"])
    for verb in ("reset", "pause", "resume", "status"):
        target.ask()
        ctl(target, verb)
    target.close_input()
    faults = Profile.of(recording.finish()).counters()["page-faults"]["value"]
    assert 2000 <= faults <= 2030
    assert f'event="page-faults"}} {faults}\n' in (tmp_path / "m.prom").read_text()


@pytest.mark.parametrize(("flags", "milliseconds"), [([], 100), (["--follow"], 300)])
def test_children(flags: list[str], milliseconds: int) -> None:
    counted = record("stat", *flags, "--", SHAPES, "family", SPLIT, 1)
    assert counted.counters()["task-clock"]["value"] == pytest.approx(milliseconds * 1e6, rel=0.3)
    assert ("profile.children_left_out" in counted.notices()) == (not flags)


def test_a_file_gives_the_same_table(tmp_path: Path) -> None:
    assert weft("stat", "-o", tmp_path / "s.weft", "--", SHAPES, "faults", 2000).stdout == ""
    counters = Profile.of(weft("report", "--json", tmp_path / "s.weft")).counters()
    assert f"{counters['page-faults']['value']:,}  page-faults" in weft("report", tmp_path / "s.weft").stdout
    cycles = counters["cycles"]
    assert cycles["value"] > 0 if "missing" not in cycles else cycles["value"] is None


@pytest.mark.parametrize(
    "event",
    "cycles instructions branches branch-misses cache-references cache-misses ref-cycles stalled-cycles-frontend "
    "L1-dcache-load-misses LLC-loads dTLB-store-misses r1a8 cycles:u instructions:k page-faults".split(),
)
def test_events_are_encoded_as_perf_does(event: str) -> None:
    shown = run([need("perf"), "stat", "-vv", "-e", event, "true"]).stderr.split("perf_event_attr:")[1]
    theirs = {name: int(value, 0) for name, value in re.findall(r"^ +(\w+) +(0x\w+|\d+)\b", shown, re.MULTILINE)}
    (ours,) = record("list", "--events", event).lines
    assert (ours["perf_type"], int(ours["config"], 16)) == (theirs.get("type", 0), theirs.get("config", 0))
    assert (ours["user"], ours["kernel"]) == ("exclude_user" not in theirs, "exclude_kernel" not in theirs)


def test_the_list_of_events() -> None:
    available = {line["name"] for line in record("list", "--events").lines if line["available"]}
    assert {"cpu-clock", "page-faults"} <= available
    assert re.search(r"^yes +software +minor-faults", weft("list", "--events", "*faults").stdout, re.MULTILINE)

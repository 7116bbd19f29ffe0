"""A thread's order survives a coarse clock and a time namespace, in every output."""

import json
import os
import re
from collections import Counter
from pathlib import Path

import pytest
from harness import WEFT, need, program, run
from harness.perfetto import Exported
from harness.recordings import Recorded, recorded

NESTED = program("viewing/nested.c")
ROUNDS = 100
TIMED = ["outer", "inner", "empty"]
MARKS = ["in_main", "in_outer", "in_inner"]
CALLS = {(None, "outer"): ROUNDS, ("outer", "inner"): 2 * ROUNDS, ("inner", "empty"): 2 * ROUNDS, ("outer", "empty"): ROUNDS}
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="BPF needs root")


def flags(option: str, values: list[str]) -> list[str]:
    return [word for value in values for word in (option, value)]


WAYS = {
    "durations": ["trace", *flags("-e", [f"{name}:return {{ collect $duration }}" for name in TIMED] + MARKS)],
    "pairs": ["trace", *flags("-e", TIMED + [f"{name}:return" for name in TIMED] + MARKS)],
    "calls": ["calls", "--timeline", *flags("--only", TIMED)],
}


# A step of 32 ticks is about the 10 ns of some processors. One of 4,096 holds whole rounds.
@pytest.fixture(params=[(way, step) for way in WAYS for step in (32, 4096)], ids=str)
def coarse(request: pytest.FixtureRequest) -> Recorded:
    way, step = request.param
    return recorded(*WAYS[way], "--", NESTED, ROUNDS, clock_step=step)


def test_each_event_of_a_thread_is_later_than_the_one_before(coarse: Recorded) -> None:
    times = [line["time_ns"] for line in coarse.report() if "time_ns" in line]
    assert len(times) >= 6 * ROUNDS and times == sorted(set(times))


def test_calls_nest_in_perfetto(coarse: Recorded) -> None:
    assert Exported(coarse).nesting("call") == CALLS


@pytest.mark.parametrize("step", [32, 4096])
def test_an_event_is_drawn_in_its_own_call(step: int) -> None:
    exported = Exported(recorded(*WAYS["durations"], "--", NESTED, ROUNDS, clock_step=step))
    places = Counter((it.parent, it.name) for it in exported.instants)
    assert places == {(None, "in_main"): 2 * ROUNDS, ("outer", "in_outer"): 2 * ROUNDS, ("inner", "in_inner"): 2 * ROUNDS}
    assert all(it.values["$duration"] > 0 for it in exported.slices)


def test_the_slowest_calls_have_their_own_callees(coarse: Recorded) -> None:
    calls = coarse.report("--slowest", 1000)
    found = Counter((it["name"], *sorted((callee["name"], callee["calls"]) for callee in it["callees"])) for it in calls)
    assert found == {("outer", ("empty", 1), ("inner", 2)): ROUNDS, ("inner", ("empty", 1)): 2 * ROUNDS, ("empty",): 3 * ROUNDS}


def test_calls_nest_on_the_page(coarse: Recorded) -> None:
    [data] = re.findall(r'id="data">(.*?)</script>', coarse.export("html").read_text(), re.DOTALL)
    timeline = json.loads(data)["timeline"]
    nesting: Counter[tuple[str | None, str]] = Counter()
    around: list[tuple[str, int]] = []
    for _, _, name, begin, end, _ in sorted(timeline["spans"], key=lambda span: (span[3], -span[4])):
        around = [it for it in around if it[1] > begin]
        nesting[around[-1][0] if around else None, timeline["names"][name]] += 1
        around.append((timeline["names"][name], end))
    assert nesting == CALLS


@needs_root
def test_a_system_call_is_drawn_in_the_call_that_made_it() -> None:
    probes = flags("-e", ["asks_kernel:return { collect $duration }", "in_main"])
    exported = Exported(recorded("trace", "-k", "syscalls", *probes, "--", NESTED, ROUNDS, clock_step=32))
    assert exported.nesting("syscall")["asks_kernel", "getppid"] == ROUNDS
    assert {it.parent for it in exported.instants if it.name == "in_main"} == {None}


def in_time_namespace(*arguments: str | Path) -> list[dict]:
    """Weft's lines, between two readings of the namespace's clock, which must enclose their times."""
    unshare = [need("unshare"), "--time", "--monotonic", "1000", "--fork"]
    if run([*unshare, "true"]).status != 0:
        pytest.skip("this system has no time namespaces")
    now = "/usr/bin/python3 -c 'import time; print(time.monotonic_ns())'"
    ended = run([*unshare, "sh", "-c", f'{now} && "$@" && {now}', "-", WEFT, *arguments])
    assert ended.status == 0, ended.stderr
    before, *lines, after = map(json.loads, ended.stdout.splitlines())
    assert all(before < line["time_ns"] < after for line in lines if "time_ns" in line)
    return lines


@needs_root
def test_kernel_events_are_in_order_in_a_time_namespace() -> None:
    lines = in_time_namespace("trace", "--json", "-k", "sched,timers", "-e", "before", "-e", "after", "--", program("kernel/events.c").path, "naps")
    story = [line.get("probe") or line["name"] for line in lines if line["type"] == "event" or line.get("name") == "timer_start"]
    assert story == ["timer_start", *5 * ["before", *3 * ["timer_start"], "after"]]
    starts = [line["time_ns"] for line in lines if line.get("name") == "timer_start"]
    assert all(later - earlier >= 20_000_000 for earlier, later in zip(starts, starts[1:]))


@needs_root
def test_system_calls_have_their_times_in_a_time_namespace() -> None:
    lines = in_time_namespace("syscalls", "--json", "--", "sleep", "0.01")
    assert any(line.get("name") == "clock_nanosleep" and "time_ns" in line for line in lines)

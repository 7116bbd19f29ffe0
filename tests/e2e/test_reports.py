"""`weft report`: why calls were slow, its filters, and its manners."""

import os
import pty
import subprocess
from collections import Counter

import pytest
from harness import WEFT, Process, weft
from harness.processes import words
from harness.recordings import FLOOD, IS_PREEMPTED, SLEEPS, SPINS, WAITS_FOR_LOCK, recorded, requests

SLOW_NS = 60_000_000


def slow_request(kind: int):
    [call] = [it for it in requests().report("--slowest", 1000, "--probe", "serve") if it["values"]["$retval"] == kind]
    return call


def own_measure(kind: int) -> tuple[int, int]:
    """On the CPU, and on the wall clock."""
    return next((int(cpu), int(wall)) for it, cpu, wall in map(str.split, requests().stdout.splitlines()) if int(it) == kind)


def time_in(call, *kinds: str) -> int:
    return sum(part["ns"] for part in call["parts"] if part["kind"] in kinds)


def test_parts_add_up_and_the_slowest_come_first() -> None:
    calls = requests().report("--slowest", 1000)
    assert Counter(call["name"] for call in calls) == dict(serve=54, nap=2, compute=2)
    durations = [call["duration_ns"] for call in calls]
    assert durations == sorted(durations, reverse=True)
    assert [call["duration_ns"] for call in requests().report("--slowest", 3)] == durations[:3]
    for call in calls:
        assert sum(part["ns"] for part in call["parts"]) == call["duration_ns"]
        assert sum(callee["ns"] for callee in call["callees"]) + call["self_ns"] == call["duration_ns"]


def test_request_that_sleeps() -> None:
    call = slow_request(SLEEPS)
    asleep = [part for part in call["parts"] if part["kind"] == "blocked" and part["in"] == "clock_nanosleep"]
    assert sum(part["times"] for part in asleep) == 2 and sum(part["ns"] for part in asleep) > SLOW_NS / 2
    assert [(callee["name"], callee["calls"]) for callee in call["callees"]] == [("nap", 2)]
    assert call["cause"] == "blocked" or time_in(call, "runnable") > SLOW_NS / 2


def test_request_that_waits_for_a_lock() -> None:
    call = slow_request(WAITS_FOR_LOCK)
    first = call["parts"][0]
    assert (call["cause"], first["in"], first["woken_by"]) == ("blocked", "futex", "holder")
    assert first["woken_by_tid"] not in (None, call["tid"])


@pytest.mark.parametrize("kind", [SPINS, IS_PREEMPTED])
def test_request_that_spins_or_is_preempted(kind: int) -> None:
    """The program's own clocks say which it was: on a busy machine, one that spins is preempted too."""
    call, (cpu, wall) = slow_request(kind), own_measure(kind)
    assert time_in(call, "blocked", "unknown") < wall / 10
    assert time_in(call, "cpu", "syscall") == pytest.approx(cpu, abs=wall / 4)
    assert kind == SPINS or call["cause"] == "runnable"
    assert cpu < 0.75 * wall or call["cause"] == "cpu"


def test_slowest_as_text() -> None:
    result = weft("report", requests().path, "--slowest", 1000, "--probe", "serve")
    assert "blocked in futex, woken by holder" in result.stdout and "nap (2 times)" in result.stdout


@pytest.mark.parametrize(
    "arguments",
    [("calls", "--timeline"), ("trace", "-e", "outer", "-e", "outer:return", "-e", "inner", "-e", "inner:return")],
    ids=["calls", "entries and returns"],
)
def test_callees_without_kernel_events(arguments: tuple[str, ...]) -> None:
    calls = recorded(*arguments, "--", FLOOD, 100).report("--slowest", 1000, "--probe", "outer")
    assert len(calls) == 100
    for call in calls:
        assert [(callee["name"], callee["calls"]) for callee in call["callees"]] == [("inner", 2)]
        assert call["cause"] == "unknown"


def test_slowest_system_calls() -> None:
    calls = recorded("syscalls", "--", "sleep", "0.05").report("--slowest", 1000)
    assert any(call["name"] == "clock_nanosleep" and call["duration_ns"] >= 50_000_000 for call in calls)


def test_trace_without_timed_calls() -> None:
    result = weft("report", recorded("trace", "-e", "outer", "--", FLOOD, 3).path, "--slowest", 1)
    assert result.status == 125 and "$duration" in result.stderr


def events(lines):
    return [line for line in lines if line["type"] in ("event", "kernel")]


def test_filter_by_thread_and_probe() -> None:
    every = events(requests().report())
    holder = slow_request(WAITS_FOR_LOCK)["parts"][0]["woken_by_tid"]
    names = lambda lines: [(line["tid"], line.get("probe") or line["name"], line["values"]) for line in lines]  # noqa: E731
    assert names(events(requests().report("--tid", holder))) == names(line for line in every if line["tid"] == holder)
    expected = names(line for line in every if line.get("probe") == "nap:return" or line.get("name") == "wakeup")
    for chosen in ("nap:return", "nap", "2"):
        assert names(events(requests().report("--probe", chosen, "--probe", "wake*"))) == expected


def test_filter_by_time() -> None:
    rows = [row.split() for row in weft("report", requests().path, "--probe", "nap").stdout.splitlines()[1:]]
    between = sum(float(row[0]) for row in rows) / 2
    for flag, row in zip(("--to", "--from"), rows, strict=True):
        [kept] = weft("report", requests().path, "--probe", "nap", flag, f"{between}s").stdout.splitlines()[1:]
        assert kept.split()[1:] == row[1:]


def test_filter_says_what_it_cannot_do() -> None:
    path = recorded("trace", "-e", "outer { count }", "--", FLOOD, 3).path
    assert "whole recording" in weft("report", path, "--from", "0", "--to", "1s").stderr
    assert "nowhere" in weft("report", path, "--probe", "nowhere").stderr
    for bad in (["--tid", "x"], ["--from", "2s", "--to", "1s"], ["--slowest", "0"]):
        assert weft("report", path, *bad).status == 125


def flood():
    return recorded("trace", "--on-full", "wait", "-e", "inner", "--", FLOOD, 500_000)


@pytest.mark.parametrize("arguments", [["report"], ["export", "--format", "perfetto", "-o", "-"]])
def test_closed_pipe_ends_it_quietly(arguments: list[str]) -> None:
    reader = Process(["bash", "-c", '"$@" | head -c 10 >/dev/null; echo "${PIPESTATUS[0]}"', "-", WEFT, *arguments, flood().path])
    ended = reader.finish()
    assert ended.stderr == "" and ended.stdout in ("0\n", "141\n")


def test_progress_shows_on_a_terminal_only() -> None:
    """A reader that waits makes the work long, however fast the machine is."""
    terminal, its_end = pty.openpty()
    slow_reader = '"$@" | { head -c 1 && sleep 0.5 && cat; } >/dev/null'
    command = words(["bash", "-c", slow_reader, "-", WEFT, "report", flood().path])
    subprocess.run(command, stderr=its_end, check=True)
    shown = os.read(terminal, 1 << 16)
    os.close(terminal), os.close(its_end)
    assert b"weft: reading, " in shown and shown.rindex(b"\r\x1b[K") > shown.rindex(b"reading")
    assert b"reading" not in subprocess.run(command, capture_output=True).stderr

"""A followed child keeps its parent's probes, and any other is cleaned of them. Neither notices."""

import os
import signal
import time
from collections import Counter
from pathlib import Path

import pytest
from harness import Case, Process, Tally, attach, changed_code, library, program, start_target, trace_unharmed, wait_until
from harness.calls import calls_of
from harness.control import ctl

FORKS = program("processes/forks.c")
LIBRARY = library("processes/reloaded.c", flags="-DADDED=1", name="libfirst.so")
FOLLOW = ["--follow"]


def test_children_have_their_parents_unwind_tables() -> None:
    result = trace_unharmed("work { count by $stack }", [FORKS, "ten_children"], FOLLOW)
    [(stack, count)] = result.rows().items()
    assert (count, "main" in str(stack), result.probe()["exact"]) == (10, True, True)


def test_children_that_are_not_followed_are_unchanged() -> None:
    Case("", FORKS, {"work": 0, "libc!fork:return": 10}, ["ten_children"]).check()


def test_a_child_does_not_wait_for_the_front_end() -> None:
    target = start_target([FORKS, "on_request"])
    recording = attach("work { collect number, $stack }", target, FOLLOW)
    assert target.ask() == "done"
    recording.process.signal(signal.SIGSTOP)
    wait_until(lambda: recording.process.state() == "T", "weft has stopped")
    assert target.ask() == "done"
    recording.process.signal(signal.SIGCONT)
    result = recording.detach()
    assert result.column("number") == [*range(10)] * 2
    assert len({event["pid"] for event in result.events()}) == 20
    assert result.probe()["exact"]


def test_each_generation_has_its_own_copy_of_the_variables() -> None:
    result = trace_unharmed("work { set $hits = $hits + 1; collect $hits }", [FORKS, "generations"], FOLLOW)
    assert result.column("$hits") == [1, 2, 3, 4, 5, 4, 3, 2]


def test_parent_and_children_load_libraries_of_their_own() -> None:
    probe = "libfirst!reloaded_jump:return { collect $retval, $stack }"
    result = trace_unharmed(probe, [FORKS, "loading", LIBRARY], FOLLOW)
    assert result.column("$retval") == [7] * 6
    assert sorted(Counter(event["pid"] for event in result.events()).values()) == [1, 1, 1, 3]
    assert all("run_library" in str(stack) for stack in result.column("$stack"))


def test_calls_in_children_that_load_libraries() -> None:
    result = calls_of([FORKS, "loading", LIBRARY], [*FOLLOW, "--only", "run_library", "--only", "libfirst!reloaded*"])
    assert result["reloaded_run"]["callers"] == {"run_library": 6}
    assert result.doubts() == {}


def test_forks_while_another_thread_loads_libraries() -> None:
    expected = {"work": 40, "libfirst!reloaded_run": Tally("loads")}
    result = Case("", FORKS, expected, ["beside_loading", LIBRARY], FOLLOW).check()
    assert all(probe["exact"] for probe in result.of_type("probe"))


def test_probes_come_and_go_amid_forks() -> None:
    target = start_target([FORKS, "storm"])
    recording = attach("take { count }", target, FOLLOW)
    for _ in range(3):
        added = ctl(target, "add", "work if number >= 0 { count }")
        assert target.ask() == "done"
        ctl(target, "remove", added["id"])
        assert target.ask() == "done"
    result = recording.detach()
    assert (result.count("work"), result.probe("work")["exact"]) == (30, True)
    assert target.finish().status == 0


def test_a_child_gets_added_probes_and_is_restored() -> None:
    target = start_target([FORKS, "lasting_child"])
    recording = attach("work { count }", target, FOLLOW)
    child = int(target.ask().split()[1])
    assert target.ask() == "done"
    ctl(target, "add", "work:return { count }")
    assert target.ask() == "done"
    result = recording.detach()
    assert (result.count("work"), result.count("work:return")) == (2, 1)
    assert changed_code(child) == [] and "memfd:weft" not in Path(f"/proc/{child}/maps").read_text()
    assert (target.ask(), target.finish().status) == ("done", 0)


def test_a_childs_own_handler_survives_a_probes_fault() -> None:
    result = trace_unharmed("take { collect *pointer }", [FORKS, "own_handler"], FOLLOW)
    assert result.column("*pointer") == [None]


def test_a_parent_can_trace_its_child_at_once() -> None:
    result = trace_unharmed(["work { count }", "libc!str* { count }"], [FORKS, "traces_children"])
    assert (result.stdout, result.count("work")) == ("0\n" * 10, 10)


def await_reaped_child(target: Process) -> None:
    def faults_of_children() -> str:
        return Path(f"/proc/{target.pid}/stat").read_text().rpartition(")")[2].split()[8]

    before = faults_of_children()
    wait_until(lambda: faults_of_children() != before, "a child has ended")


@pytest.mark.parametrize("options", [[], FOLLOW], ids=["alone", "follow"])
def test_the_keeper_is_killed_amid_forks(options: list[str]) -> None:
    for attempt in range(8):
        target = start_target([FORKS, "storm"])
        recording = attach("work { count }", target, options)
        # A child that was forked during the attach is probed afresh, by remote calls that need the keeper.
        for _ in range(3):
            await_reaped_child(target)
        time.sleep(0.003 * attempt)
        os.kill(target.tracer(), signal.SIGKILL)
        recording.finish()
        assert (target.ask(), target.finish().status) == ("done", 0)

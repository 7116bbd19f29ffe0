"""Threads that sleep cost the others no pause, and are not woken again and again."""

import os
import signal
import time
from pathlib import Path

import pytest
from harness import Process, attach, changed_code, program, start_target, wait_until, weft
from harness.control import ctl

SLEEPERS = program("processes/sleepers.c")
THREADS = program("processes/threads.c")


def dozers(target: Process) -> dict[str, str]:
    """For each thread that waits to be woken, how often it has gone to sleep."""
    found = {}
    for task in Path(f"/proc/{target.pid}/task").iterdir():
        if task.name != str(target.pid) and (task / "syscall").read_text().startswith("0 "):
            found[task.name] = (task / "status").read_text().split("\nvoluntary_ctxt_switches:")[1].split()[0]
    return found


def all_asleep(target: Process, count: int) -> dict[str, str]:
    wait_until(lambda: len(before := dozers(target)) == count and before == dozers(target), "all threads sleep")
    return dozers(target)


def test_a_change_of_probes_wakes_no_sleeper() -> None:
    target = start_target([SLEEPERS, 300])
    all_asleep(target, 300)
    recording = attach("tick { count }", target)
    before = all_asleep(target, 300)
    ctl(target, "add", "work { count }")
    after = all_asleep(target, 300)
    # The signal frame of one might have to be changed. A few were slow to stop, and so were not watched yet.
    assert 1 <= sum(before[tid] != after[tid] for tid in before) < 100
    target.ask("wake")
    target.ask("wake")
    assert recording.detach().count("work") == 2 * 300
    target.ask("wake")
    assert changed_code(target.pid) == [] and target.finish().status == 0


def test_sleepers_are_moved_when_their_own_code_is_patched() -> None:
    target = start_target([SLEEPERS, 100])
    all_asleep(target, 100)
    recording = attach("work { count }", target)
    for _ in range(2):
        added = ctl(target, "add", f"*{SLEEPERS.address('doze_call'):#x} {{ count }}")
        target.ask("wake")
        all_asleep(target, 100)
        ctl(target, "remove", added["id"])
        target.ask("wake")
    ctl(target, "add", f"*{SLEEPERS.address('doze_call'):#x} {{ count }}")
    assert recording.detach().count("work") == 4 * 100
    target.ask("wake")
    assert changed_code(target.pid) == [] and target.finish().status == 0


def test_ten_thousand_sleepers_cause_no_long_pause() -> None:
    """To stop them all takes seconds. A loaded machine may itself leave a thread waiting for a good while."""
    target = start_target([SLEEPERS, 10_000])
    target.ask()
    recording = attach("tick { count }", target)
    ctl(target, "add", "work { count }")
    traced = recording.detach()
    assert int(target.ask()) < 1000
    assert 0 < traced.probe("tick")["longest_pause_ns"] < 1e9
    assert traced.count("tick") > 0
    wait_until(lambda: target.tracer() == 0, "it is traced no more")
    assert len(os.listdir(f"/proc/{target.pid}/task")) == 10_002 and target.finish().status == 0


def test_the_summary_has_the_longest_pause() -> None:
    """The keeper itself is stopped for a while, and a new thread waits for it."""
    target = start_target([THREADS, "batch_per_line", 1, 1])
    recording = attach("work { count }", target)
    keeper = target.tracer()
    os.kill(keeper, signal.SIGSTOP)
    target.send()
    began = time.monotonic()
    wait_until(lambda: target.state() == "t", "the program waits for the keeper")
    time.sleep(0.3)
    os.kill(keeper, signal.SIGCONT)
    assert target.stdout.read_line() == "done"
    waited = time.monotonic() - began
    # The keeper cannot tell when in its own last sleep, of some milliseconds, the thread stopped.
    assert 0.28 <= recording.detach().probe()["longest_pause_ns"] / 1e9 < waited + 1


@pytest.mark.parametrize(("command", "pauses"), [("syscalls --ptrace", True), ("stat", False)])
def test_every_recording_says_what_it_cost(command: str, pauses: bool) -> None:
    said = weft(*command.split(), "--", "true").stderr
    assert f"weft: added no memory, and paused {'a thread for at most' if pauses else 'no thread'}" in said

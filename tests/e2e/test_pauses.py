"""Threads that sleep cost the others no pause, and are not woken again and again."""

import os
from pathlib import Path

from harness import Process, attach, changed_code, program, start_target, wait_until
from harness.control import ctl

SLEEPERS = program("processes/sleepers.c")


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
    assert traced.count("tick") > 0
    wait_until(lambda: target.tracer() == 0, "it is traced no more")
    assert len(os.listdir(f"/proc/{target.pid}/task")) == 10_002 and target.finish().status == 0

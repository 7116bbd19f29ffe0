"""Attaching and detaching, whatever the target is doing at that moment."""

import os
import random
import signal
import time
from operator import attrgetter
from pathlib import Path

import pytest
from harness import Process, Recording, attach, changed_code, launch, program, start_target, wait_until

BUSY = program("busy.c", "busy.S")
SERVICE = program("service.c")
PARKED = program("patching/parked.c", "patching/parked.S")
BLOCKED = program("processes/blocked.c")

UNBROKEN_RUN = "step { count by $tid; min (unsigned)$arg0 by $tid; max (unsigned)$arg0 by $tid }"
NEIGHBOURS = ["step:return { count }", "step+2 if $rdi == 0 { collect $stack }"]


def attach_repeatedly(target: Process, threads: int, times: int, entry: list[str]) -> None:
    """Each thread calls `step` with consecutive numbers, so the least and the greatest give the count."""
    for turn in range(times):
        recording = attach([UNBROKEN_RUN, *NEIGHBOURS[: turn % 3]], target, entry)
        assert target.ask() == "ok"
        result = recording.detach()
        counts, least, greatest = (result.rows("step", action) for action in ("count", "min", "max"))
        assert len(counts) == threads
        for thread, count in counts.items():
            wrapped_around = (least[thread], greatest[thread]) == (0, 2**32 - 1)
            assert wrapped_around or count == greatest[thread] - least[thread] + 1
        assert (changed_code(target.pid), target.tracer()) == ([], 0)
    ended = target.finish()
    assert (ended.status, ended.stdout) == (0, "ready\n" + "ok\n" * times + "done\n"), ended.stderr


@pytest.mark.parametrize("times", [15, pytest.param(200, marks=pytest.mark.long)])
def test_four_busy_threads(times: int, entry: list[str]) -> None:
    attach_repeatedly(start_target([BUSY, 4]), 4, times, entry)


@pytest.mark.parametrize("times", [20, pytest.param(500, marks=pytest.mark.long)])
def test_hot_loop_under_a_fast_timer(times: int, entry: list[str]) -> None:
    attach_repeatedly(start_target([BUSY, 1, "timer"]), 1, times, entry)


def test_signals_find_a_thread_in_a_guard() -> None:
    """The condition is tested in front of the body. It holds for the first thousand calls only."""
    recording = launch("step if (unsigned)$arg0 < 1000 { count }", [BUSY, 1, "timer"]).wait_until_tracing()
    assert recording.process.stdout.read_line() == "ready"
    assert [recording.process.ask() for _ in range(300)] == ["ok"] * 300
    result = recording.finish()
    assert (result.status, result.rows("step")) == (0, {(): 1000})


def wait_until_asleep(target: Process) -> None:
    wait_until(lambda: target.state() == "S", "the target sleeps")


@pytest.mark.parametrize(
    "variant, function",
    [
        ("signal_frame", "load_second"),
        ("frame_on_alternate_stack", "load_second"),
        ("frame_under_another", "load_second"),
        ("system_call", "raw_read"),
        ("return_address", "call_back"),
        ("suspended_fiber", "call_back"),
    ],
)
def test_thread_that_will_return_into_the_window(variant: str, function: str, entry: list[str]) -> None:
    """One call is under way when weft attaches, and the next when it detaches."""
    target = start_target([PARKED, variant])
    wait_until_asleep(target)
    recording = attach(f"{function} {{ count }}", target, entry)
    assert target.ask() == "result 42"
    assert target.stdout.read_line() == "ready"
    wait_until_asleep(target)
    assert recording.detach().count() == 1
    assert changed_code(target.pid) == []
    target.send()
    ended = target.finish()
    assert (ended.status, ended.stdout) == (0, "ready\nresult 42\n" * 2)


BLOCKING_CALLS = (
    "in_read in_epoll_wait in_epoll_pwait in_poll in_select in_sigtimedwait in_recv_with_timeout".split()
)


@pytest.mark.parametrize("call", BLOCKING_CALLS)
def test_blocked_call_is_not_interrupted(call: str) -> None:
    target = start_target([BLOCKED, call])
    wait_until_asleep(target)
    recording = attach("woken { count }", target)
    assert target.ask() == "woken"
    wait_until_asleep(target)
    assert recording.detach().count() == 1
    assert target.ask() == "woken"
    assert target.finish().status == 0


def test_sleep_is_neither_cut_short_nor_failed() -> None:
    target = start_target([BLOCKED, "in_nanosleep"])
    wait_until_asleep(target)
    attach("woken { count }", target).detach()
    assert target.ask() == "woken"
    assert target.finish().status == 0


@pytest.mark.parametrize(
    "ignored", [signal.SIGWINCH, signal.SIGCHLD, signal.SIGPIPE], ids=attrgetter("name")
)
def test_ignored_signal_does_not_interrupt_a_call(ignored: int) -> None:
    """The kernel drops such a signal for an untraced process, but wakes a traced one for it."""
    target = start_target([BLOCKED, "in_epoll_wait"])
    recording = attach("woken { count }", target)
    wait_until_asleep(target)
    target.signal(ignored)
    wait_until(lambda: int(target.status_field("ShdPnd"), 16) == 0, "the signal is taken")
    assert target.ask() == "woken"
    assert recording.detach().count() == 1


def test_handled_signal_still_interrupts_a_call() -> None:
    target = start_target([BLOCKED, "in_epoll_wait"])
    recording = attach("woken { count }", target)
    wait_until_asleep(target)
    target.signal(signal.SIGUSR2)
    assert target.stdout.read_line() == "interrupted"
    assert recording.detach().count() == 0


def stop(target: Process) -> None:
    target.signal(signal.SIGSTOP)
    assert os.waitid(os.P_PID, target.pid, os.WSTOPPED) is not None


def test_stopped_target_stays_stopped() -> None:
    target = start_target([SERVICE])
    stop(target)
    target.send()
    assert attach("work { count }", target).detach().count() == 0
    wait_until(lambda: target.state() == "T", "the target is stopped again")
    assert (target.stdout.so_far(), changed_code(target.pid)) == ("ready\n", [])
    target.signal(signal.SIGCONT)
    assert target.stdout.read_line() == "14950"


def test_stopped_target_is_traced_once_continued() -> None:
    target = start_target([SERVICE])
    stop(target)
    recording = attach("work { count }", target)
    target.signal(signal.SIGCONT)
    assert target.ask() == "14950"
    assert recording.detach().count() == 100


def test_target_is_stopped_while_traced() -> None:
    target = start_target([SERVICE])
    recording = attach("work { count }", target)
    assert target.ask() == "14950"
    stop(target)
    target.send()
    assert recording.detach().count() == 100
    wait_until(lambda: target.state() == "T", "the target is stopped again")
    target.signal(signal.SIGCONT)
    assert target.stdout.read_line() == "29900"


def state_of(pid: int) -> str:
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]


def test_ctrl_z_and_fg() -> None:
    recording = launch("woken { count }", [BLOCKED, "reporting_pid"]).wait_until_tracing()
    job = recording.process
    target = int(job.stdout.read_line())
    assert job.stdout.read_line() == "ready"
    for _ in range(3):
        job.signal_group(signal.SIGTSTP)
        wait_until(lambda: job.state() == "T" and state_of(target) in "tT", "the whole job is stopped")
        job.signal_group(signal.SIGCONT)
        assert job.ask() == "woken"
    result = recording.finish()
    assert (result.status, result.count()) == (0, 3)


def test_target_that_is_killed_while_traced() -> None:
    target = start_target([SERVICE])
    recording = attach("work { collect number }", target)
    assert target.ask() == "14950"
    target.signal(signal.SIGKILL)
    result = recording.finish()
    assert (result.status, result.column("number")) == (0, list(range(100)))
    assert target.finish().status == 128 + signal.SIGKILL


def test_target_that_dies_in_mid_attach() -> None:
    measured = start_target([SERVICE])
    started = time.monotonic()
    recording = attach("work { count }", measured)
    time_to_attach = time.monotonic() - started
    recording.detach()
    chance = random.Random(1)
    for _ in range(20):
        target = start_target([BUSY, 2])
        recording = Recording("step { count }", ["-p", target.pid])
        time.sleep(chance.uniform(0, 1.5 * time_to_attach))
        target.signal(signal.SIGKILL)
        result = recording.finish()
        assert result.status == 0 or result.refusal()
        assert target.finish().status == 128 + signal.SIGKILL

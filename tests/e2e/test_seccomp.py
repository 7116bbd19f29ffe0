"""A seccomp filter never kills a target for a call that it makes only because of weft."""

import os
import signal
import time
from pathlib import Path

import pytest
from harness import (
    WEFT,
    Finished,
    Nobody,
    Process,
    Recording,
    attach,
    program,
    run,
    start_target,
    wait_until,
)

FILTERED = program("processes/filtered.c")
FUTEX, RESTART_SYSCALL, MEMFD_CREATE = 202, 219, 319
COUNT = "work { count }"

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can suspend a filter")


def asleep(target: Process) -> Process:
    def is_in_poll() -> bool:
        call = Path(f"/proc/{target.pid}/syscall").read_text().split()[0]
        return target.state() == "S" and call in ("7", str(RESTART_SYSCALL))

    wait_until(lambda: target.has_ended() or is_in_poll(), "the target sleeps")
    return target


def untraced(mode: str, lines: int) -> Finished:
    ended = run([FILTERED, mode, RESTART_SYSCALL], stdin="\n" * (lines - 1))
    assert ended.status == 0
    return ended


def wake_with_ignored_signal(target: Process) -> None:
    switches = asleep(target).status_field("voluntary_ctxt_switches")
    target.signal(signal.SIGWINCH)
    wait_until(lambda: target.status_field("voluntary_ctxt_switches") != switches, "the signal is taken")
    asleep(target)


def test_as_many_filters_as_weft_has_are_not_the_same_filters() -> None:
    target = asleep(start_target([FILTERED, "now", MEMFD_CREATE]))
    ended = run([FILTERED, "exec", WEFT, "trace", "--json", "-e", COUNT, "-p", target.pid])
    assert ended.status == 125 and '"target.seccomp"' in ended.stderr
    target.send("\n")
    assert target.finish() == untraced("now", 2)


def test_launched_command_is_traced_under_wefts_own_filter() -> None:
    service = program("service.c")
    ended = run([FILTERED, "exec", WEFT, "trace", "-e", "work { sum number }", "--", service], stdin="go")
    assert ended.status == 0 and ended.stdout.startswith(run([service], stdin="go").stdout)
    assert "4950" in ended.stdout.split("14950")[1].replace(",", "")


def test_refusal_comes_before_any_thread_is_woken(nobody: Nobody) -> None:
    target = asleep(start_target([nobody.copy(FILTERED), "now", RESTART_SYSCALL], **nobody.options))
    switches = target.status_field("voluntary_ctxt_switches")
    assert Recording(COUNT, ["-p", target.pid], user=nobody).finish().refusal()["name"] == "target.seccomp"
    assert target.status_field("voluntary_ctxt_switches") == switches
    target.send("\n")
    assert target.finish() == untraced("now", 2)


@needs_root
def test_root_attaches_to_a_sleeper_that_may_not_restart() -> None:
    target = start_target([FILTERED, "now", RESTART_SYSCALL])
    # The last two attaches find it in the call that the one before has restarted.
    for asks in (1, 1, 0, 0, 0):
        recording = attach(COUNT, asleep(target))
        wake_with_ignored_signal(target)
        for _ in range(asks):
            target.ask()
        asleep(target)
        assert recording.detach().count() == 100 * asks
        assert target.tracer() == 0
    assert target.finish() == untraced("now", 2)


def test_filter_that_comes_after_the_attach_without_root(nobody: Nobody) -> None:
    target = start_target([nobody.copy(FILTERED), "later", RESTART_SYSCALL], **nobody.options)
    recording = attach(COUNT, target, user=nobody)
    assert target.ask() == "ready"
    wake_with_ignored_signal(target)
    target.ask()
    asleep(target)
    assert recording.detach().count() == 100
    assert target.finish() == untraced("later", 2)


def test_system_calls_by_ptrace(nobody: Nobody) -> None:
    target = asleep(start_target([nobody.copy(FILTERED), "now", RESTART_SYSCALL], **nobody.options))
    # A detach right after an answer may find it on its way into poll.
    for _ in range(5):
        recording = attach([], target, user=nobody, subcommand="syscalls")
        target.ask()
        recording.detach()
    assert target.finish() == untraced("now", 5)


def test_a_thread_that_waits_for_weft_makes_no_call_under_a_later_filter() -> None:
    """With the keeper stopped, it waits for room in its ring for longer than it would spin."""
    target = start_target([FILTERED, "later", FUTEX])
    recording = attach("work { collect number }", target, ["--on-full", "wait", "--buffer", "16K"])
    assert target.ask() == "ready" and target.ask() == "14950"
    stopped = (recording.process.pid, target.tracer())
    for pid in stopped:
        os.kill(pid, signal.SIGSTOP)
    for _ in range(20):
        target.send()
    time.sleep(0.3)
    for pid in stopped:
        os.kill(pid, signal.SIGCONT)
    assert target.finish().status == 0
    assert len(recording.finish().events()) == 2100

"""An ignored signal that comes while weft holds the main thread changes no call of another thread."""

import os
import signal
import time
from pathlib import Path

import pytest
from harness import Process, attach, program, start_target, wait_until

BYSTANDERS = program("woken/bystanders.c")
NEVER = "never { count }"


def with_waiters(count: int, *flags: str) -> Process:
    target = start_target([BYSTANDERS.built_with(*flags) if flags else BYSTANDERS])
    target.ask(f"more {count}")
    return settled(target)


def state_of(task: Path) -> str:
    return (task / "stat").read_text().rpartition(") ")[2][0]


def others(target: Process) -> list[Path]:
    return [task for task in Path(f"/proc/{target.pid}/task").iterdir() if task.name != str(target.pid)]


def settled(target: Process) -> Process:
    wait_until(lambda: all(state_of(task) == "S" for task in others(target)), "the other threads sleep")
    return target


def freeze(tracer: int) -> None:
    os.kill(tracer, signal.SIGSTOP)
    wait_until(lambda: state_of(Path(f"/proc/{tracer}")) == "T", "the tracer has stopped")


def signal_while_main_is_held(target: Process, tracer: int) -> None:
    """The kernel wakes another thread, which takes the signal or stops before the tracer goes on."""

    def has_woken_one() -> bool:
        return int(target.status_field("ShdPnd"), 16) == 0 or "t" in map(state_of, others(target))

    target.signal(signal.SIGURG)
    wait_until(has_woken_one, "a thread is woken")
    os.kill(tracer, signal.SIGCONT)


def failures(target: Process) -> str:
    settled(target).ask("end")
    return target.finish().stdout.splitlines()[-1]


def hold_main_in_a_sample(target: Process) -> int:
    def has_seen_it() -> bool:
        nonlocal sampler
        sampler = max(target.tracer() for _ in range(100))
        return sampler != 0

    sampler = 0
    wait_until(has_seen_it, "a sample is taken")

    def has_caught_it() -> bool:
        for _ in range(50):
            freeze(sampler)
            if target.tracer() == sampler and target.state() == "t":
                return True
            os.kill(sampler, signal.SIGCONT)
            time.sleep(0.0003)
        return False

    wait_until(has_caught_it, "the sampler is frozen in a sample")
    return sampler


def tracer_of(task: Path) -> int:
    return int((task / "status").read_text().split("TracerPid:")[1].split()[0])


def test_during_a_sample() -> None:
    target = with_waiters(3)
    target.ask("spin")
    recording = attach([], target, ["--ptrace", "--frequency", 2000], subcommand="profile")
    for _ in range(3):
        signal_while_main_is_held(target, hold_main_in_a_sample(target))
    wait_until(lambda: all(state_of(task) == "S" for task in others(target)), "the other threads sleep")
    recording.detach()
    assert [tracer_of(task) for task in others(target)] == [0, 0, 0]
    assert failures(target) == "0 calls failed"


def hold_main_at_a_signal(target: Process) -> int:
    tracer = target.tracer()
    wait_until(lambda: target.state() == "S", "the main thread sleeps")
    freeze(tracer)
    target.signal(signal.SIGWINCH)
    wait_until(lambda: target.state() == "t", "the main thread has stopped")
    return tracer


def test_while_a_helper_lingers_on_the_main_thread() -> None:
    target = with_waiters(3)
    target.ask("wait")
    wait_until(lambda: target.state() == "S", "the main thread sleeps")
    recording = attach(NEVER, target)
    time.sleep(0.1)  # a time-out that would be this late needs a helper
    recording.detach()
    for _ in range(3):
        signal_while_main_is_held(target, hold_main_at_a_signal(settled(target)))
    target.ask("more 1")
    wait_until(lambda: not any(map(tracer_of, others(target))), "the helper has left")
    assert failures(target) == "0 calls failed"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can raise a thread from SCHED_IDLE")
def test_a_burst_among_thousands_of_threads() -> None:
    """Those that start after the attach have not been woken yet, so they do not stop when their call ends."""
    target = with_waiters(0)
    recording = attach(NEVER, target)
    target.ask("more 1500")
    # A woken thread waits for the CPU, so the main one gets to the signal first.
    cpu = {min(os.sched_getaffinity(0))}
    for task in others(settled(target)):
        os.sched_setaffinity(int(task.name), cpu)
        os.sched_setscheduler(int(task.name), os.SCHED_IDLE, os.sched_param(0))
    spinner = start_target([BYSTANDERS])
    os.sched_setaffinity(spinner.pid, cpu)
    spinner.ask("spin")
    for _ in range(5):
        keeper = hold_main_at_a_signal(target)
        target.signal(signal.SIGURG)
        os.kill(keeper, signal.SIGCONT)
    assert failures(spinner) == "0 calls failed"
    for task in others(target):
        os.sched_setscheduler(int(task.name), os.SCHED_OTHER, os.sched_param(0))
    assert failures(target) == "0 calls failed"
    assert recording.finish().status == 0


def test_the_sampler_leaves_the_threads_to_leak_sanitizer() -> None:
    target = with_waiters(3, "-fsanitize=leak")
    target.ask("spin")
    recording = attach([], target, ["--ptrace", "--frequency", 2000], subcommand="profile")
    switches = int(target.status_field("voluntary_ctxt_switches"))
    wait_until(lambda: int(target.status_field("voluntary_ctxt_switches")) > switches + 3, "samples are taken")
    assert [tracer_of(task) for task in others(target)] == [0, 0, 0]
    recording.detach()
    assert failures(target) == "0 calls failed"

"""Weft is killed, stopped or cannot write. The target does not notice."""

import os
import random
import signal
import time
from operator import attrgetter
from pathlib import Path

import pytest
from harness import (
    WEFT,
    Process,
    Recording,
    attach,
    changed_code,
    launch,
    need,
    program,
    run,
    start_target,
    wait_until,
    weft,
)

BUSY = program("busy.c", "busy.S")
SERVICE = program("service.c")
THREADS = program("processes/threads.c")

PROBES = ["step if ($arg0 & 0xfff) == 0 { collect $arg0, $stack }", "step:return { count }"]


def wait_until_restored(target: Process) -> None:
    wait_until(
        lambda: target.tracer() == 0 and changed_code(target.pid) == [], "the keeper has undone everything"
    )


def finish_busy(target: Process) -> None:
    assert target.ask() == "ok"
    ended = target.finish()
    assert (ended.status, ended.stdout.splitlines()[-1]) == (0, "done"), ended.stderr


@pytest.mark.parametrize("times", [15, pytest.param(200, marks=pytest.mark.long)])
def test_front_end_is_killed_at_random_moments(times: int, entry: list[str]) -> None:
    target = start_target([BUSY, 2, "timer"])
    started = time.monotonic()
    recording = attach(PROBES, target, entry)
    recording.detach()
    whole_run = time.monotonic() - started
    chance = random.Random(2)
    for _ in range(times):
        options = chance.choice(["", "--on-full wait --buffer 16K", "--duration 10ms"]).split()
        recording = Recording(PROBES, ["-p", target.pid], [*options, *entry])
        # Half of the kills fall after the keeper has come, however long weft takes to start.
        if chance.random() < 0.5:
            wait_until(lambda: target.tracer() != 0 or recording.process.has_ended(), "the keeper attaches")
        time.sleep(chance.uniform(0, whole_run))
        recording.process.signal(signal.SIGKILL)
        recording.process.finish()
        wait_until_restored(target)
        assert target.ask() == "ok"
    finish_busy(target)


@pytest.mark.parametrize(
    "number", [signal.SIGKILL, signal.SIGTERM, signal.SIGHUP], ids=attrgetter("name")
)
def test_signal_to_wefts_whole_process_group(number: int, entry: list[str]) -> None:
    target = start_target([BUSY, 2])
    recording = attach(PROBES, target, entry)
    recording.process.signal_group(number)
    recording.process.finish()
    wait_until_restored(target)
    finish_busy(target)


def test_launched_command_outlives_a_killed_front_end(entry: list[str]) -> None:
    front_end = launch("work { collect number }", [SERVICE], entry).wait_until_tracing().process
    assert front_end.stdout.read_line() == "ready"
    front_end.signal(signal.SIGKILL)
    wait_until(front_end.has_ended, "weft is dead")
    assert [front_end.ask(), front_end.ask()] == ["14950", "29900"]


def kill_both(recording: Recording, target: Process) -> None:
    """Neither gets the chance to clean up after the other."""
    keeper = target.tracer()
    assert keeper not in (0, recording.process.pid)
    recording.process.signal(signal.SIGSTOP)
    wait_until(lambda: recording.process.state() == "T", "weft is stopped")
    os.kill(keeper, signal.SIGKILL)
    recording.process.signal(signal.SIGKILL)
    recording.process.finish()
    wait_until(lambda: target.tracer() == 0, "the keeper is gone")


@pytest.mark.parametrize("options", [[], ["--on-full", "wait", "--buffer", "16K"]], ids=["drop", "wait"])
def test_busy_target_runs_on_when_both_processes_are_killed(options: list[str]) -> None:
    target = start_target([BUSY, 2])
    for _ in range(3):
        kill_both(attach(PROBES, target, options), target)
        assert target.ask() == "ok"
    finish_busy(target)


def test_keeper_is_killed_while_rings_fill_again_and_again() -> None:
    target = start_target([BUSY, 2])
    for _ in range(10):
        recording = attach("step { collect $arg0 }", target, ["--on-full", "wait", "--buffer", "16K", "-o", os.devnull])
        os.kill(target.tracer(), signal.SIGKILL)
        recording.finish()
        assert target.ask() == "ok"
    finish_busy(target)


def thread_states(target: Process) -> list[str]:
    files = Path(f"/proc/{target.pid}/task").glob("*/stat")
    return sorted(file.read_text().rpartition(") ")[2][0] for file in files)


def test_thread_that_waits_long_for_room_takes_no_cpu() -> None:
    target = start_target([BUSY, 2])
    recording = attach("step { collect $arg0 }", target, ["--on-full", "wait", "--buffer", "16K", "-o", os.devnull])
    recording.process.signal(signal.SIGSTOP)
    wait_until(lambda: thread_states(target) == ["S", "t", "t"], "both workers are parked")
    recording.process.signal(signal.SIGCONT)
    assert target.ask() == "ok"
    assert recording.detach().probe()["lost"] == 0
    finish_busy(target)


def test_real_time_thread_leaves_its_cpu_to_weft_while_it_waits() -> None:
    """The kernel kills a real-time thread that runs for 50 ms without blocking."""
    real_time = ["prlimit", "--rttime=50000", "chrt", "--fifo", "1"]
    if run([*real_time, "true"]).status != 0:
        pytest.skip("real-time scheduling is not allowed here")
    target = start_target([*real_time, THREADS, "batch_per_line", 1, 20_000])
    recording = attach("work { collect number }", target, ["--on-full", "wait", "--buffer", "16K"])
    cpu = {min(os.sched_getaffinity(0))}
    for pid in (target.pid, target.tracer()):
        os.sched_setaffinity(pid, cpu)
    recording.process.signal(signal.SIGSTOP)
    wait_until(lambda: recording.process.state() == "T", "weft is stopped")
    target.send()
    wait_until(lambda: "t" in thread_states(target), "the worker is held")
    time.sleep(0.2)
    recording.process.signal(signal.SIGCONT)
    assert target.stdout.read_line() == "done"
    assert recording.detach().column("number") == list(range(20_000))


def test_dead_probe_reads_no_bad_pointer_and_new_threads_are_safe() -> None:
    target = start_target([THREADS, "batch_per_line", 5, 100])
    kill_both(attach("work if *(long *)(0x100000000000 + number) { count }", target), target)
    assert target.ask() == "done"
    assert target.finish().status == 0


@pytest.mark.parametrize("location", ["work", "work:return", "main"])
def test_new_weft_attaches_over_a_dead_ones_patches(location: str) -> None:
    target = start_target([SERVICE])
    kill_both(attach([f"{location} {{ count }}"], target), target)
    assert changed_code(target.pid) != []
    assert target.ask() == "14950"
    recording = attach(["work { collect number }", "work:return { sum $retval }"], target)
    assert target.ask() == "29900"
    result = recording.detach()
    assert (result.column("number"), result.rows("work:return")) == (list(range(100)), {(): 14950})
    assert target.ask() == "44850"
    assert target.finish().status == 0


def test_front_end_says_so_when_the_keeper_is_killed() -> None:
    target = start_target([SERVICE])
    recording = attach("work { count }", target)
    keeper = target.tracer()
    assert keeper != 0
    os.kill(keeper, signal.SIGKILL)
    result = recording.finish()
    assert (result.status, len(result.errors())) == (125, 1), result.stderr
    assert target.ask() == "14950"
    assert target.finish().status == 0


def test_target_runs_while_the_front_end_is_stopped(entry: list[str]) -> None:
    target = start_target([THREADS, "batch_per_line", 4, 2000])
    recording = attach("work { collect thread, number }", target, ["--buffer", "16K", *entry])
    recording.process.signal(signal.SIGSTOP)
    wait_until(lambda: recording.process.state() == "T", "weft is stopped")
    assert target.ask() == "done"
    recording.process.signal(signal.SIGCONT)
    result = recording.detach()
    assert result.probe()["lost"] > 0
    assert result.hits() == 8000


def test_thread_that_waits_for_room_goes_on_when_weft_is_killed() -> None:
    target = start_target([THREADS, "batch_per_line", 1, 100_000])
    recording = attach("work { collect number }", target, ["--buffer", "16K", "--on-full", "wait"])
    recording.process.signal(signal.SIGSTOP)
    wait_until(lambda: recording.process.state() == "T", "weft is stopped")
    target.send()
    wait_until(lambda: target.status_field("Threads") == "2", "the worker has started")
    recording.process.signal(signal.SIGKILL)
    assert target.stdout.read_line() == "done"
    wait_until_restored(target)


def test_target_runs_while_weft_is_blocked_on_its_output() -> None:
    target = start_target([THREADS, "batch_per_line", 4, 200_000])
    unread, output = os.pipe()
    tracer = Process(
        [WEFT, "trace", "-e", "work { collect thread, number }", "-p", target.pid], stdout=output
    )
    os.close(output)
    tracer.stderr.skip_to("weft: tracing")
    assert [target.ask() for _ in range(3)] == ["done"] * 3
    os.close(unread)
    tracer.finish()
    wait_until_restored(target)
    assert target.ask() == "done"


@pytest.mark.parametrize("option", ["-o", "--print-to"])
def test_disk_is_full_from_the_start(option: str, tmp_path: Path) -> None:
    (tmp_path / "full").symlink_to("/dev/full")
    target = start_target([BUSY, 1])
    ended = weft("trace", option, tmp_path / "full", "-e", PROBES[0], "-p", target.pid)
    assert ended.status == 125
    assert "no space left on device" in ended.stderr.lower()
    wait_until_restored(target)
    finish_busy(target)


def test_disk_fills_and_the_launched_command_runs_to_its_end(tmp_path: Path) -> None:
    in_own_mounts = [
        need("unshare"),
        "--mount",
        "sh",
        "-c",
        'mount -t tmpfs -o size=16k none "$0" && exec "$@"',
    ]
    if run([*in_own_mounts, tmp_path, "true"]).status != 0:
        pytest.skip("a small file system cannot be mounted here")
    options = ["-o", str(tmp_path / "trace"), "--on-full", "wait", "-e", "work { collect number * number }"]
    ended = run([*in_own_mounts, tmp_path, WEFT, "trace", *options, "--", THREADS, "together", 2, 500_000])
    assert (ended.status, ended.stdout) == (125, "done\n")
    assert "no space left on device" in ended.stderr.lower()

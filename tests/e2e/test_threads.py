"""Threads that come and go, and the order of their events."""

import re
from pathlib import Path

from harness import Case, Command, attach, changed_code, program, start_target, trace_unharmed, wait_until

THREADS = program("processes/threads.c")


def test_many_threads_at_once(entry: list[str]) -> None:
    probes = ["work { collect thread, number, $tid }", "work:return { count by thread@entry }"]
    result = trace_unharmed(probes, [THREADS, "together", 200, 20], entry)
    by_thread: dict[int, list[tuple[int, int]]] = {}
    for event in result.events():
        assert event["values"]["$tid"] == event["tid"] != event["pid"]
        by_thread.setdefault(event["tid"], []).append((event["values"]["thread"], event["values"]["number"]))
    assert sorted(by_thread.values()) == [[(thread, number) for number in range(20)] for thread in range(200)]
    assert result.rows("work:return") == dict.fromkeys(range(200), 20)


def test_events_of_all_threads_are_in_their_true_order(entry: list[str]) -> None:
    expected = {"work { collect thread, number }": [(thread, n) for n in range(500) for thread in range(4)]}
    result = Case("", THREADS, expected, ["in_turns", 4, 500]).check(entry)
    times = [event["time_ns"] for event in result.events()]
    assert times == sorted(times)


def test_a_new_thread_does_not_inherit_the_events_of_an_old_one(entry: list[str]) -> None:
    probe = "work { collect thread, $tid; count by number }"
    result = trace_unharmed(probe, [THREADS, "one_after_another", 300, 3], ["--on-full", "wait", *entry])
    assert result.column("thread") == [thread for thread in range(300) for _ in range(3)]
    assert result.column("$tid") == [event["tid"] for event in result.events()]
    assert result.rows() == {0: 300, 1: 300, 2: 300}


def kibibytes_in_use(pid: int) -> int:
    found = re.search(r"^VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text(), re.M)
    assert found
    return int(found[1])


def test_memory_stays_flat_over_ten_thousand_threads() -> None:
    target = start_target([THREADS, "batch_per_line", 1000, 2])
    probes = ["work { collect thread }", "work:return { count by number@entry }"]
    recording = attach(probes, target, ["--on-full", "wait"], env={"ASAN_OPTIONS": "quarantine_size_mb=1"})
    processes = {"target": target.pid, "weft": recording.process.pid, "keeper": target.tracer()}
    used = []
    for _ in range(10):
        assert target.ask() == "done"
        used.append({name: kibibytes_in_use(pid) for name, pid in processes.items()})
    result = recording.detach()
    assert len(result.events()) == 20_000
    assert result.rows("work:return") == {0: 10_000, 1: 10_000}
    # One page for each of the last 8,000 threads would be 32 MiB.
    assert [name for name in processes if used[-1][name] - used[1][name] > 12 * 1024] == [], used


def test_main_thread_exits_first(entry: list[str]) -> None:
    command: Command = [THREADS, "main_exits_first", 3, 10]
    result = trace_unharmed("work { collect number }", command, entry, status=3, stdin="go")
    assert result.column("number") == [*range(10)] * 3


def test_attach_after_the_main_thread_has_exited() -> None:
    target = start_target([THREADS, "main_exits_first", 3, 10])
    wait_until(lambda: target.state() == "Z", "the main thread is gone")
    recording = attach("work { count }", target)
    assert target.ask() == "done"
    assert recording.detach().count() == 30
    assert target.ask() == "done"
    assert target.finish().status == 3


def test_attach_while_threads_are_being_made(entry: list[str]) -> None:
    target = start_target([THREADS, "without_pause", 1, 5])
    for _ in range(10):
        result = attach("work { count by number }", target, ["--duration", "20ms", *entry]).finish()
        assert result.status == 0, result.stderr
        counts = [result.rows().get(number, 0) for number in range(5)]
        assert max(counts) - min(counts) <= 2
        assert (target.ask(), changed_code(target.pid)) == ("ok", [])
    assert target.finish().status == 0

"""`weft trace -k`: each category, the order among user events, losses, and life without privileges."""

import json
import os
import re
import subprocess
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from harness import WEFT, Guest, Nobody, Trace, attach, program, start_target, tallies, trace, weft

EVENTS = program("kernel/events.c")
MARKS = ["before { collect i }", "after { collect i }"]
NAP_NS = 20_000_000
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="BPF needs root")

Line = dict[str, Any]


def between_marks(result: Trace) -> list[Line]:
    """The kernel events of the marking thread, from its first mark to its second."""
    assert result.status == 0, result.stderr
    first, second = result.events()[:2]
    inside = result.lines[result.lines.index(first) + 1 : result.lines.index(second)]
    return [line for line in inside if line["type"] == "kernel" and line["tid"] == first["tid"]]


def values_of(lines: list[Line], name: str) -> list[dict[str, Any]]:
    return [line["values"] for line in lines if line["type"] == "kernel" and line["name"] == name]


def category(result: Trace, name: str) -> Line:
    (found,) = (line for line in result.of_type("category") if line["name"] == name)
    return found


def not_shown(result: Trace) -> int:
    notices = [json.loads(line) for line in result.stderr.splitlines() if line.startswith("{")]
    return sum(it["fields"]["count"] for it in notices if it["name"] == "kernel.switches_not_shown")


def steps_of_loop(report: Iterator[str]) -> Iterator[tuple[str, int | None]]:
    """What a text report says of the loop, each with its round if it tells that."""
    latest = 0
    for line in report:
        seconds, _, what, *values = line.split()
        if seconds == "SECONDS":
            continue
        time = int(seconds.replace(".", ""))
        assert time >= latest
        latest = time
        if what in ("before", "after") or (what == "syscall_exit" and values[2] == "lseek,"):
            yield what, int(values[-1])
        elif what == "syscall_enter" and values[2] == "lseek":
            yield what, None


@needs_root
def test_a_million_rounds_under_contention_are_in_order(tmp_path: Path) -> None:
    rounds, file = 1_000_000, tmp_path / "loop.weft"
    probes = [word for probe in MARKS for word in ("-e", probe)]
    ended = weft("trace", "-k", "syscalls,sched", "--buffer", "128M", "-o", file, *probes, "--", EVENTS, "loop", rounds)
    assert ended.status == 0, ended.stderr
    assert ended.stderr.count(" 0 lost") == 4, ended.stderr
    expected = (
        step
        for i in range(rounds)
        for step in (("before", i), ("syscall_enter", None), ("syscall_exit", i), ("after", i))
    )
    with subprocess.Popen([WEFT, "report", file], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as report:
        assert report.stdout is not None
        for seen, wanted in zip(steps_of_loop(report.stdout), expected, strict=True):
            assert seen == wanted


@needs_root
def test_with_small_buffers_events_and_losses_add_up() -> None:
    rounds = 50_000
    other_events = category(trace(MARKS, [EVENTS, "loop", 0], ["-k", "syscalls"]), "syscalls")["events"]
    result = trace(MARKS, [EVENTS, "loop", rounds], ["-k", "syscalls", "--buffer", "16K"])
    assert result.hits("before") == result.hits("after") == rounds
    calls = category(result, "syscalls")
    assert calls["events"] == len(result.of_type("kernel"))
    assert calls["lost"] > 0
    # Joining the other thread takes a call or none.
    assert abs(calls["events"] + calls["lost"] - other_events - 2 * rounds) <= 2
    places = []
    for line in result.lines:
        if line["type"] == "event":
            places.append((line["values"]["i"], 0 if line["probe"] == "before" else 2))
        elif line.get("name") == "syscall_exit" and line["values"]["syscall"] == "lseek":
            places.append((line["values"]["result"], 1))
    assert places == sorted(set(places))


@needs_root
def test_a_sleep_is_a_timer_a_switch_and_a_wakeup_by_an_interrupt() -> None:
    result = trace(MARKS, [EVENTS, "naps"], ["-k", "sched, timers", "-k", "syscalls"])
    inside = between_marks(result)
    story = [line for line in inside if line["name"] != "switch_in" and line["values"].get("reason") != "preempted"]
    # The kernel may hide the timer's interrupt. A thread that is preempted for a whole nap never blocks.
    one_nap = "syscall_enter timer_start (switch_out (timer_expire wakeup )?|(timer_expire wakeup )?)syscall_exit "
    assert re.fullmatch(3 * one_nap, "".join(line["name"] + " " for line in story))
    assert len(values_of(story, "switch_out")) <= len(values_of(story, "wakeup")) + not_shown(result)
    assert values_of(story, "syscall_exit") == 3 * [{"syscall": "nanosleep", "result": 0}]
    assert {(it["reason"], it["state"]) for it in values_of(story, "switch_out")} == {("blocked", "sleeping")}
    assert all(it == {"by": "interrupt"} for it in values_of(story, "wakeup"))
    assert all(it["after"] > NAP_NS / 2 for it in values_of(story, "timer_expire"))
    assert 0 <= len(values_of(inside, "switch_out")) - len(values_of(inside, "switch_in")) <= not_shown(result)


@needs_root
def test_a_switch_or_a_wakeup_that_the_kernel_does_not_show_is_counted() -> None:
    result = trace([], [EVENTS, "dozes", 5000], ["-k", "sched"])
    outs = values_of(result.lines, "switch_out")
    assert len(outs) >= tallies(result)["switches"] > 0
    names = [line["name"] for line in result.of_type("kernel") if line["name"] != "wakeup"]
    missing_switches = sum(pair == ("switch_out", "switch_out") for pair in zip(names, names[1:]))
    sleeps = sum(it["state"] not in ("runnable", "dead") for it in outs)
    missing_wakeups = max(sleeps - len(values_of(result.lines, "wakeup")), 0)
    assert not_shown(result) >= missing_switches + missing_wakeups
    # A wake-up that comes before its thread has left the CPU is ahead of its switch_out, or has none.
    story = [(line["name"], line["values"].get("reason")) for line in result.of_type("kernel")]
    unwoken = sum(one == ("switch_out", "blocked") and following[0] != "wakeup" for one, following in zip(story, story[1:]))
    assert not_shown(result) <= missing_switches + unwoken


@needs_root
def test_a_wakeup_names_the_waker() -> None:
    result = trace(MARKS, [EVENTS, "woken"], ["-k", "sched"])
    waker = {"by": "thread", "by_pid": result.events()[0]["pid"], "by_tid": tallies(result)["waker"]}
    assert values_of(between_marks(result), "wakeup")[-1] == waker | {"by_name": "the-waker"}


@needs_root
def test_a_busy_thread_is_interrupted_and_preempted() -> None:
    inside = between_marks(trace(MARKS, [EVENTS, "preempted"], ["-k", "sched,irq"]))
    assert "preempted" in {it["reason"] for it in values_of(inside, "switch_out")}
    entered, left = (Counter(it["handler"] for it in values_of(inside, name)) for name in ("irq_enter", "irq_exit"))
    assert entered["local_timer"] > 0
    assert entered == left


@needs_root
def test_faults_have_their_addresses() -> None:
    result = trace(MARKS, [EVENTS, "faults"], ["-k", "faults"])
    start = tallies(result)["pages"]
    writes = [it for it in values_of(between_marks(result), "page_fault") if it["access"] == "write"]
    assert writes == [{"address": hex(start + 4096 * page), "access": "write", "mode": "user"} for page in range(25)]


@needs_root
def test_signals_and_an_alarm() -> None:
    result = trace(MARKS, [EVENTS, "signals"], ["-k", "signals,timers"])
    story = [(it["name"], it["values"].get("signal", it["values"].get("timer"))) for it in between_marks(result)]
    assert story == [
        ("signal_sent", "SIGUSR1"),
        ("signal_deliver", "SIGUSR1"),
        ("timer_start", "alarm"),
        ("timer_expire", "alarm"),
        ("signal_sent", "SIGALRM"),
        ("signal_deliver", "SIGALRM"),
    ]
    assert [it["by"] for it in values_of(result.lines, "signal_sent")] == ["thread", "interrupt"]


@needs_root
def test_lock_waits_end() -> None:
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("locks are hardly contended on one CPU")
    result = trace([], [EVENTS, "locks"], ["-k", "locks"])
    waits, ends = values_of(result.lines, "lock_wait"), values_of(result.lines, "lock_wait_end")
    assert waits, result.stderr
    assert {it["lock"] for it in waits} & {it["lock"] for it in ends}


@needs_root
def test_a_disk_write_completes_for_its_thread(tmp_path: Path) -> None:
    result = trace(MARKS, [EVENTS, "disk"], ["-k", "block"], cwd=tmp_path)
    if result.status == 77 or os.major(tmp_path.stat().st_dev) == 0:
        pytest.skip("the temporary folder is not directly on a disk")
    submitted, completed = (values_of(between_marks(result), name) for name in ("block_submit", "block_complete"))
    (write,) = (it for it in submitted if it["operation"] == "write" and it["bytes"] == 3 * 4096)
    assert write["major"] == os.major(tmp_path.stat().st_dev)
    assert [it["failed"] for it in completed if it.items() >= write.items()] == [False]


@needs_root
def test_the_calls_are_those_of_the_program_and_not_the_keepers() -> None:
    alone, probed = (trace(probes, [EVENTS, "faults"], ["-k", "syscalls"]) for probes in ([], MARKS))
    names = [it["syscall"] for it in values_of(alone.lines, "syscall_enter")]
    assert names[-1] == "exit_group"
    assert names == [it["syscall"] for it in values_of(probed.lines, "syscall_enter")]


@needs_root
@pytest.mark.parametrize("options, naps", [([], [1]), (["--follow"], [1, 2])])
def test_children_are_seen_only_with_follow(options: list[str], naps: list[int]) -> None:
    result = trace([], [EVENTS, "children"], ["-k", "syscalls", *options])
    ends = [line for line in result.of_type("kernel") if line["values"] == {"syscall": "nanosleep", "result": 0}]
    assert sorted(Counter(line["pid"] for line in ends).values()) == naps


@needs_root
def test_attaching_needs_no_tracer_and_sees_no_other_process() -> None:
    target, other = start_target([EVENTS, "serve"]), start_target([EVENTS, "serve"])
    recording = attach([], target, ["-k", "all"])
    assert target.tracer() == 0
    assert target.ask() == other.ask() == "done"
    result = recording.detach()
    assert {line["pid"] for line in result.of_type("kernel")} == {target.pid}
    assert values_of(result.lines, "syscall_enter").count({"syscall": "nanosleep"}) == 1
    assert len(result.of_type("category")) == 8


@needs_root
def test_a_trace_file_keeps_kernel_events_and_the_limit_counts_them(tmp_path: Path) -> None:
    file = tmp_path / "some.weft"
    ended = weft("trace", "-k", "syscalls", "-e", "before", "--limit", 500, "-o", file, "--", EVENTS, "loop", 5000)
    assert ended.status == 0, ended.stderr
    lines = [json.loads(line) for line in weft("report", "--json", file).stdout.splitlines()]
    kinds = Counter(line["type"] for line in lines)
    assert kinds["event"] > 0 and kinds["event"] + kinds["kernel"] == 500
    assert [line["events"] for line in lines[-2:]] == [kinds["event"], kinds["kernel"]]


def test_in_the_guest_all_categories_and_facts_work_on_a_stock_kernel(guest: Guest) -> None:
    result = guest.trace([*MARKS, "nap:return { sum $syscalls }"], [EVENTS, "naps"], ["-k", "all"])
    inside = between_marks(result)
    assert len(result.of_type("category")) == 8
    assert values_of(inside, "syscall_exit") == 3 * [{"syscall": "nanosleep", "result": 0}]
    assert len(values_of(inside, "timer_expire")) == 3
    assert result.rows() == {(): 1 + 5 * 3}


def test_in_the_guest_all_processes_are_seen_but_weft(guest: Guest) -> None:
    ended = guest.shell(
        f"""(while :; do sleep 0.1; done) & sleeper=$!
        {WEFT} trace --json -a -k syscalls --duration 1s & weft=$!
        wait $weft; kill $sleeper; echo $weft >&2"""
    )
    events = [line for line in map(json.loads, ended.stdout.splitlines()) if line["type"] == "kernel"]
    assert len({line["pid"] for line in events if line["values"]["syscall"] == "clock_nanosleep"}) > 1
    assert int(ended.stderr.split()[-1]) not in {line["pid"] for line in events}


@pytest.mark.parametrize("categories", ["shed", "sched,shed", "", ","])
def test_an_unknown_category_is_refused(categories: str) -> None:
    refusal = trace([], ["true"], ["-k", categories]).refusal()
    assert refusal["name"] == "kernel.no_such_category"
    assert ("Did you mean sched?" in refusal["message"]) == ("shed" in categories)


def test_all_processes_cannot_have_user_probes() -> None:
    ended = weft("trace", "--json", "-a", "-e", "main")
    assert (ended.status, json.loads(ended.stderr)["name"]) == (125, "usage.all_with_user_probe")


def test_without_privileges_perf_events_give_switches_and_faults(nobody: Nobody) -> None:
    paranoid = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())
    result = trace(MARKS, [nobody.copy(EVENTS), "naps"], ["-k", "sched,faults"], user=nobody)
    if paranoid > 2 and result.status == 125:
        assert f"perf_event_paranoid is {paranoid}" in result.refusal()["message"]
        pytest.skip("this system allows no perf events without privileges")
    assert [it["reason"] for it in values_of(between_marks(result), "switch_out")].count("blocked") == 3
    assert values_of(result.lines, "page_fault")
    assert [line["order"] for line in result.of_type("category")] == ["time", "time"]
    assert "kernel.using_perf_events" in result.stderr


@pytest.mark.parametrize("probes, options", [([], ["-k", "syscalls"]), (["nap:return { collect $offcpu }"], [])])
def test_without_privileges_the_capabilities_are_named(nobody: Nobody, probes: list[str], options: list[str]) -> None:
    result = trace(probes, [nobody.copy(EVENTS), "faults"], options, user=nobody)
    assert result.refusal()["fields"]["missing"] == ["CAP_BPF", "CAP_PERFMON"]
    assert "tally" not in result.stderr

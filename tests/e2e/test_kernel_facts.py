"""$offcpu, $switches, $faults and $syscalls in user probes, and <weft/kernel.h>."""

import json
import os
import signal
from pathlib import Path
from typing import Any

import pytest
from harness import ROOT, Process, attach, launch, program, start_target, tallies, trace, wait_until

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="BPF needs root")

EVENTS = program("kernel/events.c")
READER = program("kernel/reads_itself.c", flags=f"-I{ROOT / 'include'} -Wextra")
NAP_NS = 20_000_000
ABSENT = {"status": 1, "attached": 0, "syscalls": 0, "switches": 0, "off_cpu": 0, "events": []}
WAKEUP, SYSCALL_ENTER, SYSCALL_EXIT = 3, 4, 5
NANOSLEEP, GETPPID = 35, 110


def test_facts_of_a_function_that_sleeps() -> None:
    result = trace("nap:return { collect $offcpu, $switches, $syscalls, $duration }", [EVENTS, "naps"])
    calls = result.values()[1:]
    by_getrusage = [int(line.split()[2]) for line in result.stderr.splitlines() if line.startswith("tally")]
    assert len(calls) == len(by_getrusage) == 5, result.stderr
    for call, switches in zip(calls, by_getrusage):
        assert call["$syscalls"] == 3
        assert 3 <= call["$switches"] <= switches
        # The timer starts a little before the thread leaves the CPU.
        assert 0.9 * 3 * NAP_NS < call["$offcpu"] < call["$duration"]
    # The thread is hardly ever preempted between the call and getrusage.
    assert sum(call["$switches"] == switches for call, switches in zip(calls, by_getrusage)) >= 3
    assert result.of_type("kernel") == []


def test_every_wait_for_a_cpu_is_in_offcpu_or_the_probe_is_marked() -> None:
    result = trace("dozes:return { collect $offcpu, $duration }", [EVENTS, "dozes", 3000])
    [call], measured = result.values(), tallies(result)
    assert call["$offcpu"] >= 0.9 * measured["asleep_ns"] or not result.probe()["exact"]
    assert call["$offcpu"] <= call["$duration"]


def test_faults_are_the_programs_and_not_the_probes(entry: list[str]) -> None:
    result = trace("touch:return { collect $faults, $syscalls }", [EVENTS, "faults"], entry)
    assert result.values() == [{"$faults": 25, "$syscalls": 0}]


def test_facts_in_conditions_and_since_tracing_began() -> None:
    probes = ["after { collect $syscalls }", "before:return if $syscalls > 0 { count }", "nap:return if $offcpu > 10ms { count }"]
    result = trace(probes, [EVENTS, "naps"])
    counts = result.column("$syscalls")
    # Three sleeps, two calls of getrusage and a write.
    assert [later - earlier for earlier, later in zip(counts, counts[1:])] == 4 * [6]
    assert (result.count("before:return"), result.count("nap:return")) == (0, 6)


def test_each_new_thread_starts_from_nothing() -> None:
    result = trace(["nap { collect $syscalls }", "nap:return { collect $syscalls }"], [EVENTS, "threads"])
    assert len(set(result.column("$syscalls", "nap"))) == 1
    assert result.column("$syscalls", "nap:return") == 12 * [1]


def test_a_followed_child_has_facts_of_its_own() -> None:
    result = trace("nap:return { collect $syscalls }", [EVENTS, "children"], ["--follow"])
    assert sorted(result.column("$syscalls")) == [1, 2]


def test_a_kernel_probe_cannot_have_facts() -> None:
    assert trace("kernel:vfs_read if $offcpu > 0", ["true"]).refusal()["name"] == "probe.facts_in_kernel"


def bpf_mappings(target: Process) -> int:
    return Path(f"/proc/{target.pid}/maps").read_text().count("bpf-map")


def measure(target: Process, how: str = "measure") -> dict[str, Any]:
    report: dict[str, Any] = json.loads(target.ask(how))
    return report


def check_served(report: dict[str, Any]) -> None:
    assert (report["status"], report["attached"], report["syscalls"]) == (0, 1, 2)
    assert report["switches"] >= 1 and report["off_cpu"] > 0.9 * NAP_NS
    calls = [event for event in report["events"] if event[0] in (SYSCALL_ENTER, SYSCALL_EXIT)]
    assert calls[-4:-1] == [[SYSCALL_ENTER, NANOSLEEP], [SYSCALL_EXIT, 0], [SYSCALL_ENTER, GETPPID]]
    assert all(value >= 0 for _, value in report["events"]), "a kernel address"


@pytest.mark.parametrize(
    "compiler, flags",
    [("gcc", "-static -Wl,--gc-sections -s"), ("g++", "-flto"), ("clang", "-fuse-ld=lld")],
)
def test_the_header_in_a_launched_program(compiler: str, flags: str) -> None:
    recording = launch([], [READER.built_with(flags, compiler)], ["-k", "sched,syscalls"])
    target = recording.process
    target.stdout.skip_to("ready")
    check_served(measure(target))
    check_served(measure(target, "thread"))
    assert measure(target, "child") == ABSENT
    assert target.ask("write") == "refused"
    assert recording.finish().status == 0


def test_the_header_across_attaching_and_detaching() -> None:
    target = start_target([READER])
    descriptors = os.listdir(f"/proc/{target.pid}/fd")
    target.send("hammer")
    for _ in range(3):
        assert measure(target) == ABSENT
        recording = attach([], target, ["-k", "all"])
        report = measure(target)
        check_served(report)
        assert os.listdir(f"/proc/{target.pid}/fd") == descriptors
        # The test woke it, and is another process.
        assert not any(value for kind, value in report["events"] if kind == WAKEUP)
        recording.detach()
        assert bpf_mappings(target) == 0
    assert measure(target) == ABSENT


@pytest.mark.parametrize("kills_keeper", [False, True])
def test_the_header_when_weft_is_killed(kills_keeper: bool) -> None:
    target = start_target([READER])
    target.send("hammer")
    recording = attach([], target, ["-k", "syscalls"])
    if kills_keeper:
        os.kill(target.tracer(), signal.SIGKILL)
    recording.process.signal(signal.SIGKILL)
    wait_until(lambda: target.tracer() == 0, "the keeper has left")
    assert measure(target) == ABSENT
    attach("main", target).detach()
    assert measure(target) == ABSENT
    assert bpf_mappings(target) == 0

"""What weft adds to a process stays within --memory, and what does not fit is counted."""

import json
import os
import re
import resource
import signal
import threading
import time
from functools import partial
from pathlib import Path
from typing import Any

import pytest
from harness import WEFT, Process, Trace, attach, program, run, start_target, trace, wait_until, weft
from harness.control import ctl, report, with_lines
from harness.processes import Command

FOOTPRINT = program("processes/footprint.c")
KIB, MIB = 1 << 10, 1 << 20
WAITS = {"FOOTPRINT_WAITS": "1"}
# The program's own memory differs a little from run to run.
NOISE = MIB // 2
COLLECT = "work { collect thread, number }"

Words = list[Any]


def default_cap(threads: int) -> int:
    return 64 * MIB + (1 + threads) * 64 * KIB


def footprint(stderr: str) -> dict[str, int]:
    return {name: int(kib) * KIB for name, kib in re.findall(r"tally (\w+) (\d+)", stderr)}


def added(command: Words, stderr: str) -> dict[str, int]:
    """The address space and the resident memory, beyond those of an untraced run."""
    untraced = run(command)
    assert untraced.status == 0, untraced.stderr
    return {name: footprint(stderr)[name] - size for name, size in footprint(untraced.stderr).items()}


def trace_within(cap: int, probes: str | list[str], command: Words, options: Command = (), **spawn: Any) -> Trace:
    traced = trace(probes, command, options, **spawn)
    assert (traced.status, traced.stdout) == (0, "finished\n"), traced.stderr
    more = added(command, traced.stderr)
    assert max(more.values()) <= cap + NOISE
    assert more["mapped"] - NOISE <= traced.of_type("probe")[0]["memory_added"] <= cap
    return traced


class BlockedRecording:
    """Nobody reads its output until the end."""

    def __init__(self, target: Process, probes: list[str], options: Command = ()) -> None:
        self.unread, output = os.pipe()
        flags = [word for probe in probes for word in ("-e", probe)]
        self.process = Process([WEFT, "trace", "--json", *options, *flags, "-p", target.pid], stdout=output)
        os.close(output)
        self.process.stderr.skip_to("weft: tracing")
        self.lines: list[str] = []
        self.reader = threading.Thread(target=self._read, daemon=True)

    def _read(self) -> None:
        with open(self.unread) as output:
            self.lines = output.readlines()

    def finish(self) -> Trace:
        if self.reader.ident is None:
            self.reader.start()
        self.process.signal(signal.SIGINT)
        ended = self.process.finish()
        self.reader.join()
        assert ended.status == 0, ended.stderr
        return with_lines(ended.status, "".join(self.lines), ended.stderr)


@pytest.mark.skipif(os.geteuid() != 0, reason="locking that much needs root")
@pytest.mark.parametrize("variant", ["pinned_first", "pinned_last"])
@pytest.mark.parametrize(
    ("probe", "options", "cap"),
    [("never { count }", [], 8 * MIB), (COLLECT, [], default_cap(16)), (COLLECT, ["--memory", "12M"], 12 * MIB)],
    ids=["count", "events", "chosen"],
)
def test_mlockall_pins_no_more_than_the_cap(variant: str, probe: str, options: Words, cap: int) -> None:
    traced = trace_within(cap, probe, [FOOTPRINT, variant, 16, 10], options)
    assert len(traced.events()) == (160 if probe == COLLECT else 0)


@pytest.mark.parametrize("probe", ["never { count }", COLLECT])
def test_a_program_under_an_address_space_limit_can_still_allocate(probe: str) -> None:
    limit = partial(resource.setrlimit, resource.RLIMIT_AS, (840 * MIB, 840 * MIB))
    traced = trace_within(20 * MIB, probe, [FOOTPRINT, "allocates", 2, 10], preexec_fn=limit)
    assert len(traced.events()) == (20 if probe == COLLECT else 0)


def test_idle_threads_take_64_kb_each() -> None:
    traced = trace_within(2000 * 64 * KIB, "work { count }", [FOOTPRINT, "together", 2000, 1])
    assert traced.rows() == {(): 2000}


def test_each_of_many_threads_has_room_for_events_keys_and_frames() -> None:
    probes = [COLLECT, "work:return { count by thread@entry; hist $duration }"]
    traced = trace_within(default_cap(1000), probes, [FOOTPRINT, "together", 1000, 3])
    assert len(traced.events()) == 3000
    assert traced.rows(action="count") == dict.fromkeys(range(1000), 3)
    assert traced.probe("work:return")["faults"] == 0


def test_one_thread_holds_what_it_did_without_a_cap() -> None:
    traced = trace_within(default_cap(1), "work { count by number }", [FOOTPRINT, "together", 1, 157_000])
    assert (len(traced.rows()), traced.probe()["lost"]) == (157_000, 0)
    traced = trace_within(default_cap(1), "descend:return { sum depth@entry }", [FOOTPRINT, "deep", 1, 130_000])
    assert (traced.rows(), traced.probe()["faults"]) == ({(): sum(range(130_000))}, 0)


def test_a_burst_fits_while_weft_reads_nothing() -> None:
    target = start_target([FOOTPRINT, "together", 1, 300_000], env=WAITS)
    recording = attach(COLLECT, target, ["-o", os.devnull])
    recording.process.signal(signal.SIGSTOP)
    assert target.ask() == "done"
    recording.process.signal(signal.SIGCONT)
    totals = recording.detach().probe()
    assert (totals["events"], totals["lost"]) == (300_000, 0)


def test_busy_threads_stay_within_the_cap_while_the_output_blocks() -> None:
    command: Words = [FOOTPRINT, "together", 32, 200_000]
    target = start_target(command, env=WAITS)
    recording = attach(COLLECT, target, ["-o", os.devnull])
    recording.process.signal(signal.SIGSTOP)
    assert target.ask() == "done"
    more = added(command, target.finish().stderr)
    recording.process.signal(signal.SIGCONT)
    totals = recording.finish().probe()
    assert max(more.values()) <= default_cap(32) + NOISE
    assert totals["events"] > 1_000_000 and totals["events"] + totals["lost"] == 32 * 200_000


@pytest.mark.parametrize(("options", "cap"), [([], default_cap(1)), (["--memory", "12M"], 12 * MIB)], ids=["default", "chosen"])
def test_threads_that_come_and_go_while_the_output_blocks(options: Words, cap: int) -> None:
    command: Words = [FOOTPRINT, "one_after_another", 2000, 5]
    target = start_target(command, env=WAITS)
    recording = BlockedRecording(target, [COLLECT, "work:return { count by number@entry }"], options)
    assert target.ask() == "done"
    assert int(target.status_field("VmPeak").split()[0]) * KIB <= footprint(run(command).stderr)["mapped"] + cap + NOISE
    result = recording.finish()
    totals = result.probe("work")
    assert totals["lost"] > 0 and totals["events"] + totals["lost"] == 10_000
    assert result.rows() == dict.fromkeys(range(5), 2000)
    assert len({(event["tid"], event["values"]["thread"]) for event in result.events()}) == totals["events"] // 5


@pytest.mark.parametrize("command", [["together", 40, 1000], ["one_after_another", 600, 10]], ids=["together", "in turn"])
def test_waiting_loses_nothing_in_little_memory(command: Words) -> None:
    target = start_target([FOOTPRINT, *command], env=WAITS)
    recording = BlockedRecording(target, [COLLECT], ["--on-full", "wait", "--memory", "9M"])
    target.send()
    # The result is the same whenever the output flows again. By then, most runs have run out of memory.
    time.sleep(1)
    recording.reader.start()
    assert target.stdout.read_line() == "done"
    result = recording.finish()
    assert result.probe()["lost"] == 0 and result.probe()["memory_added"] <= 9 * MIB
    numbers: dict[int, list[int]] = {}
    for event in result.events():
        numbers.setdefault(event["values"]["thread"], []).append(event["values"]["number"])
    assert list(numbers.values()) == [list(range(command[2]))] * command[1]
    assert len({(event["tid"], event["values"]["thread"]) for event in result.events()}) == command[1]


def test_keys_past_the_cap_are_dropped() -> None:
    command: Words = [FOOTPRINT, "together", 8, 50_000]
    traced = trace_within(8 * MIB, "work { count by number }", command, ["--memory", "8M"])
    assert traced.probe()["lost"] > 0 and sum(traced.rows().values()) + traced.probe()["lost"] == 400_000


def test_hits_of_threads_past_the_cap_are_lost() -> None:
    probes = [COLLECT, "work:return { count }"]
    traced = trace_within(12 * MIB, probes, [FOOTPRINT, "together", 1000, 10], ["--memory", "12M"])
    entries, returns = traced.of_type("probe")
    assert entries["events"] >= 500 and entries["events"] + entries["lost_no_slot"] == 10_000
    assert traced.rows()[()] + returns["lost"] == 10_000


def test_calls_and_locks_stay_within_the_cap() -> None:
    options = ["--memory", "8M", "--only", "descend"]
    traced = trace_within(8 * MIB, [], [FOOTPRINT, "deep", 4, 100_000], options, subcommand="calls")
    assert sum(line["calls"] for line in traced.of_type("function")) + traced.probe()["lost"] == 400_000
    traced = trace_within(18 * MIB, [], [FOOTPRINT, "locking", 8, 8000], ["--memory", "18M"], subcommand="locks")
    assert traced.probe()["lost"] > 0
    assert sum(line["count"] for line in traced.of_type("lock")) + traced.probe()["lost"] >= 64_000


def test_a_flight_recorder_keeps_the_latest_events_of_every_thread() -> None:
    traced = trace_within(7 * MIB, COLLECT, [FOOTPRINT, "together", 8, 100_000], ["--flight", "--memory", "7M"])
    last = {event["values"]["thread"]: event["values"]["number"] for event in traced.events()}
    assert last == dict.fromkeys(range(8), 99_999)
    assert traced.probe()["events"] + traced.probe()["overwritten"] == 800_000


def test_the_pool_comes_with_the_first_probe_that_needs_it() -> None:
    target = start_target([FOOTPRINT, "together", 2, 5000], env=WAITS)
    before = int(target.status_field("VmSize").split()[0]) * KIB
    recording = attach("never { count }", target)
    assert int(target.status_field("VmSize").split()[0]) * KIB - before < 8 * MIB
    ctl(target, "add", "work { count by number }")
    assert target.ask() == "done"
    assert recording.detach().rows("work") == dict.fromkeys(range(5000), 2)


def test_probes_and_totals_beyond_those_in_the_slot() -> None:
    probes = [f"work if number != {index} {{ hist number; sum *(long *)thread }}" for index in range(100)]
    traced = trace(probes, [FOOTPRINT, "together", 2, 100])
    assert [line["faults"] for line in traced.of_type("probe")] == [198] * 100
    hists = [line["rows"][0]["value"] for line in traced.of_type("aggregate") if line["action"] == "hist"]
    assert [sum(bucket["count"] for bucket in hist) for hist in hists] == [198] * 100


def wakings(target: Process) -> list[str]:
    return [target.status_field(f"{kind}voluntary_ctxt_switches") for kind in ("", "non")]


def test_a_lack_of_memory_is_refused_before_any_thread_is_woken() -> None:
    target = start_target([FOOTPRINT, "together", 1, 1], env=WAITS)
    wait_until(lambda: target.state() == "S", "it waits for a line")
    before = wakings(target)
    refused = weft("trace", "--json", "--memory", "1M", "-e", COLLECT, "-p", target.pid)
    assert (refused.status, json.loads(refused.stderr)["name"]) == (125, "target.memory_limit")
    limit = int(target.status_field("VmSize").split()[0]) * KIB + MIB
    assert run(["prlimit", "--pid", target.pid, f"--as={limit}:"]).status == 0
    refused = weft("trace", "--json", "-e", COLLECT, "-p", target.pid)
    assert (refused.status, json.loads(refused.stderr)["name"]) == (125, "target.address_space_limit")
    assert wakings(target) == before
    assert target.ask() == "done"


def test_the_summary_and_the_file_say_what_was_added(tmp_path: Path) -> None:
    command: Words = [FOOTPRINT, "together", 2, 1]
    ended = weft("trace", "-o", tmp_path / "trace", "-e", COLLECT, "--", *command)
    said = re.search(r"weft: added ([\d.]+) MB", ended.stderr)
    assert said and abs(float(said[1]) * MIB - added(command, ended.stderr)["mapped"]) < NOISE
    assert report(tmp_path / "trace").probe()["memory_added"] == pytest.approx(float(said[1]) * MIB, abs=MIB / 10)

"""One number of each command, read from the text, the JSON, the page and each export, with and without filters."""

import os
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import pytest
from harness import Word, weft
from harness.page import Page
from harness.perfetto import Exported
from harness.profiles import pprof_top
from harness.recordings import DEPOT, Recorded, recorded


@dataclass
class Outputs:
    recording: Recorded
    filters: tuple[Word, ...]
    browser: object

    def text(self) -> str:
        return weft("report", self.recording.path, *self.filters).stdout

    def in_text(self, pattern: str) -> int:
        return sum(int(found) for found in re.findall(pattern, self.text(), re.MULTILINE))

    def lines(self, kind: str, **wanted: object) -> list[dict]:
        lines = self.recording.report(*self.filters)
        return [line for line in lines if line["type"] == kind and wanted.items() <= line.items()]

    def in_json(self, kind: str, key: str, **wanted: object) -> int:
        return sum(line[key] for line in self.lines(kind, **wanted))

    def page(self) -> Page:
        return Page(self.browser, self.recording, *self.filters)

    def on_page(self, section: str, column: str, **wanted: str) -> int:
        return sum(int(row[column].replace(",", "")) for row in self.page().rows(section) if wanted.items() <= row.items())

    def folded(self, function: str, measure: str) -> int:
        lines = self.recording.export("folded", "--measure", measure, *self.filters).read_text().splitlines()
        stacks = (line.rpartition(" ") for line in lines)
        return sum(int(value) for stack, _, value in stacks if stack.split(";")[-1] == function)

    def pprof(self, function: str, measure: str) -> int:
        return pprof_top(self.recording.export("pprof", *self.filters), f"-sample_index={measure}")[0][function]

    def perfetto(self) -> Counter[str]:
        exported = Exported(self.recording, *self.filters)
        return Counter(it.name for it in exported.slices + exported.instants)


def of_trace(it: Outputs) -> list[int]:
    events = int(it.page().fact("events"))
    stacks = [it.folded("weigh", "weigh: events"), it.pprof("weigh", "weigh: events")]
    return [len(it.lines("event")), it.text().count("#0  weigh"), events, *stacks, it.perfetto()["weigh"]]


def of_calls(it: Outputs) -> list[int]:
    tables = [it.in_json("function", "calls", name="weigh"), it.on_page("function", "calls", name="weigh")]
    return [*tables, it.in_text(r"% +\S+ +(\d+) +\S+ +weigh$"), it.folded("weigh", "calls"), it.pprof("weigh", "calls")]


def of_timeline(it: Outputs) -> list[int]:
    page = it.page()
    return [len(it.lines("call")), len(re.findall(r"^ +\d\.\d{9} ", it.text(), re.MULTILINE)), int(page.fact("events")), it.perfetto()["weigh"]]


def of_locks(it: Outputs) -> list[int]:
    tables = [it.in_json("lock", "count", name="shelf"), it.on_page("lock", "count", name="shelf")]
    return [*tables, it.in_text(r"^ +(\d+) .* shelf "), it.folded("shelf", "count"), it.pprof("shelf", "count")]


def of_profile(it: Outputs) -> list[int]:
    tables = [it.in_json("hotspot", "self", name="stamp"), it.on_page("hotspot", "self", name="stamp")]
    stacks = [it.folded("stamp", "samples"), it.pprof("stamp", "samples")]
    return [*tables, it.in_text(r"(\d+) +depot +stamp$"), *stacks, it.perfetto()["stamp"]]


def of_stat(it: Outputs) -> list[int]:
    [drawn] = Exported(it.recording).counters["page-faults"]
    tables = [it.in_json("counter", "value", event="page-faults"), it.on_page("counter", "value", event="page-faults")]
    return [*tables, it.in_text(r"(\d+) +page-faults"), int(drawn)]


def of_syscalls(it: Outputs) -> list[int]:
    name = "clock_nanosleep"
    tables = [it.in_json("syscall_total", "calls", name=name), it.on_page("syscall_total", "calls", name=name)]
    return [*tables, len(it.lines("syscall", name=name)), it.in_text(rf"^ +\S+ +(\d+) .* {name}$"), it.perfetto()[name]]


def of_why(it: Outputs) -> list[int]:
    rows = [row for row in it.page().rows("failure") if "/no does not exist" in str(row)]
    in_text = it.text().count("[why.missing]") + sum(map(int, re.findall(r"^ *(\d+) +\w+ +ENOENT ", it.text(), re.MULTILINE)))
    return [len(it.lines("error", name="why.missing")), in_text, len(rows), it.perfetto()["failure"]]


@dataclass
class Command:
    words: tuple[str, ...]
    numbers: Callable[[Outputs], list[int]]
    is_twelve: bool = True  # one for each parcel, of which the second thread has 8
    has_events: bool = True
    needs_root: bool = False


COMMANDS = {
    "trace": Command(("trace", "-e", "weigh { collect $stack }"), of_trace),
    "calls": Command(("calls",), of_calls, has_events=False),
    "timeline": Command(("calls", "--timeline", "--only", "weigh"), of_timeline),
    "locks": Command(("locks",), of_locks, has_events=False),
    "profile": Command(("profile", "--event", "cpu-clock", "--frequency", "5000"), of_profile, is_twelve=False),
    "stat": Command(("stat", "--event", "page-faults"), of_stat, is_twelve=False, has_events=False),
    "syscalls": Command(("syscalls",), of_syscalls),
    "why": Command(("why",), of_why, needs_root=True),
}


def recording_of(command: Command) -> Recorded:
    if command.needs_root and os.geteuid() != 0:
        pytest.skip("it needs root")
    return recorded(*command.words, "--", DEPOT)


def agreed(command: Command, browser: object, *filters: Word) -> int:
    numbers = command.numbers(Outputs(recording_of(command), filters, browser))
    assert len(set(numbers)) == 1, numbers
    return numbers[0]


@pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
def test_without_a_filter(browser, command: Command) -> None:
    number = agreed(command, browser)
    assert number == 12 if command.is_twelve else number > 0


WITH_EVENTS = {name: command for name, command in COMMANDS.items() if command.has_events}


@pytest.mark.parametrize("command", WITH_EVENTS.values(), ids=WITH_EVENTS)
def test_threads_and_times_split_the_whole(browser, command: Command) -> None:
    recording = recording_of(command)
    whole = agreed(command, browser)
    tracks = Exported(recording).tracks.values()
    threads = {it["thread_name"][0]: it["tid"][0] for track in tracks for it in track["thread"]}
    of_packer = agreed(command, browser, "--tid", threads["packer"])
    assert of_packer + agreed(command, browser, "--tid", threads["depot"]) == whole
    assert of_packer == 8 if command.is_twelve else 0 < of_packer < whole

    timeline = Page(browser, recording).browser.execute_script("return recording.timeline")
    ends = [row[4] for row in timeline["spans"] if timeline["names"][row[2]] in ("weigh", "clock_nanosleep")]
    times = sorted(ends or [row[3] for row in timeline["instants"]])
    middle = (times[len(times) // 2 - 1] + times[len(times) // 2]) // 2
    early = agreed(command, browser, "--to", f"{middle}ns")
    assert 0 < early < whole and early + agreed(command, browser, "--from", f"{middle + 1}ns") == whole


@pytest.mark.parametrize("name", sorted(COMMANDS.keys() - WITH_EVENTS.keys()))
def test_every_output_says_that_totals_cannot_follow_a_filter(name: str, tmp_path) -> None:
    path = recording_of(COMMANDS[name]).path
    exports = [["export", "--format", form, "-o", tmp_path / form] for form in ("html", "perfetto", "pprof", "folded")]
    for words in [["report"], ["report", "--json"], *exports]:
        ended = weft(*words, path, "--from", "1ms")
        if name == "calls":
            assert ended.status == 0 and "of the whole recording" in ended.stderr, words
        else:
            assert ended.status == 125 and "--from" in ended.stderr, words

"""A span's duration where events are missing."""

import signal
from pathlib import Path

from harness import ROOT, Process, Recording, attach, program, start_target, wait_until
from harness.control import ctl

LOST_SPAN = program("language/lost_span.c", flags=f"-I{ROOT / 'include'}")


def all_threads_are_stopped(pid: int) -> bool:
    return all("(stopped)" in status.read_text() for status in Path(f"/proc/{pid}/task").glob("*/status"))


def check_that_only_the_last_span_has_a_duration(target: Process, recording: Recording) -> None:
    assert target.ask() == "flooded"
    target.send("\n")
    spans = [event for event in recording.finish().events() if "span" in event]
    assert [event["span"] for event in spans] == ["begin", "end"] * 2
    assert [event.get("duration_ns") is not None for event in spans] == [False, False, False, True]


def test_no_duration_across_a_pause() -> None:
    target = start_target([LOST_SPAN])
    recording = attach("usdt:app:visit", target)
    assert target.ask() == "ready"
    ctl(target, "pause")
    assert target.ask() == "flooded"
    ctl(target, "resume")
    check_that_only_the_last_span_has_a_duration(target, recording)


def test_no_duration_across_lost_events() -> None:
    target = start_target([LOST_SPAN])
    recording = attach("usdt:app:*", target, ["--buffer", "16K"])
    assert target.ask() == "ready"
    recording.process.signal(signal.SIGSTOP)
    wait_until(lambda: all_threads_are_stopped(recording.process.pid), "weft to stop")
    assert target.ask() == "flooded"
    recording.process.signal(signal.SIGCONT)
    wait_until(lambda: "app:tick" in recording.results.read_text(), "the ring to be read")
    check_that_only_the_last_span_has_a_duration(target, recording)

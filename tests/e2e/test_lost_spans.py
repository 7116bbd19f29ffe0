"""A span's duration where events are missing."""

import signal
from pathlib import Path

from harness import ROOT, attach, program, start_target, wait_until

LOST_SPAN = program("language/lost_span.c", flags=f"-I{ROOT / 'include'}")


def all_threads_are_stopped(pid: int) -> bool:
    return all("(stopped)" in status.read_text() for status in Path(f"/proc/{pid}/task").glob("*/status"))


def test_one_spans_begin_is_not_paired_with_anothers_end() -> None:
    target = start_target([LOST_SPAN])
    recording = attach("usdt:app:*", target, ["--buffer", "16K"])
    assert target.ask() == "ready"
    recording.process.signal(signal.SIGSTOP)
    wait_until(lambda: all_threads_are_stopped(recording.process.pid), "weft to stop")
    assert target.ask() == "flooded"
    recording.process.signal(signal.SIGCONT)
    wait_until(lambda: "app:tick" in recording.results.read_text(), "the ring to be read")
    assert target.ask() == "flooded"
    target.send("\n")
    spans = [event for event in recording.finish().events() if "span" in event]
    assert [(event["span"], event.get("duration_ns") is not None) for event in spans] == [
        ("begin", False),
        ("end", False),
        ("begin", False),
        ("end", True),
    ]

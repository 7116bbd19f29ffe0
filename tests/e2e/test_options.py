"""How a recording ends, what it does with a full ring, and where its results go."""

import json
import os
import re
import signal
import time
from operator import attrgetter
from pathlib import Path

import pytest
from harness import (
    WEFT,
    Process,
    attach,
    changed_code,
    launch,
    program,
    start_target,
    trace,
    trace_unharmed,
    wait_until,
    weft,
)

SERVICE = program("service.c")
THREADS = program("processes/threads.c")
BUSY = program("busy.c", "busy.S")
VALUES = program("language/values.c")
FRAMES = program("language/frames.c")


@pytest.mark.parametrize(
    "script, status",
    [
        ("exit 0", 0),
        ("exit 3", 3),
        ("exit 255", 255),
        ("kill -TERM $$", 128 + 15),
        ("kill -KILL $$", 128 + 9),
    ],
)
def test_status_of_the_command_is_passed_on(script: str, status: int) -> None:
    result = trace_unharmed("libc!__libc_start_main { count }", ["sh", "-c", script], status=status)
    assert result.count() == 1


@pytest.mark.parametrize("limit", [1, 7, 5000])
def test_limit_is_exact_with_many_threads(limit: int) -> None:
    probes = ["work { collect thread, number }", "work:return { collect $retval }"]
    result = trace_unharmed(probes, [THREADS, "together", 16, 50_000], ["--limit", limit])
    assert len(result.events()) == sum(line["events"] for line in result.of_type("probe")) == limit
    for thread in range(16):
        numbers = [values["number"] for values in result.values("work") if values["thread"] == thread]
        assert numbers == list(range(len(numbers)))


def test_limit_detaches_as_soon_as_it_is_reached() -> None:
    target = start_target([SERVICE])
    recording = attach("work { collect number }", target, ["--limit", 100])
    assert target.ask() == "14950"
    result = recording.finish()
    assert (result.status, result.column("number")) == (0, list(range(100)))
    assert (changed_code(target.pid), target.tracer()) == ([], 0)


def test_duration_detaches() -> None:
    target = start_target([BUSY, 1])
    started = time.monotonic()
    result = attach("step { count }", target, ["--duration", "300ms"]).finish()
    assert time.monotonic() - started >= 0.3
    assert result.status == 0 and result.count() > 0
    assert (changed_code(target.pid), target.tracer(), target.ask()) == ([], 0, "ok")


def test_launched_command_runs_on_after_the_duration() -> None:
    script = 'echo $$; read line; echo "$line"; exit 4'
    recording = launch("libc!write { count }", ["sh", "-c", script], ["--duration", "500ms"])
    status = Path(f"/proc/{int(recording.process.stdout.read_line())}/status")
    wait_until(lambda: "TracerPid:\t0\n" in status.read_text(), "weft has detached")
    assert recording.process.ask("still here") == "still here"
    result = recording.finish()
    assert result.status == 4 and result.count() <= 1


def test_ctrl_c_reaches_a_launched_command() -> None:
    recording = launch("work { count }", [SERVICE])
    assert recording.process.stdout.read_line() == "ready"
    assert recording.process.ask() == "14950"
    recording.process.signal_group(signal.SIGINT)
    wait_until(recording.process.has_ended, "weft ends")
    result = recording.finish()
    assert (result.status, result.count()) == (128 + signal.SIGINT, 100)


def test_command_that_handles_ctrl_c_gets_it_once_and_stays_traced() -> None:
    script = 'trap "echo caught" INT; echo ready; read line; read line; echo end'
    recording = launch("libc!write { collect str($arg1, $arg2) }", ["sh", "-c", script])
    assert recording.process.stdout.read_line() == "ready"
    recording.process.signal_group(signal.SIGINT)
    recording.process.send()
    assert recording.process.stdout.read_line() == "caught"
    result = recording.finish()
    assert (result.status, result.stdout) == (0, "ready\ncaught\nend\n")
    assert "".join(result.column("str($arg1, $arg2)")) == result.stdout


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=attrgetter("name"))
def test_ctrl_c_detaches_from_a_running_process(number: int) -> None:
    target = start_target([SERVICE])
    recording = attach("work { count }", target)
    assert target.ask() == "14950"
    recording.process.signal_group(number)
    result = recording.finish()
    assert (result.status, result.count()) == (0, 100)
    assert (changed_code(target.pid), target.ask()) == ([], "29900")


def test_full_ring_drops_and_counts() -> None:
    probes = ["work { collect thread, number }", "work:return { collect $retval }"]
    result = trace_unharmed(
        probes, [THREADS, "together", 4, 250_000], ["--buffer", "64K", "--on-full", "drop"]
    )
    for line in result.of_type("probe"):
        assert line["lost"] > 0
        assert line["events"] == len(result.events(line["probe"])) == 1_000_000 - line["lost"]
    for thread in range(4):
        numbers = [values["number"] for values in result.values("work") if values["thread"] == thread]
        assert numbers == sorted(set(numbers))


def test_full_ring_waits(entry: list[str]) -> None:
    calls = 3_000 if entry else 20_000
    options = ["--buffer", "16K", "--on-full", "wait", *entry]
    result = trace_unharmed("work { collect thread, number }", [THREADS, "together", 4, calls], options)
    assert result.probe()["lost"] == 0
    for thread in range(4):
        assert [values["number"] for values in result.values() if values["thread"] == thread] == list(
            range(calls)
        )
    times = [event["time_ns"] for event in result.events()]
    assert times == sorted(times)


def test_large_ring_holds_everything_while_weft_is_stopped() -> None:
    target = start_target([THREADS, "batch_per_line", 1, 50_000])
    recording = attach("work { collect number }", target, ["--buffer", "32M"])
    recording.process.signal(signal.SIGSTOP)
    assert target.ask() == "done"
    recording.process.signal(signal.SIGCONT)
    assert recording.detach().column("number") == list(range(50_000))


def test_events_are_printed_while_the_target_is_idle() -> None:
    target = start_target([SERVICE])
    tracer = Process([WEFT, "trace", "--json", "-e", "work if number == 5", "-p", target.pid])
    tracer.stderr.skip_to("weft: tracing")
    target.send()
    assert json.loads(tracer.stdout.read_line())["values"] == {"number": 5}


def test_closed_pipe_detaches_quietly() -> None:
    target = start_target([BUSY, 1])
    reader, writer = os.pipe()
    tracer = Process([WEFT, "trace", "-e", "step { collect $arg0 }", "-p", target.pid], stdout=writer)
    os.close(writer)
    with open(reader, "rb") as results:
        assert results.readline()
    assert tracer.finish().status in (0, 128 + signal.SIGPIPE)
    wait_until(lambda: target.tracer() == 0, "the keeper has gone")
    assert (changed_code(target.pid), target.ask()) == ([], "ok")


def test_print_to_keeps_results_apart(tmp_path: Path) -> None:
    (tmp_path / "my results").write_text("old\n" * 1000)
    ended = weft(
        "trace",
        "--print-to",
        tmp_path / "my results",
        "-e",
        "work if number == 77",
        "--",
        SERVICE,
        stdin="go",
    )
    assert (ended.status, ended.stdout) == (0, "ready\n14950\n")
    text = (tmp_path / "my results").read_text()
    assert re.search(r"work.*number ?= ?77", text) and "old" not in text
    assert ended.stderr.startswith("weft: tracing")


def test_text_shows_values_as_gdb_does() -> None:
    probe = "takes_record { collect record->position, record->colour, record->grid[0], record->list->next->next->next->key }"
    ended = weft("trace", "-e", probe, "--", VALUES)
    for shown in ["{x = 1.5, y = -2.25}", "blue", "{1, 2, 3}", "unreadable"]:
        assert shown in ended.stdout


def test_text_escapes_control_characters() -> None:
    ended = weft("trace", "-e", "takes_text { collect text; count by text }", "--", VALUES)
    assert not re.search(r"[\x00-\x09\x0b-\x1f\x7f\udc80-\udcff]", ended.stdout + ended.stderr)
    assert re.search(r'"\\(033|e|x1b)\[2J\\"quoted\\"\\n\\\\"', ended.stdout)


def test_text_is_aligned_and_ends_with_a_summary() -> None:
    probes = ["-e", "work if number < 12 { collect number }", "-e", "main { collect 1 + 1 }"]
    ended = weft("trace", *probes, "--", SERVICE, stdin="go")
    events = [line for line in ended.stdout.splitlines() if re.search(r"number ?= ?\d", line)]
    assert len(events) == 12
    assert len({line.index("number") for line in events}) == 1
    times = [float(re.findall(r"\d+\.\d+", line)[0]) for line in events]
    assert times == sorted(times) and times[-1] < 90_000
    summary = ended.stderr.partition("\n")[2]
    assert re.search(r"^(?=.*\bwork\b).*\b12\b", summary, re.M)
    assert all(word in summary.lower() for word in ["site", "event", "lost"])


def test_summary_tells_of_traps() -> None:
    assert "trap" in weft("trace", "--entry", "trap", "-e", "main { count }", "--", SERVICE).stderr


RECORDED = [
    "leaf { collect route, $stack; hist route }",
    "plain:return { count by $caller }",
    "main { collect 1.5 }",
]


def without_times_and_ids(lines: list[dict[str, object]]) -> list[dict[str, object]]:
    varying = ("time_ns", "pid", "tid", "longest_pause_ns")
    return [{key: value for key, value in line.items() if key not in varying} for line in lines]


def test_report_prints_what_the_live_run_does(tmp_path: Path) -> None:
    """The program is deleted first, because a trace file stands alone."""
    copy = tmp_path / "frames"
    copy.write_bytes(FRAMES.path.read_bytes())
    copy.chmod(0o755)
    live = trace(RECORDED, [copy])
    live_text = weft("trace", *(word for probe in RECORDED for word in ("-e", probe)), "--", copy)
    recorded = trace(RECORDED, [copy], ["-o", tmp_path / "a trace"])
    copy.unlink()
    assert (len(live.events()), recorded.status) == (7, 0)
    assert without_times_and_ids(recorded.of_type("probe")) == without_times_and_ids(live.of_type("probe"))
    report = weft("report", "--json", tmp_path / "a trace")
    assert report.status == 0
    assert without_times_and_ids([*map(json.loads, report.stdout.splitlines())]) == without_times_and_ids(
        live.lines
    )
    report_text = weft("report", tmp_path / "a trace")
    assert re.sub(r"[\d\s]+", " ", report_text.stdout) == re.sub(r"[\d\s]+", " ", live_text.stdout)


def test_trace_file_that_is_cut_short_or_damaged(tmp_path: Path) -> None:
    file = tmp_path / "trace"
    target = start_target([THREADS, "batch_per_line", 1, 20_000])
    recording = attach("work { collect number }", target, ["-o", file, "--on-full", "wait"])
    assert target.ask() == "done"
    recording.detach()
    whole = file.read_bytes()
    middle = len(whole) // 2
    flipped = whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]
    kept = []
    for content, said in [(whole[:middle], "cut short"), (flipped, "corrupt"), (whole[:-1], "cut short")]:
        file.write_bytes(content)
        report = weft("report", "--json", file)
        lines = [json.loads(line) for line in report.stdout.splitlines()]
        kept = [line["values"]["number"] for line in lines if line["type"] == "event"]
        assert report.status in (0, 125) and said in report.stderr
        assert kept == list(range(len(kept)))
    assert len(kept) > 0


@pytest.mark.parametrize("content", [b"", b"just some text\n" * 10], ids=["empty", "text"])
def test_report_of_something_else(content: bytes, tmp_path: Path) -> None:
    (tmp_path / "file").write_bytes(content)
    report = weft("report", tmp_path / "file")
    assert (report.status, report.stdout) == (125, "")
    assert str(tmp_path / "file") in report.stderr


PARCELS = program("stripped.c")


def test_top_bounds_each_table_of_text() -> None:
    ended = weft("trace", "--top", "3", "-e", "weigh { count by parcel->kilos; sum parcel->kilos by parcel->kilos }", "--", PARCELS)
    rows = re.findall(r"^ +(\d+) +(\d+)$", ended.stdout, re.MULTILINE)
    assert len(rows) == 6 and rows[3:] == [("10", "10"), ("9", "9"), ("8", "8")] and ended.stdout.count("7 more") == 2, ended.stdout


def test_times_of_day(tmp_path: Path) -> None:
    """In a zone that is five and a half hours from UTC."""
    zone, before = {"TZ": "IST-5:30"}, time.time()
    assert weft("trace", "-o", tmp_path / "t", "-e", "main", "--", PARCELS).status == 0
    after = time.time()
    text = weft("report", "--time", "wall", tmp_path / "t", env=zone).stdout
    hours, minutes, seconds = map(float, re.search(r"(\d\d):(\d\d):([\d.]+) ", text).groups())
    assert (hours * 3600 + minutes * 60 + seconds - 5.5 * 3600 - before) % 86400 <= after - before

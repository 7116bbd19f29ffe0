"""The flight recorder: what a snapshot holds, when one is taken, and what it costs in between."""

import json
import os
import resource
import signal
import time
from pathlib import Path
from typing import Any

import pytest
from harness import (
    ROOT,
    WEFT,
    Process,
    Recording,
    Trace,
    attach,
    changed_code,
    program,
    run,
    start_target,
    trace,
    trace_unharmed,
    wait_until,
    weft,
)
from harness.control import try_ctl

SERVICE = program("flight/service.c")
EXAMPLE = program("flight/request_service.c", flags=f"-I{ROOT / 'include'}")
STEP = "step { collect n }"
TROUBLE = "trouble { snapshot }"
SMALL = ["--flight", "--buffer", "64K"]
# A record of STEP has 24 bytes. Of the 16 blocks, one is being filled.
LEAST_KEPT = 15 * (4096 // 24)
MOST_KEPT = 17 * (4096 // 24)

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="kernel events need root")
Line = dict[str, Any]


def marks(lines: list[Line], name: str) -> list[Line]:
    return [line for line in lines if line["type"] == "mark" and line["name"] == name]


def snapshots(result: Trace) -> list[list[Line]]:
    """The lines of each, of which its mark is the last."""
    parts: list[list[Line]] = [[]]
    for line in result.lines:
        parts[-1].append(line)
        if marks([line], "snapshot"):
            parts.append([])
    return parts[:-1]


def causes(result: Trace) -> list[str]:
    return [mark["values"]["cause"] for mark in marks(result.lines, "snapshot")]


def numbers(lines: list[Line], name: str = "n") -> list[int]:
    return [line["values"][name] for line in lines if line["type"] == "event" and name in line["values"]]


def check_ends_at(lines: list[Line], last: int) -> None:
    kept = numbers(lines)
    assert len(kept) >= LEAST_KEPT
    assert kept == list(range(last - len(kept) + 1, last + 1))


def check_every_step_is_accounted_for(result: Trace, last: int) -> None:
    """Each number is an event, or lies in a stretch that is marked as overwritten."""
    expected = 1
    for line in result.lines:
        if marks([line], "overwritten") and line["values"]["source"] == "probes":
            expected += line["values"]["events"]
        for number in numbers([line]):
            assert number == expected
            expected += 1
    assert expected == last + 1
    totals = result.probe("step")
    assert (totals["events"] + totals["overwritten"], totals["lost"]) == (last, 0)
    times = [line["time_ns"] for line in result.lines if "time_ns" in line]
    assert times == sorted(times)


def report(path: Path) -> Trace:
    shown = weft("report", "--json", path)
    return Trace(shown.status, "", shown.stderr, [json.loads(line) for line in shown.stdout.splitlines()])


def await_snapshot(recording: Recording) -> None:
    while "flight.snapshot_taken" not in recording.process.stderr.read_line():
        pass


@needs_root
def test_slow_request_is_caught_with_what_led_up_to_it(tmp_path: Path) -> None:
    file = tmp_path / "slow.weft"
    # On a loaded machine other requests take 5 ms too, and must not use up the snapshots.
    probes = [
        "usdt:http:*",
        "usdt:quota:*",
        "handle:return if $duration > 5ms && id@entry > 99999 { snapshot }",
    ]
    trace_unharmed(probes, [EXAMPLE, 120_000], ["--flight", "--buffer", "256K", "-k", "sched", "-o", file])
    result = report(file)
    first = snapshots(result)[0]
    assert first[-1]["values"]["cause"] == "probe"

    ids = numbers(first, "id")
    assert len(ids) > 7000 and ids == list(range(100_001 - len(ids), 100_001))
    gaps = marks(first, "overwritten")
    assert [gap["values"] for gap in gaps] == [{"source": "probes", "events": ids[0] - 1}]
    history = first[first.index(marks(first, "history_begins")[0]) :]
    assert not marks(history, "overwritten") and numbers(history, "id") == ids

    slow = next(at for at, line in enumerate(history) if numbers([line], "id") == [100_000])
    story = [line for line in history[slow:] if line.get("values", {}).get("reason") != "preempted"]
    names = [line["name"] for line in story]
    assert [name for name in names if name not in ("switch_in", "wakeup")] == (
        "http:request quota:refill switch_out quota:granted quota:refill trigger snapshot".split()
    )
    assert "switch_in" in names[names.index("switch_out") : names.index("quota:granted")]
    assert next(line for line in story if line.get("span") == "end")["duration_ns"] >= 20_000_000
    assert all(line["lost"] == 0 for line in result.of_type("probe") + result.of_type("category"))


def test_history_survives_a_thread_that_runs_on() -> None:
    result = trace_unharmed([STEP, TROUBLE], [SERVICE, "run-on", 100_000], SMALL)
    assert causes(result) == ["probe", "end"]
    at_trouble, at_end = snapshots(result)
    check_ends_at(at_trouble, 100_000)
    assert [line["name"] for line in at_trouble[-2:]] == ["trigger", "snapshot"]
    check_ends_at(at_end, 2_000_000)
    assert len(numbers(at_end)) <= MOST_KEPT
    check_every_step_is_accounted_for(result, 2_000_000)


def test_history_survives_while_weft_is_stopped_and_each_snapshot_adds_what_is_new() -> None:
    target = start_target([SERVICE])
    recording = attach([STEP, TROUBLE], target, [*SMALL, "--snapshot-interval", "1ms"])
    troubles = []
    for before, after in [(50_000, 50_000), (10, 0), (5, 70_000), (1, 3), (9_000, 9_000)]:
        recording.process.signal(signal.SIGSTOP)
        wait_until(lambda: recording.process.state() == "T", "weft has stopped")
        troubles.append(int(target.ask(f"s{before}")))
        target.ask("t1")
        last = int(target.ask(f"s{after}"))
        recording.process.signal(signal.SIGCONT)
        await_snapshot(recording)
    result = recording.detach()
    assert [numbers(part)[-1] for part in snapshots(result)] == [*troubles, last]
    assert numbers(snapshots(result)[2]) == list(range(troubles[1] + 1, troubles[2] + 1))
    check_ends_at(snapshots(result)[3], troubles[3])
    check_every_step_is_accounted_for(result, last)


def test_nothing_is_printed_until_a_snapshot_and_then_all_of_it() -> None:
    target = start_target([SERVICE])
    recording = attach([STEP, TROUBLE], target, ["--flight"])
    target.ask("s100")
    assert recording.results.read_text() == ""
    target.ask("t1")
    await_snapshot(recording)
    lines = [json.loads(line) for line in recording.results.read_text().splitlines()]
    assert lines[0]["values"] == {"after_gap": False} and numbers(lines) == list(range(1, 101))
    assert lines[-1]["values"] == {"number": 1, "cause": "probe", "events": 101, "skipped_triggers": 0}


def test_snapshots_are_rate_limited_and_say_so() -> None:
    target = start_target([SERVICE])
    recording = attach([STEP, TROUBLE], target, ["--flight", "--snapshot-interval", "3600s"])
    for _ in range(4):
        target.ask("t1")
        await_snapshot(recording)
    target.ask("t1000")
    result = recording.detach()
    assert causes(result) == ["probe"] * 4 + ["end"]
    assert marks(result.lines, "snapshot")[-1]["values"]["skipped_triggers"] == 1000
    assert len(marks(result.lines, "trigger")) == 1004
    assert '"flight.rate_limited"' in result.stderr and "1000 " in result.stderr


def test_without_flight_the_action_marks_the_timeline() -> None:
    result = trace_unharmed([STEP, TROUBLE], [SERVICE, "run-on", 3])
    assert numbers(result.lines) == list(range(1, 61))
    assert [(line["type"], line["probe"]) for line in result.lines[2:4]] == [
        ("event", "step"),
        ("mark", "trouble"),
    ]


@pytest.mark.parametrize(
    "options",
    [["--flight", "--limit", "5"], ["--flight", "--on-full", "wait"], ["--snapshot-interval", "1s"]],
)
def test_options_that_contradict_it_are_refused(options: list[str]) -> None:
    assert "--flight" in trace(STEP, [SERVICE, "exit", 1], options).refusal()["message"]


@pytest.mark.parametrize(
    "ending, name, innermost",
    [
        ("segv", "SIGSEGV", ["store", "crash", "main"]),
        ("thread", "SIGSEGV", ["store", "crash", "crash_in_thread"]),
        ("handler", "SIGSEGV", ["store", "crash", "main"]),
        ("null", "SIGSEGV", ["[unknown]+0x0", "call_null", "main"]),
        ("overflow", "SIGSEGV", ["recurse"] * 256),
        ("abort", "SIGABRT", None),
    ],
)
def test_death_leaves_the_last_events_and_the_stack(
    ending: str, name: str, innermost: list[str] | None
) -> None:
    status = 128 + signal.Signals[name]
    result = trace_unharmed(STEP, [SERVICE, ending, 50_000], SMALL, status=status)
    assert causes(result) == ["death"]
    check_ends_at(result.lines, 50_000)
    check_every_step_is_accounted_for(result, 50_000)
    (death,) = marks(result.lines, "death")
    values = death["values"]
    assert (values["signal"], death["tid"]) == (name, result.events()[-1]["tid"])
    assert death["time_ns"] >= result.events()[-1]["time_ns"]
    if innermost is None:
        assert "main" in values["$stack"] and any("abort" in frame for frame in values["$stack"])
    else:
        assert values["$stack"][: len(innermost)] == innermost
    if ending in ("segv", "thread"):
        assert (values["address"], values["$rdi"], values["$rsi"]) == ("0x1234", "0x1234", "0xfeed")
        assert "truncated" not in death


@pytest.mark.parametrize(
    "probe", ["recurse { collect depth }", "recurse { collect $stack }", "recurse:return"]
)
def test_stack_that_runs_out_inside_a_probe(probe: str) -> None:
    result = trace_unharmed(probe, [SERVICE, "overflow", 0], SMALL, status=128 + signal.SIGSEGV)
    assert marks(result.lines, "death")[0]["values"]["$stack"] == ["recurse"] * 256


def test_sigkill_leaves_the_last_events_of_every_thread() -> None:
    target = start_target([SERVICE])
    recording = attach(STEP, target, SMALL)
    target.ask("w")
    target.ask("s50000")
    target.signal(signal.SIGKILL)
    assert target.finish().status == 128 + signal.SIGKILL
    result = recording.finish()
    assert causes(result) == ["death"] and marks(result.lines, "death")[0]["values"]["signal"] == "SIGKILL"
    check_ends_at([line for line in result.lines if line.get("tid") == target.pid], 50_000)
    others = {event["tid"] for event in result.events()} - {target.pid}
    assert len(others) == 40 and len(marks(result.lines, "history_begins")) == 41
    for tid in others:
        assert numbers([line for line in result.events() if line["tid"] == tid]) == list(range(1, 1001))


def test_core_dump_is_unchanged(tmp_path: Path) -> None:
    pattern = Path("/proc/sys/kernel/core_pattern").read_text()
    if "/" in pattern or pattern.startswith("|") or resource.getrlimit(resource.RLIMIT_CORE)[1] == 0:
        pytest.skip("this machine does not put core dumps in the working directory")
    hard = resource.getrlimit(resource.RLIMIT_CORE)[1]
    result = trace(
        STEP,
        [SERVICE, "segv", 10],
        SMALL,
        cwd=tmp_path,
        env={"ASAN_OPTIONS": "disable_coredump=0"},  # or a sanitized weft would pass a limit of 0 on
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CORE, (hard, hard)),
    )
    (core,) = tmp_path.iterdir()
    shown = run(["gdb", "-nx", "-batch", "-ex", "print/x $rip", "-ex", "print/x $rsp", SERVICE, core]).stdout
    values = marks(result.lines, "death")[0]["values"]
    assert "SIGSEGV" in shown and f"$1 = {values['$rip']}\n$2 = {values['$rsp']}" in shown


def test_death_of_a_followed_child_takes_a_snapshot() -> None:
    script = f"{SERVICE.path} segv 10; {SERVICE.path} exit 3"
    result = trace(f"service!{STEP}", ["sh", "-c", script], ["--flight", "--follow"])
    assert (result.status, causes(result)) == (0, ["death", "end"])
    assert numbers(result.lines) == [*range(1, 11), *range(1, 4)]
    assert marks(snapshots(result)[0], "death")[0]["values"]["$stack"][0] == "store"


@needs_root
def test_kernel_probe_triggers_and_kernel_events_are_overwritten() -> None:
    target = start_target([SERVICE])
    probes = [
        "tracepoint:raw_syscalls:sys_enter if $arg1 == 110 { collect $arg0->di }",
        "tracepoint:raw_syscalls:sys_enter if $arg1 == 121 { snapshot }",
    ]
    recording = attach(probes, target, SMALL)
    for line in ("k10000", "g1", "k10000"):
        target.ask(line)
    await_snapshot(recording)
    result = recording.detach()
    assert causes(result) == ["probe", "end"]
    for part, last in zip(snapshots(result), (10_000, 20_000)):
        kept = numbers(part, "$arg0->di")
        assert 500 < len(kept) < 2000 and kept == list(range(last - len(kept) + 1, last + 1))
        assert marks(part, "overwritten")[0]["values"] == {"source": "kernel", "events": 10_000 - len(kept)}
    totals = result.of_type("probe")[0]
    assert (totals["events"] + totals["overwritten"], totals["lost"]) == (20_000, 0)


@needs_root
def test_system_calls_before_a_death() -> None:
    shown = weft("syscalls", "--json", "--flight", "--", SERVICE, "abort", 1)
    lines = [json.loads(line) for line in shown.stdout.splitlines()]
    assert shown.status == 128 + signal.SIGABRT
    assert [line["name"] for line in lines if line["type"] == "syscall"][-1] == "tgkill"
    assert marks(lines, "death")[0]["values"] == {"signal": "SIGABRT"}


def test_ctl_snapshot_writes_all_that_is_held_and_survives_a_bad_path(tmp_path: Path) -> None:
    target = start_target([SERVICE])
    recording = attach(STEP, target, SMALL)
    target.ask("s50000")
    refused = weft("ctl", target.pid, "snapshot", tmp_path / "missing" / "a.weft")
    assert refused.status == 125 and "missing" in refused.stderr
    full = weft("ctl", target.pid, "snapshot", "/dev/full")
    assert full.status == 125 and "/dev/full" in full.stderr
    for name, last in (("a.weft", 50_010), ("b.weft", 50_020)):
        target.ask("s10")
        assert weft("ctl", target.pid, "snapshot", tmp_path / name).status == 0
        saved = report(tmp_path / name)
        assert (saved.status, causes(saved)) == (0, ["request"])
        check_ends_at(saved.lines, last)
    result = recording.detach()
    assert numbers(snapshots(result)[-2]) == list(range(50_011, 50_021))
    check_every_step_is_accounted_for(result, 50_020)


@needs_root
def test_full_disk_is_reported_and_earlier_snapshots_stay_readable(tmp_path: Path) -> None:
    disk = tmp_path / "disk"
    disk.mkdir()
    target = start_target([SERVICE])
    script = f"""mount -t tmpfs -o size=16k none {disk} && "$@"; status=$?; cp {disk}/a.weft {tmp_path}; exit $status"""
    options = ["--json", "--flight", "-o", disk / "a.weft", "-e", STEP, "-e", TROUBLE, "-p", target.pid]
    recorder = Process(["unshare", "-m", "sh", "-c", script, "sh", WEFT, "trace", *options])
    recorder.stderr.skip_to("weft: tracing")
    target.ask("s100")
    target.ask("t1")
    assert "flight.snapshot_taken" in recorder.stderr.read_line()
    # However well the next snapshot compresses, it may fit into what is left of a page. So the disk is filled, and
    # each further snapshot takes some bytes of that rest.
    with open(f"/proc/{recorder.pid}/root{disk}/filler", "wb", buffering=0) as filler:
        assert filler.write(bytes(16 << 10)) < 16 << 10
    while True:
        steps = int(target.ask("s10000"))
        if try_ctl(target, "snapshot", tmp_path / "now.weft").status != 0:
            break
        assert steps < 100 + 10_000 * 4096 // 16, "each snapshot has at least a chunk's header"
    ended = recorder.finish()
    assert ended.status == 125 and '"trace.disk_full"' in ended.stderr
    assert (target.ask("s1"), target.tracer(), changed_code(target.pid)) == (str(steps + 1), 0, [])
    assert numbers(snapshots(report(tmp_path / "a.weft"))[0]) == list(range(1, 101))


@pytest.mark.parametrize("seed", range(10_000, 10_008))
def test_target_that_spoils_its_ring_does_not_harm_weft(seed: int) -> None:
    result = trace(STEP, [SERVICE, "scribble", seed], SMALL)
    assert (result.status, causes(result)[-1]) == (0, "end")
    assert len(result.events()) <= MOST_KEPT


def test_samples_are_kept_like_other_kernel_events(tmp_path: Path) -> None:
    options = ["--flight", "--buffer", "16K", "--frequency", 5000, "-o", tmp_path / "a.weft"]
    recorded = weft("profile", "--json", *options, "--", program("profile/split.c"), 2)
    if recorded.status == 125 and os.geteuid() != 0:
        pytest.skip("this user may not sample")
    result = report(tmp_path / "a.weft")
    assert marks(result.lines, "overwritten")[0]["values"]["source"] == "kernel"
    hotspots = {line["name"]: line for line in result.of_type("hotspot")}
    assert 0 < hotspots["main"]["total"] <= marks(result.lines, "snapshot")[0]["values"]["events"] < 1000


def test_calls_are_kept_and_their_totals_are_whole() -> None:
    shown = weft("calls", "--json", *SMALL, "--only", "step", "--", SERVICE, "abort", 50_000)
    lines = [json.loads(line) for line in shown.stdout.splitlines()]
    assert [line["calls"] for line in lines if line["type"] == "function"] == [50_000]
    assert marks(lines, "death")[0]["values"]["signal"] == "SIGABRT"


def kilobytes(pid: int) -> int:
    rows = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(row.split()[1]) for row in rows if row.startswith("VmRSS:"))


def check_memory_stays_flat(tmp_path: Path, seconds: float) -> None:
    target = start_target([SERVICE])
    kernel = ["-k", "sched"] if os.geteuid() == 0 else []
    options = [*SMALL, *kernel, "--snapshot-interval", "1ms", "-o", tmp_path / "long.weft"]
    no_quarantine = {"ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=1"}
    recording = attach([STEP, TROUBLE], target, options, prints=False, env=no_quarantine)

    def work() -> int:
        for line in ("s200000", "c200", "t1"):
            target.ask(line)
        await_snapshot(recording)
        return sum(map(kilobytes, (recording.process.pid, target.tracer(), target.pid)))

    settled = max(work() for _ in range(4))
    end = time.monotonic() + seconds
    later = [work() for _ in range(6)]
    while time.monotonic() < end:
        later.append(work())
        time.sleep(0.2)
    assert min(later[-3:]) <= settled + 2048
    recording.detach()


def test_memory_is_flat_while_threads_come_and_go(tmp_path: Path) -> None:
    check_memory_stays_flat(tmp_path, 0)
    result = report(tmp_path / "long.weft")
    told = sum(
        mark["values"]["events"]
        for mark in marks(result.lines, "overwritten")
        if mark["values"]["source"] != "kernel"
    )
    assert len(result.events()) + told == 10 * (200_000 + 200 * 100)
    assert result.probe("step")["overwritten"] == told


@pytest.mark.long
def test_memory_is_flat_for_ten_minutes(tmp_path: Path) -> None:
    check_memory_stays_flat(tmp_path, 600)

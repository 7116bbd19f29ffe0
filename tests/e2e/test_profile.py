"""`weft profile`: where the samples fall, and whether their stacks are whole."""

import math
import re
import signal
from collections import Counter
from pathlib import Path

import pytest
from harness import PROGRAMS, ROOT, WEFT, Nobody, library, need, program, run, start_target, wait_until, weft
from harness.control import ctl
from harness.profiles import Profile, record, start_recording

SPLIT = program("profile/split.c", flags="-fomit-frame-pointer")
SHAPES = program("profile/shapes.c", flags="-fomit-frame-pointer -fno-builtin")
FUSSY = program("profile/fussy.c")
TRANSFERS = program("profile/transfers.c")
CLOCK = ["--event", "cpu-clock"]
PYTHON = "/usr/bin/python3.11"


@pytest.fixture(params=["perf", "ptrace"])
def sampler(request: pytest.FixtureRequest) -> list[str]:
    return CLOCK if request.param == "perf" else ["--ptrace", "--frequency", "1000"]


def assert_whole(profile: Profile, *chain: str) -> None:
    """Every stack through the chain's first function goes on through the others, to the outermost frame."""
    for stack in profile.stacks_through(chain[0]):
        frames = iter(stack["frames"])
        assert all(function in frames for function in chain), stack
        assert not stack["cut"] and stack["frames"][-1] in ("_start", "clone3", "clone"), stack


def test_a_fixed_split_of_cpu_time(sampler: list[str]) -> None:
    profile = record("profile", *sampler, "--", SPLIT, 6)
    total = profile.hotspots("total")
    for function, share in {"heavy": 0.6, "medium": 0.3, "light": 0.1, "lesser_two": 0.4}.items():
        assert total[function] / total["main"] == pytest.approx(share, abs=0.06)
    assert profile.totals["taken"] + profile.totals["lost"] == pytest.approx(600, rel=0.25)
    assert sum(profile.hotspots().values()) == profile.totals["taken"]
    assert_whole(profile, "light", "lesser_two", "main")


def test_inlined_frames_and_source_lines() -> None:
    profile = record("profile", *CLOCK, "--", SPLIT, 1)
    hottest = profile.of_type("line")[0]
    assert f"{Path(hottest['file']).name}:{hottest['line']}" == program("profile/spin.h", compiler="gcc").line("loop")
    assert hottest["function"] == "spin"
    assert ["spin", "heavy", "main"] in [stack["frames"][:3] for stack in profile.of_type("stack")]
    assert profile.of_type("module")[0]["path"] == str(SPLIT.path)


@pytest.mark.parametrize(
    ("arguments", "chain"),
    [
        (["in_handler"], ["leaf", "handler", "[signal]", "raise", "in_handler", "main"]),
        (["realigned"], ["leaf", "realigned", "main"]),
        (["deep", "200"], ["leaf", *["descend"] * 201, "main"]),
    ],
    ids=["signal", "realigned", "deep"],
)
def test_awkward_frames(sampler: list[str], arguments: list[str], chain: list[str]) -> None:
    assert_whole(record("profile", *sampler, "--", SHAPES, *arguments), *chain)


def test_the_vdso() -> None:
    profile = record("profile", *CLOCK, "--", SHAPES, "in_vdso")
    assert sum(profile.hotspots(module="[vdso]").values()) > 10
    assert profile.hotspots("total")["in_vdso"] > 0.9 * profile.totals["taken"]
    assert_whole(profile, "in_vdso", "main")


@pytest.mark.parametrize("flags", ["", "-fuse-ld=lld", "-fcf-protection -Wl,-z,ibtplt"])
def test_linker_stubs(flags: str) -> None:
    profile = record("profile", *CLOCK, "--frequency", 3000, "--", SHAPES.built_with(flags), "in_stub")
    assert_whole(profile, "labs@plt", "in_stub", "main")


def test_a_stack_past_the_limit_is_marked_and_counted() -> None:
    profile = record("profile", *CLOCK, "--", SHAPES, "deep", 1000)
    assert all(stack["cut"] and "main" not in stack["frames"] for stack in profile.stacks_through("leaf"))
    assert profile.totals["too_deep"] >= profile.hotspots("total")["leaf"]


def test_libraries_that_take_each_others_place(sampler: list[str]) -> None:
    plugins = [library("profile/plugin.c", flags=f"-DWORK={name}", name=f"lib{name}.so") for name in ("one", "two")]
    profile = record("profile", *sampler, "--", SHAPES, "plugins", *plugins)
    for name in ("one", "two"):
        assert profile.hotspots(module=f"lib{name}.so")[name] > 30
        assert_whole(profile, name, "run", "plugins", "main")


def test_exec(sampler: list[str]) -> None:
    profile = record("profile", *sampler, "--", SHAPES.built_with("-no-pie"), "replaced", SPLIT.built_with("-no-pie"), 1)
    assert_whole(profile, "leaf", "replaced", "main")
    assert_whole(profile, "heavy", "main")
    assert {stack["thread"] for stack in profile.stacks_through("heavy")} == {"split"}


def test_children_are_sampled_with_follow(sampler: list[str]) -> None:
    profile = record("profile", *sampler, "--follow", "--", SHAPES, "family", SPLIT, 1)
    for function in ("in_child", "heavy", "leaf"):
        assert_whole(profile, function, "main")


def test_children_that_are_left_out_are_counted() -> None:
    profile = record("profile", *CLOCK, "--", SHAPES, "family", SPLIT, 1)
    assert "leaf" in profile.hotspots() and not {"in_child", "heavy"} & set(profile.hotspots())
    assert "profile.children_left_out" in profile.notices()


def test_threads_from_before_and_after_the_attach(sampler: list[str]) -> None:
    target = start_target([SHAPES, "threads"])
    recording = start_recording("profile", target, sampler)
    target.send()
    profile = Profile.of(recording.finish())
    for function in ("early_thread", "late_thread"):
        assert 30 < profile.hotspots("total")[function] < 150
        assert_whole(profile, function)
    assert {stack["thread"] for stack in profile.stacks_through("early_thread")} == {"early"}


def test_sampling_by_period() -> None:
    profile = record("profile", "--event", "page-faults", "--period", 100, "--", SHAPES, "faults", 10_000)
    # Each CPU keeps a remainder of its own.
    assert 90 <= profile.hotspots()["touch"] + profile.totals["lost"] <= 102
    assert profile.hotspots("self_weight")["touch"] == 100 * profile.hotspots()["touch"]


def test_samples_that_outrun_the_buffer_are_counted() -> None:
    flags = ["--event", "page-faults", "--period", "1", "--buffer", "256K"]
    totals = record("profile", *flags, "--", SHAPES, "faults", 10_000).totals
    assert 10_000 <= totals["taken"] + totals["lost"] <= 10_300


def test_pause_reset_and_snapshot(sampler: list[str], tmp_path: Path) -> None:
    """Each request is 100 ms in leaf, and only the last two count."""
    target = start_target([SHAPES, "on_request"])
    recording = start_recording("profile", target, sampler)
    for requests, verb in [(2, "reset"), (0, "pause"), (2, "resume"), (2, "status")]:
        for _ in range(requests):
            target.ask()
        ctl(target, verb)
    ctl(target, "snapshot", tmp_path / "now.weft")
    target.close_input()
    at_end = Profile.of(recording.finish()).hotspots("total")["leaf"]
    assert 100 < at_end < 300
    assert Profile.of(weft("report", "--json", tmp_path / "now.weft")).hotspots("total")["leaf"] == at_end


def test_limit() -> None:
    profile = record("profile", "--limit", 20, "--", SPLIT, 2)
    assert profile.totals["taken"] == sum(profile.hotspots().values()) == 20


def test_code_without_symbols_is_unresolved_and_still_unwound() -> None:
    profile = record("profile", *CLOCK, "--", SPLIT.built_with("-s"), 1)
    assert profile.of_type("hotspot")[0]["name"] == f"split+{SPLIT.address('heavy'):#x}"
    assert profile.totals["unresolved"] >= sum(profile.hotspots(module="split").values())
    assert_whole(profile, f"split+{SPLIT.address('heavy'):#x}")


def test_the_report_of_a_file_is_the_commands(tmp_path: Path) -> None:
    assert weft("profile", "-o", tmp_path / "p.weft", "--", SPLIT, 1).stdout == "done\n"
    text = weft("report", tmp_path / "p.weft")
    taken = Profile.of(weft("report", "--json", tmp_path / "p.weft")).totals["taken"]
    assert text.stdout.startswith(f"{taken} samples of ") and f"{taken} samples taken, 0 lost" in text.stderr
    for row in (r"split +heavy", r"spin\.h:\d+ +spin \(inlined\)", r"├─ heavy"):
        assert re.search(row, text.stdout), text.stdout


def test_without_root(nobody: Nobody) -> None:
    profile = Profile.of(run([nobody.copy(WEFT), "profile", "--json", "--", nobody.copy(SPLIT), "2"], **nobody.options))
    assert profile.of_type("hotspot")[0]["name"] == "heavy"
    assert profile.totals["kernel"] or profile.notices() & {"profile.user_mode_only", "profile.using_ptrace"}


def test_python_against_perf(tmp_path: Path) -> None:
    """Both sample the same run, so they differ only by chance."""
    data = tmp_path / "perf.data"
    perf = [need("perf"), "record", "-q", "-N", "-B", "-e", "cpu-clock", "-F", "1499", "-o", data, "--"]
    workload = [need(PYTHON), PROGRAMS / "profile/workload.py", "2"]
    profile = Profile.of(run([*perf, WEFT, "profile", "--json", *CLOCK, "--frequency", "1511", "--", *workload]))
    whole = sum(stack["samples"] for stack in profile.of_type("stack") if stack["frames"][-1] == "_start")
    assert whole >= 0.99 * profile.totals["taken"] > 1000

    table = run(["perf", "report", "-i", data, "--stdio", "--dsos", "python3.11", "-F", "sample,sym"]).stdout
    theirs: Counter[str] = Counter()
    for count, name in re.findall(r"^ *(\d+) +\[\.\] (\w+)", table, re.MULTILINE):
        theirs[name] += int(count)
    ours = profile.hotspots(module="python3.11")
    assert ours.most_common(1)[0][0] == theirs.most_common(1)[0][0]
    scale = ours.total() / theirs.total()
    for name, _ in ours.most_common(10) + theirs.most_common(10):
        assert abs(ours[name] - scale * theirs[name]) <= 4.5 * math.sqrt(ours[name] + theirs[name]), name


def test_ptrace_disturbs_no_call_and_loses_no_signal() -> None:
    profile = record("profile", "--ptrace", "--frequency", 2000, "--", FUSSY)
    assert profile.stdout.startswith("unharmed\n")
    assert all(profile.hotspots("total")[call] > 0 for call in ("read", "write", "getrandom"))


@pytest.mark.parametrize("call", ["writev", "sendmsg", "sendmmsg", "sendfile", "splice", "recv", "recvmsg"])
def test_ptrace_cuts_no_transfer_short(call: str) -> None:
    profile = record("profile", "--ptrace", "--frequency", 2000, "--", TRANSFERS, call)
    assert profile.stdout.startswith("unharmed\n")
    assert any(call in name for name in profile.hotspots("total"))


def test_ptrace_swallows_no_error_of_a_connection() -> None:
    profile = record("profile", "--ptrace", "--frequency", 2000, "--", program("profile/reset.c"))
    assert profile.stdout.startswith("unharmed\n")


def test_ptrace_leaves_job_control_alone_and_survives_a_killed_weft() -> None:
    target = start_target([SHAPES, "forever"])
    recording = start_recording("profile", target, ["--ptrace", "--frequency", "2000"])
    for _ in range(20):
        target.signal(signal.SIGSTOP)
        wait_until(lambda: target.state() == "T", "the target has stopped")
        target.signal(signal.SIGCONT)
        wait_until(lambda: target.state() == "R", "the target runs again")
    recording.signal(signal.SIGKILL)
    recording.finish()
    wait_until(lambda: (target.state(), target.tracer()) == ("R", 0), "the target runs untraced")


def has_counter(event: str) -> bool:
    return bool(record("list", "--events", event).lines[0]["available"])


def test_an_event_is_never_swapped() -> None:
    if has_counter("cycles"):
        pytest.skip("this machine has hardware counters")
    refused = Profile.of(weft("profile", "--json", "--event", "cycles", "--", SPLIT, 1))
    assert refused.refusal()["name"] == "profile.event_unsupported" and refused.stdout == ""
    by_default = record("profile", "--", SPLIT, 1)
    assert by_default.totals["event"] == "cpu-clock" and "profile.using_cpu_clock" in by_default.notices()


@pytest.mark.parametrize(("event", "culprit"), [("branch-misses", "random_branches"), ("cache-misses", "far_loads")])
def test_the_example_of_misses(event: str, culprit: str) -> None:
    if not has_counter(event):
        pytest.skip(f"this machine has no counter for {event}")
    example = program(str(ROOT / "examples/misses.c"))
    assert record("profile", "--event", event, "--", example).hotspots("self_weight").most_common(1)[0][0] == culprit


@pytest.mark.parametrize(
    ("flags", "name"),
    [
        (["--event", "cpu-clok"], "profile.no_such_event"),
        (["--event", ""], "profile.no_such_event"),
        (["--event", "cpu-clock:x"], "profile.bad_event"),
        (["--frequency", "0"], "profile.frequency_out_of_range"),
        ([*CLOCK, "--period", "5"], "profile.period_out_of_range"),
        (["--frequency", "9", "--period", "9"], "profile.frequency_and_period"),
        (["--ptrace", *CLOCK], "profile.ptrace_cannot"),
    ],
)
def test_refusals(flags: list[str], name: str) -> None:
    refused = Profile.of(weft("profile", "--json", *flags, "--", SPLIT, 1))
    assert refused.refusal()["name"] == name and refused.stdout == ""

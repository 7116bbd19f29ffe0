"""`weft calls` on programs whose calls are known by arithmetic.

A nap lasts at least NAP, so times are checked by which of them must hold it and which cannot.
"""

import re
from collections import Counter
from pathlib import Path

import pytest
from harness import Nobody, changed_code, library, program, run, start_target, tallies, wait_until, weft
from harness.calls import Calls, calls_of, start_calls
from harness.control import ctl, report, try_ctl

FLOW = program("calls/flow.cpp")
NAP = 50_000_000
FIB_CALLS = 177
# Times are rounded down, and the clock is calibrated to some parts in a million.
SLACK = 20_000


def naps(count: int) -> int:
    return count * NAP - SLACK


def assert_adds_up(result: Calls) -> None:
    """Every nanosecond of the outermost calls is the self time of exactly one function."""
    self_time = sum(line["self_ns"] for line in result.functions.values())
    outermost = [line for line in result.functions.values() if not line["callers"]]
    assert self_time == pytest.approx(sum(line["total_ns"] for line in outermost), abs=1000)
    assert all(line["self_ns"] <= line["total_ns"] + 100 for line in result.functions.values())


@pytest.mark.parametrize("flags", ["", "-static", "-fcf-protection -no-pie"])
def test_recursion_is_timed_once(flags: str) -> None:
    options = ["--only", "main", "--only", "recursion", "--only", "fib", "--only", "p?ng"]
    result = calls_of([FLOW.built_with(flags), "recursion"], options)
    assert result.counts() == {"main": 1, "recursion": 1, "fib": FIB_CALLS, "ping": 6, "pong": 5}
    assert result["fib"]["callers"] == {"recursion": 1, "fib": FIB_CALLS - 1}
    assert result["ping"]["callers"] == {"recursion": 1, "pong": 5}
    assert result["recursion"]["callees"] == {"fib": 1, "ping": 1}
    assert result["fib"]["total_ns"] == pytest.approx(result["fib"]["self_ns"], abs=10)
    totals = [result[name]["total_ns"] for name in ("pong", "ping", "recursion", "main")]
    assert naps(1) <= result["ping"]["self_ns"] and totals == sorted(totals)
    assert naps(1) <= totals[0]
    assert result.doubts() == {}
    assert_adds_up(result)


def test_the_summary_counts_events_only_on_a_timeline() -> None:
    command = ["--only", "fib", "--", FLOW, "recursion"]
    assert "weft: probe 1, fib: 1 site\n" in weft("calls", *command).stderr
    assert f"weft: probe 1, fib: {FIB_CALLS} events, 0 lost" in weft("calls", "--timeline", *command).stderr


def test_by_traps() -> None:
    result = calls_of([FLOW, "recursion"], ["--entry", "trap"])
    assert result["fib"]["callers"] == {"recursion": 1, "fib": FIB_CALLS - 1}
    assert result.trace.methods() == {"trap"}


def test_deep_recursion() -> None:
    result = calls_of([FLOW, "deep"])
    assert result["descend"]["callers"] == {"deep": 1, "descend": 99_999}
    assert result["leaf"]["callers"] == {"deep": 1}
    assert result.doubts() == {}
    assert_adds_up(result)


def test_calls_past_the_deepest_frame_are_counted_and_shown() -> None:
    result = calls_of([FLOW, "too_deep"])
    assert result["descend"]["calls"] == 600_000
    assert result["leaf"]["callers"] == {"descend_very_far": 1}
    assert result.doubts() == {"too_deep": 600_000 + 2 - 2**19}  # one frame is the stack's bottom
    assert_adds_up(result)


def test_tail_calls() -> None:
    listing = run(["objdump", "--disassemble", "--demangle", FLOW]).stdout
    for target in ("napper()", "usleep@plt", "is_odd(long)", "is_even(long)"):
        assert re.search(rf"\tj\w+ +\w+ <{re.escape(target)}>", listing), f"nothing jumps to {target}"
    result = calls_of([FLOW, "tail_calls"])
    assert result["napper"]["callers"] == {"jumps_to_napper": 1}
    assert result["leaf"]["callers"] == {"jumps_through": 3}
    assert result["is_even"]["callers"] == {"tail_calls": 1, "is_odd": 1_000_000}
    assert result["is_odd"]["callers"] == {"is_even": 1_000_000}
    assert result["jumps_to_napper"]["total_ns"] >= result["napper"]["total_ns"] >= naps(1)
    assert result["jumps_to_library"]["self_ns"] >= naps(1)
    assert result["tail_calls"]["self_ns"] >= naps(1)
    assert result.doubts() == {}
    assert_adds_up(result)


def test_a_tail_call_that_cannot_be_followed_is_shown() -> None:
    result = calls_of([FLOW, "jumping_handler"])
    assert result["raiser"]["callees"] == {"handler_that_jumps": 3, "leaf": 3}
    assert result.doubts() == {"cut_at_tail_call": 3}


def test_calls_past_the_last_arc_are_counted_and_shown() -> None:
    result = calls_of([program("calls/all_pairs.cpp", flags="-O1")], ["--only", "member"])
    assert list(result.counts().values()) == [521] * 520
    assert result.doubts() == {"caller_not_kept": 520 * 521 - 2**18}


@pytest.mark.parametrize("flags", ["", "-static"])
def test_exceptions(flags: str) -> None:
    names = ["main", "exceptions", "guarded", "thrower", "~Guard", "leaf"]
    result = calls_of([FLOW.built_with(flags), "exceptions"], [f"--only={name}" for name in names])
    assert result["exceptions"]["callees"] == {"guarded": 100, "leaf": 100}
    assert result["guarded"]["callees"] == {"thrower": 100, "Guard::~Guard": 100}
    assert result["exceptions"]["self_ns"] >= naps(1)
    assert result.doubts() == {"unwound": 2 * 25}
    assert_adds_up(result)


def test_longjmp() -> None:
    result = calls_of([FLOW, "long_jumps"])
    assert result["long_jumps"]["callees"] == {"leaps": 10, "compare": 10}
    assert result["leaps"]["callers"] == {"long_jumps": 10, "leaps": 20}
    assert result["long_jumps"]["self_ns"] >= naps(1)
    assert result.doubts() == {"unwound": 30}
    assert_adds_up(result)


def test_a_fiber_is_timed_only_while_it_runs() -> None:
    result = calls_of([FLOW, "fibers"])
    assert result["leaf"]["callers"] == {"fibers": 12, "first_fiber": 5, "second_fiber": 10}
    assert result["yield"]["callers"] == {"first_fiber": 5, "second_fiber": 5}
    assert result["first_fiber"]["callers"] == result["second_fiber"]["callers"] == {}
    assert result["first_fiber"]["self_ns"] >= naps(1) and result["fibers"]["self_ns"] >= naps(1)
    assert result.doubts() == {}
    assert_adds_up(result)


def test_signal_handlers_on_any_stack() -> None:
    result = calls_of([FLOW, "signals"])
    assert result["handler"]["callers"] == {"raiser": 30}
    assert result["leaf"]["callers"] == {"handler": 30, "raiser": 15, "takes_signals": 30}
    assert result.doubts() == {"unwound": 2 * 15}
    assert_adds_up(result)


def test_a_handler_that_is_not_probed() -> None:
    result = calls_of([FLOW, "signals"], ["--skip", "handler"])
    assert result["leaf"]["callers"] == {"raiser": 45, "takes_signals": 30}
    assert result.doubts() == {"unwound": 15}


def test_signals_at_any_instruction() -> None:
    result = calls_of([FLOW, "timer"])
    made = tallies(result.trace)
    assert result["on_alarm"]["calls"] == made["alarms"]
    assert result["fib"]["callers"] == {"timer": made["rounds"], "fib": made["rounds"] * (FIB_CALLS - 1)}
    assert result.doubts() == {}
    assert_adds_up(result)


def test_threads_that_end_inside_their_functions() -> None:
    result = calls_of([FLOW, "threads"])
    assert result["leaf"]["callers"] == {"worker": 400_000}
    assert result["worker"]["calls"] == 4 and result["worker"]["self_ns"] >= naps(4)
    assert_adds_up(result)


def test_calls_that_are_open_at_exit() -> None:
    result = calls_of([FLOW, "exits"], status=3)
    assert result["main"]["total_ns"] >= result["exits"]["total_ns"] >= naps(1)
    assert_adds_up(result)


def test_a_followed_child_goes_on_in_its_parents_calls() -> None:
    assert calls_of([FLOW, "forks"])["fib"]["calls"] == FIB_CALLS
    result = calls_of([FLOW, "forks"], ["--follow"])
    assert result["fib"]["callers"] == {"forks": 2, "fib": 2 * (FIB_CALLS - 1)}
    assert result["forks"]["calls"] == 1


def test_calls_that_are_open_at_attach_and_at_detach() -> None:
    target = start_target([FLOW, "on_demand"])
    recording = start_calls(["-p", target.pid]).wait_until_tracing()
    assert [target.ask(), target.ask()] == ["done", "done"]
    result = Calls(recording.detach())
    assert result["fib"]["callers"] == {"serve": 2, "fib": 2 * (FIB_CALLS - 1)}
    assert (result["serve"]["calls"], result["serve"]["callers"]) == (0, {"on_demand": 0})
    assert result["main"]["total_ns"] >= result["serve"]["self_ns"] >= naps(2)
    assert result.doubts() == {}
    assert_adds_up(result)
    assert changed_code(target.pid) == []
    assert target.ask() == "done"


def test_a_thread_that_waits_all_the_time() -> None:
    target = start_target([FLOW, "with_idle_thread"])
    tasks = Path(f"/proc/{target.pid}/task")
    wait_until(lambda: all(") S " in stat.read_text() for stat in tasks.glob("*/stat")), "both threads wait")
    recording = start_calls(["-p", target.pid]).wait_until_tracing()
    target.ask()
    result = Calls(recording.detach())
    assert result["idles"]["calls"] == 0
    assert result["idles"]["total_ns"] == result["idles"]["self_ns"] >= naps(1)
    assert_adds_up(result)


def test_without_privileges(nobody: Nobody) -> None:
    result = Calls(start_calls(["--", nobody.copy(FLOW), "recursion"], user=nobody).finish())
    assert result["fib"]["calls"] == FIB_CALLS


def test_live_control(tmp_path: Path) -> None:
    target = start_target([FLOW, "on_demand"])
    recording = start_calls(["-p", target.pid], ["--metrics", tmp_path / "calls.prom"]).wait_until_tracing()
    target.ask()
    ctl(target, "reset")
    target.ask()
    ctl(target, "pause")
    target.ask()
    ctl(target, "snapshot", tmp_path / "snapshot.weft")
    ctl(target, "resume")
    assert try_ctl(target, "remove", 1).errors()[0]["name"] == "control.probe_is_the_commands"
    ctl(target, "add", "fib:return { count }")
    target.ask()
    ctl(target, "remove", 2)
    target.ask()
    result = Calls(recording.detach())
    snapshot = Calls(report(tmp_path / "snapshot.weft"))
    assert snapshot["fib"]["calls"] == result.trace.count("fib:return") == FIB_CALLS
    assert snapshot["main"]["total_ns"] >= naps(1)
    assert result["fib"]["callers"] == {"serve": 3, "fib": 3 * (FIB_CALLS - 1)}
    metrics = (tmp_path / "calls.prom").read_text()
    assert re.search(rf'^weft_function_calls_total.*function="fib".* {3 * FIB_CALLS}$', metrics, re.M)


def test_a_caller_is_the_nearest_probed_function() -> None:
    result = calls_of([FLOW, "recursion"], ["--skip", "recursion", "--skip", "flow!po*"])
    assert result["ping"]["callers"] == {"main": 1, "ping": 5}
    assert "recursion" not in result.functions


def test_a_library_that_is_loaded_again_and_again() -> None:
    plugin = library("symbols/plugin.c", flags="-DADDED=1000")
    command = [program("symbols/loader.c"), *[plugin, "close", "occupy"] * 3]
    result = calls_of(command, ["--only", "main", "--only", "libplugin!*"])
    assert result["plugin_work"]["callers"] == {"main": 30}
    assert result["plugin_work"]["module"] == "libplugin.so"


def test_timeline() -> None:
    result = calls_of([FLOW, "recursion"], ["--timeline"])
    finished = result.trace.of_type("call")
    assert Counter(call["name"] for call in finished) == result.counts()
    spans = [(call["time_ns"] - call["duration_ns"], call["time_ns"]) for call in finished]
    assert [end for _, end in spans] == sorted(end for _, end in spans)
    names = [call["name"] for call in finished if call["name"] in ("ping", "pong", "recursion", "main")]
    assert names == ["ping", "pong"] * 5 + ["ping", "recursion", "main"]
    durations = [call["duration_ns"] for call in finished if call["name"] in names]
    assert durations == sorted(durations) and durations[0] >= naps(1)


def test_a_full_ring_loses_events_but_no_totals() -> None:
    result = calls_of([FLOW, "threads"], ["--only", "leaf", "--timeline", "--buffer", "16K"])
    assert result["leaf"]["calls"] == 400_000
    assert len(result.trace.of_type("call")) + result.trace.probe()["lost"] == 400_000


def test_a_flight_recording_keeps_the_last_calls() -> None:
    result = calls_of([FLOW, "deep"], ["--timeline", "--flight", "--buffer", "64K"])
    names = [call["name"] for call in result.trace.of_type("call")]
    assert 1000 < names.count("descend") < result["descend"]["calls"] == 100_000
    assert names[names.index("leaf") :][:3] == ["leaf", "deep", "main"]


def test_report_prints_the_same(tmp_path: Path) -> None:
    assert weft("calls", "-o", tmp_path / "calls.weft", "--", FLOW, "recursion").stdout == "55\n"
    lines = report(tmp_path / "calls.weft").lines
    assert [line["calls"] for line in lines if line.get("name") == "fib"] == [FIB_CALLS]
    assert [line["overhead_ns"] > 0 for line in lines if line["type"] == "calls"] == [True]
    text = weft("report", tmp_path / "calls.weft")
    assert text.stdout.split()[:7] == ["SELF", "SHARE", "TOTAL", "CALLS", "PER", "CALL", "FUNCTION"]
    neighbours = r"^ping\n  called by +\S+ +1  recursion\n +- +5  pong\n  calls +\S+ +5  pong$"
    assert re.search(neighbours, text.stdout, re.M)
    assert "of weft's own" in text.stderr


def test_what_cannot_be_probed_is_listed() -> None:
    result = calls_of([FLOW, "fibers"], ["--only", "libc!*context"])
    reasons = {site["function"]: site["reason"] for site in result.trace.probe()["skipped"]}
    assert reasons["swapcontext"] == "site.switches_stacks"
    assert result["makecontext"]["calls"] == 2


@pytest.mark.parametrize(
    "options, name",
    [
        (["--only", "fib:return"], "calls.bad_pattern"),
        (["--skip", "flow.cpp:10"], "calls.bad_pattern"),
        (["--only", "fibb"], "probe.no_such_function"),
        (["--only", "nap"], "site.inlined_is_no_call"),
        (["--limit", "5"], "calls.limit_needs_timeline"),
    ],
)
def test_refusals(options: list[str], name: str) -> None:
    assert start_calls(["--", FLOW, "recursion"], options).finish().refusal()["name"] == name

"""Signals that interrupt probes, faults in probes, and the program's own faults."""

import signal

import pytest
from harness import Case, Tally, each_case, program, tallies, trace, trace_unharmed
from harness.remote import MARKET

# Lazy binding would need more room than the small alternate stack has.
SIGNALS = program("control_flow/signals.c", flags="-Wl,-z,now")
TIMER_STORM = program("control_flow/timer_storm.c")
BAD_POINTERS = program("control_flow/bad_pointers.c")
OWN_FAULTS = program(
    "control_flow/own_faults.cpp", "control_flow/own_faults.S", flags="-fnon-call-exceptions"
)

SIGNAL_COUNT = 200
IN_HANDLER = {"in_handler { collect number }": list(range(SIGNAL_COUNT))}


@pytest.mark.parametrize(
    "variant", ["handler_hits_probe", "small_alternate_stack", "backtrace_in_handler", "queued_signals"]
)
def test_signals_during_probes(variant: str, entry: list[str]) -> None:
    expected = {"work": Tally("calls"), "work:return if $retval == number@entry + 1": Tally("calls")}
    Case(variant, SIGNALS, expected | IN_HANDLER, [variant]).check(entry)


def test_timer_faster_than_the_keeper_does_not_starve_its_thread(entry: list[str]) -> None:
    result = trace("step { count }", [TIMER_STORM], entry)
    assert (result.status, result.stdout, result.count()) == (0, f"{3 * sum(range(1000))} 1\n", 1000)


@pytest.mark.parametrize("variant", ["handler_hits_probe", "small_alternate_stack"])
def test_handler_updates_the_table_that_it_interrupted(variant: str, entry: list[str]) -> None:
    probes = ["work { count by number < 0, $stack }", "in_handler { collect $stack }"]
    result = trace_unharmed(probes, [SIGNALS, variant], entry)
    rows = result.rows("work")
    assert sum(rows.values()) == tallies(result)["calls"]
    assert sum(count for (from_handler, _), count in rows.items() if from_handler) == SIGNAL_COUNT
    assert [stack[0] for stack in result.column("$stack")] == ["in_handler"] * SIGNAL_COUNT


def test_handler_writes_to_the_ring_that_it_interrupted(entry: list[str]) -> None:
    probe = "work if number % 256 == 0 || number < 0 { collect number, number * 3 }"
    result = trace_unharmed(probe, [SIGNALS, "handler_hits_probe"], ["--on-full", "wait", *entry])
    numbers = result.column("number")
    assert numbers.count(-5) == SIGNAL_COUNT
    main_calls = tallies(result)["calls"] - SIGNAL_COUNT
    assert [number for number in numbers if number >= 0] == list(range(0, main_calls, 256))
    assert result.column("number * 3") == [number * 3 for number in numbers]


def test_siglongjmp_out_of_a_handler(entry: list[str]) -> None:
    probes = ["work { count }", "work:return { max $duration }", "in_handler { collect number }"]
    result = trace_unharmed(probes, [SIGNALS, "jump_out_of_handler"], entry)
    assert result.column("number") == list(range(SIGNAL_COUNT))
    # A call that is left between its entry and its first instruction is missing from the program's tally.
    assert 0 <= result.count("work") - tallies(result)["calls"] <= SIGNAL_COUNT
    assert [line["lost"] for line in result.of_type("probe")] == [0, 0, 0]


# How many times each variant passes its pointers.
ROUNDS = {
    "by_default": 1,
    "handled": 1,
    "ignored": 1,
    "blocked": 1,
    "handled_and_blocked": 1,
    "changed_between_faults": 3,
    "through_syscall": 2,
    "inside_handlers": 8,
    "blocked_in_one_thread": 1,
}


@each_case(
    [
        Case(
            variant,
            BAD_POINTERS,
            {
                "takes_pointer { collect *pointer, 1 }": [(7, 1), *[(None, 1)] * 8, (7, 1)] * rounds,
                "takes_pointer+0 if *pointer != 0": 2 * rounds,
                "takes_text { collect str(text) }": ["the end", None, None] * rounds,
                "takes_divisor if divisor >= 0 { collect dividend / divisor, dividend % divisor }": [
                    (42, 0),
                    (None, None),
                ]
                * rounds,
                "takes_divisor+0 if divisor >= 0 && dividend / divisor > 0": rounds,
            },
            [variant],
            faults={"takes_pointer+0": 8 * rounds, "takes_divisor+0": rounds},
        )
        for variant, rounds in ROUNDS.items()
    ]
)
def test_faults_in_probes_leave_handlers_and_mask_alone(case: Case, entry: list[str]) -> None:
    case.check(entry)


@pytest.mark.parametrize("variant", ROUNDS)
def test_traps_leave_handlers_and_mask_alone(variant: str) -> None:
    Case(variant, BAD_POINTERS, {"takes_pointer": 10 * ROUNDS[variant]}, [variant]).check(["--entry", "trap"])


def test_division_that_overflows(entry: list[str]) -> None:
    probe = "takes_divisor if divisor < 0 { collect dividend / divisor, dividend % divisor }"
    [values] = trace_unharmed(probe, [BAD_POINTERS, "handled"], entry).values()
    assert list(values.values()) in ([-(2**63), 0], [None, None])


def calls(*functions: str, returning: bool = True) -> dict[str, int]:
    return {name: 10 for name in functions} | {f"{name}:return": 10 * returning for name in functions}


LOADS = ["load_first", "load_second", "load_after_push", "call_through"]


@each_case(
    [
        Case("resumed", OWN_FAULTS, calls(*LOADS), ["resumed"]),
        Case("resumed at a probe", OWN_FAULTS, {"load_second+2": 10, "call_through+3": 10}, ["resumed"]),
        Case("thrown from", OWN_FAULTS, calls(*LOADS, returning=False), ["thrown"]),
        Case(
            "skipped",
            OWN_FAULTS,
            calls("load_second", "divide_by_zero", "illegal", "breakpoint"),
            ["skipped"],
        ),
        Case(
            "probe on the program's own int3", OWN_FAULTS, {"breakpoint+2": 10, "illegal+2": 10}, ["skipped"]
        ),
        Case(
            "fatal",
            OWN_FAULTS,
            {"load_second { collect $arg1 }": [1]},
            ["fatal"],
            status=128 + signal.SIGSEGV,
        ),
        Case("fatal int3", OWN_FAULTS, {"breakpoint": 1}, ["fatal_breakpoint"], status=128 + signal.SIGTRAP),
    ]
)
def test_own_fault_in_a_moved_instruction(case: Case, entry: list[str]) -> None:
    case.check(entry)


def test_a_signal_just_before_the_probes_of_a_call_that_stays_in_place() -> None:
    sites = [f"*{MARKET.address(name):#x}" for name in ("crowded", "one_byte", "loop_start", "the_call", "after_call")]
    traced = trace([f"{site} {{ count }}" for site in sites], [MARKET, "storm"])
    assert [traced.count(site) for site in sites] == [tallies(traced)["calls"]] * len(sites)

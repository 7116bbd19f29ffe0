"""Calls that do not simply return: unwinding, switched stacks, deep recursion and tail calls."""

import pytest
from harness import Case, each_case, library, program, run, trace, trace_unharmed

UNWINDING = program("control_flow/unwinding.cpp")
STACKS = program("control_flow/stacks.c")
RECURSION = program("control_flow/recursion.c")
TAIL_CALLS = program(
    "control_flow/tail_calls.cpp",
    "control_flow/tail_calls.S",
    links=(library("control_flow/tail_library.cpp"),),
)

NUMBERS = range(1, 101)
PAIRS = "{ collect number@entry, $retval }"
ODD = [(number, number) for number in range(1, 11, 2)]


@each_case(
    [
        Case(
            "exceptions",
            UNWINDING,
            {
                "thrower": 100,
                f"thrower:return {PAIRS}": [(n, n * 2) for n in NUMBERS if n % 4],
                f"cleans_up:return {PAIRS}": [(n, n * 2 + 1) for n in NUMBERS if n % 4],
                f"rethrows_some:return {PAIRS}": [(n, n * 2 + 1 if n % 4 else -1) for n in NUMBERS if n % 8],
            },
            ["exceptions"],
        ),
        Case(
            "probes on the unwinder itself",
            UNWINDING,
            {"__cxa_throw": 25, "__cxa_throw:return": 0, "__cxa_rethrow": 12, "__cxa_begin_catch:return": 37},
            ["exceptions"],
        ),
        Case(
            "cancel",
            UNWINDING,
            {"waits_for_cancel": 10, f"waits_for_cancel:return {PAIRS}": ODD},
            ["cancellation"],
        ),
        Case(
            "pthread_exit",
            UNWINDING,
            {"exits_thread": 10, f"exits_thread:return {PAIRS}": ODD},
            ["thread_exit"],
        ),
        Case(
            "backtrace",
            UNWINDING,
            {
                f"prints_backtrace:return {PAIRS}": [(n, n) for n in range(1, 11)],
                f"calls_backtrace:return {PAIRS}": [(n, n + 1) for n in range(1, 11)],
            },
            ["backtraces"],
        ),
        Case(
            "longjmp",
            STACKS,
            {
                "jumps_out": 100,
                f"jumps_out:return {PAIRS}": [(n, n * 2) for n in NUMBERS if n % 4],
                f"jumped_over:return {PAIRS}": [(n, n * 2 + 1) for n in NUMBERS if n % 4],
                f"jumped_to:return {PAIRS}": [(n, n * 2 + 1 if n % 4 else -1) for n in NUMBERS],
            },
            ["long_jumps"],
        ),
        Case("fibers", STACKS, {f"yields:return {PAIRS}": [(n, n * 2) for n in NUMBERS]}, ["own_stacks"]),
        Case(
            "probes on swapcontext", STACKS, {"libc!swapcontext": 210, "yields:return": 100}, ["own_stacks"]
        ),
        Case(
            "copied stacks",
            STACKS,
            {"yields": 100, "yields:return { collect $retval }": [n * 2 for n in NUMBERS]},
            ["copied_stacks"],
        ),
    ]
)
def test_calls_that_are_left_or_suspended(case: Case, entry: list[str]) -> None:
    case.check(entry)


def test_fiber_that_returns_on_another_thread(entry: list[str]) -> None:
    result = trace_unharmed(f"yields:return {PAIRS}", [STACKS, "changing_threads"], entry)
    assert result.column("$retval") == [number * 2 for number in NUMBERS]
    for number, at_entry in zip(NUMBERS, result.column("number@entry")):
        assert at_entry in (number, None)


def test_go_program_works_or_is_refused() -> None:
    goroutines = program("control_flow/goroutines.go")
    untraced = run([goroutines])
    result = trace(['"main.descend" { count }', '"main.descend":return { count }'], [goroutines])
    if result.status == 125:
        assert (result.refusal()["name"], result.stdout) == ("target.go_runtime", "")
    else:
        assert (result.status, result.stdout) == (0, untraced.stdout)
        assert [result.count(line["probe"]) for line in result.of_type("probe")] == [4000, 4000]


def test_recursion_deeper_than_the_shadow_table(entry: list[str]) -> None:
    depth = 5_000 if entry else 100_000
    probes = [
        "descend { count }",
        "descend:return { collect depth@entry, $retval }",
        f"afterwards:return {PAIRS}",
    ]
    result = trace_unharmed(probes, [RECURSION, depth], ["--on-full", "wait", *entry])
    assert result.count("descend") == depth + 1
    assert result.column("$retval", "descend:return") == list(range(depth + 1))
    at_entry = result.column("depth@entry", "descend:return")
    assert [(level, value) for level, value in enumerate(at_entry) if value not in (level, None)] == []
    assert any(value is not None for value in at_entry)
    assert result.values("afterwards:return") == [{"number@entry": 41, "$retval": 42}]


def tail_call(name: str, throwing: bool) -> Case:
    def returns(number: int) -> list[tuple[int, int]]:
        if name == "conditional" and number % 2 == 0:
            return [(number, -number)]
        return [] if throwing and number % 5 == 0 else [(number, (number + 1000) * 2)]

    expected = {
        name: 100,
        f"{name}:return {{ collect $arg0, $retval }}": [p for n in NUMBERS for p in returns(n)],
    }
    return Case(name + " with exceptions" * throwing, TAIL_CALLS, expected, [name, "throw"][: 1 + throwing])


TAIL_CALLERS = "direct conditional through_plt through_got through_register through_table chain_start".split()
NOT_THROWN = [number for number in NUMBERS if number % 5]


@each_case(
    [
        *(tail_call(name, throwing) for name in TAIL_CALLERS for throwing in (False, True)),
        Case("only counted", TAIL_CALLS, {"direct:return": 80, "finish:return": 80}, ["direct", "throw"]),
        Case(
            "shared call site", TAIL_CALLS, {"direct:return": 100, "finish:return": 200}, ["shared_call_site"]
        ),
        Case(
            "a call that was thrown out of does not return with the next one",
            TAIL_CALLS,
            {"direct:return { collect $arg0, $retval }": [(n, (n + 1000) * 2) for n in NOT_THROWN]},
            ["shared_call_site", "throw"],
        ),
        Case(
            "mutual recursion",
            TAIL_CALLS,
            {
                "is_even": 11,
                "is_odd": 10,
                "is_even:return { count by $retval }": {1: 11},
                "is_odd:return": 10,
            },
            ["mutual_recursion"],
        ),
        Case(
            "called by libc and by the kernel",
            TAIL_CALLS,
            {
                "compare_text:return { collect $retval > 0 }": [1],
                "thread_main:return { collect (long)$retval }": [2002],
                "on_signal:return": 3,
            },
            ["called_by_libc"],
        ),
    ]
)
def test_tail_calls(case: Case, entry: list[str]) -> None:
    case.check(entry)


@pytest.mark.parametrize("throwing", [False, True], ids=["returning", "throwing"])
def test_every_link_of_a_tail_chain_returns_innermost_first(throwing: bool, entry: list[str]) -> None:
    added = {"library_finish": 1000, "chain_end": 1000, "chain_middle": 400, "chain_start": 0}
    probes = [f"{name}:return {{ collect $arg0, $retval }}" for name in added]
    result = trace_unharmed(probes, [TAIL_CALLS, "chain_start", *["throw"] * throwing], entry)
    assert [(event["probe"], *event["values"].values()) for event in result.events()] == [
        (f"{name}:return", number + more, (number + 1000) * 2)
        for number in (NOT_THROWN if throwing else NUMBERS)
        for name, more in added.items()
    ]

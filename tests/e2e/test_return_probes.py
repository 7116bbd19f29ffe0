"""$retval, $duration and values at entry."""

import errno
import time
from typing import Any

from harness import Case, attach, each_case, program, start_target, trace, trace_unharmed

RETURNS = program("language/returns.c")

RESULTS: dict[str, Any] = {
    "gives_int:return { collect $retval }": [-5],
    "gives_byte:return { collect $retval + 0 }": [255],
    "gives_bool:return { collect $retval }": [True],
    "gives_double:return { collect $retval, number@entry }": [(0.25, 1)],
    "gives_float:return { collect $retval }": [1.5],
    "gives_text:return { collect $retval }": ["text"],
    "gives_nothing:return": 1,
    "gives_pair:return { collect $retval }": [{"$retval": {"first": 6, "second": -6}}],
    "gives_mixed:return { collect $retval.real, $retval.whole }": [(3.5, 7)],
    "gives_floats:return { collect $retval.x, $retval.y }": [(2, -2)],
    "gives_large:return { collect $retval.values, number@entry }": [([8, 2, 3], 8)],
}


def fibonacci_calls(number: int) -> list[tuple[int, int]]:
    """Each call's argument and result, in the order of their returns."""
    if number < 2:
        return [(number, number)]
    first, second = fibonacci_calls(number - 1), fibonacci_calls(number - 2)
    return [*first, *second, (number, first[-1][1] + second[-1][1])]


@each_case(
    [
        Case("each kind of result", RETURNS, RESULTS),
        Case("each kind of result at -O0", RETURNS.built_with("-O0"), RESULTS),
        Case(
            "no debug information",
            RETURNS.built_with("-g0"),
            {"gives_int:return { collect (int)$retval }": [-5]},
        ),
        Case(
            "before and after",
            RETURNS,
            {
                "updates:return { collect balance@entry, balance, *cell@entry, $arg1 }": [
                    (0, 1, 101, 1),
                    (1, 3, 103, 2),
                ]
            },
        ),
        Case(
            "recursion",
            RETURNS.built_with("-fno-optimize-sibling-calls"),
            {"fibonacci": 177, "fibonacci:return { collect number@entry, $retval }": fibonacci_calls(10)},
        ),
        Case(
            "two probes keep their own entry values",
            RETURNS,
            {
                "updates:return { collect amount@entry }": [1, 2],
                "updat?s:return { collect balance@entry }": [0, 1],
            },
        ),
        Case(
            "errno",
            RETURNS,
            {"fails { collect $errno }": [errno.EDOM], "fails:return { collect $errno }": [errno.EBADF]},
        ),
        Case(
            "static errno", RETURNS.built_with("-static"), {"fails:return { collect $errno }": [errno.EBADF]}
        ),
        Case(
            "musl's errno",
            RETURNS.built_with(compiler="musl-gcc"),
            {"fails:return { collect $errno }": [errno.EBADF]},
        ),
        Case(
            "duration in a condition",
            RETURNS,
            {"sleeps:return if $duration >= 29ms": 1, "main:return if $duration < 1ms": 0},
        ),
    ]
)
def test_return_probes(case: Case, entry: list[str]) -> None:
    case.check(entry)


def test_duration_and_times_agree_with_the_monotonic_clock() -> None:
    before = time.monotonic_ns()
    result = trace_unharmed(["sleeps", "sleeps:return { collect $duration }", "fails"], [RETURNS])
    entered, returned, afterwards = (event["time_ns"] for event in result.events())
    [duration] = result.column("$duration", "sleeps:return")
    assert before < entered < returned <= afterwards < time.monotonic_ns()
    # One percent allows for the calibration of the clock.
    assert 30e6 * 0.99 <= duration <= (afterwards - entered) * 1.01


def test_call_that_began_before_tracing_has_no_entry_values() -> None:
    target = start_target([RETURNS, "wait"])
    recording = attach("waits:return { collect $retval, number@entry, $arg0, $duration > 0 }", target)
    assert target.ask() == target.ask() == "ready"
    values = [tuple(values.values()) for values in recording.detach().values()]
    assert values == [(1, None, None, None), (2, 2, 2, 1)]
    assert target.finish().status == 0


def test_void_function_has_no_result() -> None:
    assert "$retval" in trace("gives_nothing:return { collect $retval }", [RETURNS]).refusal()["message"]

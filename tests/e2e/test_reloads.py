"""A library that is loaded and unloaded again and again leaves nothing behind."""

import pytest
from harness import Finished, library, program, run, tallies, trace_unharmed
from harness.calls import calls_of

RELOADS = program("processes/reloads.c")
FIRST = library("processes/reloaded.c", flags="-DADDED=1", name="libfirst.so")
SECOND = library("processes/reloaded.c", flags="-DADDED=2", name="libsecond.so")
ROUNDS = 30
# What one load of a library takes is several times this.
SLACK_KIB = 16


def check_growth(traced: Finished, untraced: Finished) -> None:
    with_weft, without = tallies(traced), tallies(untraced)
    for kind in ("size", "private"):
        growth = [counts[f"late_{kind}"] - counts[f"early_{kind}"] for counts in (with_weft, without)]
        assert growth[0] <= growth[1] + SLACK_KIB, kind


def test_unwind_tables_are_reused() -> None:
    command = [RELOADS, ROUNDS, FIRST, SECOND]
    result = trace_unharmed([f"lib{name}!reloaded_run {{ count by $stack }}" for name in ("first", "second")], command)
    for name in ("first", "second"):
        [(stack, count)] = result.rows(f"lib{name}!reloaded_run").items()
        assert (count, "main" in str(stack)) == (ROUNDS, True)
    check_growth(result, run(command))


@pytest.mark.parametrize("libraries", [[FIRST], [FIRST, SECOND]], ids=["one", "by_turns"])
def test_return_probes_are_reused(libraries: list[object]) -> None:
    command = [RELOADS, ROUNDS, *libraries]
    probes = ["idle_*:return { count }", "reloaded_jump:return { sum $retval }", "reloaded_unload:return { count }"]
    result = trace_unharmed([f"libfirst!{probe}" for probe in probes], command)
    assert result.rows("libfirst!reloaded_jump:return") == {(): 7 * ROUNDS}
    assert result.count("libfirst!reloaded_unload:return") == ROUNDS
    check_growth(result, run(command))


def test_the_code_of_calls_is_reused() -> None:
    command = [RELOADS, ROUNDS, FIRST]
    result = calls_of(command, ["--only", "libfirst!*"])
    assert result["reloaded_jump"]["callers"] == {"reloaded_run": ROUNDS}
    assert result.doubts() == {}
    check_growth(result.trace, run(command))

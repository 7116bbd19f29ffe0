"""Calls that leave without returning."""

import pytest
from harness import program, trace, trace_unharmed

UNWOUND = program("counting/unwound.cpp")
COPIED_STACKS = program("counting/copied_stacks.c")
FUNCTIONS = ["inner", "passing", "query"]
LEFT = [1, 4, 7]
BUILDS = {
    "gcc": UNWOUND,
    "static": UNWOUND.built_with("-static"),
    "fortified": UNWOUND.built_with("-D_FORTIFY_SOURCE=2"),
    "clang": UNWOUND.built_with("", "clang++"),
}


@pytest.mark.parametrize("way", ["throw", "longjmp", "signal", "thread"])
@pytest.mark.parametrize("build", BUILDS)
def test_they_are_counted(build, way):
    result = trace_unharmed([f"{name}:return {{ count }}" for name in FUNCTIONS], [BUILDS[build], way])
    for name in FUNCTIONS:
        probe = result.probe(f"{name}:return")
        assert (result.count(f"{name}:return"), probe["unwound"], probe["exact"]) == (5, 3, True), name


@pytest.mark.parametrize("way", ["throw", "longjmp", "signal", "thread"])
def test_an_unwind_probe_sees_them_innermost_first(way, entry):
    probes = [f"{name}:unwind {{ collect number@entry, $duration, $stack }}" for name in reversed(FUNCTIONS)]
    result = trace_unharmed([*probes, "query:return { collect $retval }"], [UNWOUND, way], entry)
    events = [event for event in result.events() if event["probe"].endswith(":unwind")]
    assert [(event["function"], event["values"]["number@entry"]) for event in events] == [
        (name, number) for number in LEFT for name in FUNCTIONS
    ]
    assert all(event["values"]["$duration"] is not None for event in events)
    assert all(stack[:2] == ["query", "attempt"] for stack in result.column("$stack", "query:unwind"))
    assert result.column("$retval", "query:return") == [0, 2, 3, 5, 6]


def test_without_actions_it_collects_the_arguments():
    assert trace("query:unwind", [UNWOUND, "throw"]).values() == [{"number": number} for number in LEFT]


def test_it_has_no_result_and_no_registers():
    for name in ("$retval", "$rax", "$regs"):
        assert trace(f"query:unwind {{ collect {name} }}", [UNWOUND, "throw"]).refusal()["name"] == "probe.not_at_unwind"


def test_a_jump_that_weft_does_not_know_marks_the_probe():
    result = trace_unharmed("query:return { collect number@entry, $retval }", [UNWOUND, "builtin"])
    assert [doubt["reason"] for doubt in result.probe()["doubts"]] == ["probe.calls_strayed"]
    assert result.column("$retval") == [0, 2, 3, 5, 6]
    assert all(values["number@entry"] in (None, values["$retval"]) for values in result.values())


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_coroutines_that_copy_their_stacks_never_get_anothers_entry_values(level):
    target = COPIED_STACKS.built_with(level)
    line = target.line("resumed")
    result = trace_unharmed(["work:return { collect number@entry }", f"{line} {{ collect number@entry }}"], [target])
    numbers = [int(number) for number in result.stdout.split()]
    for probe in ("work:return", line):
        found = result.column("number@entry", probe)
        assert len(found) == len(numbers) == 8
        assert all(value in (None, number) for value, number in zip(found, numbers)), probe

"""$caller and $stack name the source's callers, whatever the compiler and the loader did with their code."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from harness import Trace, attach, library, program, start_target, trace, trace_unharmed, weft

CALLERS = program("language/callers.c")
TWO_SITES = program("language/two_sites.c")
HOST = program("language/plugin_host.c")
ALPHA = library("language/plugin.c", flags="-DNAME=alpha -DFIRST_VALUE=500", name="liba.so")
OMEGA = library("language/plugin.c", flags="-DNAME=omega -DFIRST_VALUE=700", name="libo.so")

each_build = pytest.mark.parametrize(
    "compiler, flags", [("gcc", ""), ("gcc", "-O0"), ("gcc", "-O3 -flto"), ("clang", "")]
)

BY_CALLER = {
    "leaf": {"middle": 5, "outer": 10, "cloned": 7, "has_cold_part": 2},
    "tiny": {"middle": 5, "direct": 3},
    CALLERS.line("in tiny"): {"middle": 5, "direct": 3},
    CALLERS.line("in the rest"): {"first_user": 1, "second_user": 2},
}


def test_the_program_has_the_shapes_that_it_is_meant_to() -> None:
    names = {name.rstrip(".0123456789") for name in CALLERS.symbols()}
    assert {"has_cold_part.cold", "split.part"} <= names
    assert names & {"cloned.constprop", "cloned.isra"}


@each_build
@pytest.mark.parametrize("location", BY_CALLER)
def test_comparisons_agree_with_the_names_shown(compiler: str, flags: str, location: str) -> None:
    expected = BY_CALLER[location]
    names = [*expected, "main"]
    sums = "".join(f"; sum $caller == {name}; sum {name} != $caller" for name in names)
    result = trace_unharmed(f"{location} {{ count by $caller{sums} }}", [CALLERS.built_with(flags, compiler)])
    tables = result.of_type("aggregate")
    assert {row["key"][0]: row["value"] for row in tables[0]["rows"]} == expected
    total = sum(expected.values())
    hits = [expected.get(name, 0) for name in names]
    assert [table["rows"][0]["value"] for table in tables[1:]] == [n for it in hits for n in (it, total - it)]
    assert result.probe()["faults"] == 0


def test_other_ways_to_write_the_comparison(entry: list[str]) -> None:
    conditions = {
        "leaf if $caller == &outer": 10,
        'leaf:return if $caller == "middle" || $caller@entry == cloned': 12,
        "tiny if $caller != direct && (long)$caller >> 47 == 0": 5,
    }
    result = trace_unharmed([f"{probe} {{ count }}" for probe in conditions], [CALLERS], entry)
    assert {probe: result.count(probe.split()[0]) for probe in conditions} == conditions


@pytest.mark.parametrize(
    "probe, name",
    [
        ("leaf if $caller == outre", "probe.no_such_caller"),
        ("takes_pointer if $caller == function", "probe.caller_needs_name"),
    ],
)
def test_comparisons_that_could_never_hold_are_refused(probe: str, name: str) -> None:
    assert trace(probe, [CALLERS]).refusal()["name"] == name


@each_build
def test_a_stack_starts_with_the_probed_function(compiler: str, flags: str) -> None:
    probes = [f"{name} {{ count by $stack }}" for name in ("direct", "middle", "tiny")]
    result = trace_unharmed(probes, [CALLERS.built_with(flags, compiler)])

    def stacks(location: str) -> dict[tuple[str, ...], int]:
        return {stack[: stack.index("main")]: hits for stack, hits in result.rows(location).items()}

    assert stacks("direct") == {("direct",): 3}
    assert stacks("middle") == {("middle", "outer"): 5}
    assert stacks("tiny") == {("tiny", "middle", "outer"): 5, ("tiny", "direct"): 3}


@pytest.mark.parametrize(
    "probe",
    ["follows { collect $stack }", "on_trap { collect $stack }", "takes_pointer { collect function }"],
)
def test_one_number_as_an_entry_and_as_a_return_address(probe: str, tmp_path: Path) -> None:
    file = tmp_path / "trace.weft"
    recorded = weft("trace", "-o", file, "-e", probe, "-e", "give_up { collect $caller, $stack }", "--", CALLERS)
    assert recorded.status == 0, recorded.stderr
    first, second = weft("report", file).stdout.split("give_up", 1)
    assert "follows" in first.split(probe.split()[0], 1)[1] and "ends_in_call" not in first
    assert "$caller = ends_in_call" in second and "#1  ends_in_call" in second


def plugins_share_an_address(result: Trace) -> bool:
    return "tally moved 0" in result.stderr and "tally moved 1" not in result.stderr


def test_a_library_in_anothers_place_in_totals() -> None:
    probes = ["work { count by $caller }", "work:return { count by $stack }"]
    result = trace_unharmed(probes, [HOST, ALPHA, 100, OMEGA, 7, ALPHA, 20])
    assert plugins_share_an_address(result)
    assert result.rows("work") == {"alpha": 120, "omega": 7}
    assert {stack[1]: hits for stack, hits in result.rows("work:return").items()} == {"alpha": 120, "omega": 7}


def test_a_library_in_anothers_place_is_unwound_by_its_own_rules() -> None:
    """The two have a call at the same address, in frames of different sizes."""
    roomy = library("language/plugin.c", flags="-DNAME=omega -DFRAME_SIZE=96", name="libr.so")
    result = trace_unharmed("work { count by $stack }", [HOST, ALPHA, 100, roomy, 7])
    assert plugins_share_an_address(result)
    stacks = {stack[:4]: hits for stack, hits in result.rows().items()}
    assert stacks == {("work", "alpha", "run", "main"): 100, ("work", "omega", "run", "main"): 7}


def test_a_library_in_anothers_place_in_events() -> None:
    # More than the collector reads at a time.
    result = trace_unharmed("work { collect $caller }", [HOST, ALPHA, 40_000, OMEGA, 7, ALPHA, 2])
    assert plugins_share_an_address(result)
    assert result.column("$caller") == ["alpha"] * 40_000 + ["omega"] * 7 + ["alpha"] * 2


def test_a_comparison_follows_its_function_as_libraries_come_and_go() -> None:
    target = start_target([HOST, ALPHA, 100, OMEGA, 7, ALPHA, 20], env=os.environ | {"WAITS": "1"})
    recording = attach("work { sum $caller == alpha; count by $caller }", target)
    target.send("\n")
    result = recording.finish()
    assert result.rows(action="count") == {"alpha": 120, "omega": 7}
    assert result.rows(action="sum") == {(): 120}


def test_a_library_in_anothers_place_in_locks(tmp_path: Path) -> None:
    file = tmp_path / "results.jsonl"
    ended = weft("locks", "--json", "--print-to", file, "--", HOST, ALPHA, 100, OMEGA, 7, ALPHA, 20)
    result = Trace(ended.status, ended.stdout, ended.stderr, [*map(json.loads, file.read_text().splitlines())])
    assert plugins_share_an_address(result)
    rows = [row for row in result.of_type("lock") if row["name"] in ("alpha_lock", "omega_lock")]
    assert sorted((row["name"], row["site"], row["count"]) for row in rows) == [
        ("alpha_lock", "alpha", 120),
        ("alpha_lock", "work", 120),
        ("omega_lock", "omega", 7),
        ("omega_lock", "work", 7),
    ]


def test_frames_of_a_stripped_program_are_named_by_module_and_offset(tmp_path: Path) -> None:
    stripped = tmp_path / "bare"
    subprocess.run(["strip", "-o", stripped, TWO_SITES], check=True)
    work, main = (f"bare+{TWO_SITES.address(name):#x}" for name in ("work", "main"))
    result = trace_unharmed("libc!malloc if $arg0 == 1000 { collect $stack, $caller }", [stripped])
    assert {tuple(stack[1:3]) for stack in result.column("$stack")} == {(work, main)}
    assert result.column("$caller") == [work] * 100
    assert not any(frame.startswith("0x") for stack in result.column("$stack") for frame in stack)

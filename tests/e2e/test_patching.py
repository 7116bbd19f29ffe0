"""Code that is hard to patch. Unless a row says otherwise, each function is called with 1 to 100."""

from typing import Any

import pytest
from harness import Case, Program, Recording, Tally, attach, each_case, program, run, start_target, trace, trace_unharmed

NUMBERS = range(1, 101)


def functions(source: str, flags: str = "", compiler: str = "") -> Program:
    return program(f"patching/{source}", "call_each.c", flags=f"-rdynamic {flags}", compiler=compiler)


WAYS_IN = functions("ways_in.S")
MOVED = functions("moved.S")
COMPILED = functions("compiled.c")
LANDING_PAD = program("patching/landing_pad.cpp", "patching/landing_pad.S")
RSEQ = program("patching/rseq.c", "patching/rseq.S")


def calls_and_returns(*names: str, times: int = 100) -> dict[str, Any]:
    return {location: times for name in names for location in (name, f"{name}:return")}


def alone(target: Program, name: str, more: dict[str, Any] | None = None, label: str = "") -> Case:
    return Case(label or name, target, calls_and_returns(name) | (more or {}), [name])


TINY = ["tiny_first", "tiny_second", "tiny_third"]
TABLE_TURNS = sum((number & -number).bit_length() for number in NUMBERS)


@each_case(
    [
        Case("loop", WAYS_IN, {"loop_into_window": 100}, ["loop_into_window"]),
        alone(WAYS_IN, "loop_into_window", {"loop_into_window+2": sum(NUMBERS)}),
        alone(WAYS_IN, "loop_to_start", {"loop_to_start+3": sum(NUMBERS)}),
        alone(WAYS_IN, "distant_loop_to_start"),
        alone(WAYS_IN, "cold_loop_to_start"),
        Case(
            "a loop to the start keeps the entry value",
            WAYS_IN,
            {"loop_to_start:return { collect $arg0, $retval }": [(number, 7) for number in NUMBERS]},
            ["loop_to_start"],
        ),
        Case("jump from another function", WAYS_IN, {"entered": 100}, ["entered", "jumps_in"]),
        Case("call from another function", WAYS_IN, {"entered": 100}, ["entered", "calls_in"]),
        Case(
            "probes on both sides of the way in",
            WAYS_IN,
            {"entered": 100, "entered+2": 300, "jumps_in": 100, "calls_in:return": 100},
            ["entered", "jumps_in", "calls_in"],
        ),
        Case("pointer", WAYS_IN, {"entered_by_pointer": 100}, ["entered_by_pointer", "jumps_in_by_pointer"]),
        alone(WAYS_IN, "entered_from_cold"),
        alone(WAYS_IN, "entered_from_offset_table"),
        alone(WAYS_IN, "entered_from_address_table"),
        alone(
            WAYS_IN, "entered_from_offset_table", {"entered_from_offset_table+2": TABLE_TURNS}, "table target"
        ),
        Case("landing pad at the entry", LANDING_PAD, calls_and_returns("catch_all")),
        Case("landing pad after an exit", LANDING_PAD, calls_and_returns("catch_after_return")),
        Case("probe on a landing pad", LANDING_PAD, {"catch_all": 100, "catch_all+3": 25}),
    ]
)
def test_other_ways_into_the_patched_bytes(case: Case, entry: list[str]) -> None:
    case.check(entry)


@each_case(
    [
        Case("the middle one of three", WAYS_IN, {"tiny_second": 100}, TINY),
        Case("three in a row", WAYS_IN, dict.fromkeys(TINY, 100), TINY),
        Case("three in a row with returns", WAYS_IN, calls_and_returns(*TINY), TINY),
        Case(
            "one byte",
            WAYS_IN,
            calls_and_returns("only_ret_first") | calls_and_returns("only_ret_second", times=200),
            [*TINY, "calls_only_rets"],
            needs_traps=True,
        ),
        Case(
            "no-ops that run",
            WAYS_IN,
            {"falls_through": 100, "fallen_into": 200},
            ["falls_through", "fallen_into"],
        ),
        Case("next to no-ops that run", WAYS_IN, {"fallen_into": 200}, ["falls_through", "fallen_into"]),
        alone(WAYS_IN, "reads_data_after_its_end"),
    ]
)
def test_functions_without_room(case: Case, entry: list[str]) -> None:
    case.check(entry)


SELF_CONTAINED = """starts_with_endbr rip_load rip_store_immediate rip_address rip_vector rip_locked rip_push
    rip_jump rip_call short_branch short_jump branch_if_rcx_zero loop_instruction direct_call
    call_to_next_instruction""".split()
CALLERS = {
    "register_call": "calls_with_pointer",
    "stack_call": "calls_with_pointer",
    "system_call": "calls_system_call",
    "repeated_string": "calls_odd_returns",
    "pops_its_argument": "calls_odd_returns",
}
ALL_MOVED = [*SELF_CONTAINED, *sorted(set(CALLERS.values()))]
SHAPES = ["dense_switch", "computed_goto", "has_cold_part"]


@each_case(
    [
        *(alone(MOVED, name) for name in SELF_CONTAINED),
        *(Case(name, MOVED, calls_and_returns(name), [caller]) for name, caller in CALLERS.items()),
        Case("probe on a call", MOVED, {"register_call+1": 100, "stack_call+1": 100}, ["calls_with_pointer"]),
        Case(
            "probe on a syscall", MOVED, {"system_call+2": 100, "system_call+4": 100}, ["calls_system_call"]
        ),
        Case("all at once", MOVED, calls_and_returns(*SELF_CONTAINED, *CALLERS), ALL_MOVED),
        Case("cf-protection", COMPILED.built_with("-fcf-protection"), calls_and_returns(*SHAPES), SHAPES),
    ]
)
def test_moved_instructions(case: Case, entry: list[str]) -> None:
    case.check(entry)


def test_probes_that_share_a_window_run_in_program_order(entry: list[str]) -> None:
    middle = WAYS_IN.line("middle")
    probes = [
        "six_bytes:return { collect $retval }",
        f"{middle} {{ collect $rax }}",
        "six_bytes { collect $arg0 }",
    ]
    result = trace_unharmed(probes, [WAYS_IN, "six_bytes", "after_six_bytes"], entry)
    seen = [(event["probe"], *event["values"].values()) for event in result.events()]
    per_call = [[("six_bytes", n), (middle, n), ("six_bytes:return", n + 1)] for n in NUMBERS]
    assert seen == [event for call in per_call for event in call]


def test_probes_on_one_address_each_count(entry: list[str]) -> None:
    address = f"*{WAYS_IN.address('six_bytes'):#x}"
    expected = {
        "six_bytes": 100,
        "six_bytes+0 if $arg0 > 90": 10,
        f"{address} if $arg0 <= 5": 5,
        "after_six*": 100,
    }
    Case("", WAYS_IN, expected, ["six_bytes", "after_six_bytes"]).check(entry)


def switch_result(number: int) -> int:
    return [number, number * 3, -number, number << 4, number // 3, number ^ 5, number**2, 0][number % 8]


def cold_result(number: int) -> int:
    return -number if number % 20 == 0 else number + 1001 if number % 10 == 0 else number + 1


EXITS = {
    "dense_switch:return { collect $retval }": [switch_result(number) for number in NUMBERS],
    "has_cold_part:return { collect $retval }": [cold_result(number) for number in NUMBERS],
    "computed_goto:return { collect $retval }": [number.bit_length() - 1 for number in NUMBERS],
    "has_cold_part": 100,
}


@each_case(
    [
        Case("gcc", COMPILED, EXITS, SHAPES),
        Case("gcc without PIE", COMPILED.built_with("-fno-pie -no-pie"), EXITS, SHAPES),
        Case("clang", COMPILED.built_with(compiler="clang"), EXITS, SHAPES),
        Case("stripped, so the cold part has no name", COMPILED.built_with("-s"), EXITS, SHAPES),
    ]
)
def test_jumps_that_look_like_exits(case: Case, entry: list[str]) -> None:
    assert "has_cold_part.cold" in COMPILED.symbols()
    case.check(entry)


def test_no_free_memory_within_reach() -> None:
    crowded = program("patching/crowded.c", "patching/moved.S", flags="-rdynamic -fno-pie -no-pie")
    untraced = run([crowded, *ALL_MOVED], stdin="\n")
    target = start_target([crowded, *ALL_MOVED])
    expected = calls_and_returns(*SELF_CONTAINED, *CALLERS)
    probes = [f"{location} {{ count }}" for location in expected]
    assert Recording(probes, ["-p", target.pid]).finish().refusal()["name"] == "site.needs_trap_to_reach"
    recording = attach(probes, target, ["--entry", "any"])
    target.ask()
    result = recording.detach()
    target.ask()
    assert target.finish() == untraced
    assert {location: result.count(location) for location in expected} == expected
    assert result.methods() == {"trap"}


def test_probes_around_a_restartable_sequence(entry: list[str]) -> None:
    Case("", RSEQ, {"restartable_add": Tally("calls")}).check(entry)
    Case("", RSEQ, {"restartable_add:return": Tally("calls")}, needs_traps=True).check(entry)


@pytest.mark.parametrize("others", [[], ["main { count }"]], ids=["alone", "with_another"])
def test_probe_inside_a_restartable_sequence_is_declined(others: list[str], entry: list[str]) -> None:
    inside = RSEQ.line("inside")
    result = trace([f"{inside} {{ count }}", *others], [RSEQ], entry)
    if result.status == 125:
        assert "site.in_rseq" in str(result.refusal())
        assert result.stdout == ""
    else:
        assert (result.status, result.stdout) == (0, "20\n")
        assert result.probe(inside)["sites"] == []
        assert "site.in_rseq" in str(result.probe(inside)["skipped"])

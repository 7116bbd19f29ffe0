"""No site takes a trap unless --entry allows it. What that leaves out is reported, and spoils nothing else."""

import pytest
from harness import Case, Trace, attach, program, start_target, trace, trace_unharmed
from harness.calls import calls_of
from harness.control import try_ctl

NO_ROOM = program("patching/no_room.S", "call_each.c", flags="-rdynamic")
NO_ROOM_FUNCTIONS = ["plus_one", "cramped_exit", "cramped_entry", "jumps_to_cramped", "calls_all"]
EMPTY = program("patching/empty_functions.c")
WAITING = program("patching/no_room.S", "patching/on_request.c")


def skipped(result: Trace, location: str | None = None) -> set[tuple[str, str]]:
    return {(site["function"], site["reason"]) for site in result.probe(location)["skipped"]}


@pytest.mark.parametrize("flags", ["-O1", "-Os", "-O2 -fno-reorder-functions -fno-toplevel-reorder", "-Os -static"])
@pytest.mark.parametrize("names", [["first"], ["second"], ["last"], ["first", "second", "last", "main"]], ids=str)
def test_an_empty_function_needs_no_trap(flags: str, names: list[str]) -> None:
    calls = {"first": 100, "second": 50, "last": 25, "main": 1}
    expected = {location: calls[name] for name in names for location in (name, f"{name}:return")}
    Case("", EMPTY.built_with(flags), expected).check()


@pytest.mark.parametrize("location", ["cramped_entry", "cramped_exit:return", NO_ROOM.line("cramped")])
def test_a_probe_with_no_other_site_is_refused(location: str) -> None:
    result = trace(f"{location} {{ count }}", [NO_ROOM, "calls_all"])
    assert result.refusal()["name"] == "site.needs_trap"
    assert "--entry any" in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize("value", ["any", "auto"])
def test_any_takes_a_trap_only_where_no_jump_fits(value: str) -> None:
    expected = {"cramped_entry": 100, "cramped_exit:return": 100, "plus_one": 50}
    result = trace_unharmed([f"{it} {{ count }}" for it in expected], [NO_ROOM, "calls_all"], ["--entry", value])
    assert {location: result.count(location) for location in expected} == expected
    assert (result.methods("cramped_entry"), result.methods("plus_one")) == ({"trap"}, {"jump"})


def test_a_skipped_site_is_reported() -> None:
    result = trace_unharmed("cramped_* { count }", [NO_ROOM, "calls_all"])
    assert result.count() == 100
    assert skipped(result) == {("cramped_entry", "site.needs_trap")}
    assert "trap" not in result.methods()
    assert not result.probe()["exact"]


def test_a_function_with_a_skipped_exit_gives_no_returns_at_all() -> None:
    result = trace_unharmed("c*_*:return { count }", [NO_ROOM, "calls_all"])
    assert result.count() == 100, "only those of calls_all"
    assert result.probe()["unwound"] == 0
    assert skipped(result) == {("cramped_entry", "site.needs_trap"), ("cramped_exit", "site.needs_trap")}


def test_calls_leaves_out_a_function_with_a_skipped_site() -> None:
    result = calls_of([NO_ROOM, "calls_all"])
    counts = {name: count for name, count in result.counts().items() if name in NO_ROOM_FUNCTIONS}
    assert counts == {"calls_all": 100, "jumps_to_cramped": 100, "plus_one": 50}
    assert result.doubts() == {}
    assert "trap" not in result.trace.methods()
    assert {("cramped_entry", "site.needs_trap"), ("cramped_exit", "site.needs_trap")} <= skipped(result.trace)
    assert result["plus_one"]["total_ns"] <= result["jumps_to_cramped"]["total_ns"] <= result["calls_all"]["total_ns"]

    everything = calls_of([NO_ROOM, "calls_all"], ["--entry", "any"]).counts()
    assert (everything["cramped_entry"], everything["cramped_exit"]) == (100, 100)


def test_an_added_probe_takes_a_trap_only_if_asked() -> None:
    untraced = start_target([WAITING])
    target = start_target([WAITING])
    recording = attach("plus_one { count }", target)
    refused = try_ctl(target, "add", "cramped_entry { count }")
    assert (refused.status, refused.errors()[0]["name"]) == (125, "site.needs_trap")
    assert try_ctl(target, "add", "--entry", "any", "cramped_entry { count }").status == 0
    assert target.ask() == untraced.ask()
    result = recording.detach()
    assert target.finish() == untraced.finish()
    assert (result.count("plus_one"), result.count("cramped_entry")) == (50, 100)
    assert skipped(result, "cramped_entry") == set()

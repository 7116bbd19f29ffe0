"""`within`, `$now`, `$comm`, `fold` and `print`."""

import pytest
from harness import Trace, attach, program, Process, trace, trace_unharmed, weft
from harness.control import ctl

JOBS = program("language/jobs.c")
ENCLOSED = program("language/enclosed.cpp")


def asking_about(function: str) -> str:
    return f"leaf {{ count by is_inside, within({function}) }}"


def check_agrees(result: Trace, inside: int, outside: int) -> None:
    assert result.rows() == {(1, 1): inside, (0, 0): outside}
    assert (result.probe()["faults"], result.probe()["unwound"], result.probe()["exact"]) == (0, 0, True)


def test_within_whichever_way_a_call_ends(entry: list[str]) -> None:
    check_agrees(trace_unharmed(asking_about("serve"), [ENCLOSED, "ways"], entry), 12, 14)


def test_within_an_inlined_function() -> None:
    check_agrees(trace_unharmed(asking_about("folded_in"), [ENCLOSED, "inlined"]), 3, 2)


def test_within_a_call_from_before_the_attach_or_a_pause() -> None:
    target = Process([ENCLOSED, "waiting"])
    target.stdout.skip_to("inside")
    recording = attach(asking_about("serve"), target)
    assert [target.ask(""), target.ask("")] == ["outside", "inside"]
    ctl(target, "pause")
    assert target.ask("") == "outside"
    ctl(target, "resume")
    assert [target.ask(""), target.ask("")] == ["inside", "outside"]
    check_agrees(recording.detach(), 2, 2)


def test_within_main_and_an_unknown_function() -> None:
    assert trace_unharmed("leaf if within(main) { count }", [ENCLOSED, "ways"]).count() == 13
    assert trace(asking_about("nothing"), [ENCLOSED, "ways"]).refusal()["name"] == "probe.no_such_enclosing"


def test_within_follows_the_stack_among_fibers() -> None:
    check_agrees(trace_unharmed(asking_about("serve"), [program("language/enclosed.cpp", flags="-DFIBERS"), "switching"]), 2, 2)


def test_now_is_the_time_of_events() -> None:
    events = trace_unharmed("number { collect $now, whole }", [JOBS, "clocks"]).events()
    gaps = sorted(abs(event["values"]["$now"] - event["time_ns"]) for event in events)
    assert len(gaps) == 20 and gaps[10] < 2000
    assert all(event["values"]["$now"] > event["values"]["whole"] - 20_000 for event in events)


def test_comm_follows_renaming() -> None:
    values = trace_unharmed('text if $comm != "" { collect line, $comm }', [JOBS, "names"]).values()
    assert len(values) == 4 and all(it["$comm"] == it["line"] for it in values)


def test_a_script_keeps_its_own_now_and_comm() -> None:
    assert trace_unharmed("done { set $now = 5; set $comm += 2; collect $now, $comm }", [JOBS, "handed_over"]).values() == [{"$now": 5, "$comm": 2}]


FOLDS = {
    "SELECT a FROM t1 WHERE x = -12 AND y='it''s' AND z=1.5e-3;": "SELECT a FROM t1 WHERE x = ? AND y=? AND z=?;",
    "UPDATE t SET b = b + 4711, c = $1 WHERE d IN (1,2,0xfF)": "UPDATE t SET b = b + ?, c = $1 WHERE d IN (?,?,?)",
    'get "a\\"b" "users"."id"': 'get ? "users"."id"',
    "/items/123/x-1?at=2024-01-02 f(x)-1 7.": "/items/?/x-??at=?-?-? f(x)-? ?.",
    "é1 _2 3e 'open": "é1 _2 ?e ?",
    "": "",
    "1 " * 512: "? " * 512,
    "'" + "x" * 6000 + "' 5": "? ?",
}


def test_fold() -> None:
    lines = "".join(f"t{line}\n" for line in [*FOLDS, "y" * 2000])
    result = trace("text { collect fold(line), fold(str(line, 6)) }", [JOBS, "told"], stdin=lines)
    assert result.column("fold(line)") == [*FOLDS.values(), "y" * 1024]
    assert [event.get("truncated") for event in result.events()] == [None] * len(FOLDS) + [["fold(line)"]]
    assert result.column("fold(str(line, 6))")[:3] == ["SELECT", "UPDATE", "get ?"]


def test_print() -> None:
    probe = r'submit if job->id == 2 { print "{{{job->name}}}\t100% of {job->size * 1.5} for {$caller}: {job->owner}{1 / (job->id - 2)}" }'
    [event] = trace_unharmed(probe, [JOBS, "handed_over"]).events()
    caller = event["values"]["$caller"]
    assert event["message"] == f"{{two\033[2J}}\t100% of 30 for {caller}: bob<division by zero>"
    shown = weft("trace", "-e", probe, "--", JOBS, "handed_over").stdout
    assert "{two\\033[2J}" in shown and "\033" not in shown


@pytest.mark.parametrize(
    ("action", "error"),
    [('print "{line"', "lone_brace"), ('print "a}b"', "lone_brace"), ("print line", "print_needs_string"), ('print "{}"', "expected_value"),
     ('print "{lin}"', "no_such_variable"), ("begin by 1", "span_needs_name"), ("count by within(1)", "within_needs_name"),
     ("collect $duration; end a", "only_at_return"), ("collect fold(1)", "not_a_string")],
)
def test_refusals(action: str, error: str) -> None:
    assert trace(f"text {{ {action} }}", [JOBS, "told"]).refusal()["name"] == f"probe.{error}"

"""A load that only ever faults is suspended. One that sometimes succeeds loses nothing."""

from collections import Counter

import pytest
from harness import Trace, attach, program, start_target, trace_unharmed

WILD = program("processes/wild.c")
CALLS = 20_000
# A fault takes 33 tries to be taken as lasting, and each thread may have one more under way.
MOST_FAULTS = 50
READS = ["item->value", "*item", "name", 'name == "good"', "*(long *)0x10000000"]


def reasons(traced: Trace, expression: str) -> Counter[str | None]:
    return Counter(event.get("missing", {}).get(expression) for event in traced.events())


@pytest.mark.parametrize("expression", READS)
def test_a_load_that_only_faults_is_suspended(expression: str) -> None:
    traced = trace_unharmed(f"use {{ collect {expression} }}", [WILD, "always"])
    found = reasons(traced, expression)
    assert set(found) == {"unreadable", "suspended"}
    assert found.total() == CALLS and found["unreadable"] < MOST_FAULTS
    assert traced.probe()["suspended_loads"] == found["suspended"]


def test_a_suspended_condition_counts_as_a_fault_in_every_thread() -> None:
    totals = trace_unharmed("use if item->value > 1 { count }", [WILD, "always_in_threads"]).probe()
    assert totals["faults"] == 4 * CALLS
    assert totals["suspended_loads"] > 4 * (CALLS - 4 * MOST_FAULTS)


def test_a_pointer_that_is_often_good_is_never_suspended() -> None:
    traced = trace_unharmed("use { collect item->value }", [WILD, "every_other"])
    assert traced.column("item->value") == [None, 7] * 200
    assert reasons(traced, "item->value") == {None: 200, "unreadable": 200}


def test_good_values_between_long_runs_of_garbage_are_kept() -> None:
    traced = trace_unharmed("use { sum item->value; count by name }", [WILD, "in_long_runs"])
    assert list(traced.rows(action="sum").values()) == [7 * CALLS // 100]
    (names,) = (table for table in traced.of_type("aggregate") if table["action"] == "count")
    assert [row["value"] for row in names["rows"] if row["key"] == ["good"]] == [CALLS // 100]


def test_a_suspended_load_is_tried_again() -> None:
    target = start_target([WILD, "turning_good"])
    attached = attach("use if item->value == 7 { collect name }", target, ["--limit", "1"])
    target.send()
    recording = attached.finish()
    assert recording.column("name") == ["good"]
    assert recording.probe()["suspended_loads"] > CALLS - MOST_FAULTS


def test_a_forked_child_does_not_inherit_a_suspension() -> None:
    traced = trace_unharmed("use if item->value == 7 { count }", [WILD, "good_in_child"], ["--follow"])
    assert (traced.count(), traced.probe()["faults"]) == (CALLS, CALLS)

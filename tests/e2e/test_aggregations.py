"""count, sum, min, max and hist. `sample` is called with 0 to 999."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

import pytest
from harness import Case, each_case, program, trace, trace_unharmed, weft

SAMPLES = program("language/samples.c")
THREADS = program("processes/threads.c")

NUMBERS = range(1000)
NAMES = ["zero", "one", "two", "three"]

TABLES: dict[str, dict[Any, Any]] = {
    "count": {(): 1000},
    "sum number": {(): sum(NUMBERS)},
    "sum -number": {(): -sum(NUMBERS)},
    "sum half": {(): sum(NUMBERS) / 2},
    "min number + 5": {(): 5},
    "min (int)(3 - number)": {(): -996},
    "max -number - 5": {(): -5},
    "max (unsigned long)(number - 1)": {(): 2**64 - 1},
    "min 1 - half": {(): -498.5},
    "count by number": dict.fromkeys(NUMBERS, 1),
    "count by (int)(number % 3 - 1)": {-1: 334, 0: 333, 1: 333},
    "count by name": dict.fromkeys(NAMES, 250),
    "count by str(name, 1)": {"z": 250, "o": 250, "t": 500},
    "count by name, number % 3": Counter((NAMES[number % 4], number % 3) for number in NUMBERS),
    "sum number by name": {name: sum(NUMBERS[index::4]) for index, name in enumerate(NAMES)},
    "min number by name": {name: index for index, name in enumerate(NAMES)},
    "max half by number % 2": {0: 499, 1: 499.5},
    "count by number % 2 ? 0.5 : 1.5": {0.5: 500, 1.5: 500},
}


@each_case(
    [Case(action, SAMPLES, {f"sample {{ {action} }}": rows}, [1000]) for action, rows in TABLES.items()]
)
def test_tables(case: Case, entry: list[str]) -> None:
    case.check(entry)


def test_several_actions_in_one_probe() -> None:
    probe = "sample if number >= 998 { count; collect number; sum number; max half }"
    result = trace_unharmed(probe, [SAMPLES, 1000])
    assert [result.rows(action=action)[()] for action in ("count", "sum", "max")] == [2, 1997, 499.5]
    assert result.column("number") == [998, 999]


def test_keys_by_stack_and_by_caller(entry: list[str]) -> None:
    result = trace_unharmed(
        ["sample { count by $stack }", "via_* { count by $caller }"], [SAMPLES, 1000], entry
    )
    stacks = {(stack[0], *stack[2:4]): count for stack, count in result.rows("sample").items()}
    assert stacks == {("sample", "via_third", "main"): 334, ("sample", "via_others", "main"): 666}
    assert result.rows("via_*") == {"main": 1000}


def check_histogram(buckets: list[dict[str, int]], values: Iterable[int]) -> None:
    left = Counter(values)
    assert buckets == sorted(buckets, key=lambda bucket: bucket["low"])
    for bucket in buckets:
        low, high = bucket["low"], bucket["high"]
        assert low <= 0 or (low.bit_count(), high) == (1, 2 * low - 1)
        assert bucket["count"] == sum(left.pop(value) for value in list(left) if low <= value <= high), bucket
    assert not left


@pytest.mark.parametrize(
    "expression, values",
    [
        ("number", NUMBERS),
        ("number - 500", range(-500, 500)),
        ("1UL << number % 64", [1 << number % 64 for number in NUMBERS]),
    ],
    ids=["small", "negative", "every_power"],
)
def test_histogram(expression: str, values: Iterable[int], entry: list[str]) -> None:
    check_histogram(
        trace_unharmed(f"sample {{ hist {expression} }}", [SAMPLES, 1000], entry).rows()[()], values
    )


def test_histogram_by_key() -> None:
    rows = trace_unharmed("sample { hist number by name }", [SAMPLES, 1000]).rows()
    for index, name in enumerate(NAMES):
        check_histogram(rows[name], NUMBERS[index::4])


def test_threads_are_merged() -> None:
    probe = "work { count; sum number by thread; min thread - number; max thread + number; hist number }"
    result = trace_unharmed(probe, [THREADS, "together", 8, 50_000])
    assert [result.rows(action=action)[()] for action in ("count", "min", "max")] == [
        400_000,
        -49_999,
        50_006,
    ]
    assert result.rows(action="sum") == dict.fromkeys(range(8), sum(range(50_000)))
    assert sum(bucket["count"] for bucket in result.rows(action="hist")[()]) == 400_000


def test_unreadable_value_is_a_fault() -> None:
    result = trace_unharmed("sample { sum 6 / (number % 4) }", [SAMPLES, 100])
    assert (result.rows(), result.probe()["faults"]) == ({(): 25 * (6 + 3 + 2)}, 25)


def test_full_table_counts_what_it_could_not_keep() -> None:
    """Key 0 is there from the start, and comes again at every other hit."""
    result = trace("sample { count by number % 2 ? number : 0 }", [SAMPLES, 4_000_000])
    assert (result.status, result.stdout) == (0, "done\n")
    rows = result.rows()
    assert result.probe()["lost"] > 0
    assert sum(rows.values()) + result.probe()["lost"] == 4_000_000
    assert rows.pop(0) == 2_000_000
    assert set(rows.values()) == {1}


def test_table_is_printed_with_the_largest_first() -> None:
    text = weft("trace", "-e", "sample { sum number by name }", "--", SAMPLES, 8).stdout
    rows = [line for line in text.splitlines() if re.search(r"\b(zero|one|two|three)\b", line)]
    assert [sorted(re.findall(r"\w+", row)) for row in rows] == [
        ["10", "three"],
        ["8", "two"],
        ["6", "one"],
        ["4", "zero"],
    ]


def test_histogram_is_printed_with_bars() -> None:
    text = weft("trace", "-e", "sample { hist number }", "--", SAMPLES, 128).stdout
    bars = [len(found[0]) for found in re.finditer(r"([^\w\s.-])\1{3,}", text)]
    assert len(bars) >= 3 and bars == sorted(bars), text
    assert abs(bars[-1] - 2 * bars[-2]) <= 2


def test_the_metrics_of_a_histogram_have_true_bounds_and_a_sum(tmp_path):
    """Three times each of 0.5, 1.5, 1.9 and 3.7."""
    metrics = tmp_path / "depot.prom"
    probe = "weigh { hist parcel->weight; hist parcel->size[1] }"
    assert trace(probe, [program("viewing/depot.c")], ["--metrics", metrics]).status == 0
    text = metrics.read_text()
    buckets = re.findall(r'^weft_distribution_bucket.*weight",le="(.*)"} (\d+)', text, re.MULTILINE)
    assert len(buckets) == 4
    for bound, count in buckets:
        assert int(count) == 3 * sum(weight <= float(bound) for weight in (0.5, 1.5, 1.9, 3.7))
    sums = re.findall(r"^weft_distribution_sum.* (.*)", text, re.MULTILINE)
    assert sorted(map(float, sums)) == pytest.approx([22.8, 24])

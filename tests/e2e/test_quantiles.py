"""`quantiles` and `avg`, against sorted lists."""

import math
import random
from fractions import Fraction
from pathlib import Path

import pytest
from harness import need, program, run, trace

JOBS = program("language/jobs.c")
SHARES = {"p50": Fraction(1, 2), "p90": Fraction(9, 10), "p99": Fraction(99, 100), "p999": Fraction(999, 1000)}
DRAWS = {
    "small": lambda dice: dice.randrange(100),
    "any scale": lambda dice: dice.getrandbits(dice.randrange(1, 64)),
    "both signs": lambda dice: dice.choice([-1, 1]) * dice.getrandbits(dice.randrange(1, 64)),
    "extremes": lambda dice: dice.choice([-(2**63), 2**63 - 1, 2**63 - 1, 0]),
    "floats": lambda dice: dice.choice([-1, 1, 1, 0]) * 10 ** dice.uniform(-300, 300),
}


def traced(probe: str, numbers: list, options: tuple = ()):
    return trace(f"number {{ {probe} }}", [JOBS, "told"], options, stdin="".join(f"n{it!r}\n" for it in numbers))


def check(row: dict, numbers: list) -> None:
    ordered = sorted(numbers)
    assert (row["count"], row["min"], row["max"]) == (len(ordered), ordered[0], ordered[-1])
    for name, share in SHARES.items():
        assert row[name] == pytest.approx(ordered[math.ceil(share * len(ordered)) - 1], rel=0.01, abs=0), name


@pytest.mark.parametrize("kind", DRAWS)
def test_within_one_percent(kind: str) -> None:
    dice = random.Random(kind)
    numbers = [DRAWS[kind](dice) for _ in range(2500)]
    value = "real" if kind == "floats" else "whole"
    result = traced(f"quantiles {value}; quantiles {value} by {value} > 0; avg {value}", numbers)
    whole, keyed, average = (table["rows"] for table in result.of_type("aggregate"))
    check(whole[0]["value"], numbers)
    for row in keyed:
        check(row["value"], [it for it in numbers if (it > 0) == row["key"][0]])
    assert average[0]["value"] == pytest.approx(float(sum(map(Fraction, numbers)) / len(numbers)), rel=1e-9)


def test_threads_merge_exactly() -> None:
    result = trace("step { quantiles amount * 1000; avg amount }", [program("language/shared_counts.c")])
    assert set(result.rows(action="quantiles")[()].values()) == {800_000, 3000}
    assert result.rows(action="avg") == {(): 3}


def test_no_hits_and_no_rank() -> None:
    result = traced("quantiles real; avg whole / 0", [math.nan])
    assert result.rows(action="quantiles")[()]["count"] == 0 and result.probe()["faults"] == 2


def test_metrics(tmp_path: Path) -> None:
    traced("quantiles whole; avg whole", list(range(1, 101)), ("--metrics", tmp_path / "a.prom"))
    text = (tmp_path / "a.prom").read_text()
    values = {line.split("{")[0] + line.partition("quantile=")[2].split("}")[0]: line.split()[-1] for line in text.splitlines()}
    assert [values[name] for name in ('weft_quantiles"0.9"', "weft_quantiles_sum", "weft_quantiles_count", "weft_average")] == ["90", "5050", "100", "50.5"]
    assert "# TYPE weft_quantiles summary" in text
    checked = run(["sh", "-c", f"{need('promtool')} check metrics < {tmp_path / 'a.prom'}"])
    assert checked.status == 0, checked.stderr

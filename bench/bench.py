"""Measures the nanoseconds that a probe adds to a call, beside other tracers, in interleaved runs.

Exits with 1 if a target is missed or a row has no result for any reason but a skip.
"""

import argparse
import fnmatch
import os
import statistics
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from rows import BOUNDS, COMPARISONS, CORES, ROWS, Comparison, Row
from target import HERE, Skipped, Void, Workshop

FEWEST_RUNS = 5
# A void run is made up for, but only this often.
SPARE_ROUNDS = 2
# A smaller difference between two loops is not measured but chance, and would make any ratio.
RESOLUTION_NS = 0.1
FLAT_FACTOR = 1.25
FLAT_SLACK_NS = 0.25

UPROBE_NOTE = """\
A uprobe traps, which is dear on a virtual machine. Published figures for newer tracers, on other hardware:
a kernel uprobe 313 to 327 ns (137 on a 5-byte nop), bpftime 315 to 365; compiled in, XRay about 50,
Tracy about 27 a zone, funtrace 8 to 9 an event."""


@dataclass
class Runs:
    costs: list[float] = field(default_factory=list)
    void: list[str] = field(default_factory=list)
    skipped: str = ""


@dataclass
class Results:
    rows: dict[str, Row]
    runs: dict[str, Runs]
    wanted_runs: int

    def median(self, name: str) -> float | None:
        costs = self.runs[name].costs
        return statistics.median(costs) if len(costs) >= self.wanted_runs else None

    def added(self, name: str) -> float | None:
        baseline = self.rows[name].baseline
        cost, base = self.median(name), self.median(baseline) if baseline else 0.0
        return None if cost is None or base is None else cost - base


def select(patterns: list[str]) -> list[Row]:
    """The rows that match, with those that they are compared to and the baselines of all."""
    names = {row.name for row in ROWS if any(fnmatch.fnmatch(row.name, pattern) for pattern in patterns)}
    names |= {comparison.other for comparison in COMPARISONS if comparison.row in names}
    names |= {row.baseline for row in ROWS if row.name in names and row.baseline}
    names |= {row.tracer for row in ROWS if row.name in names and isinstance(row.tracer, str)}
    return [row for row in ROWS if row.name in names]


def measure(shop: Workshop, rows: list[Row], wanted_runs: int, scale: float) -> Results:
    results = Results({row.name: row for row in rows}, {row.name: Runs() for row in rows}, wanted_runs)
    for number in range(wanted_runs + SPARE_ROUNDS):
        for row in rows:
            runs = results.runs[row.name]
            is_done = runs.skipped or len(runs.costs) >= wanted_runs or len(runs.void) > SPARE_ROUNDS
            if is_done or isinstance(row.tracer, str):
                continue
            show_progress(f"round {number + 1}: {row.name}")
            try:
                runs.costs.append(row.tracer(shop, row.load.scaled(scale) if row.scales else row.load))
                for side in (side.name for side in rows if side.tracer == row.name):
                    results.runs[side].costs.append(shop.side_figures[side])
            except Skipped as reason:
                runs.skipped = str(reason)
            except Void as reason:
                runs.void.append(str(reason))
    show_progress("")
    for row in rows:
        if isinstance(row.tracer, str):
            source = results.runs[row.tracer]
            results.runs[row.name].void, results.runs[row.name].skipped = source.void, source.skipped
    return results


def show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r{text:50}\r", end="", file=sys.stderr, flush=True)


def print_costs(results: Results) -> None:
    print("Figures are ns a call, unless the row says otherwise.")
    print(f"{'row':22}{'median':>10}{'least':>10}{'most':>10}{'added':>10}  what")
    for name, row in results.rows.items():
        runs, median, added = results.runs[name], results.median(name), results.added(name)
        if median is None:
            print(f"{name:22}" + (f"skipped: {runs.skipped}" if runs.skipped else f"VOID: {runs.void[-1]}"))
            continue
        extra = f"{added:.2f}" if row.baseline and added is not None else ""
        void = f" ({len(runs.void)} more void: {runs.void[-1]})" if runs.void else ""
        figures = "".join(f"{cost:10.2f}" for cost in (median, min(runs.costs), max(runs.costs)))
        print(f"{name:22}{figures}{extra:>10}  {row.about}{void}")


def judge(comparison: Comparison, cost: float, other: float) -> tuple[str, str, bool | None]:
    """The measured ratio and the target in words, and whether the target is met."""
    ratio = max(cost, RESOLUTION_NS) / max(other, RESOLUTION_NS)
    is_peer = comparison.times_less is not None or (ratio < 1 and comparison.other not in ("rdtsc", "count"))
    measured = f"{1 / ratio:.1f}x less" if is_peer and comparison.at_most is None else f"{ratio:.3g}x"
    if comparison.times_less is not None:
        return measured, f"{comparison.times_less:g}x less", 1 / ratio >= comparison.times_less
    if comparison.at_most is not None:
        return measured, f"at most {comparison.at_most:g}x", ratio <= comparison.at_most
    if comparison.at_most_ns is not None:
        return f"{cost:.2f} ns", f"at most {comparison.at_most_ns:g} ns", cost <= comparison.at_most_ns
    if comparison.flat:
        is_flat = cost <= FLAT_FACTOR * other + FLAT_SLACK_NS
        return measured, f"at most {FLAT_FACTOR}x + {FLAT_SLACK_NS} ns", is_flat
    return measured, "", None


def print_comparisons(results: Results) -> bool:
    """Returns whether every target that could be judged is met."""
    all_met = True
    print(f"\n{'added cost of':22}{'against':22}{'measured':16}target")
    for comparison in COMPARISONS:
        if comparison.row not in results.rows or comparison.other not in results.rows:
            continue
        cost, other = results.added(comparison.row), results.added(comparison.other)
        measured, target, met = ("no result", "", None)
        if cost is not None and other is not None:
            measured, target, met = judge(comparison, cost, other)
        verdict = "" if met is None else "met" if met else "MISSED"
        print(f"{comparison.row:22}{comparison.other:22}{measured:16}{target:25}{verdict}".rstrip())
        all_met &= met is not False
    for bound in BOUNDS:
        if bound.row in results.rows and (median := results.median(bound.row)) is not None:
            measured, target = f"{median:.3g} {bound.unit}", f"at most {bound.most:g} {bound.unit}"
            if bound.unit == "ns":
                measured, target = f"{1000 / median:.1f}M a second", f"at least {1000 / bound.most:.3g}M a second"
            print(f"{bound.row:44}{measured:16}{target:25}{'met' if median <= bound.most else 'MISSED'}")
            all_met &= median <= bound.most
    print(f"\nIn ratios, an added cost below {RESOLUTION_NS} ns counts as {RESOLUTION_NS} ns.")
    if any("bpftrace" in name and runs.costs for name, runs in results.runs.items()):
        print(UPROBE_NOTE)
    return all_met


def processor() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), "unknown")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    names = ", ".join(row.name for row in ROWS)
    parser.add_argument("rows", nargs="*", default=["*"], metavar="ROW", help=f"a name or pattern: {names}")
    parser.add_argument("--runs", type=int, default=FEWEST_RUNS, help="runs of each row (default: %(default)s)")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the calls of each run")
    options = parser.parse_args()
    if options.runs < 1 or not 0 < options.scale <= 1000:
        parser.error("--runs must be at least 1, and --scale above 0 and at most 1000")
    for pattern in options.rows:
        if not select([pattern]):
            parser.error(f"no row is called {pattern}; there are {names}")
    return options


def main() -> int:
    options = parse_options()
    weft = Path(os.environ.get("WEFT", HERE.parent / "build" / "weft")).resolve()
    if not weft.is_file():
        sys.exit(f"bench: there is no {weft}; run ./dev build")
    print(f"{processor()}, {CORES} cores; medians of {options.runs} interleaved runs", flush=True)
    if options.runs < FEWEST_RUNS or options.scale < 1:
        print("These runs are too few or too short to quote.", flush=True)
    # Not under TMPDIR, which may lie in /run: LTTng is given an empty /run.
    with tempfile.TemporaryDirectory(prefix="weft-bench-", dir="/tmp") as folder:
        results = measure(Workshop(Path(folder), weft), select(options.rows), options.runs, options.scale)
    print()
    print_costs(results)
    all_met = print_comparisons(results)
    is_whole = all(runs.skipped or results.median(name) is not None for name, runs in results.runs.items())
    return 0 if all_met and is_whole else 1


if __name__ == "__main__":
    sys.exit(main())

"""The counts of lines and of functions in optimised programs, against gcov's in an unoptimised build of the same source.

Run with -s to see the shares, and each count that is wrong without a mark.
"""

import json
import subprocess
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import pytest
from harness import PROGRAMS, csmith, need, trace, weft
from harness.gcov import Coverage, coverage_of

MOST_PROBES = 4096
FLAGS = ["-w", f"-I{csmith.INCLUDE}", "-DSTBI_NO_SIMD"]
PICTURES = PROGRAMS / "against_gcov" / "pictures.c"
BUILDS = [(compiler, level) for compiler in ("gcc", "clang") for level in ("-O2", "-O3")]

# Floors against regressions. docs/counts.md has the measured shares.
MOST_WRONG = {"lines": 0.01, "functions": 0.05}
LEAST_EXACT = {
    ("gcc", "lines"): 0.88,
    ("gcc", "functions"): 0.6,
    ("clang", "lines"): 0.35,
    ("clang", "functions"): 0.2,
}

Verdicts = Counter[tuple[str, str, str]]  # by compiler, "lines" or "functions", and verdict


def listed(binary: Path, pattern: str) -> list[dict]:
    return [json.loads(line) for line in weft("list", "--json", binary, pattern).stdout.splitlines()]


def counts(binary: Path, locations: Sequence[str], output: str) -> Iterator[tuple[str, int, list[str]]]:
    """Each location, its count, and the reasons why that is not exact."""
    for start in range(0, len(locations), MOST_PROBES):
        probes = binary.with_suffix(".probes")
        probes.write_text("".join(f"{it} {{ count }}\n" for it in locations[start : start + MOST_PROBES]))
        result = trace([], [binary], ["-f", probes], timeout=600)
        assert (result.status, result.stdout) == (0, output), result.stderr[-2000:]
        totals = {line["probe"]: line["rows"][0]["value"] for line in result.of_type("aggregate")}
        for probe in result.of_type("probe"):
            assert probe["exact"] == ("doubts" not in probe)
            yield probe["probe"], totals[probe["probe"]], [doubt["reason"] for doubt in probe.get("doubts", [])]


def compare(source: Path, truth: Coverage, compiler: str, level: str, folder: Path, verdicts: Verdicts) -> None:
    binary = folder / "optimised"
    subprocess.run([need(compiler), level, "-g", *FLAGS, source, "-o", binary, "-lm"], check=True)
    lines = {f"{name}:{number}": count for (name, number), count in truth.lines.items()}
    files = {name for name, _ in truth.lines}
    with_code = {f"{Path(it['file']).name}:{it['line']}" for name in files for it in listed(binary, name)}
    with_code |= {it["name"] for it in listed(binary, "*") if it["type"] == "function"}
    for kind, expected in (("lines", lines), ("functions", truth.functions)):
        verdicts[compiler, kind, "refused"] += len(expected.keys() - with_code)
        for location, count, doubts in counts(binary, sorted(expected.keys() & with_code), truth.output):
            verdict = "marked" if doubts else "exact" if count == expected[location] else "wrong"
            verdicts[compiler, kind, verdict] += 1
            if doubts:
                verdicts[compiler, kind, f"{doubts[0]}, {'right' if count == expected[location] else 'off'}"] += 1
            if verdict == "wrong":
                print(f"{source.name} {compiler} {level} {location}: {count} for {expected[location]}")


def compare_all(sources: Sequence[Path], builds: Sequence[tuple[str, str]], folder: Path) -> Verdicts:
    verdicts: Verdicts = Counter()
    for source in sources:
        if truth := coverage_of(source, FLAGS, folder, timeout=5):
            for compiler, level in builds:
                compare(source, truth, compiler, level, folder, verdicts)
    return verdicts


def shares(verdicts: Verdicts, compiler: str, kind: str) -> dict[str, float]:
    counted = {verdict: verdicts[compiler, kind, verdict] for verdict in ("exact", "marked", "wrong")}
    total = sum(counted.values())
    result = {verdict: count / total for verdict, count in counted.items()}
    others = {key[2]: count for key, count in sorted(verdicts.items()) if key[:2] == (compiler, kind) and key[2] not in counted}
    print(f"{compiler}, {total} {kind}:", ", ".join(f"{share:.2%} {verdict}" for verdict, share in result.items()), others)
    return result | {"total": total}


def check(verdicts: Verdicts, least_lines: int) -> None:
    found = {key: shares(verdicts, *key) for key in sorted({key[:2] for key in verdicts})}
    for (compiler, kind), of in found.items():
        if kind == "lines":
            assert of["total"] >= least_lines, compiler
        assert of["wrong"] < MOST_WRONG[kind], (compiler, kind)
        assert of["exact"] >= LEAST_EXACT[compiler, kind], (compiler, kind)


def test_generated_programs(tmp_path):
    check(compare_all([csmith.generate(seed, tmp_path) for seed in (1, 2, 3)], BUILDS, tmp_path), 1000)


def test_picture_library(tmp_path):
    check(compare_all([PICTURES], [("gcc", "-O2"), ("clang", "-O2")], tmp_path), 2000)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_without_optimisation(compiler, tmp_path):
    verdicts = compare_all([PICTURES], [(compiler, "-O0")], tmp_path)
    for kind in ("lines", "functions"):
        found = shares(verdicts, compiler, kind)
        assert found["exact"] > 0.98 and found["wrong"] < 0.01


@pytest.mark.long
def test_many_generated_programs(tmp_path):
    check(compare_all([csmith.generate(seed, tmp_path) for seed in range(100, 140)], BUILDS, tmp_path), 10_000)


@pytest.mark.long
def test_picture_library_in_every_build(tmp_path):
    check(compare_all([PICTURES], BUILDS, tmp_path), 4000)

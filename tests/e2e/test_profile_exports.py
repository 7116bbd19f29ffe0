"""The pprof, folded and gmon exports, as the real tools read them."""

import re
from pathlib import Path

import pytest
from harness import Word, program, run, weft
from harness.profiles import Profile, gprof_seconds, pprof_top
from harness.recordings import DEPOT

SPLIT = program("profile/split.c", flags="-fomit-frame-pointer")
SHAPES = program("profile/shapes.c", flags="-fomit-frame-pointer -fno-builtin")


@pytest.fixture(scope="module")
def recorded(tmp_path_factory: pytest.TempPathFactory) -> tuple[Path, Profile]:
    path = tmp_path_factory.mktemp("exports") / "a profile.weft"
    assert weft("profile", "--event", "cpu-clock", "--frequency", 1000, "-o", path, "--", SPLIT, 5).status == 0
    return path, Profile.of(weft("report", "--json", path))


def export(path: Path, kind: str, output: Word, *options: Word) -> str:
    ended = weft("export", path, "--format", kind, "-o", output, *options)
    assert ended.status == 0, ended.stderr
    return ended.stdout


def folded(path: Path, *options: Word) -> dict[str, int]:
    lines = export(path, "folded", "-", *options).splitlines()
    return {stack: int(value) for stack, _, value in (line.rpartition(" ") for line in lines)}


def test_pprof_shows_the_same_totals(recorded: tuple[Path, Profile], tmp_path: Path) -> None:
    path, profile = recorded
    export(path, "pprof", tmp_path / "p.pb.gz")
    flat, total = pprof_top(tmp_path / "p.pb.gz", "-sample_index=samples", "-noinlines")
    assert +flat == +profile.hotspots()
    assert all(total[name] == profile.hotspots("total")[name] for name in ("main", "lesser_two", "heavy"))
    lines = run(["go", "tool", "pprof", "-top", "-lines", "-unit=ms", tmp_path / "p.pb.gz"]).stdout
    assert f"Total samples = {profile.totals['taken']}ms" in lines and "File: split" in lines
    assert re.search(r"spin \S+spin\.h:\d+ \(inline\)", lines)


def test_pprof_has_the_executable_first_and_a_period(tmp_path: Path) -> None:
    """The busy thread's stacks start in the C library."""
    assert weft("profile", "--event", "cpu-clock", "--period", 1_000_000, "-o", tmp_path / "p", "--", DEPOT).status == 0
    export(tmp_path / "p", "pprof", tmp_path / "p.pb.gz")
    raw = run(["go", "tool", "pprof", "-raw", tmp_path / "p.pb.gz"]).stdout
    assert "PeriodType: cpu-clock nanoseconds\nPeriod: 1000000\n" in raw
    assert str(DEPOT.path) in raw.partition("Mappings\n")[2].splitlines()[0]
    assert "stamp" in run(["go", "tool", "pprof", "-disasm", "stamp", DEPOT, tmp_path / "p.pb.gz"]).stdout


# Time in microseconds overflows the bins.
@pytest.mark.parametrize("options", [[], ["--measure", "cpu-clock"]], ids=["samples", "overflowing"])
def test_gprof_shows_the_same_totals(recorded: tuple[Path, Profile], tmp_path: Path, options: list[str]) -> None:
    path, profile = recorded
    export(path, "gmon", tmp_path / "out", *options)
    seconds = gprof_seconds(SPLIT, tmp_path / "out/split.gmon")
    for name in ("heavy", "medium", "light"):
        assert seconds[name] == pytest.approx(profile.hotspots()[name] / 1000, abs=0.0051)
    sampled = {line["name"].strip("[]") for line in profile.of_type("module") if line["self"] > 0}
    assert {file.stem for file in (tmp_path / "out").glob("*.gmon")} == sampled - {"kernel", "unknown"}


def test_folded_stacks(recorded: tuple[Path, Profile]) -> None:
    path, profile = recorded
    stacks = folded(path)
    assert sum(stacks.values()) == profile.totals["taken"]
    in_light = sum(count for stack, count in stacks.items() if ";main;lesser_two;light" in stack)
    assert in_light == profile.hotspots("total")["light"]


def test_the_stacks_of_probes(tmp_path: Path) -> None:
    path = tmp_path / "t.weft"
    probes = ["-e", "descend { count by $stack; sum depth by $stack }", "-e", "leaf { collect $stack }"]
    assert weft("trace", "-o", path, *probes, "--", SHAPES, "deep", 4).status == 0
    for measure, expected in {"descend: count": [1] * 5, "descend: sum depth": [4, 3, 2, 1], "leaf: events": [1]}.items():
        assert [value for _, value in sorted(folded(path, "--measure", measure).items())] == expected
    export(path, "pprof", tmp_path / "t.pb.gz")
    assert pprof_top(tmp_path / "t.pb.gz", "-sample_index=descend: sum depth")[0]["descend"] == 10


def test_a_cut_file_exports_what_it_has(recorded: tuple[Path, Profile], tmp_path: Path) -> None:
    path, profile = recorded
    (tmp_path / "cut.weft").write_bytes(path.read_bytes()[:-10])
    ended = weft("export", tmp_path / "cut.weft", "--format", "folded", "-o", "-")
    assert ended.status == 125 and "cut short" in ended.stderr
    assert sum(int(line.split()[-1]) for line in ended.stdout.splitlines()) == profile.totals["taken"]


def test_refusals(recorded: tuple[Path, Profile], tmp_path: Path) -> None:
    path = recorded[0]
    weft("stat", "-o", tmp_path / "s.weft", "--", "true")
    for arguments, words in [
        ([tmp_path / "s.weft", "--format", "pprof", "-o", tmp_path / "x"], "holds no stacks"),
        ([path, "--format", "folded", "-o", path], "is the trace file itself"),
        ([path, "--format", "gmon", "-o", tmp_path / "s.weft"], "cannot make the folder"),
        ([path, "--format", "folded", "-o", "-", "--measure", "x"], "samples, cpu-clock"),
    ]:
        ended = weft("export", *arguments)
        assert ended.status == 125 and words in ended.stderr
    assert not (tmp_path / "x").exists()

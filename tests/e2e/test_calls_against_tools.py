"""`weft calls` on real programs against GDB, and its exports in gprof."""

import random
import re
from pathlib import Path

from harness import PROGRAMS, need, program, run, weft
from harness.calls import Calls, calls_of

FLOW = program("calls/flow.cpp")
# Each costs GDB a stop.
MOST_BREAKPOINT_HITS = 2000


def assert_callers_add_up(result: Calls) -> None:
    lines = result.trace.of_type("function")
    assert all(sum(line["callers"].values()) <= line["calls"] for line in lines)
    assert all(line["self_ns"] <= line["total_ns"] + 1000 for line in lines)


def test_sqlite_counts_equal_gdbs(tmp_path: Path) -> None:
    script = tmp_path / "work.sql"
    script.write_text((PROGRAMS / "real_workload.sql").read_text().replace("n < 2000", "n < 40"))
    command = [need("sqlite3"), "-init", "/dev/null", "-bail", ":memory:", f".read {script}"]
    result = calls_of(command, ["--only", "libsqlite3!*"])
    assert result.doubts() == {}
    assert_callers_add_up(result)
    counts = result.counts()
    assert len(counts) > 400
    affordable = sorted(name for name in counts if counts[name] <= MOST_BREAKPOINT_HITS and "+0x" not in name)
    chosen = random.Random(7).sample(affordable, 20)

    steps = ["set breakpoint pending on", "catch load libsqlite3", "run", "delete"]
    for name in chosen:
        steps += [f"break *{name}", "ignore $bpnum 1000000000"]
    flags = [word for step in [*steps, "continue", "info breakpoints"] for word in ("-ex", step)]
    table = run([need("gdb"), "-nx", "-batch", *flags, "--args", *command]).stdout
    hits = re.findall(r"breakpoint already hit (\d+) time", table)
    assert dict(zip(chosen, map(int, hits), strict=True)) == {name: counts[name] for name in chosen}


def test_every_function_of_libc_and_libstdcxx() -> None:
    result = calls_of([program("real_workload.cpp")], ["--only=*", "--only=libc!*", "--only=libstdc++!*"])
    assert result["__cxa_throw"]["calls"] == 30 + 20 + 1
    assert_callers_add_up(result)


def test_gprof_shows_the_exact_counts(tmp_path: Path) -> None:
    assert weft("calls", "-o", tmp_path / "calls.weft", "--", FLOW, "tail_calls").status == 0
    assert weft("export", tmp_path / "calls.weft", "--format", "gmon", "-o", tmp_path / "out").status == 0
    flat = run([need("gprof"), "--brief", "--flat-profile", FLOW, tmp_path / "out" / "flow.gmon"]).stdout
    rows = {row[6].split("(")[0]: row for row in map(str.split, flat.splitlines()[5:]) if len(row) >= 7}
    counts = {name: int(rows[name][3]) for name in ("is_even", "is_odd", "leaf", "jumps_through", "napper")}
    assert counts == {"is_even": 1_000_001, "is_odd": 1_000_000, "leaf": 3, "jumps_through": 3, "napper": 1}
    assert float(rows["napper"][2]) >= 0.05


def test_folded_stacks_go_as_far_as_callers_are_certain(tmp_path: Path) -> None:
    assert weft("calls", "-o", tmp_path / "calls.weft", "--", FLOW, "tail_calls").status == 0
    assert weft("export", tmp_path / "calls.weft", "--format", "folded", "-o", tmp_path / "out").status == 0
    stacks = dict(line.rsplit(" ", 1) for line in (tmp_path / "out").read_text().splitlines())
    assert int(stacks["main;tail_calls;jumps_to_napper;napper"]) >= 49_000_000
    assert not any("tail_calls" in stack for stack in stacks if stack.endswith("is_odd"))

"""A line probe fires once each time that its line runs, or is marked."""

import json

import pytest
from harness import program, trace, trace_unharmed, weft

COPIED = program("counting/copied_lines.c")
RUNS = {
    "inlined": 300,
    "vectorised": 1003,
    "head": 100,
    "unrolled whole": 400,
    "unrolled in part": 1003,
    "threaded": 100,
    "unswitched": 2006,
    "worked out": 1003,
    "after loop": 1,
    "while": 1,
    "macro": 11,
}
# What GCC leaves no way to count.
BEYOND_GCC = {"-O0": set(), "-O2": {"worked out"}, "-O3": {"worked out", "vectorised"}}


def count_lines(target, marks, options=()):
    result = trace_unharmed([f"{target.line(mark)} {{ count }}" for mark in marks], [target], options)
    return {mark: (result.count(target.line(mark)), result.probe(target.line(mark))["exact"]) for mark in marks}


@pytest.mark.parametrize("level", BEYOND_GCC)
def test_copied_lines_of_gcc(level, entry):
    for mark, (count, is_exact) in count_lines(COPIED.built_with(level), RUNS, entry).items():
        assert is_exact == (mark not in BEYOND_GCC[level]), mark
        assert count == RUNS[mark] or not is_exact, mark


@pytest.mark.parametrize("level", ["-O0", "-O2", "-O3"])
def test_copied_lines_of_clang_are_right_or_marked(level):
    # It leaves nothing of a loop that it works out, nor of the head of one that it unrolls. Those are refused.
    counts = count_lines(COPIED.built_with(level, "clang"), RUNS.keys() - {"head", "worked out"})
    for mark, (count, is_exact) in counts.items():
        assert count == RUNS[mark] or (not is_exact and level != "-O0"), mark
    assert counts["threaded"] == (100, True)


def test_a_statement_that_ends_a_branch_is_not_hit_by_the_other_branch(entry):
    assert count_lines(COPIED, ["before label"], entry) == {"before label": (90, True)}


def test_a_marker_that_gcc_has_moved_out_of_its_branch_is_not_trusted():
    count, is_exact = count_lines(COPIED, ["slipped"])["slipped"]
    assert count == 10 or not is_exact


def test_a_clone_made_at_link_time_has_no_markers_to_trust():
    target = program("against_gdb/algorithms.c").built_with("-O3 -flto")
    count, is_exact = count_lines(target, ["each bit"])["each bit"]
    assert count == (45).bit_length() + (6).bit_length() or not is_exact


def test_each_copy_has_its_own_values():
    threaded, unrolled = COPIED.line("threaded"), COPIED.line("unrolled whole")
    result = trace([f"{threaded} if number & 1 {{ count }}", f"{unrolled} {{ count by index }}"], [COPIED])
    assert result.count(threaded) == 50
    assert result.rows(unrolled) == {0: 100, 1: 100, 2: 100, 3: 100}


def test_unrolled_copies_of_an_inlined_function_are_calls():
    assert trace("use_twice { count by number }", [COPIED]).rows() == {0: 100, 1: 100, 2: 100}


def test_a_run_that_left_no_trace_has_no_values():
    result = trace(f"{COPIED.line('after loop')} {{ collect sum }}", [COPIED])
    [event] = result.events()
    assert event["values"]["sum"] == 3009 or event["missing"] == {"sum": "optimised out"}


def test_every_output_has_the_mark_and_its_reason(tmp_path):
    target = COPIED.built_with("-O3")
    marked, exact = target.line("vectorised"), target.line("threaded")
    recording, metrics = tmp_path / "lines.weft", tmp_path / "lines.prom"
    weft("trace", "-o", recording, "--metrics", metrics, "-e", f"{marked} {{ count }}", "-e", f"{exact} {{ count }}", "--", target)

    text = weft("report", recording)
    assert f"{marked}: count (not exact)\n" in text.stdout and f"{exact}: count\n" in text.stdout
    assert "not exact: the compiler has vectorised" in text.stderr
    lines = [json.loads(line) for line in weft("report", "--json", recording).stdout.splitlines()]
    assert [(line["type"], line["exact"]) for line in lines] == [
        ("aggregate", False),
        ("aggregate", True),
        ("probe", False),
        ("probe", True),
    ]
    assert [doubt["reason"] for doubt in lines[2]["doubts"]] == ["count.vectorised"]
    gauges = [line for line in metrics.read_text().splitlines() if line.startswith("weft_exact")]
    assert [(marked in line, 'reason="count.vectorised"' in line, line[-1]) for line in gauges] == [
        (True, True, "0"),
        (False, False, "1"),
    ]
    assert "not exact: the compiler has vectorised" in weft("list", target, marked).stdout
    listed = [json.loads(line) for line in weft("list", "--json", target, "copied_lines.c").stdout.splitlines()]
    by_line = {f"copied_lines.c:{line['line']}": line["exact"] for line in listed}
    assert (by_line[marked], by_line[exact]) == (False, True)


@pytest.mark.parametrize("flags", ["-O0", "-O2", "-O3 -flto"])
def test_ranges_labels_recursion_and_equal_branches(flags):
    runs = {"range": 1, "in range": 5, "after label": 100, "recursive": 177, "end of recursion": 89, "first failure": 10}
    counts = count_lines(program("counting/statements.cpp", flags=flags), runs)
    for mark, (count, is_exact) in counts.items():
        assert count == runs[mark] or not is_exact, mark
        assert is_exact or (flags != "-O0" and mark not in ("range", "in range", "after label")), mark

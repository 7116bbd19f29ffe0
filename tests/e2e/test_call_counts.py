"""One call in the source counts once, in `weft trace` and in `weft calls`, or is marked."""

import pytest
from harness import Recording, program, trace, trace_unharmed

ENTRIES = program("counting/entries.cpp", flags="-std=c++20")
FOLDED = program("counting/folded.c", flags="-fno-builtin")
LINKER_FOLDED = FOLDED.built_with("-ffunction-sections -fuse-ld=lld -Wl,--icf=all", "clang")
CALLS = {"squares": 2, "Shape::~Shape": 5, "Shape::area": 5, "Layer::Layer": 5, "route": 1000, "gcd": 6}
BUILDS = {
    "gcc": ENTRIES.built_with("-fno-devirtualize-speculatively"),
    "gcc -O0": ENTRIES.built_with("-O0"),
    "clang": ENTRIES.built_with("", "clang++"),
    "clang -O0": ENTRIES.built_with("-O0", "clang++"),
    "clang, blocks apart": ENTRIES.built_with("-fbasic-block-sections=all -fuse-ld=lld", "clang++"),
}


def calls(target, *options):
    result = Recording([], ["--", target], options, subcommand="calls").finish()
    assert result.status == 0, result.stderr
    return result


def functions_of(result):
    return {line["name"]: line for line in result.of_type("function")}


@pytest.mark.parametrize("build", BUILDS)
def test_added_entries_are_no_calls(build):
    traced = trace_unharmed([f'"{name}" {{ count }}' for name in CALLS], [BUILDS[build]])
    recording = calls(BUILDS[build])
    timed = functions_of(recording)
    for name, count in CALLS.items():
        if name not in timed:  # Clang copies it into its thunk
            assert traced.count(f'"{name}"') == count
            assert any(site["function"] == name and "doubts" in site for site in recording.probe()["sites"]), name
            continue
        found = [(traced.count(f'"{name}"'), traced.probe(f'"{name}"')["exact"]), (timed[name]["calls"], timed[name]["exact"])]
        if name == "gcd" and "-O0" not in build:
            assert found == [(1, False)] * 2
            assert timed[name]["doubts"][0]["reason"] == "count.recursion_as_loop"
        else:
            assert [hits for hits, _ in found] == [count] * 2, name
            assert found[0][1] or "clang" in build, name


@pytest.mark.parametrize("build", BUILDS)
def test_each_variant_of_an_inlined_destructor_is_one_call(build):
    assert trace('"Tree::~Tree" { count }', [BUILDS[build]]).count() == 15


def test_functions_that_the_linker_has_folded_name_each_other():
    result = trace(["apple_sum { count }", "car_sum { collect *car }"], [LINKER_FOLDED])
    for name, other in (("apple_sum", "car_sum"), ("car_sum", "apple_sum")):
        [doubt] = result.probe(name)["doubts"]
        assert doubt["reason"] == "count.shared_code" and f"with {other}," in doubt["message"]
    assert result.column("*car", "car_sum")[10:] == [{"wheels": 4, "doors": 3}] * 3


def test_memcpy_shares_its_code_and_malloc_only_has_other_names():
    result = trace(["libc!memcpy { count }", "libc!malloc { count }", "libc!open { count }"], [FOLDED])
    assert "memmove" in result.probe("libc!memcpy")["doubts"][0]["message"]
    assert result.probe("libc!malloc")["exact"] and result.probe("libc!open")["exact"]


def test_calls_says_that_it_leaves_out_inlined_calls():
    traced = trace(["note { count }", "note:return { count }"], [FOLDED])
    assert (traced.count("note"), traced.probe("note")["exact"]) == (13, True)
    assert (traced.count("note:return"), traced.probe("note:return")["exact"]) == (3, False)
    note = functions_of(calls(FOLDED))["note"]
    assert (note["calls"], [doubt["reason"] for doubt in note["doubts"]]) == (3, ["count.inlined_calls"])


def test_a_function_that_runs_on_into_its_neighbour_is_not_unwound():
    result = calls(FOLDED, "--only", "libc!*")
    assert result.of_type("calls")[0]["unwound"] == 0
    assert 1000 in [line["calls"] for name, line in functions_of(result).items() if "strcasecmp" in name]


def test_a_caller_that_leaves_by_a_tail_call_marks_the_comparison():
    result = trace(["car_sum if $caller == passing { count }", "apple_sum if $caller == main { count }"], [FOLDED])
    assert [doubt["reason"] for doubt in result.probe("car_sum")["doubts"]] == ["count.caller_has_left"]
    assert (result.count("apple_sum"), result.probe("apple_sum")["exact"]) == (10, True)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_arguments_of_another_convention_are_right_or_missing(compiler):
    result = trace(["windows", "wide"], [program("counting/other_conventions.c", flags="-O0", compiler=compiler)])
    for name, arguments in (("windows", [1, 2]), ("wide", [1, 2, 3, 4, 5, 6, 7])):
        [values] = result.values(name)
        assert all(value in (None, right) for value, right in zip(values.values(), arguments, strict=True)), name
    assert result.column("five", "wide") == [5]

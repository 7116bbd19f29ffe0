"""What debug information says of a value is understood, or the value is missing. It is never guessed."""

from pathlib import Path
from typing import Any

import pytest
from harness import PROGRAMS, Program, need, program, run, trace, trace_unharmed, weft

LOCATIONS = program("values/locations.c")
SHAPES = program("values/shapes.c")
NAMES = program("values/names.cpp", flags="-std=c++17 -Wno-inaccessible-base")
ENUMS = program("values/enums.rs", flags="--edition 2021")
UNITS = program("values/units.c", "values/unit_first.c", "values/unit_second.c")

UNSUPPORTED = "<unsupported>"
OPTIMISED_OUT = "<optimised out>"


def check(built: Program, location: str, expected: dict[str, list[Any]]) -> None:
    """`expected` has each expression's value at each hit; a missing one is its reason, in angle brackets."""
    result = trace_unharmed(f"{location} {{ collect {', '.join(expected)} }}", [built])
    shown = [
        event["values"] | {name: f"<{reason}>" for name, reason in event.get("missing", {}).items()}
        for event in result.events()
    ]
    assert {name: [values[name] for values in shown] for name in expected} == expected


def refusal(built: Program | Path, probe: str) -> dict[str, Any]:
    return trace(probe, [built]).refusal()


def test_what_clang_does_not_pass_is_optimised_out() -> None:
    built = LOCATIONS.built_with(compiler="clang")
    check(built, "take_pair", {"pair": [{"unused": None, "used": 222}], "pair.unused": [OPTIMISED_OUT]})
    check(built, "overwrite", {"kept": [1]})
    # Its location starts only after the prologue.
    check(built, "take_seven", {"seventh": [7]})
    assert refusal(built, "overwrite { collect ignored }")["name"] == "probe.optimised_out"


def test_gcc_passes_everything() -> None:
    check(LOCATIONS, "take_pair", {"pair": [{"unused": 111, "used": 222}]})


@pytest.mark.parametrize("flags", ["", "-gdwarf-4", "-flto"])
def test_a_pointer_without_an_address_leads_to_its_target(flags: str) -> None:
    built = LOCATIONS.built_with(flags)
    gone = [OPTIMISED_OUT] * 3
    check(built, "add", {"*sum": [1, 2, 4], "sum[0] + n": [2, 4, 7], "sum": gone, "sum[1]": gone})
    check(built, "add_second", {"pair->used": [8]})


@pytest.mark.parametrize("flags", ["", "-gdwarf-4", "-gsplit-dwarf", "-gvariable-location-views=incompat5"])
def test_statements_at_one_address_each_have_their_own_values(flags: str) -> None:
    built = LOCATIONS.built_with(flags)
    check(built, "steps", {"n": [10]})
    check(built, built.line("after one step"), {"k": [11], "n": [10]})
    check(built, built.line("after two steps"), {"k": [22], "n": [10]})
    check(built, built.line("after three steps"), {"k": [22], "n": [7]})


def test_a_narrow_operation_that_gcc_describes_as_a_wide_one() -> None:
    result = trace(f"{LOCATIONS.line('halved')} {{ collect size, half, third }}", [LOCATIONS])
    positive, negative = result.values()
    assert positive == {"size": 12, "half": 6, "third": 4}
    for name, value in {"size": 12, "half": -6, "third": -4}.items():
        assert negative[name] in (value, None)


@pytest.mark.parametrize("compiler, flags", [("gcc", "-O0"), ("gcc", "-O2"), ("clang", "-O0")])
def test_variable_length_arrays(compiler: str, flags: str) -> None:
    built = SHAPES.built_with(flags, compiler)
    letters = "".join(chr(ord("a") + index % 26) for index in range(256))
    rows = [[4, 5, 6], [9] + [0] * 255]
    check(built, built.line("filled"), {"row": rows, "row[0]": [4, 9], "word": ["abc", letters]})
    result = trace(f"{built.line('filled')} {{ collect row }}", [built])
    assert [event.get("truncated") for event in result.events()] == [None, ["row"]]


def test_a_pointer_to_rows_of_variable_length() -> None:
    built = SHAPES.built_with("-O0")
    check(built, built.line("filled"), {"table[1][0]": [4, 9], "*table": [[1, 2, 3], [0] * 256]})
    # The prologue has yet to work out the length.
    check(built, "fill", {"table[0][1]": [2, 0], "table[1][0]": [UNSUPPORTED] * 2})


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_numbers_of_unknown_formats_are_unsupported(compiler: str) -> None:
    built = SHAPES.built_with("-O0", compiler)
    expected: dict[str, list[Any]] = {
        "odd": [UNSUPPORTED],
        "header.length": [UNSUPPORTED],
        "mixture": [{"before": 1, "wide": None, "after": 3}],
        "*(char *)&odd": [3],
    }
    check(built, "after_wide", expected | {"wide": [UNSUPPORTED], "whole": [2], "fraction": [3.5]})
    assert refusal(built, "main if header.length == 5")["name"] == "probe.unsupported_type"
    assert "unsupported" in weft("list", built, "after_wide").stdout


def test_a_zero_does_not_end_an_array_of_bytes() -> None:
    check(SHAPES, "main", {"bytes": ["\1\0\2\3"], "samples": [[-1, 0, 2, 0]]})


def test_an_unknown_attribute_makes_a_value_unsupported(tmp_path: Path) -> None:
    assembly = run([need("gcc"), "-g", "-dA", "-S", "-o", "-", f"-I{PROGRAMS}", PROGRAMS / "values/shapes.c"]).stdout
    # Each variable and member has a column. This gives that attribute a number that no vendor uses.
    changed = assembly.replace(".uleb128 0x39\t# (DW_AT_decl_column)", ".uleb128 0x3abc")
    assert changed != assembly
    assert run([need("gcc"), "-x", "assembler", "-o", tmp_path / "shapes", "-"], stdin=changed).status == 0
    [event] = trace("after_wide { collect mixture.before, samples }", [tmp_path / "shapes"]).events()
    assert event["missing"] == {"mixture.before": "unsupported", "samples": "unsupported"}


CPP_BUILDS = [NAMES.built_with("-O0"), NAMES.built_with("-O0", "clang++")]
each_cpp_build = pytest.mark.parametrize("built", CPP_BUILDS, ids=["gcc", "clang"])


@each_cpp_build
def test_an_ambiguous_member_is_refused(built: Program) -> None:
    for probe, choices in {
        "inherit { collect both->id }": ["First::id", "Second::id"],
        "Both::sum { collect id }": ["First::id", "Second::id"],
        "inherit { collect twice->id }": ["OneWay::id", "OtherWay::id"],
        "inherit { collect twice->First::id }": ["OneWay::id", "OtherWay::id"],
    }.items():
        error = refusal(built, probe)
        assert (error["name"], error["fields"]["choices"]) == ("probe.ambiguous_member", choices)
    expected = {"both->Second::id": 2, "twice->OtherWay::id": 8, "diamond->id": 5, "diamond->root": 4}
    check(built, "inherit", {name: [value] for name, value in expected.items()} | {"(First *)twice": [UNSUPPORTED]})


@each_cpp_build
def test_a_lambda_sees_what_its_source_sees(built: Program) -> None:
    expected = {"fee": 9, "this->fee": 9, "amount": 20, "limit": 7, "calls": 11, "rate": 6, "::fee": 1000}
    check(built, built.line("by pointer"), {name: [value] for name, value in expected.items()})
    check(built, built.line("by copy"), {"fee": [10]})
    assert refusal(built, f"{built.line('by pointer')} {{ collect unused }}")["name"] == "probe.optimised_out"


@each_cpp_build
def test_inherited_statics_and_using_declarations_hide_globals(built: Program) -> None:
    check(built, "shop::Till::ring", {"limit": [7]})
    check(built, built.line("declared"), {"rate": [6], "red": [1005]})


@each_cpp_build
def test_a_variable_exists_from_its_declaration_on(built: Program) -> None:
    check(built, built.line("before the declarations"), {"width": [1]})
    check(built, built.line("after the declarations"), {"width": [2], "fee": [3]})
    probe = f"{built.line('before the declarations')} {{ collect fee }}"
    assert refusal(built, probe)["name"] == "probe.optimised_out"


RUST_ENUMS: dict[str, list[Any]] = {
    "tagged": [{"Some": 5}, "None"],
    "niche": [{"Some": 7}, "None"],
    "nested": [{"Some": {"Some": True}}, {"Some": {"Some": False}}, {"Some": "None"}, "None"],
    "letter": [{"Some": ord("a")}, "None"],
    "text": [{"Some": "word"}, "None"],
    "wide": [{"Some": 1 << 64}, "None"],
    "command": ["Quit", {"Move": [-1, 2]}, {"Set": {"key": "k"}}, {"Rename": [3, "new"]}],
    "only": [{"Value": 4}, {"Value": 5}],
    "job": [{"id": 1, "result": {"Ok": 2}}, {"id": 3, "result": {"Err": True}}],
}


def without_wrappers(value: Any) -> Any:
    """How many structs lie around the number in a NonZeroU32 depends on the library's version."""
    if not isinstance(value, dict):
        return value
    return without_wrappers(value["__0"]) if "__0" in value else {key: without_wrappers(value[key]) for key in value}


def test_rust_enums() -> None:
    result = trace_unharmed([f"enums::{name} {{ collect *value }}" for name in RUST_ENUMS], [ENUMS])
    shown = {name: list(map(without_wrappers, result.column("*value", f"enums::{name}"))) for name in RUST_ENUMS}
    assert shown == RUST_ENUMS


def test_rust_enums_and_variable_lengths_as_text_from_a_file(tmp_path: Path) -> None:
    for built, probe, texts in [
        (ENUMS, "enums::command { collect *value }", ["Quit", "Move(-1, 2)", 'Set {key = "k"}', 'Rename(3, "new")']),
        (SHAPES, f"{SHAPES.line('filled')} {{ collect row }}", ["{4, 5, 6}", "{9, 0 <repeats 255 times>...}"]),
    ]:
        file = tmp_path / f"{built.name}.weft"
        assert weft("trace", "-o", file, "-e", probe, "--", built).status == 0
        lines = weft("report", file).stdout.splitlines()
        assert [line.split(" = ", 1)[1] for line in lines if " = " in line] == texts


def test_fortran() -> None:
    built = program("values/grid.f90", flags="-O0")
    arguments: dict[str, list[Any]] = {"n": [4], "scale": [0.5], "fixed": [[10, 20, 30]], "fixed[1]": [10]}
    check(built, "relax", arguments)
    check(built, built.line("relax"), arguments | {"name": ["north"], "fixed[0]": [UNSUPPORTED]})
    check(built, built.line("section"), {"part": [[1, 2, 3, 4, 5], UNSUPPORTED], "part[2]": [2, 3]})
    expected = {
        "board": [[11, 21], [12, 22], [13, 23]],
        "board[1][2]": 12,
        "around[-1]": 4,
        "grown": [1, 2, 3, 4, 5],
        "grown[2]": 1,
        "grown[7]": UNSUPPORTED,
        "absent": "<unreadable>",
        "plane[2][3]": 23,
        "plane": UNSUPPORTED,
        "quadruple": UNSUPPORTED,
    }
    check(built, built.line("grid"), {name: [value] for name, value in expected.items()})


def test_ada() -> None:
    built = program("values/till.adb")
    expected = {"count": 3, "r": [10, 20, 30], "r[1]": 10, "s.n": 13}
    expected |= {name: UNSUPPORTED for name in ("amount", "b", "b[2]", "s.y", "*name.P_ARRAY")}
    check(built, built.line("post"), {name: [value] for name, value in expected.items()})


def test_pascal() -> None:
    built = program("values/words.pas", flags="-gw3")
    expected: dict[str, list[Any]] = {"n": [1, 2], "heap": ["hello", ""], "fixed": ["abc", ""], "row[1]": [10, 10]}
    check(built, built.line("add"), expected | {"digits": [UNSUPPORTED] * 2})


def test_a_struct_that_files_define_differently_is_not_guessed() -> None:
    assert refusal(UNITS, "inspect { collect *state }")["name"] == "probe.incomplete_type"


@pytest.mark.parametrize("compiler, version, packer", [("gcc", 4, "dwp"), ("clang", 4, "dwp"), ("clang", 5, "llvm-dwp")])
def test_a_dwp_package(compiler: str, version: int, packer: str, tmp_path: Path) -> None:
    built = tmp_path / "units"
    sources = [PROGRAMS / source for source in UNITS.sources]
    flags = ["-O2", f"-gdwarf-{version}", "-gsplit-dwarf", f"-I{PROGRAMS}"]
    assert run([need(compiler), *flags, "-c", *sources], cwd=tmp_path).status == 0
    assert run([need(compiler), "-o", built, *tmp_path.glob("*.o")]).status == 0
    probe = f"{UNITS.line('in second')} {{ collect k }}"
    assert trace(probe, [built]).column("k") == [60]
    parts = sorted(tmp_path.glob("*.dwo"))
    assert run([need(packer), "-o", f"{built}.dwp", *parts]).status == 0
    for part in parts:
        part.unlink()
    assert trace(probe, [built]).column("k") == [60]
    package = Path(f"{built}.dwp")
    package.write_bytes(package.read_bytes()[:300])
    assert refusal(built, probe)["name"] == "probe.dwp_unsupported"
    assert trace("second { count }", [built]).count() == 1

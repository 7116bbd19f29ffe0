"""Names that stand for several places, and debug information in all its forms and places."""

import re
import shutil
from pathlib import Path
from typing import Any

import pytest
from harness import PROGRAMS, Case, Word, each_case, library, need, program, run, trace, trace_unharmed, weft

RESOLVED = program("symbols/resolved.c", flags="-fno-builtin")
VERSIONS = library("symbols/versions.c", flags=f"-Wl,--version-script={PROGRAMS}/symbols/versions.map")
COPIES = program("symbols/copies.c")
SHOP = program("symbols/shop.c", "symbols/orders.c")
LOCATIONS = program("symbols/locations.c")

NUMBERS = range(1, 101)


def string_functions(module: str) -> dict[str, Any]:
    return {
        f'{module}strlen if str($arg0) == "a needle"': 100,
        f"{module}memcpy if $arg2 == 12345": 100,
        f"{module}memcpy:return if $arg2 == 12345 && $retval == $arg0": 100,
        "indirect { sum $arg0 }": {(): 4950},
    }


@each_case(
    [
        Case("IFUNC", RESOLVED, string_functions("libc!")),
        Case("IFUNC without a module", RESOLVED, string_functions("")),
        Case("IFUNC bound at once", RESOLVED.built_with("-fno-plt -Wl,-z,now"), string_functions("libc!")),
        Case("IFUNC in a static program", RESOLVED.built_with("-static"), string_functions("")),
        Case("aliases", RESOLVED, {"name_first": 300, "name_second": 300, "name_weak": 300}),
        Case("a pattern counts aliases once", RESOLVED, {"name_*": 300, "name_*:return": 300}),
        *(
            Case(
                label,
                program("symbols/uses_versions.c", links=(VERSIONS.built_with(flags),)),
                {"libversions!answer": 100, "answer:return { count by $retval }": {1: 30, 2: 70}},
            )
            for label, flags in [("symbol versions", ""), ("symbol versions when stripped", "-s")]
        ),
    ]
)
def test_the_copy_that_runs_is_probed(case: Case) -> None:
    case.check()


EVERY_INLINED_CALL = {number + more: 1 for number in NUMBERS for more in (0, 1000, 2000)}


@each_case(
    [
        Case("constprop", COPIES, {"propagated { collect factor, number }": [(7, n) for n in NUMBERS]}),
        Case(
            "constprop's arguments",
            COPIES,
            {"propagated { collect $arg0, $arg1 }": [(7, n) for n in NUMBERS]},
        ),
        Case("isra", COPIES, {"scalarised:return { collect $arg1, $retval }": [(n, 2 * n) for n in NUMBERS]}),
        Case("part", COPIES, {"split { count by number }": dict.fromkeys(NUMBERS, 3)}),
        Case(
            "clones without debug information",
            COPIES.built_with("-g0"),
            {"propagated": 100, "scalarised": 100},
        ),
        Case("inlined", COPIES, {"inlined { count by value }": EVERY_INLINED_CALL}),
        Case("inlined arguments", COPIES, {"inlined { count by $arg0 }": EVERY_INLINED_CALL}),
        Case(
            "inlined line",
            COPIES,
            {f"{COPIES.line('inlined body')} {{ count by value }}": EVERY_INLINED_CALL},
        ),
        Case("inlined and not", COPIES, {"sometimes_inlined { count by value }": dict.fromkeys(NUMBERS, 2)}),
        Case(
            "clang", COPIES.built_with(compiler="clang"), {"inlined": 300, "split": 300, "propagated": 100}
        ),
        Case("LTO", COPIES.built_with("-flto"), {"inlined": 300, "split": 300, "propagated": 100}),
    ]
)
def test_clones_and_inlined_copies(case: Case) -> None:
    assert {"propagated.constprop.0", "scalarised.isra.0", "split.part.0"} <= set(COPIES.symbols())
    case.check()


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_result_that_the_compiler_dropped_is_missing(compiler: str) -> None:
    clones = program("symbols/dropped_results.c").built_with(compiler=compiler)
    dropped = ["ignored", "ignored_in_tail_call", "ignored_further_out", "ignored_real"]
    kept = {"used": 30, "used_in_tail_call": 30, "used_further_out": 30, "used_as_argument": 2.5}
    if compiler == "gcc":
        assert {f"{name}.isra.0" for name in [*dropped, *kept]} <= set(clones.symbols())
    result = trace_unharmed([f"{name}:return {{ collect $retval }}" for name in [*dropped, *kept]], [clones])
    seen = {line["function"]: line.get("missing", line["values"])["$retval"] for line in result.of_type("event")}
    assert seen == dict.fromkeys(dropped, "optimised out") | kept
    assert re.search(r"\$retval +long +optimised out", weft("list", clones, "ignored:return").stdout)


def test_inlined_copies_have_no_return() -> None:
    assert "inlined" in trace("inlined:return", [COPIES]).refusal()["message"]
    partly = trace_unharmed("sometimes_inlined:return { count }", [COPIES])
    assert partly.count() == 100
    assert len(partly.probe()["skipped"]) == 1


ORDERS: dict[str, Any] = {
    "fill_order if order->quantity > 980 { collect order->id, order->symbol, order->customer->name, price }": [
        (99, "WEFT", "odd", 100),
        (100, "WEFT", "even", 101),
    ],
    f"{SHOP.line('filled')} if orders_filled < 2 {{ collect cost }}": [20, 60],
    "fill_order:return { sum $retval }": {(): sum(number * 10 * (number + 1) for number in NUMBERS)},
}
BUILDS = {
    "gcc": [
        "",
        "-O0",
        "-Os",
        "-O3",
        "-fno-pie -no-pie",
        "-fuse-ld=gold",
        "-fuse-ld=lld",
        "-fuse-ld=mold",
        "-flto",
    ]
    + ["-ffunction-sections -Wl,--gc-sections", "-Wl,-z,noseparate-code", "-fno-asynchronous-unwind-tables"]
    + ["-gdwarf-4", "-gz", "-gsplit-dwarf", "-gsplit-dwarf -gdwarf-4", "-fdebug-types-section"],
    "clang": ["", "-O0", "-gdwarf-4", "-flto", "-gsplit-dwarf"],
}


@each_case(
    [
        *(
            Case(f"{compiler} {flags}", SHOP.built_with(flags, compiler), ORDERS)
            for compiler, all_flags in BUILDS.items()
            for flags in all_flags
        ),
        *(
            Case(f"library {flags}", program("symbols/shop.c", flags=flags, links=(orders,)), ORDERS)
            for flags in ["", "-fno-plt", "-fuse-ld=lld", "-fuse-ld=mold"]
            for orders in [library("symbols/orders.c", flags=flags)]
        ),
    ]
)
def test_compilers_linkers_and_debug_formats(case: Case) -> None:
    case.check()


def test_symbols_without_a_size(entry: list[str]) -> None:
    sizeless = program("symbols/sizeless.S", "call_each.c", flags="-rdynamic -g0")
    expected = {
        "sizeless": 100,
        "sizeless:return { sum $retval }": {(): -50},
        "sizeless_neighbour:return": 100,
    }
    Case("", sizeless, expected, ["sizeless", "sizeless_neighbour", "typeless"]).check(entry)


def tool(name: str, *arguments: Word) -> None:
    ended = run([need(name), *arguments])
    assert ended.status == 0, ended.stderr


def check_orders(executable: Path) -> None:
    Case("", executable, ORDERS).check()


def with_debug_link(folder: Path, debug_file: Path) -> Path:
    debug_file.parent.mkdir(exist_ok=True)
    tool("objcopy", "--only-keep-debug", "--compress-debug-sections", SHOP, debug_file)
    tool("objcopy", "--strip-all", f"--add-gnu-debuglink={debug_file}", SHOP, folder / "a shop")
    return folder / "a shop"


@pytest.mark.parametrize("place", ["shop.debug", ".debug/shop.debug"])
def test_debug_link(place: str, tmp_path: Path) -> None:
    check_orders(with_debug_link(tmp_path, tmp_path / place))


def test_debug_file_of_another_build_is_not_used(tmp_path: Path) -> None:
    stripped = with_debug_link(tmp_path, tmp_path / "shop.debug")
    tool("objcopy", "--only-keep-debug", SHOP.built_with("-O0"), tmp_path / "shop.debug")
    assert trace("fill_order { collect price }", [stripped]).refusal()


def test_debug_file_found_by_build_id() -> None:
    if run(["dpkg-query", "--show", "libc6-dbg"]).status != 0:
        pytest.skip("libc6-dbg is not installed")
    allocates = program("processes/allocates.c")
    Case("", allocates, {"libc!calloc if elem_size >= 1000 { sum n }": {(): 200}}).check()


def test_debug_information_shared_by_dwz(tmp_path: Path) -> None:
    copies = [tmp_path / "shop", tmp_path / "other"]
    for copy in copies:
        shutil.copy(SHOP, copy)
    tool("dwz", "--multifile", tmp_path / "shared.debug", *copies)
    assert (tmp_path / "shared.debug").exists()
    check_orders(copies[0])


TEN = range(1, 11)


def at(marker: str, expressions: str) -> str:
    return f"{LOCATIONS.line(marker)} {{ collect {expressions} }}"


OPTIMISED: dict[str, dict[str, Any]] = {
    "location list": {
        at("in a scratch register", "value"): [2 * n for n in TEN],
        at("in a saved register", "value"): [3 * n for n in TEN],
    },
    "pieces": {
        "pieces { collect span, point.x, point.label }": [
            ({"low": n, "high": n * 10}, n / 2, -n) for n in TEN
        ]
    },
    "entry value": {at("register is reused", "number"): list(TEN)},
    "vector registers": {
        "floats { collect wide, narrow }": [(n, 0.25) for n in TEN],
        at("in a vector register", "product"): [n / 4 for n in TEN],
    },
}
VIEWS = {
    # The three lines share one address, and each has the value from just before it.
    at(f"{view} view", "step"): [number + added for number in TEN]
    for added, view in enumerate(["first", "second", "third"])
}


@each_case(
    [
        Case("views", LOCATIONS, VIEWS),
        *(
            Case(f"{name} by {compiler}", LOCATIONS.built_with(compiler=compiler), expected)
            for name, expected in OPTIMISED.items()
            for compiler in ["gcc", "clang"]
        ),
    ]
)
def test_optimised_locations(case: Case) -> None:
    case.check()


def test_optimised_out_local_is_null_among_the_locals() -> None:
    result = trace_unharmed([at("still there", "$locals"), at("gone", "$locals")], [LOCATIONS])
    assert result.column("gone") == [value for number in TEN for value in (number, None)]

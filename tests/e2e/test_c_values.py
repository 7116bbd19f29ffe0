"""C's values and operators. Each row is an expression, and what C says that it is."""

import re
from typing import Any

import pytest
from harness import Case, Program, each_case, program, trace_unharmed

VALUES = program("language/values.c")

# fmt: off
EXPRESSIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "integers": ("integers", {
        "tiny + 0": -128, "byte + 0": 255, "small": -300, "medium": 2**32 - 1, "large": -(2**63),
        "huge": 2**64 - 1, "on_stack": -7, "truth": True, "(short)$arg2": -300, "(int)$arg6": -7,
    }),
    "promotions": ("integers", {
        "byte + byte": 510, "medium + 1": 0, "medium + 1L": 2**32, "small < medium": 1, "-1 < 1u": 0,
        "on_stack / 2": -3, "on_stack % 4": -3, "on_stack / 2u": (2**32 - 7) // 2, "small >> 2": -75,
        "~byte": -256, "huge >> 60": 15, "huge / 10": (2**64 - 1) // 10, "-medium": 1, "(unsigned short)small": 65236,
    }),
    "operators": ("integers", {
        "1 + 2 * 3 - 4": 3, "1 << 2 + 1": 8, "6 & 3 | 8 ^ 1": 11, "truth ? small : medium": 2**32 - 300,
        "!small": 0, "small && byte": 1, "0 && *(int *)0": 0, "truth || 1 / (small + 300)": 1,
        "truth ? 1 : *(int *)0": 1, "0x1f + 010": 39, "'a' + 1": 98, "5ms": 5_000_000, "2s + 3us": 2_000_003_000,
    }),
    "members": ("takes_record", {
        "record->id": -7, "(*record).id": -7, "record[0].name": "exactly8", "record->note": "a note",
        "record->grid[1][2]": 6, "record->grid[0]": [1, 2, 3], "record->position": {"x": 1.5, "y": -2.25},
        "record->word": 0x04030201, "record->bytes[2] + 0": 3, "record->list->next->next->key": 3,
        "record->list->next->next->next": "0x0", "record->list->next->next->next->key": None,
        "record->grid[record->list->key][record->list->next->key]": 6,
    }),
    "bit-fields and enums": ("takes_record", {
        "record->flags.low": 5, "record->flags.negative": -3, "record->flags.wide": 2**39,
        "record->flags.last": True, "record->flags.low - 6": -1, "(int)record->colour": -2,
        "record->colour == blue": 1, "green + 1": 6,
        "record->flags": {"low": 5, "negative": -3, "wide": 2**39, "last": True},
    }),
    "pointers and casts": ("takes_record", {
        "((node_t *)untyped)->key": 2, "((struct node *)$arg1)->next->key": 3, "*(int *)untyped": 2,
        "record->list->next == untyped": 1, "&record->grid[1][0] - &record->grid[0][0]": 3,
        "*(record->grid[0] + 4)": 5, "(long)&record->note - (long)record": 16, "record->note + 2": "note",
        "sizeof(node_t)": 16, "sizeof record->grid": 24, "sizeof(struct node *)": 8, "(void *)255": "0xff",
    }),
    "globals": ("integers", {"global_number": 42, "*&global_number": 42, "shadowed": 1, "per_thread": 7}),
    "inner scope": (VALUES.line("inner block"), {"shadowed": 5, "pair": [3, 4], "calls": 1, "parameter": 1}),
    "outer scope": (VALUES.line("outer block"), {"shadowed": 2, "file_table[parameter]": 20}),
}
# fmt: on


def check_expressions(target: Program, theme: str, options: list[str]) -> None:
    location, expected = EXPRESSIONS[theme]
    if "clang" in target.compiler:
        # It gives this parameter no location, as GDB says too.
        expected = {text: value for text, value in expected.items() if text != "truth"}
    [values] = trace_unharmed(f"{location} {{ collect {', '.join(expected)} }}", [target], options).values()
    assert values == expected
    assert list(values) == list(expected)


@pytest.mark.parametrize("theme", EXPRESSIONS)
def test_expressions(theme: str, entry: list[str]) -> None:
    check_expressions(VALUES, theme, entry)


@pytest.mark.parametrize("compiler, flags", [("clang", ""), ("gcc", "-O0"), ("gcc", "-gdwarf-4")])
@pytest.mark.parametrize("theme", ["integers", "members", "bit-fields and enums", "globals", "inner scope"])
def test_expressions_in_other_builds(theme: str, compiler: str, flags: str) -> None:
    check_expressions(VALUES.built_with(flags, compiler), theme, [])


TEXTS = ["apple", "apples", "", "grüß", "bad \ufffd byte", '\033[2J"quoted"\n\\', None]
PER_THREAD = {"in_thread { collect per_thread }": [8, 9, 7]}


@each_case(
    [
        Case("floats", VALUES, {"reals { collect narrow, wide }": [(0.5, 0.1), (-2, 1e300), (0, 3)]}),
        Case(
            "arithmetic on floats",
            VALUES,
            {"reals if wide < 5 { collect narrow * between + wide, (int)(wide * 2.5) }": [(1.6, 0), (3, 7)]},
        ),
        Case(
            "NaN compares false", VALUES, {"reals if special > 0 || special <= 0": 2, "reals+0 if special": 3}
        ),
        Case("strings", VALUES, {"takes_text { collect text }": TEXTS}),
        Case(
            "str with a length",
            VALUES,
            {"takes_text if length < 3 { collect str(text, 3) }": ["app", "app", ""]},
        ),
        Case(
            "computed length",
            VALUES,
            {"takes_text if length < 2 { collect str($arg0, length + 1) }": ["a", "ap"]},
        ),
        Case(
            "equal",
            VALUES,
            {'takes_text if text == "apple" { collect length }': [0]},
            faults={"takes_text": 1},
        ),
        Case(
            "not equal", VALUES, {'takes_text if text && "apple" != text { collect length }': [1, 2, 3, 4, 5]}
        ),
        Case("empty", VALUES, {'takes_text if text && text == "" { collect length }': [2]}),
        Case(
            "escapes",
            VALUES,
            {r'takes_text if text && text == "\033[2J\"quoted\"\n\\" { collect length }': [5]},
        ),
        Case("array without a terminator", VALUES, {'takes_record if record->name == "exactly8"': 1}),
        Case("thread-local", VALUES, PER_THREAD),
        Case("thread-local in a static program", VALUES.built_with("-static"), PER_THREAD),
        Case("thread-local with musl", VALUES.built_with(compiler="musl-gcc"), PER_THREAD),
        Case("no actions", VALUES, {"takes_text if length == 1": [{"text": "apples", "length": 1}]}),
        Case(
            "without debug information",
            VALUES.built_with("-g0"),
            {"takes_text { collect str($arg0) }": TEXTS},
        ),
    ]
)
def test_values(case: Case, entry: list[str]) -> None:
    case.check(entry)


def test_nan_and_infinities_are_strings() -> None:
    specials = trace_unharmed("reals { collect special }", [VALUES]).column("special")
    assert all(isinstance(special, str) for special in specials)
    assert [str(float(special)) for special in specials] == ["nan", "inf", "-inf"]


def test_whole_struct() -> None:
    [record] = trace_unharmed("takes_record { collect *record }", [VALUES]).column("*record")
    assert (record["id"], record["name"], record["note"]) == (-7, "exactly8", "a note")
    assert record["grid"] == [[1, 2, 3], [4, 5, 6]]
    assert re.fullmatch("0x[0-9a-f]+", record["list"])

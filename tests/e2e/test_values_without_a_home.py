"""Values that debug information does not place: untyped symbols, the ABI's wide values, thread-locals that a
thread has yet to use, and the operands of USDT sites."""

import pytest
from harness import Case, library, program, trace, trace_unharmed, weft

UNTYPED = program("language/untyped.c", flags="-g0")
WIDE = program("language/wide_values.c")
HOST = program("language/plugin_host.c")
OPERANDS = program("language/usdt_operands.c", "language/usdt_neighbour.c")


@pytest.mark.parametrize(
    "probe, cast",
    [
        ("{ collect cost }", "*(double *)&cost"),
        ("{ sum ratio }", "*(float *)&ratio"),
        ("if big > 5", "*(unsigned *)&big"),
        ("{ collect (long)big }", "*(unsigned *)&big"),
        ("{ count by tag }", "str(&tag)"),
        ("{ collect long_tag[0] }", "str(&long_tag)"),
        ("{ collect str(long_tag) }", "str(&long_tag)"),
        ("{ set $p = pointer }", "str(pointer)"),
    ],
)
def test_a_name_without_a_type_is_refused_with_the_cast_to_write(probe: str, cast: str) -> None:
    refusal = trace(f"stop_here {probe}", [UNTYPED]).refusal()
    assert refusal["name"] == "probe.no_type"
    assert cast in str(refusal)


@pytest.mark.parametrize("flags", ["", "-g1"])
def test_a_probe_can_give_the_type(flags: str) -> None:
    values = {
        "*(double *)&cost": 4.0,
        "(float)ratio": 0.5,
        "(unsigned)big": 4_000_000_000,
        "str(&tag)": "abc",
        "str(pointer)": "text",
        "(char *)pointer": "text",
        "sizeof long_tag": 24,
    }
    result = trace_unharmed(f"stop_here {{ collect {', '.join(values)} }}", [UNTYPED.built_with(flags)])
    assert result.values() == [values]


@pytest.mark.parametrize("compiler, flags", [("gcc", ""), ("gcc", "-O0"), ("clang", "")])
def test_wide_arguments_and_results(compiler: str, flags: str, entry: list[str]) -> None:
    expected = {
        "doubled:return": [(1.5, 3), (-0.25, -0.5)],
        "by_tail_call:return": [(-0.25, -0.5)],
        "turned:return { collect $retval }": [{"$retval": {"real": 1, "imag": -2}}],
        "box:return { collect $retval.inside }": [1.5],
        "mix:return { collect $retval.whole }": [1],
        "spread:return { collect $retval.all }": [[1, 2, 3, 4]],
        "scaled:return { collect $retval }": [{"$retval": {"real": 2, "imag": 4}}],
        "shifted:return { collect $retval }": [3 << 70],
    }
    Case("wide", WIDE.built_with(flags, compiler), expected).check(entry)


def test_parameters_that_gcc_gives_no_location() -> None:
    expected = {
        "scaled:return": [({"real": 1, "imag": 2}, {"real": 2, "imag": 4})],
        "shifted:return": [(3, 3 << 70)],
    }
    Case("no location", WIDE, expected).check()


@pytest.mark.parametrize("flags", ["", "-mtls-dialect=gnu2", "-ftls-model=initial-exec"])
def test_a_thread_local_has_its_initial_value_until_it_is_used(flags: str, monkeypatch: pytest.MonkeyPatch) -> None:
    # Or the loader would give a descriptor's variable a static place, which needs no first use.
    monkeypatch.setenv("GLIBC_TUNABLES", "glibc.rtld.optional_static_tls=0")
    first = library("language/plugin.c", flags=f"-DNAME=alpha -DFIRST_VALUE=500 {flags}", name="libtls.1.so")
    other = library("language/plugin.c", flags=f"-DNAME=omega -DFIRST_VALUE=700 {flags}", name="libtls.2.so")
    result = trace_unharmed("libtls!bump { collect seen, zeroed }", [HOST, first, 2, first, 2, other, 2])
    unused, used = {"calls": 0, "marks": [0, 0]}, {"calls": 1, "marks": [0, 9]}
    assert result.column("seen") == [500, 501, 500, 501, 700, 701]
    assert result.column("zeroed") == [unused, used] * 3


ARGUMENTS = {
    "app:globals": [-2, 3, 13],
    "app:thread_locals": [77, 7, 8],
    "app:constants": [1.5, -2.5],
    "app:small": [-7, 65000, -5, 4_000_000_000],
    "app:own_static": [112],
    "app:other_static": [223],
    "app:other_constant": [9.25],
}
KEEP_LABELS = "-Wa,-L -Wl,--discard-none"


@pytest.mark.parametrize("syntax", ["att", "intel"])
@pytest.mark.parametrize(
    "compiler, flags",
    [
        ("gcc", KEEP_LABELS),
        ("gcc", f"{KEEP_LABELS} -fno-pie -no-pie -g0"),
        ("gcc", f"{KEEP_LABELS} -mno-tls-direct-seg-refs"),
        ("gcc", "-O0"),
        ("gcc", ""),
        ("clang", ""),
    ],
)
def test_usdt_operands_and_names(compiler: str, flags: str, syntax: str) -> None:
    result = trace_unharmed("usdt:app:*", [OPERANDS.built_with(f"{flags} -masm={syntax}", compiler)])
    expected: dict[str, object] = dict(ARGUMENTS)
    if not flags:  # the file has no symbols for the constants
        expected |= {"app:constants": [None, None], "app:other_constant": [None]}
    assert {event["name"]: list(event["values"].values()) for event in result.events()} == expected


def test_text_says_which_usdt_site_fired() -> None:
    lines = weft("trace", "-e", "usdt:app:*", "--", OPERANDS)
    fired = [word for word in (lines.stdout + lines.stderr).split() if word.removeprefix("usdt:") in ARGUMENTS]
    assert fired == [f"usdt:{name}" for name in ARGUMENTS]

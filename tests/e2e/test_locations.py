"""Every way to say where a probe goes, and files of probes."""

from pathlib import Path

import pytest
from harness import Case, each_case, library, program, trace, trace_unharmed

SHOP = program("symbols/shop.c", "symbols/orders.c")
ORDERS = library("symbols/orders.c")
LINKED = program("symbols/shop.c", links=(ORDERS,))
LOADER = program("symbols/loader.c")

FILLED = SHOP.line("filled")


def each_hit_100_times(*locations: str) -> dict[str, int]:
    return dict.fromkeys(locations, 100)


@each_case(
    [
        Case(
            "function",
            SHOP,
            each_hit_100_times("fill_order", '"fill_order"', "fill_order+0"),
        ),
        Case("patterns", SHOP, each_hit_100_times("fill_*", "f?ll_order", "shop!*_order:return")),
        Case(
            "line",
            SHOP,
            each_hit_100_times(FILLED, f"symbols/{FILLED}", f"shop!{FILLED}"),
        ),
        Case(
            "library",
            LINKED,
            each_hit_100_times("fill_order", "liborders!fill_order", "liborders.so@fill_order"),
        ),
        Case("line in a library", LINKED, each_hit_100_times(FILLED, f"liborders!{FILLED}")),
        Case("libc", SHOP, {"libc!printf": 1, "libc.so.6!printf": 1, "printf": 1}),
    ]
)
def test_locations(case: Case, entry: list[str]) -> None:
    case.check(entry)


@pytest.mark.parametrize("flags", ["", "-fno-pie -no-pie"], ids=["pie", "fixed"])
def test_address(flags: str, entry: list[str]) -> None:
    shop = SHOP.built_with(flags)
    address = f"{shop.address('fill_order'):#x}"
    result = Case("", shop, {f"*{address} {{ sum order->id }}": {(): 5050}}).check(entry)
    [site] = result.probe()["sites"]
    assert (site["function"], site["address"], site["method"]) == (
        "fill_order",
        address,
        "trap" if entry else "jump",
    )


def test_module_by_path_and_address_in_a_library() -> None:
    address = f"liborders!*{ORDERS.address('fill_order'):#x}"
    Case("", LINKED, each_hit_100_times(f"{ORDERS.path}!fill_order", address)).check()


def test_offset_in_decimal_and_hexadecimal(entry: list[str]) -> None:
    ways_in = program("patching/ways_in.S", "call_each.c", flags="-rdynamic")
    Case("", ways_in, each_hit_100_times("six_bytes+2", "six_bytes+0x5"), ["six_bytes"]).check(entry)
    assert trace("six_bytes+1", [ways_in, "six_bytes"], entry).refusal()
    assert trace("six_bytes+6", [ways_in, "six_bytes"], entry).refusal()


def test_module_name_ends_at_a_dot_or_dash() -> None:
    result = trace_unharmed("liborder!fill_order { count }", [LINKED])
    assert (result.count(), result.probe()["sites"]) == (0, [])


def test_file_is_a_tail_of_whole_names() -> None:
    assert trace(FILLED[1:], [SHOP]).refusal()


def test_name_that_several_libraries_have() -> None:
    plugins = [
        library("symbols/plugin.c", flags=f"-DADDED={number}", name=f"lib{number}.so") for number in (1, 2)
    ]
    # The linker drops a library that nothing refers to, unless it is told before it sees it.
    paths = " ".join(str(plugin.path) for plugin in plugins)
    result = trace_unharmed(
        "plugin_work { count }", [LOADER.built_with(f"-Wl,--no-as-needed {paths}"), *plugins]
    )
    assert (result.count(), len(result.probe()["sites"])) == (20, 2)


def test_wildcard_whose_variable_is_at_some_sites_only() -> None:
    result = trace_unharmed("shop!*i* { collect price }", [SHOP])
    assert [price for price in result.column("price") if price is not None] == list(range(2, 102))
    assert None in result.column("price")


PROBE_FILE = """# Large orders.

fill_order if order->quantity > 990 {   # a comment after code
    collect order->id,
            price;
    count
}
main
  fill_order:return if $retval == 20
fill_* if order->symbol != "# }" { sum price }"""


@pytest.mark.parametrize(
    "content",
    [
        PROBE_FILE,
        PROBE_FILE.replace("\n", "\r\n") + "\r\n",
        "\ufeff" + PROBE_FILE,
        PROBE_FILE.replace("  ", "\t"),
    ],
    ids=["plain", "crlf", "bom", "tabs"],
)
def test_probe_file(content: str, tmp_path: Path) -> None:
    file = tmp_path / "my probes.weft"
    file.write_bytes(content.encode())
    result = trace_unharmed("libc!printf { count }", [SHOP], ["-f", file])
    assert result.values("fill_order") == [{"order->id": 100, "price": 101}]
    assert (result.count("fill_order"), result.count("libc!printf")) == (1, 1)
    assert (result.column("argc", "main"), len(result.events("fill_order:return"))) == ([1], 1)
    assert result.rows("fill_*") == {(): 5150}

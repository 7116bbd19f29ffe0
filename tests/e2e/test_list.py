"""`weft list`, against nm, readelf and the source text."""

import json
import re
import shutil
from pathlib import Path
from typing import Any

import pytest
from harness import PROGRAMS, program, run, start_target, weft

SHOP = program("listed.c")


def listed(*arguments: Any) -> list[dict[str, Any]]:
    ended = weft("list", "--json", *arguments)
    assert (ended.status, ended.stderr) == (0, "")
    return [json.loads(line) for line in ended.stdout.splitlines()]


def variables(site: dict[str, Any]) -> dict[str, tuple[str, bool]]:
    return {variable["name"]: (variable["type"], variable["available"]) for variable in site["variables"]}


def line_number(marker: str) -> int:
    return int(SHOP.line(marker).split(":")[1])


def test_functions_have_the_addresses_and_sizes_of_nm() -> None:
    functions = {line["name"]: line for line in listed(SHOP) if line["type"] == "function"}
    sized = re.findall(r"(\w+) (\w+) [Tt] (\w+)$", run(["nm", "-S", SHOP]).stdout, re.MULTILINE)
    assert len(sized) >= 3
    for address, size, name in sized:
        assert (int(functions[name]["address"], 16), functions[name]["size"]) == (int(address, 16), int(size, 16))
    assert functions["price"]["file"] == str(PROGRAMS / "listed.c")
    assert functions["price"]["line"] == line_number("price")
    assert (functions["taxed"]["address"], functions["taxed"]["inlined"]) == (None, 2)


def test_wildcards() -> None:
    found = [(line["type"], line["name"]) for line in listed(SHOP, "pri*")]
    assert found == [("function", "price"), ("usdt", "priced")]
    [probe] = listed(SHOP, "usdt:shop:*")
    assert int(probe["address"], 16) == int(re.findall(r"Location: (\w+)", run(["readelf", "-n", SHOP]).stdout)[0], 16)


def test_lines_of_a_file_are_readelfs() -> None:
    table = run(["readelf", "-W", "--debug-dump=decodedline", SHOP]).stdout
    statements = {int(number) for number in re.findall(r"^listed\.c +(\d+) .* x$", table, re.MULTILINE)}
    assert [line["line"] for line in listed(SHOP, "programs/listed.c")] == sorted(statements)


def test_variables_of_a_line() -> None:
    [site] = listed(SHOP, SHOP.line("net"))
    assert site["function"] == "price"
    assert variables(site) == {
        "order": ("const struct order *", True),
        "discount": ("double", True),
        "net": ("long", False),
        "gross": ("long", False),
    }
    assert variables(listed(SHOP, SHOP.line("gross"))[0])["net"] == ("long", True)


def test_each_kind_of_location() -> None:
    entry = SHOP.address("price")
    for location in ["price", "listed!price", "price+0", f"*{entry:#x}"]:
        assert [(site["kind"], int(site["address"], 16)) for site in listed(SHOP, location)] == [("entry", entry)]
    assert [site["kind"] for site in listed(SHOP, "taxed")] == ["inlined", "inlined"]
    assert variables(listed(SHOP, "price:return")[0])["$retval"] == ("long", True)
    assert variables(listed(SHOP, "usdt:shop:priced")[0])["$arg1"] == ("int", True)


def test_without_debug_information_the_arguments_are_registers() -> None:
    assert list(variables(listed(SHOP.built_with("-g0"), "price")[0])) == [f"$arg{index}" for index in range(6)]


def test_running_process() -> None:
    target = start_target([SHOP])
    assert [site["module"] for site in listed("-p", target.pid, "price")] == ["listed"]
    assert {site["module"] for site in listed("-p", target.pid, "libc!puts")} == {"libc.so.6"}
    assert target.finish().status == 0


def test_text_is_aligned_and_escaped(tmp_path: Path) -> None:
    copy = shutil.copy(SHOP, tmp_path / "red \x1b[31m")
    title, heading, *rows = weft("list", copy).stdout.split("\n\n")[0].splitlines()
    assert "\x1b" not in title and title.endswith(f"{len(rows)} functions")
    assert {row[heading.index("FUNCTION") :].split()[0] for row in rows} >= {"main", "price", "taxed"}


@pytest.mark.parametrize(
    ("flags", "pattern", "name", "words"),
    [
        ("", "prise", "list.no_match", "Did you mean price?"),
        ("", "lister.c", "probe.no_such_file", "Did you mean listed.c?"),
        ("", "listed.c:1", "probe.no_code_at_line", "nearest lines with code"),
        ("", "*0x8", "probe.address_not_in_code", "objdump"),
        ("", "libm!price", "list.no_such_module", "listed"),
        ("-g0", "listed.c:20", "probe.no_debug_information", "$arg0"),
        ("-s", "", "list.no_symbols", "*ADDRESS"),
    ],
)
def test_refusals(flags: str, pattern: str, name: str, words: str) -> None:
    # A USDT site would be something to list even in a stripped program.
    ended = weft("list", "--json", SHOP.built_with(f"{flags} -DWITHOUT_USDT"), *pattern.split())
    error = json.loads(ended.stderr)
    assert (ended.status, ended.stdout, error["name"]) == (125, "", name)
    assert words in error["message"]

"""What probes can do with the objects of the C++ and Rust libraries, also with those that are broken."""

import json
import re
from collections import Counter
from pathlib import Path

import pytest
from harness import PROGRAMS, Program, Recording, need, program, run, trace, trace_unharmed, weft

SHOP = program("containers/shop.cpp", flags="-std=c++20")
LIBRARIES = {"libstdc++": SHOP, "libc++": SHOP.built_with("-stdlib=libc++", "clang++")}
each_library = pytest.mark.parametrize("shop", LIBRARIES.values(), ids=LIBRARIES)
TEA, RYE = {"kind": 97, "qty": 2, "name": "tea"}, {"kind": 98, "qty": 5, "name": "rye"}


def answers(place: str, expressions, target: Program = SHOP) -> dict[str, list]:
    """Each expression's values, with the reason in place of a missing one."""
    result = trace_unharmed([f"{place} {{ collect {expression} }}" for expression in expressions], [target])
    found = {expression: [] for expression in expressions}
    for event in result.events():
        for expression, value in event["values"].items():
            found[expression].append(f"<{event['missing'][expression]}>" if "missing" in event else value)
    return found


SAME_IN_EACH_TURN = {
    "cart.lines[1].qty": 5,
    "cart.lines.front().name": "tea",
    "cart.lines[1..2]": [RYE],
    "cart.lines[1..3]": "<out of range>",
    "cart.lines[-1]": "<out of range>",
    "len(cart.lines) + cart.lines.empty()": 2,
    'cart.prices["rye"]': 4,
    'cart.prices["a name of more than sixteen bytes"]': 5,
    'cart.prices["ry"]': "<no such key>",
    "cart.prices[cart.wanted]": 4,
    "cart.prices.at(cart.lines[0].name)": 3,
    'cart.shelves["top"].back()': 8,
    'cart.shelves["low"].back()': "<out of range>",
    "cart.best->qty": 5,
    "*cart.shared": TEA,
    "cart.shared.get() == cart.watched": 1,
    "cart.expired": "0x0",
    "cart.best->name.size()": 3,
    "cart.town": "Bergen",
    'cart.town == "Bergen" && cart.town != "Berg"': 1,
    "cart.town[1..3]": "er",
    "cart.town[6]": "<out of range>",
}
BY_TURN = {
    "cart.lines[turn].name": ["tea", "rye", "<out of range>"],
    "cart.gift": [None, TEA, TEA],
    "cart.gift.has_value()": [False, True, True],
    "cart.gift->qty": ["<not held>", 2, 2],
    "cart.code": [0, "ten", "ten"],
    "cart.code.index()": [0, 1, 1],
    "cart.code.1": ["<not held>", "ten", "ten"],
    "cart.wait": [0, 250_000_000, 500_000_000],
    "cart.wait.count()": [0, 250, 500],
    "cart.wait > 300ms": [0, 0, 1],
    "cart.visits + cart.visits.load()": [0, 2, 4],
}


@each_library
def test_expressions(shop: Program) -> None:
    expected = {expression: [value] * 3 for expression, value in SAME_IN_EACH_TURN.items()} | BY_TURN
    assert answers("pay", expected, shop) == expected


def test_the_librarys_own_members_are_still_there() -> None:
    expected = {"cart.lines._M_impl._M_start[1].qty": [5] * 3, "cart.visits._M_i": [0, 1, 2], "cart.shared._M_ptr->qty": [2] * 3}
    assert answers("pay", expected) == expected


def test_text_and_a_file(tmp_path: Path) -> None:
    probe = "pay if turn == 1 { collect cart.prices, cart.gift, cart.wait, cart }"
    assert weft("trace", "-o", tmp_path / "t", "-e", probe, "--", SHOP).status == 0
    text = weft("report", tmp_path / "t").stdout
    assert '["rye"] = 4, ["tea"] = 3}, cart.gift = {kind = 97 \'a\', qty = 2, name = "tea"}, cart.wait = 250ms' in text
    assert 'code = "ten", wait = 250ms, visits = 1, town = "Bergen", wanted = "rye", note = "paid"}' in text


@each_library
def test_conditions_and_keys(shop: Program) -> None:
    probes = ['pay if cart.prices["tea"] == 3 && cart.gift.has_value() { count by cart.lines }', "shop::pay { count by cart.gift, cart.code }"]
    tables = [line["rows"] for line in trace_unharmed(probes, [shop]).of_type("aggregate")]
    assert [[(row["key"], row["value"]) for row in rows] for rows in tables] == [[([[TEA, RYE]], 2)], [([TEA, "ten"], 2), ([None, 0], 1)]]


@each_library
def test_a_cut_container_shows_its_size(shop: Program) -> None:
    result = trace_unharmed(["look { collect stock }", "walk { collect folder }"], [shop])
    [event] = result.events("look")
    stock = event["values"]["stock"]
    assert stock["numbers"] == list(range(200)) and stock["queue"] == list(range(len(stock["queue"])))
    assert (event["truncated"], event["sizes"]) == (["stock"], {f"stock.{name}": 20000 for name in stock}) and len(stock) == 5
    assert result.events("walk")[0]["sizes"] == {"folder.inside[0].inside[0].inside[0].inside": 1}
    assert "198, 199, ... 20000 in all}" in weft("trace", "-e", "look { collect stock.backlog }", "--", shop).stdout


@each_library
def test_look_ups_in_large_containers(shop: Program) -> None:
    expected = {"stock.names[19999]": ["19999"], "stock.counts[12345]": [12345], "stock.counts[20000]": ["<no such key>"]}
    expected |= {"stock.backlog[19998]": [19998], "stock.queue[16000]": [16000], "stock.queue[19000]": ["<gave up>"], "stock.queue.back()": [19999]}
    assert answers("look", expected, shop) == expected


def test_a_broken_container_is_whole_cut_or_missing() -> None:
    parts = ["stock.queue", "stock.names", "stock.counts", "stock.numbers", "stock.backlog", "stock.names[4]", "stock.counts[9]"]
    found = answers("broken", parts)
    assert len({len(values) for values in found.values()}) == 1 and len(found["stock.queue"]) > 200
    reasons = Counter(value for values in found.values() for value in values if isinstance(value, str))
    assert reasons["<inconsistent>"] and reasons["<gave up>"] and reasons["<unreadable>"]
    # A size of 0 is believed.
    assert all(value in ([0, 1, 2, 3, 4], []) for value in found["stock.queue"] if isinstance(value, list))


def test_a_container_that_another_thread_rewrites(tmp_path: Path) -> None:
    probes = ["look { collect stock }", "shop::look { count by stock.names[3], stock.counts[2], stock.queue[1], stock.backlog.back() }"]
    flags = [word for probe in probes for word in ("-e", probe)]
    ended = weft("trace", "-o", tmp_path / "t", "--on-full", "wait", *flags, "--", SHOP, "race", 1_000_000)
    assert (ended.status, ended.stdout) == (0, "sound\n"), ended.stderr
    assert "look: 1000000 events, 0 lost" in ended.stderr and "1000000 hits aggregated" in ended.stderr


def test_what_a_container_held_at_the_entry_is_not_guessed() -> None:
    expected = {"numbers@entry": ["<unsupported>"], "numbers.size()@entry": [1], "(&numbers)@entry->size()": [101]}
    assert answers("grow:return", expected) == expected


@each_library
def test_dynamic_types(shop: Program) -> None:
    result = trace_unharmed(["draw { count by typeof(*shape) }", 'shop::draw if typeof(*shape) == "shop::Square" { count }'], [shop])
    assert (result.rows("draw"), result.count("shop::draw")) == ({"shop::Square": 2, "shop::Polygon<5>": 1}, 2)


def test_bytes_slices_and_addresses() -> None:
    expected = {"bytes(packet, 4)": "ca00fe01", "packet[1..3]": [0, 254], "lines[1..2]": [{"kind": 98, "qty": 2, "name": "y"}]}
    expected |= {"hex(packet[0])": "0xca", "ip(near)": "10.0.0.1", "ip(far)": "::1", "str(text, 3000)": "x" * 3000, "str(text, 9999)": "x" * 4000}
    assert answers("shop::send", expected) == {expression: [value] for expression, value in expected.items()}


@pytest.mark.parametrize(
    ("expression", "name"),
    [
        ("cart.lines.clear()", "probe.call"),
        ("cart.lines.index()", "probe.no_such_method"),
        ("cart.prices[1]", "probe.bad_lookup"),
        ('cart.lines["a"]', "probe.bad_operands"),
        ("cart.gift is Some", "probe.no_such_variant"),
        ("ip(cart)", "probe.bad_ip_address"),
    ],
)
def test_refusals(expression: str, name: str) -> None:
    assert trace(f"pay {{ collect {expression} }}", [SHOP]).refusal()["name"] == name


def test_functions_as_cxxfilt_prints_them() -> None:
    symbols = re.sub(r" \[clone .*", "", run([need("nm"), "--demangle", SHOP]).stdout)
    names = set(re.findall(r" [TWt] (.*shop::(?:price|twice<|Till::total).*)", symbols))
    result = trace([f"{name} {{ count }}" for name in names], [SHOP])
    assert len(names) == 7 and {name: result.count(name) for name in names} == {name: 2 if "double" in name else 1 for name in names}
    assert trace("shop::Till::total() const:return { collect $retval }", [SHOP]).column("$retval") == [1]


def test_long_template_arguments_are_folded_in_text() -> None:
    arguments = ["--only", "shop::twice", "--", SHOP]
    assert max(len(line["name"]) for line in Recording([], arguments, subcommand="calls").finish().of_type("function")) > 200
    text = weft("calls", *arguments).stdout
    assert "shop::twice<std::map<...> >" in text and max(map(len, text.splitlines())) <= 110


@pytest.fixture(scope="module", params=[(compiler, level) for compiler in ("/usr/bin/rustc", "rustc") for level in (0, 2)], ids=str)
def rust(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Path:
    compiler, level = request.param
    built = tmp_path_factory.mktemp("rust") / "calls"
    assert run([need(compiler), "-g", "--edition=2021", f"-Copt-level={level}", PROGRAMS / "containers/calls.rs", "-o", built]).status == 0
    return built


def test_rust_expressions(rust: Path) -> None:
    expected = {"request.name": ["user1", "user2"], 'request.name == "user2"': [0, 1], "request.command is Ping": [True, False]}
    expected |= {"request.command.Set.value": ["<not held>", 9], "request.command.key.len()": ["<not held>", 1], "request.pair.1": [-2, -2]}
    expected |= {"request.colour is Colour::Green": [False, True], "*request.shared": [77, 77], "request.counted.b": [5, 5]}
    expected |= {"request.ages[9998]": [4999] * 2, "request.ages[131 * 2]": [131] * 2, "request.ages[7]": ["<no such key>"] * 2}
    assert answers("calls::handle", expected, rust) == expected


def test_rust_results_are_right_or_missing(rust: Path) -> None:
    sure = {"parse": [{"Ok": 7}, {"Err": "bad"}], "numbers": [[1], [2, 2]]}
    others = {"find": [{"Some": 11}, "None"], "small": [{"Some": 1}, "None"], "pair": [[101, False], [102, True]], "floats": [[1.5, 1], [2.5, 2]]}
    others |= {"three": [{"a": 1, "b": 2, "c": 3}, {"a": 2, "b": 3, "c": 4}], "mixed": [{"a": 1, "b": 1.5}, {"a": 2, "b": 2.5}]}
    others |= {"wide": [{"Some": 1 << 100}, "None"], "half": [[51, 61], [52, 62]]}
    result = trace_unharmed([f"calls::{name}:return {{ collect $retval }}" for name in sure | others] + ["calls::take"], [rust])
    for name, values in (sure | others).items():
        assert result.column("$retval", f"calls::{name}:return") in ([values] if name in sure else [values, [None, None]]), name
    for turn, seen in enumerate(result.values("calls::take"), 1):
        given = {"slice": [turn, 5], "text": str(turn), "maybe": {"Some": turn}, "last": turn + 8}
        assert all(value in (None, given[name]) for name, value in seen.items()), seen


def test_golds_values_are_those_of_gdbs_printers(tmp_path: Path) -> None:
    gold = need("ld.gold")
    if not Path("/usr/share/doc/binutils-x86-64-linux-gnu-dbg").exists():
        pytest.skip("the debug package of binutils is not installed")
    assert run([need("gcc"), "-D_GNU_SOURCE", "-fPIC", "-c", PROGRAMS / "stripped.c", "-o", tmp_path / "a.o"]).status == 0
    options = "-shared a.o -o a.so -L/a -L/b/c -u one -u two --wrap=w --section-start=.x=0x1000 --section-start=.y=0x9000 --exclude-libs=l.a,m.a"
    command = [gold, *options.split(), "--unresolved-symbols=ignore-all", "-Bsymbolic"]
    expressions = [f"options.{name}" for name in ("library_path_.value", "undefined_.value", "wrap_.value", "section_starts_", "excluded_libs_")]
    script = ["-x", PROGRAMS / "containers/as_json.gdb", "-ex", "break gold::queue_initial_tasks", "-ex", "run", "-ex", f"python show(*{expressions})"]
    said = run([need("gdb"), "-nx", "-batch", *script, "--args", *command], cwd=tmp_path)
    theirs = json.loads(said.stdout.partition("\nvalues ")[2] or pytest.fail(said.stderr))
    result = trace([f"gold::queue_initial_tasks {{ collect {expression} }}" for expression in expressions], command, cwd=tmp_path)
    assert {name: value for values in result.values() for name, value in values.items()} == theirs and all(theirs.values())

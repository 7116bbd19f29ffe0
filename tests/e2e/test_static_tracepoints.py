"""<weft/trace.h>: what compilers and linkers make of it, and what weft and other tools read."""

import json
import re
from collections import Counter
from pathlib import Path

import pytest
from harness import (
    PROGRAMS,
    ROOT,
    Process,
    Program,
    Trace,
    attach,
    library,
    need,
    program,
    run,
    tallies,
    trace_unharmed,
    wait_until,
    weft,
)

STRICT = f"-I{ROOT / 'include'} -Wextra -Wpedantic -Wshadow -Wconversion -Wundef"
SITES = program("flight/tracepoints.c", flags=STRICT)
COPIES = program("flight/templates.cpp", "flight/templates_other.cpp", flags=STRICT)
COMPILERS = [
    ("gcc", "-std=c99"),
    ("clang", "-std=c99"),
    ("g++", "-std=c++11"),
    ("clang++", "-std=c++20 -Wno-deprecated"),
]
SHOP = {"bare", "numbers", "others", "odd", "counted", "plain", "sale", "widths", "kinds"}
WAREHOUSE = {"visit", "visit__end", "level", "level__end", "between"}
ALL = {f"shop:{name}" for name in SHOP} | {f"warehouse:{name}" for name in WAREHOUSE}

each_compiler = pytest.mark.parametrize("compiler, standard", COMPILERS, ids=[name for name, _ in COMPILERS])


def built(compiler: str, standard: str, flags: str = "") -> Program:
    # Only clang minds the `char *` that is printed with %p.
    leniency = "-Wno-format-pedantic" if "clang" in compiler else ""
    return SITES.built_with(f"{standard} {leniency} {flags}", compiler)


def notes(binary: Program) -> set[str]:
    listing = run([need("readelf"), "-n", binary]).stdout
    return {f"{provider}:{name}" for provider, name in re.findall(r"Provider: (\w+)\s+Name: (\w+)", listing)}


def by_name(result: Trace, key: str) -> dict[str, object]:
    return {event["name"]: event[key] for event in result.events() if key in event}


@each_compiler
def test_readelf_and_gdb_list_the_sites(compiler: str, standard: str) -> None:
    binary = built(compiler, standard)
    assert notes(binary) == ALL
    script = [
        "info probes",
        "break -probe-stap shop:numbers",
        "run",
        "print $_probe_arg0",
        "print $_probe_arg5",
    ]
    shown = run(
        [need("gdb"), "-nx", "-batch", *(word for line in script for word in ("-ex", line)), binary]
    ).stdout
    listed = re.findall(r"^stap +(shop|warehouse) +(\w+) +0x\w+ +0x\w+", shown, re.MULTILINE)
    assert {f"{provider}:{name}" for provider, name in listed} == ALL
    assert "$1 = -9\n$2 = 4000000000\n" in shown


@each_compiler
@pytest.mark.parametrize("flags", ["-O0", "-g0 -s"])
def test_values_messages_and_spans(compiler: str, standard: str, flags: str) -> None:
    result = trace_unharmed(["usdt:shop:*", "usdt:warehouse:*"], [built(compiler, standard, flags)])
    assert result.methods() == {"jump"}
    values = by_name(result, "values")
    assert values["shop:bare"] == {}
    assert values["shop:numbers"] == {
        "minus": -9,
        "large": 2**64 - 1,
        "tiny": -3,
        "tenth": 0.1,
        "-2.5": -2.5,
        "4000000000U": 4_000_000_000,
    }
    assert values["shop:others"] == {
        "order->symbol": "ACME",
        "(const void*)0x1234": "0x1234",
        "letter": ord("x"),
        "yes": True,
        "kBlue": 7,
        "order->small": 5,
    }
    odd = result.events()[3]["values"]
    assert odd.pop("order").startswith("0x")
    assert odd == {"add(minus, 1)": -8, '"a, (b"': "a, (b", "nothing": None, "minus": -9, "$arg4": -9}
    assert by_name(result, "message") == {
        "shop:plain": '100% {plain} "text"\n',
        "shop:sale": "order 77 of ACME: %8.3f, %x" % (1.5, 1 << 40),
        "shop:widths": "[-42  ] [   7] [AC] 0x10",
        "shop:kinds": "200 y 010 +1.23e+04 00042 0.5",
    }
    for event in result.events():
        if event["name"] in ("shop:bare", "shop:sale", "warehouse:level"):
            assert f"{Path(event['file']).name}:{event['line']}" == SITES.line(event["name"].split(":")[1])

    spans = result.events("usdt:warehouse:*")
    assert [(event["name"][10:], event.get("span"), event.get("depth", 0)) for event in spans] == [
        ("visit", "begin", 0),
        ("level", "begin", 1),
        ("between", None, 2),
        ("level", "begin", 2),
        ("between", None, 3),
        ("level", "begin", 3),
        ("level", "end", 3),
        ("level", "end", 2),
        ("level", "end", 1),
        ("visit", "end", 0),
    ]
    for begin, end in [(0, 9), (1, 8), (3, 7), (5, 6)]:
        assert spans[end]["duration_ns"] == spans[end]["time_ns"] - spans[begin]["time_ns"]


def test_values_are_evaluated_only_while_their_site_is_on() -> None:
    assert "tally evaluations 0" in run([SITES]).stderr
    assert tallies(trace_unharmed("usdt:shop:bare", [SITES])) == {"evaluations": 0}
    assert tallies(trace_unharmed("usdt:shop:counted", [SITES])) == {"evaluations": 1}


def test_probes_use_the_names_of_values_without_debug_information() -> None:
    probes = [
        "usdt:warehouse:level if depth == 2",
        "usdt:warehouse:lev?l { sum depth }",
        "usdt:warehouse:level__end { collect $arg0 }",
    ]
    result = trace_unharmed(probes, [SITES.built_with("-g0 -s")])
    assert [(event["span"], event["values"]) for event in result.events("usdt:warehouse:level")] == [
        ("begin", {"depth": 2}),
        ("end", {}),
    ]
    assert result.rows("usdt:warehouse:lev?l") == {(): 1 + 2 + 3}
    assert result.column("$arg0", "usdt:warehouse:level__end") == [3, 2, 1]


def test_mask_switches_a_category_of_a_running_program() -> None:
    service = Process([program("flight/request_service.c", flags=STRICT)])
    wait_until(lambda: service.status_field("Name") == "request_service", "it runs")
    recording = attach("handle { count }", service)
    assert weft("ctl", service.pid, "mask", "quota").status == 0
    wait_until(lambda: '"span":"end"' in recording.results.read_text(), "a span has ended")
    assert {event["name"] for event in recording.detach().events()} == {"quota:refill", "quota:granted"}


def test_text_and_its_report(tmp_path: Path) -> None:
    probes = ["-e", "usdt:shop:sale", "-e", "usdt:warehouse:*"]
    assert weft("trace", *probes, "-o", tmp_path / "a.weft", "--", SITES).status == 0
    lines = [line[25:] for line in weft("report", tmp_path / "a.weft").stdout.splitlines()[1:]]
    assert re.fullmatch(
        rf"shop:sale +order 77 of ACME:    1.500, 10000000000  \({SITES.line('sale')}\)", lines[0]
    )
    assert re.match(r"  warehouse:level \{ +depth = 1", lines[2])
    assert re.fullmatch(r"  \} warehouse:level +[\d.]+[nuµm]?s", lines[-2])


def test_hostile_format_stays_text(tmp_path: Path) -> None:
    original = b"[%-5d] [%*d] [%.*s] %p"
    hostile = b"%n%s\x1b%9$d%9999999d%".ljust(len(original), b"!")
    forged = tmp_path / "forged"
    forged.write_bytes(SITES.path.read_bytes().replace(original, hostile))
    forged.chmod(0o755)
    (message,) = by_name(trace_unharmed("usdt:shop:widths", [forged]), "message").values()
    assert message == "<wrong type>\x1b<no value>" + "7".rjust(512) + "%!!!"
    assert "\x1b" not in weft("trace", "-e", "usdt:shop:widths", "--", forged).stdout


@each_compiler
@pytest.mark.parametrize("optimisation", ["-O0", "-O2"])
def test_category_that_is_compiled_out_leaves_no_bytes(
    tmp_path: Path, compiler: str, standard: str, optimisation: str
) -> None:
    def compiled(source: str, mask: int) -> bytes:
        (tmp_path / "a.c").write_text(source)
        flags = [*standard.split(), optimisation, f"-I{ROOT / 'include'}", f"-DWEFT_TRACE_MASK={mask}"]
        assert run([need(compiler), *flags, "-c", "a.c"], cwd=tmp_path).status == 0
        return (tmp_path / "a.o").read_bytes()

    source = (PROGRAMS / "flight/tracepoints.c").read_text()
    without_warehouse = re.sub(r"WEFT_\w+\(warehouse.*;", "", source)
    assert compiled(source, 1) == compiled(without_warehouse, 0xFFFF)
    assert re.search(b"warehouse|shop|weft|stapsdt", compiled(source, 0)) is None


@pytest.mark.parametrize(
    "compiler, flags",
    [
        ("g++", "-O0"),
        ("g++", "-flto -fno-pie -no-pie"),
        ("g++", "-ffunction-sections -fdata-sections -Wl,--gc-sections"),
        ("g++", "-ffunction-sections -fdata-sections -Wl,--gc-sections -fuse-ld=mold"),
        ("clang++", "-ffunction-sections -fdata-sections -Wl,--gc-sections -fuse-ld=lld"),
        ("clang++", "-flto"),
    ],
)
def test_inline_functions_templates_and_exceptions(compiler: str, flags: str) -> None:
    check_copies(COPIES.built_with(flags, compiler))


def test_shared_library() -> None:
    shared = library("flight/templates_other.cpp", flags=STRICT)
    check_copies(program("flight/templates.cpp", flags=STRICT, links=(shared,)))


def check_copies(binary: Program) -> None:
    result = trace_unharmed("usdt:book:*", [binary])
    assert result.methods() == {"jump"}
    seen = Counter(
        (event["name"], event.get("span"), json.dumps(event["values"])) for event in result.events()
    )
    expected = [("book:twice", None, {"value": value}) for value in (4, 0.25, 3)]
    for number in (1, 2, 3):
        expected += [
            ("book:place", "begin", {"id": number, "Side::sell": 200}),
            ("book:named", None, {"long_name(id).c_str()": "n" * 40 + str(number)}),
            ("book:place", "end", {}),
        ]
    assert seen == Counter((name, span, json.dumps(values)) for name, span, values in expected)

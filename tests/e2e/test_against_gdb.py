"""GDB is the reference for values and for hit counts."""

import json
import math
import os
import random
import re
import struct
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest
from harness import PROGRAMS, Program, need, program, run, trace, trace_unharmed, weft

SEED = 20260101
PYTHON = "/usr/bin/python3.11"
ALGORITHMS = program("against_gdb/algorithms.c")


def gdb(commands: list[str], command: list[Any], **options: Any) -> str:
    # Debian's helper scripts would only take time.
    settings = ["-iex", "set auto-load off", "-iex", "set debuginfod enabled off"]
    steps = [word for step in commands for word in ("-ex", step)]
    ended = run([need("gdb"), "-nx", "-batch", *settings, *steps, "--args", *command], **options)
    assert ended.status == 0, ended.stderr
    return ended.stdout


@dataclass(frozen=True)
class LineProbe:
    location: str
    condition: str
    formats: dict[str, str]  # printf's, for each expression

    def for_weft(self) -> str:
        return f"{self.location} if {self.condition} {{ collect {', '.join(self.formats)} }}"

    def for_gdb(self) -> list[str]:
        pattern = "|".join(["hit", self.location, *self.formats.values()])
        values = ", ".join(self.formats)
        return [f'dprintf {self.location},"{pattern}\\n", {values}', f"condition $bpnum {self.condition}"]


# Lines without code in a `.cold` part: GDB moves a breakpoint from there to the start of the function.
PYTHON_PROBES = [
    LineProbe("listobject.c:70", "newsize > 16", {"newsize": "%ld"}),
    LineProbe(
        "listobject.c:2282",
        "self->ob_base.ob_size >= 3",
        {
            "self->ob_base.ob_base.ob_type->tp_name": "%s",
            "self->allocated": "%ld",
            "self->ob_item[0]->ob_type->tp_name": "%s",
            "reverse": "%d",
        },
    ),
    LineProbe(
        "listobject.c:299",
        "v->ob_type == &PyLong_Type && ((PyLongObject*)v)->ob_digit[0] % 2 == 1",
        {"((PyLongObject*)v)->ob_digit[0]": "%u", "self->ob_base.ob_size": "%ld", "v->ob_type->tp_basicsize": "%ld"},
    ),
]

PYTHON_SCRIPT = """
for size in range(3, 60, 7):
    words = []
    for number in range(size):
        words.append(str(number * 37 % 11) if size % 2 else number / 3)
    words.sort(reverse=size % 3 == 0)
    words.insert(1, size)
print(len(words))
"""


def test_python_lines_give_the_values_of_dprintf() -> None:
    need("python3.11-dbg")
    command = [PYTHON, "-S", "-s", "-c", PYTHON_SCRIPT]
    environment = {"PYTHONHASHSEED": "0", "PATH": os.environ["PATH"]}
    printed = gdb([*(step for probe in PYTHON_PROBES for step in probe.for_gdb()), "run"], command, env=environment)
    rows = [line.split("|")[1:] for line in printed.splitlines() if line.startswith("hit|")]
    traced = trace_unharmed([probe.for_weft() for probe in PYTHON_PROBES], command, env=environment)
    counts = Counter(row[0] for row in rows)
    print(f"hits: {dict(counts)}")
    assert all(counts[probe.location] >= 4 for probe in PYTHON_PROBES)
    assert [[event["probe"], *map(str, event["values"].values())] for event in traced.events()] == rows


SQL = """
create table stock(name text primary key, amount);
with recursive n(i) as (select 1 union all select i + 1 from n where i < 20)
  insert into stock select 'item' || i, i * i % 17 from n;
select amount, count(*), max(name) from stock group by amount order by 2 desc, 1;
"""


def function_starts(binary: str) -> list[int]:
    frames = run(["readelf", "-wN", "--debug-dump=frames", binary]).stdout
    return sorted(int(start, 16) for start in re.findall(r"FDE cie=\w+ pc=(\w+)\.\.", frames))


def test_stripped_sqlite_has_the_hit_counts_of_gdb() -> None:
    command = [need("sqlite3"), "-init", "/dev/null", ":memory:", SQL]
    library = re.findall(r"(/\S+libsqlite3\S+)", run(["ldd", command[0]]).stdout)[0]
    exported = re.findall(r" T (sqlite3\w+)", run(["nm", "-D", library]).stdout)
    chance = random.Random(SEED)
    names = sorted({"sqlite3_step", "sqlite3_column_text", "sqlite3_prepare_v2", *chance.sample(exported, 120)})
    # Its first entries are the PLT and the entry point, where GDB already stands.
    entry = int(re.findall(r"Entry point address: +(\w+)", run(["readelf", "-h", command[0]]).stdout)[0], 16)
    starts = [start for start in function_starts(command[0]) if start > entry]
    places = {f"libsqlite3!{name}": f"*{name}" for name in names}
    places |= {f"*{start:#x}": f"*$base+{start}" for start in starts}

    base = "int(open(f'/proc/{gdb.selected_inferior().pid}/maps').read().split('-')[0], 16)"
    steps = ["starti", f"python gdb.set_convenience_variable('base', {base})", f"tbreak *$base+{entry}", "continue"]
    steps += [step for place in places.values() for step in (f"break {place}", "ignore $bpnum 1000000")]
    steps += ["continue", "python print('counts', [point.hit_count for point in gdb.breakpoints()])"]
    counts = json.loads(re.findall(r"counts (\[.*\])", gdb(steps, command))[0])
    expected = dict(zip(places, counts, strict=True))

    traced = trace_unharmed([f"{location} {{ count }}" for location in places], command)
    reached = Counter("library" if "!" in place else "program" for place, count in expected.items() if count > 0)
    print(f"{len(places)} functions, {sum(counts)} hits, functions reached: {dict(reached)}")
    assert reached["program"] >= 5 and reached["library"] >= 10
    assert {location: traced.count(location) for location in places} == expected


def functions_by_line(source: Path) -> dict[str, str]:
    functions = {}
    current = None
    for number, text in enumerate(source.read_text().splitlines(), 1):
        if header := re.fullmatch(r"\w.* \*?(\w+)\(.*\) \{", text):
            current = header[1]
        if current and text != "}":
            functions[f"{source.name}:{number}"] = current
        else:
            current = None
    return functions


def is_known(value: Any) -> bool:
    return any(map(is_known, value.values())) if isinstance(value, dict) else value is not None


def as_float32(number: float) -> float:
    return float(struct.unpack("f", struct.pack("f", number))[0]) if abs(number) < 1e38 else number


def compare(expected: Any, got: Any) -> str:
    """`expected` is GDB's."""
    if not is_known(expected):
        return "only weft has it" if is_known(got) else "neither has it"
    if not is_known(got):
        return "only GDB has it"
    if isinstance(expected, dict):
        outcomes = {compare(part, got[name]) for name, part in expected.items()}
        return next(outcome for outcome in ("different", "only GDB has it", "same") if outcome in outcomes)
    if isinstance(expected, float):
        same = expected in (float(got), as_float32(float(got))) or (math.isnan(expected) and math.isnan(float(got)))
    elif isinstance(expected, str) and expected.startswith("0x"):
        same = int(expected, 16) % 4096 == int(got, 16) % 4096
    else:
        same = expected == got or expected == str(got)
    return "same" if same else "different"


def lines_that_share_an_address(built: Program) -> set[str]:
    """Those whose statement another follows at once. There GDB has the later one's values, and is no reference."""
    table = run(["readelf", "-W", "--debug-dump=decodedline", built]).stdout
    rows = re.findall(r"^(\S+) +(\d+) +(0x\w+) +\d* +x$", table, re.M)
    return {f"{file}:{line}" for (file, line, address), after in zip(rows, rows[1:]) if after[2] == address}


def outcomes_in(built: Program, folder: Path) -> dict[tuple[str, str], str]:
    """For each line that runs and each variable there, the outcome at the first hit; any hit may differ."""
    functions = functions_by_line(PROGRAMS / built.sources[0])
    request = json.dumps({"functions": functions, "output": str(folder / "hits.json")})
    gdb([f"source {PROGRAMS / 'against_gdb/record_values.py'}"], [built], env=os.environ | {"REQUEST": request})
    hits = json.loads((folder / "hits.json").read_text())
    traced = trace([f"{location} {{ collect $args, $locals }}" for location in hits], [built])
    assert traced.status == 0, traced.stderr
    # Weft counts the head of a loop or a function as that starts, and GDB may also break inside it.
    source = (PROGRAMS / built.sources[0]).read_text().splitlines()
    heads = {it for it in hits if re.match(r"\s*(for|while) |\w", source[int(it.rpartition(":")[2]) - 1])}
    hits = {it: seen for it, seen in hits.items() if it not in heads or len(traced.events(it)) == len(seen)}
    assert {location: len(traced.events(location)) for location in hits} == {
        location: len(seen) for location, seen in hits.items()
    }
    outcomes: dict[tuple[str, str], str] = {}
    shared = lines_that_share_an_address(built)
    for location, seen in hits.items():
        for expected, got in zip(seen, traced.values(location)):
            for name, value in expected.items():
                outcome = compare(value, got.get(name))
                if location in shared and outcome in ("different", "only GDB has it"):
                    outcome = "GDB is at a later line"
                if outcome == "different":
                    print(f"{built.compiler} {location} {name}: GDB {value}, weft {got[name]}")
                if outcome == "different" or (location, name) not in outcomes:
                    outcomes[location, name] = outcome
    return outcomes


def reason_for_absence(built: Program, location: str, name: str) -> str:
    sites = map(json.loads, weft("list", "--json", built, location).stdout.splitlines())
    statuses = {variable["status"] for site in sites for variable in site["variables"] if variable["name"] == name}
    return ", ".join(sorted(statuses - {"available"}))


def test_random_variables_of_optimised_code(tmp_path: Path) -> None:
    builds = [ALGORITHMS, ALGORITHMS.built_with(compiler="clang")]
    outcomes = {
        (built, *pair): outcome for built in builds for pair, outcome in outcomes_in(built, tmp_path).items()
    }
    sample = random.Random(SEED).sample(list(outcomes), 300)
    counts = Counter(outcomes[pair] for pair in sample)
    print(f"of 300 pairs: {dict(counts)}\nof all {len(outcomes)}: {dict(Counter(outcomes.values()))}")
    assert "different" not in outcomes.values()
    known_to_gdb = counts["same"] + counts["only GDB has it"]
    assert known_to_gdb >= 200
    assert counts["same"] >= 0.95 * known_to_gdb
    for built, location, name in (pair for pair in sample if outcomes[pair] == "only GDB has it"):
        reason = reason_for_absence(built, location, name)
        print(f"{built.compiler} {location} {name}: {reason}")
        assert reason


@pytest.mark.parametrize("flags", ["-O3 -flto", "-Os -gdwarf-4"])
def test_no_value_differs_with_other_options(flags: str, tmp_path: Path) -> None:
    counts = Counter(outcomes_in(ALGORITHMS.built_with(flags), tmp_path).values())
    print(dict(counts))
    assert counts["different"] == 0 and counts["same"] > 200

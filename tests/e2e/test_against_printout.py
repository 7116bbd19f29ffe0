"""The program is the reference for values: it prints them on the very line that is probed."""

import re
import struct
import subprocess
from collections import Counter
from pathlib import Path
from typing import Any

import pytest
from harness import PROGRAMS, Trace, csmith, need, run, trace
from harness.printouts import SHOW, Place, add_printouts, printouts_in

STB_IMAGE_WRITE = Path("/usr/include/stb/stb_image_write.h")
BUILDS = [(compiler, level) for compiler in ("gcc", "clang-16") for level in ("-O2", "-O3")]
FLAGS = ["-w", f"-I{csmith.INCLUDE}"]

SAME = "same"
DIFFERENT = "different"
MISDESCRIBED = "misdescribed by clang"
NO_EVENT = "no event"

# As GDB's `info scope` prints it.
CONSTANT_IN_RANGE = (
    r"(?:Range (\w+)-(\w+): )?a complex DWARF expression:"
    r"\s+0: DW_OP_(?:lit|const. )(-?\d+)\s+\d+: DW_OP_stack_value"
)


def is_same(printed: float, collected: Any) -> bool:
    if isinstance(printed, int):
        return bool(printed == collected)
    # A float is given in the fewest digits that tell it from other floats.
    return printed in (float(collected), *struct.unpack("f", struct.pack("f", float(collected))))


def probe_for(source: Path, index: int, place: Place) -> str:
    # A local that is named, and is optimised out at every site, would have the probe refused.
    collected = ", ".join(["$locals", "$args", *place.globals])
    return f"{source.name}:{place.line} if !weft_is_done[{index}] {{ collect {collected} }}"


def is_misdescribed(built: Path, result: Trace, location: str, name: str, collected: Any) -> bool:
    """Whether the debug information itself gives the wrong number as a constant there, which no reader can tell.

    Clang 16 does so when it drops an assignment's description, and leaves the previous one standing.
    """
    for site in result.probe(location)["sites"]:
        scope = run([need("gdb"), "-nx", "-batch", "-ex", f"info scope *{site['address']}", built]).stdout
        symbol = re.search(rf"^Symbol {name} is.*?length", scope, re.M | re.S)
        for begin, end, constant in re.findall(CONSTANT_IN_RANGE, symbol[0] if symbol else ""):
            is_here = not begin or int(begin, 16) <= int(site["address"], 16) < int(end, 16)
            if is_here and collected in (int(constant), int(constant) - (1 << 64)):
                return True
    return False


def compare(source: Path, places: list[Place], compiler: str, level: str) -> Counter[str]:
    """Counts the printed values by what weft made of them: SAME, DIFFERENT, or the reason why it has none."""
    built = source.with_suffix("")
    show = PROGRAMS / "values/show.c"
    subprocess.run([need(compiler), level, "-g", *FLAGS, "-o", built, source, show, "-lm"], check=True)
    untraced = run([built])
    printouts = printouts_in(untraced.stdout, places)
    probes = [probe_for(source, index, places[index]) for index in sorted({index for index, _ in printouts})]
    result = trace([*probes, f"{SHOW} if !weft_is_done[place] {{ collect place }}"], [built])
    assert (result.status, result.stdout) == (0, untraced.stdout), result.stderr
    assert [values["place"] for values in result.values(SHOW)] == [index for index, _ in printouts]

    outcomes: Counter[str] = Counter()
    pending: dict[str, list[dict[str, Any]]] = {}
    remaining = iter(printouts)
    for event in result.events():
        if event["probe"] != SHOW:
            pending.setdefault(event["probe"], []).append(event)
            continue
        index, printed = next(remaining)
        location = f"{source.name}:{places[index].line}"
        # Whether a line has as many events as it should is the business of test_against_gcov.py.
        events = pending.pop(location, [])
        outcomes[NO_EVENT] += 0 if events else len(printed)
        for seen in events:
            for name, value in printed.items():
                reason = seen.get("missing", {}).get(name) if name in seen["values"] else "not in scope"
                outcome = reason or (SAME if is_same(value, seen["values"][name]) else DIFFERENT)
                if outcome == DIFFERENT:
                    collected = seen["values"][name]
                    if compiler != "gcc" and is_misdescribed(built, result, location, name, collected):
                        outcome = MISDESCRIBED
                    print(f"{compiler} {level} {location}: {name} is {value}, weft has {collected} ({outcome})")
                outcomes[outcome] += 1
    return +outcomes


def check(originals: list[tuple[Path, int]], share: float) -> None:
    """Each original comes with the seed that chooses its places."""
    outcomes: dict[tuple[str, str], Counter[str]] = {build: Counter() for build in BUILDS}
    for original, seed in originals:
        source = original.with_name(f"{original.stem}_{seed}.c")
        places = add_printouts(original, source, FLAGS, seed, share)
        for build in BUILDS:
            outcomes[build] += compare(source, places, *build)
    total: Counter[str] = sum(outcomes.values(), Counter())
    for name, counts in [*((" ".join(build), counts) for build, counts in outcomes.items()), ("all", total)]:
        shares = ", ".join(f"{count} ({count / counts.total():.1%}) {kind}" for kind, count in counts.most_common())
        print(f"{name}: of {counts.total()} values, {shares}")
    assert total[DIFFERENT] == 0
    assert total[SAME] >= 2000
    assert total[MISDESCRIBED] < 0.001 * total.total()
    assert all(counts[SAME] >= 0.5 * counts.total() for counts in outcomes.values())


def generated(seeds: range, folder: Path) -> list[tuple[Path, int]]:
    sources = [(csmith.generate(seed, folder, "--max-funcs", "4"), seed) for seed in seeds]
    for source, _ in sources:
        # A probe that names a static variable which the compiler has dropped is refused.
        source.write_text(re.sub(r"^static (?=[^(\n]* g_\d+ = )", "", source.read_text(), flags=re.M))
    return sources


def image_writer(seeds: range, folder: Path) -> list[tuple[Path, int]]:
    if not STB_IMAGE_WRITE.exists():
        pytest.skip("libstb-dev is not installed")
    source = folder / "images.c"
    parts = [STB_IMAGE_WRITE.read_text(), (PROGRAMS / "values/write_images.inc").read_text()]
    source.write_text("\n".join(["#define STB_IMAGE_WRITE_IMPLEMENTATION", *parts]))
    return [(source, seed) for seed in seeds]


def test_generated_programs(tmp_path: Path) -> None:
    check(generated(range(1, 4), tmp_path), share=0.6)


def test_a_real_program(tmp_path: Path) -> None:
    check(image_writer(range(1), tmp_path), share=0.3)


@pytest.mark.long
def test_many_generated_programs(tmp_path: Path) -> None:
    check(generated(range(4, 104), tmp_path), share=0.4)


@pytest.mark.long
def test_a_real_program_at_many_places(tmp_path: Path) -> None:
    check(image_writer(range(1, 21), tmp_path), share=0.2)

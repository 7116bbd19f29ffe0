"""The program is the reference for values: it prints them on the very line that is probed."""

import re
import struct
import subprocess
from collections import Counter
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any

import pytest
from harness import PROGRAMS, Trace, csmith, need, run, trace
from harness.printouts import SHOW, Place, add_printouts, printouts_in

STB_IMAGE_WRITE = Path("/usr/include/stb/stb_image_write.h")
BUILDS = [(compiler, level) for compiler in ("gcc", "clang") for level in ("-O2", "-O3")]
FLAGS = ["-w", f"-I{csmith.INCLUDE}"]

SAME = "same"
DIFFERENT = "different"
MISDESCRIBED = "misdescribed by clang"  # its debug information gives a wrong number, which no reader can tell
NO_EVENT = "no event"


def is_same(printed: float, collected: Any) -> bool:
    if isinstance(printed, int):
        return bool(printed == collected)
    # A float is given in the fewest digits that tell it from other floats.
    return printed in (float(collected), *struct.unpack("f", struct.pack("f", float(collected))))


def probe_for(source: Path, index: int, place: Place) -> str:
    # A local that is named, and is optimised out at every site, would have the probe refused.
    collected = ", ".join(["$locals", "$args", *place.globals])
    return f"{source.name}:{place.line} if !weft_is_done[{index}] {{ collect {collected} }}"


def values_of_gdb(built: Path, result: Trace, location: str, name: str) -> list[float]:
    """What another reader makes of the same debug information at the same addresses."""
    values = []
    for site in result.probe(location)["sites"]:
        show = f'dprintf *{site["address"]},"\\nread %.17g\\n", (double){name}'
        output = run([need("gdb"), "-nx", "-batch", "-ex", show, "-ex", "run > /dev/null", built]).stdout
        values += map(float, re.findall(r"^read (\S+)$", output, re.M))
    return values


def events_by_printout(result: Trace, location: str, index: int) -> list[list[dict[str, Any]]]:
    """The line's events that belong to each of its calls of SHOW.

    Whether each has exactly one is the business of test_against_gcov.py.
    """
    groups: list[list[dict[str, Any]]] = [[]]
    for event in result.events():
        if event["probe"] == location:
            groups[-1].append(event)
        elif event["probe"] == SHOW and event["values"]["place"] == index:
            groups.append([])
    # GCC may put a line's mark after the line's own call.
    is_late = not groups[0] and all(groups[1:-1])
    return groups[1:] if is_late else groups[:-1]


def compare(source: Path, places: list[Place], compiler: str, level: str) -> Counter[str]:
    """Counts the printed values by what weft made of them: SAME, DIFFERENT, or the reason why it has none."""
    built = source.with_suffix("")
    show = PROGRAMS / "values/show.c"
    subprocess.run([need(compiler), level, "-g", "-no-pie", *FLAGS, "-o", built, source, show, "-lm"], check=True)
    reached = sorted({index for index, _ in printouts_in(run([built]).stdout, places)})
    probes = [probe_for(source, index, places[index]) for index in reached]
    result = trace([*probes, f"{SHOW} if !weft_is_done[place] {{ collect place }}"], [built])
    assert result.status == 0, result.stderr
    printouts = printouts_in(result.stdout, places)
    read_by_gdb = cache(partial(values_of_gdb, built, result))

    outcomes: Counter[str] = Counter()
    for index in reached:
        location = f"{source.name}:{places[index].line}"
        own = [printed for place, printed in printouts if place == index]
        for printed, events in zip(own, events_by_printout(result, location, index), strict=True):
            outcomes[NO_EVENT] += 0 if events else len(printed)
            for seen, (name, value) in product(events, printed.items()):
                collected = seen["values"].get(name)
                reason = seen.get("missing", {}).get(name) if name in seen["values"] else "not in scope"
                outcome = reason or (SAME if is_same(value, collected) else DIFFERENT)
                if outcome == DIFFERENT:
                    # Clang has no location views, so there GDB reads all that the file says.
                    if compiler != "gcc" and any(is_same(it, collected) for it in read_by_gdb(location, name)):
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
    assert total[MISDESCRIBED] < 0.02 * total.total()
    assert all(counts[SAME] >= 0.5 * counts.total() for counts in outcomes.values())


def generated(seeds: range, folder: Path) -> list[tuple[Path, int]]:
    sources = [(csmith.generate(seed, folder, "--max-funcs", "4"), seed) for seed in seeds]
    for source, _ in sources:
        # A probe that names a static variable which the compiler has dropped is refused.
        source.write_text(re.sub(r"^static (?=[^(\n]* g_\d+ = )", "", source.read_text(), flags=re.M))
    return sources


def ends_soon(source: Path) -> bool:
    """Some generated programs run for ever."""
    built = source.with_suffix("")
    subprocess.run([need("gcc"), *FLAGS, "-o", built, source], check=True)
    return run(["timeout", "1", built]).status == 0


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
    check([each for each in generated(range(4, 104), tmp_path) if ends_soon(each[0])], share=0.4)


@pytest.mark.long
def test_a_real_program_at_many_places(tmp_path: Path) -> None:
    check(image_writer(range(1, 21), tmp_path), share=0.2)

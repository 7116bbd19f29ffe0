"""How often each line and each function of a C program runs, by gcov and an unoptimised build."""

import json
import re
import subprocess
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from .programs import need

Line = tuple[str, int]  # with the file's name

LOOP = re.compile(r"\b(for|while)\b(?! *\(0\))|^do\s*\{?$")
HEAD_OF_LOOP = re.compile(r"\s*(for|while)\b(?!.*\b(for|while)\b).*[^;\s]\s*")
HEADS = "heads-of-"


@dataclass(frozen=True)
class Coverage:
    output: str
    lines: dict[Line, int]  # those that ran
    functions: dict[str, int]  # likewise


def numbered(preprocessed: str) -> Iterator[tuple[Line, str]]:
    name, number = "", 0
    for text in preprocessed.splitlines():
        if marker := re.match(r'# (\d+) "(.*)"', text):
            number, name = int(marker[1]), Path(marker[2]).name
        else:
            yield (name, number), text
            number += 1


def coverage_of(source: Path, flags: Sequence[str], folder: Path, timeout: float) -> Coverage | None:
    """Nothing if the program does not end in time.

    gcov counts a line each time that the control flow comes back to it, and weft each time that it starts. So a loop's
    head is counted by a call that is put before it, and other lines that the flow comes back to are left out: those
    with a loop inside them, and statements that go on over several lines.
    """
    pieces = list(numbered(subprocess.check_output(["gcc", "-E", *flags, source], text=True, errors="replace")))
    texts: dict[Line, str] = defaultdict(str)
    for line, text in pieces:
        texts[line] += text
    heads = {line for line, text in texts.items() if HEAD_OF_LOOP.fullmatch(text) and text.count("(") == text.count(")")}

    covered, uncounted = ["static int head(void) { return 0; }"], set(heads)
    for (name, number), text in pieces:
        if (name, number) in uncounted:
            uncounted.remove((name, number))
            covered += [f'# {number} "{HEADS}{name}"', "if (head()) {} else"]
        covered += [f'# {number} "{name}"', text]
    (folder / "covered.i").write_text("\n".join(covered))
    subprocess.run(["gcc", "-O0", "-w", "--coverage", "covered.i", "-o", "covered", "-lm"], cwd=folder, check=True)
    (folder / "covered.gcda").unlink(missing_ok=True)
    try:
        output = subprocess.check_output(["./covered"], cwd=folder, timeout=timeout, text=True)
    except subprocess.TimeoutExpired:
        return None
    report = subprocess.check_output([need("gcov"), "-j", "-t", "covered.gcda"], cwd=folder, stderr=subprocess.DEVNULL)

    def is_comparable(name: str, number: int) -> bool:
        text, before = texts[name, number].strip(), texts[name, number - 1].strip()
        goes_on = ("&&", "||", ",", "?", "(", "=", "+", "|")
        return not (LOOP.search(text) or text.endswith(goes_on) or before.endswith(goes_on))

    lines: Counter[Line] = Counter()
    functions: Counter[str] = Counter()
    for file in json.loads(report)["files"]:
        name = Path(file["file"]).name
        for line in file["lines"]:
            if name.startswith(HEADS) or is_comparable(name, line["line_number"]):
                lines[name.removeprefix(HEADS), line["line_number"]] += line["count"]
        for function in file["functions"]:
            if function["name"] != "head":
                functions[function["name"]] += function["execution_count"]
    return Coverage(output, dict(+lines), dict(+functions))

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
# What may come before such a keyword on its line.
BEFORE_HEAD = re.compile(r"\s*(\}?\s*else\s|\}|(case\b[^:?]*|default\s*):)?\s*(?=(if|switch|return|break)\b)")
STATEMENT = re.compile(r"\s*(?!(else|case|default)\b|\w+\s*:)[\w*(]")
GOES_ON = ("&&", "||", ",", "?", "(", "=", "+", "|")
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

    gcov counts a line each time that the control flow comes back to it, and weft each time that it starts. The flow comes
    back to a loop's head at each turn, to an `if` or a `return` for the clean-up of a block, and to a function's first line
    at a `goto` to its start. So those statements are counted by a call that is put before them, and that line by the
    function's calls. Other such lines are left out: those with a loop inside them, and statements of several lines.
    """
    pieces = list(numbered(subprocess.check_output(["gcc", "-E", *flags, source], text=True, errors="replace")))
    texts: dict[Line, str] = defaultdict(str)
    for line, text in pieces:
        texts[line] += text

    def is_comparable(name: str, number: int) -> bool:
        before, text = (texts.get((name, number + step), "").strip() for step in (-1, 0))
        return not (LOOP.search(text) or text.endswith(GOES_ON) or before.endswith(GOES_ON))

    # Blank lines apart.
    written = [line for line, text in texts.items() if text.strip()]
    neighbours = {line: (texts[before].strip(), texts[after].strip()) for before, line, after in zip(written, written[1:], written[2:])}

    def counter_for(line: Line, text: str) -> tuple[int, str] | None:
        """Where to put a call that counts the line's starts, and how."""
        whole = texts[line]
        if HEAD_OF_LOOP.fullmatch(whole) and whole.count("(") == whole.count(")"):
            return 0, "if (gcov_head()) {} else"
        if not is_comparable(*line) or not whole.startswith(text):
            return None
        if lead := BEFORE_HEAD.match(text):
            return lead.end(), "if (gcov_head()) {} else"
        before, after = neighbours.get(line, ("", ""))
        is_come_back_to = re.search(r";.*\breturn\b", whole) or after.startswith(("?", ":"))
        is_statement = before.endswith((";", "{", "}")) and not before.endswith("= {") and STATEMENT.match(whole)
        return (0, "gcov_head();") if is_come_back_to and is_statement else None

    covered = ["static int gcov_head(void) { return 0; }"]
    heads: set[Line] = set()
    for line, text in pieces:
        name, number = line
        start = 0
        if line not in heads and (counter := counter_for(line, text)):
            heads.add(line)
            start, call = counter
            covered += [f'# {number} "{name}"', text[:start], f'# {number} "{HEADS}{name}"', call]
        covered += [f'# {number} "{name}"', text[start:]]
    (folder / "covered.i").write_text("\n".join(covered))
    subprocess.run(["gcc", "-O0", "-w", "--coverage", "covered.i", "-o", "covered", "-lm"], cwd=folder, check=True)
    (folder / "covered.gcda").unlink(missing_ok=True)
    try:
        output = subprocess.check_output(["./covered"], cwd=folder, timeout=timeout, text=True)
    except subprocess.TimeoutExpired:
        return None
    report = subprocess.check_output([need("gcov"), "-j", "-t", "covered.gcda"], cwd=folder, stderr=subprocess.DEVNULL)

    lines: Counter[Line] = Counter()
    functions: Counter[str] = Counter()
    for file in json.loads(report)["files"]:
        name = Path(file["file"]).name
        for line in file["lines"]:
            number = line["line_number"]
            if name.startswith(HEADS) or ((name, number) not in heads and is_comparable(name, number)):
                lines[name.removeprefix(HEADS), number] += line["count"]
        for function in file["functions"]:
            if function["name"] != "gcov_head":
                functions[function["name"]] += function["execution_count"]
                if is_comparable(name, function["start_line"]):
                    lines[name, function["start_line"]] = function["execution_count"]
    return Coverage(output, dict(+lines), dict(+functions))

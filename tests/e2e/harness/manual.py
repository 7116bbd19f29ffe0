"""Reads the pages of the manual: their example commands, links and anchors."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from .programs import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

RECORDING_COMMANDS = ("trace", "syscalls", "why", "profile", "stat", "calls", "locks")
OTHER_COMMANDS = ("list", "stacks", "diff", "report", "export", "ctl", "explain", "doctor")


@dataclass
class Example:
    command: str  # as typed, without a prompt or `sudo`
    needs_root: bool
    shown: list[str] = field(default_factory=list)  # the output under a command that has a prompt

    @property
    def words(self) -> list[str]:
        return shlex.split(self.command, comments=True)

    def option(self, name: str) -> str | None:
        """The value of one of weft's own options."""
        own = self.words[: self.words.index("--")] if "--" in self.words else self.words
        return own[own.index(name) + 1] if name in own else None


def lines_of(page: Path) -> Iterator[tuple[bool, str]]:
    """Each line, and whether it is in a block of code."""
    fenced = False
    for line in page.read_text().splitlines():
        if line.lstrip().startswith("```"):
            fenced = not fenced
            yield False, ""
        else:
            yield fenced or line.startswith("    "), line


def is_whole(command: str) -> bool:
    try:
        shlex.split(command, comments=True)
    except ValueError:  # an open quote, or a backslash at the end
        return False
    return True


def examples_of(page: Path) -> list[Example]:
    """Every command in a block of code that starts with weft, or that runs it in some other way."""
    runs_weft = rf"^weft |^[^#]*\bweft ({'|'.join([*RECORDING_COMMANDS, *OTHER_COMMANDS, 'gdbserver'])})\b"
    examples: list[Example] = []
    shown: list[str] | None = None
    lines = lines_of(page)
    for is_code, line in lines:
        text = line.strip()
        command = text.removeprefix("$ ").removeprefix("sudo ")
        if not is_code:
            shown = shown if not text else None
        elif re.search(runs_weft, command):
            while not is_whole(command):
                command = f"{command}\n{next(lines)[1]}".replace("\\\n", " ")
            examples.append(Example(command, text.removeprefix("$ ").startswith("sudo ")))
            shown = examples[-1].shown if text.startswith("$ ") else None
        elif shown is not None and text != "...":
            shown.append(text)
    return examples


def links_of(page: Path) -> list[str]:
    """The relative ones."""
    prose = "\n".join(line for is_code, line in lines_of(page) if not is_code)
    links = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose))
    return [link for link in links if not re.match(r"[a-z]+:", link)]


def anchors_of(page: Path) -> set[str]:
    """As GitHub makes them from the headings."""
    headings = (line.lstrip("#").strip() for is_code, line in lines_of(page) if not is_code and line.startswith("#"))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

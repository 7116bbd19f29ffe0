"""Finds the project's files, and what they include."""

import functools
import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FOLDERS = ("src", "include", "tests", "bench", "examples", "tools", ".ci")
SOURCE_SUFFIXES = (".c", ".cpp")

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([^">]+)[">]', re.MULTILINE)


def files(*suffixes: str, under: tuple[str, ...] = FOLDERS) -> list[Path]:
    found = (path for folder in under for path in (ROOT / folder).rglob("*"))
    return sorted(path for path in found if path.suffix in suffixes and path.is_file())


def c_and_cpp_files(under: tuple[str, ...] = FOLDERS) -> list[Path]:
    return files(*SOURCE_SUFFIXES, ".h", under=under)


def relative(path: Path) -> str:
    return str(path.relative_to(ROOT))


@functools.cache
def includes(path: Path) -> list[Path]:
    """The project's files that `path` includes itself, whatever conditions surround them."""
    tests = (ROOT / "tests" / name for name in ("unit", "programs", "fuzz"))
    folders = (path.parent, ROOT / "src", ROOT / "include", *tests)
    names = _INCLUDE.findall(path.read_text(errors="replace"))
    candidates = ((folder / name).resolve() for name in names for folder in folders)
    return [found for found in candidates if found.is_relative_to(ROOT) and found.is_file()]


def with_includes(path: Path) -> set[Path]:
    """`path`, and all of the project's files that it includes, directly or not."""
    reached = {path}
    waiting = [path]
    while waiting:
        new = set(includes(waiting.pop())) - reached
        reached |= new
        waiting += new
    return reached

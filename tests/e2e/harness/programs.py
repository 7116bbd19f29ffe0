"""Builds the programs of tests/programs on first use, and keeps them between runs."""

import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
PROGRAMS = ROOT / "tests" / "programs"
CACHE = ROOT / "build" / "test-programs"

COMPILERS = {".c": "gcc", ".S": "gcc", ".cpp": "g++", ".rs": "rustc", ".go": "go"}
COMPILERS |= {".f90": "gfortran", ".adb": "gnatmake", ".pas": "fpc"}


def need(tool: str) -> str:
    """The path of a tool. Without it, the test is skipped."""
    # Debian 12's clang without a number is an older one.
    numbered = shutil.which(f"{tool}-16") if tool.startswith(("clang", "llvm")) else None
    return numbered or shutil.which(tool) or pytest.skip(f"{tool} is not installed")


@dataclass(frozen=True)
class Program:
    """Usable wherever a path is."""

    sources: tuple[str, ...]
    name: str
    compiler: str
    flags: str
    links: tuple["Program", ...]

    def __fspath__(self) -> str:
        return str(self.path)

    def built_with(self, flags: str = "", compiler: str = "") -> "Program":
        """The same sources with further flags, or another compiler."""
        return replace(self, flags=f"{self.flags} {flags}", compiler=compiler or self.compiler)

    def line(self, marker: str) -> str:
        """FILE:LINE of the line that has the comment `// line: MARKER`."""
        for source in self.sources:
            for number, text in enumerate((PROGRAMS / source).read_text().splitlines(), 1):
                if re.search(rf"(//|!|--) +line: {re.escape(marker)}$", text):
                    return f"{Path(source).name}:{number}"
        raise LookupError(f"no line of {self.sources} is marked {marker}")

    def symbols(self) -> dict[str, int]:
        """Link-time addresses, as nm gives them."""
        listing = subprocess.check_output(["nm", "--defined-only", self.path], text=True)
        return {name: int(address, 16) for address, _, name in map(str.split, listing.splitlines())}

    def address(self, symbol: str) -> int:
        return self.symbols()[symbol]

    @cached_property
    def path(self) -> Path:
        built = CACHE / self._fingerprint() / self.name
        if not built.exists():
            self._build(built)
        return built

    def _fingerprint(self) -> str:
        digest = hashlib.sha256(repr(self._command(Path(self.name))).encode())
        digest.update(str(os.stat(need(self.compiler)).st_mtime_ns).encode())
        included = sorted(file for file in PROGRAMS.rglob("*") if file.suffix in (".h", ".inc", ".map"))
        for file in [
            *(PROGRAMS / source for source in self.sources),
            *included,
            *sorted(ROOT.glob("include/weft/*")),
        ]:
            digest.update(file.read_bytes())
        return digest.hexdigest()[:16]

    def _command(self, output: Path) -> list[str]:
        sources = [str(PROGRAMS / source) for source in self.sources]
        if self.compiler == "go":
            return ["go", "build", "-o", str(output), *sources]
        if self.compiler == "rustc":
            return ["rustc", "-g", "-O", *self.flags.split(), "-o", str(output), *sources]
        if self.compiler == "gnatmake":
            return ["gnatmake", "-q", "-f", "-g", *self.flags.split(), "-o", str(output), *sources]
        if self.compiler == "fpc":
            return ["fpc", "-g", *self.flags.split(), f"-FU{output.parent}", f"-o{output}", *sources]
        links = [str(linked.path) for linked in self.links]
        common = ["-O2", "-g", "-Wall", "-Werror", "-pthread", "-D_GNU_SOURCE", f"-I{PROGRAMS}"]
        return [need(self.compiler), *common, "-o", str(output), *sources, *links, *self.flags.split()]

    def _build(self, built: Path) -> None:
        built.parent.mkdir(parents=True, exist_ok=True)
        # Another run may be building the same program, so it gets its name only once it is whole.
        handle, unfinished = tempfile.mkstemp(dir=built.parent)
        os.close(handle)
        os.unlink(unfinished)
        # Clang leaves split debug information in the folder that it runs in.
        command = self._command(Path(unfinished))
        result = subprocess.run(command, capture_output=True, text=True, cwd=built.parent)
        assert result.returncode == 0, result.stderr
        os.replace(unfinished, built)


def program(
    *sources: str, flags: str = "", compiler: str = "", name: str = "", links: tuple[Program, ...] = ()
) -> Program:
    """Sources are relative to tests/programs. `flags` come after `-O2 -g`, so they can override those."""
    first = Path(sources[0])
    return Program(sources, name or first.stem, compiler or COMPILERS[first.suffix], flags, links)


def library(*sources: str, flags: str = "", name: str = "") -> Program:
    return program(*sources, flags=f"-shared -fPIC {flags}", name=name or f"lib{Path(sources[0]).stem}.so")

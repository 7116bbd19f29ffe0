"""Runs clang-tidy on all cores, and remembers what has passed."""

import hashlib
import json
import os
import re
import subprocess
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from sources import ROOT, SOURCE_SUFFIXES, c_and_cpp_files, relative, with_includes

CLANG_TIDY = "clang-tidy-16"
# As in cmake/Bpf.cmake.
BPF_FLAGS = ["--target=bpf", "-ffreestanding", "-D__TARGET_ARCH_x86", "-idirafter/usr/include/x86_64-linux-gnu"]
BUILD = ROOT / "build-lint"
STAMPS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "weft" / "tidy"


@dataclass(frozen=True)
class Unit:
    path: Path
    compile_command: str  # empty for what CMake does not build

    def command(self) -> list[str]:
        tidy = [CLANG_TIDY, "--quiet", "--extra-arg=-Wno-unknown-warning-option", str(self.path)]
        if self.compile_command:
            return [*tidy, "-p", str(BUILD)]
        language = ["-std=gnu17"] if self.path.suffix == ".c" else ["-xc++", "-std=gnu++20"]
        if self.path.parent.name == "bpf":
            language = ["-xc", *BPF_FLAGS]
            # A tracepoint's arguments come by position, so a program must name those before the ones that it uses.
            tidy.append("--checks=-misc-unused-parameters")
        folders = (self.path.parent, ROOT / "src", ROOT / "include", ROOT / "tests" / "programs")
        defines = ["-U_GNU_SOURCE", "-D_GNU_SOURCE="]  # as the tests build their programs
        return [*tidy, "--", *language, *defines, *(f"-I{folder}" for folder in folders)]

    def flags(self) -> str:
        """The same for the files of one CMake target."""
        return f"{self.path.parent} {self.compile_command.partition(' -o ')[0]}" if self.compile_command else ""

    def stamp(self, version: str) -> Path:
        """Named after all that the verdict depends on, and not after where the checkout is."""
        configs = [folder / ".clang-tidy" for folder in self.path.parents if folder.is_relative_to(ROOT)]
        inputs = sorted(with_includes(self.path)) + [config for config in configs if config.exists()]
        commands = repr((version, self.command(), self.compile_command)).replace(str(ROOT), "")
        digest = hashlib.sha256(commands.encode())
        for path in inputs:
            digest.update(repr((relative(path), path.read_bytes())).encode())
        return STAMPS / digest.hexdigest()


def units() -> list[Unit]:
    """Every source file, and every header that none of them includes."""
    database = json.loads((BUILD / "compile_commands.json").read_text())
    commands = {Path(entry["file"]).resolve(): entry["command"] for entry in database}
    paths = c_and_cpp_files()
    sources = [path for path in paths if path.suffix in SOURCE_SUFFIXES]
    reached = {included for source in sources for included in with_includes(source)}
    return [Unit(path, commands.get(path, "")) for path in sources + sorted(set(paths) - reached)]


def private_names(unit: Unit) -> set[str]:
    """Roughly, what the file declares at its top level. A miss only costs time."""
    text = unit.path.read_text()
    declared = r"^(?:(?:class|struct|enum class|using) (\w+)|\w[^(=;{\n]*[ *&](\w+)(?:\(| =|\[|\{))"
    return {first or second for first, second in re.findall(declared, text, re.M)} - {"namespace"}


def batches(due: Iterable[Unit]) -> list[list[Unit]]:
    """Nearly all the time goes into library headers, so files that can be one unit are checked as one."""
    groups: list[tuple[list[Unit], set[str]]] = []
    for unit in due:
        names = private_names(unit)
        for members, taken in groups:
            if unit.flags() and unit.flags() == members[0].flags() and taken.isdisjoint(names):
                members.append(unit)
                taken |= names
                break
        else:
            groups.append(([unit], names))
    return sorted((members for members, _ in groups), key=len, reverse=True)


def findings(batch: list[Unit], stamps: dict[Unit, Path]) -> str:
    first, *others = batch
    included = [f"--extra-arg=--include={unit.path}" for unit in others]
    result = subprocess.run(first.command() + included, capture_output=True, text=True, errors="replace")
    if result.returncode == 0:
        for unit in batch:
            stamps[unit].touch()
        return ""
    if others and "[clang-diagnostic-" in result.stdout:
        # The files may only clash with each other.
        halves = batch[: len(batch) // 2], batch[len(batch) // 2 :]
        return "\n".join(filter(None, (findings(half, stamps) for half in halves)))
    for unit in batch:
        stamps[unit].unlink(missing_ok=True)
    return result.stdout.strip() or f"{relative(first.path)}: {result.stderr.strip() or 'clang-tidy died'}"


def problems(ignore_stamps: bool) -> Iterator[str]:
    banner = subprocess.run([CLANG_TIDY, "--version"], check=True, capture_output=True, text=True).stdout
    version = banner.splitlines()[0]  # later lines name the processor
    stamps = {unit: unit.stamp(version) for unit in units()}
    due = {unit: stamp for unit, stamp in stamps.items() if ignore_stamps or not stamp.exists()}
    print(f"      {len(due)} files to check, {len(stamps) - len(due)} have passed before", flush=True)
    STAMPS.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        yield from filter(None, pool.map(lambda batch: findings(batch, due), batches(due)))

"""Builds and runs the program that every tracer is measured on."""

import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
STEPS = 1000  # as in hot.c
_RESULT_FILE = "ns-per-call"
_TIMEOUT_SECONDS = 120


class Skipped(Exception):
    """This tracer cannot run here."""


class Void(Exception):
    """A run failed, lost events or counted wrongly, so its time means nothing."""


def require(condition: object, problem: str) -> None:
    if not condition:
        raise Void(problem)


def need(*tools: str) -> None:
    for tool in tools:
        if shutil.which(tool) is None:
            raise Skipped(f"{tool} is not installed")


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]


@dataclass(frozen=True)
class Load:
    calls: int  # by each thread
    work: str = "call"
    threads: int = 1

    def scaled(self, factor: float) -> "Load":
        return Load(max(round(self.calls * factor / STEPS), 1) * STEPS, self.work, self.threads)

    @property
    def hits(self) -> int:
        """Each thread calls fill_order once more after its loop."""
        return self.threads * (self.calls + (self.work == "call"))

    def command(self, program: str) -> list[str]:
        return [program, self.work, str(self.calls), str(self.threads), _RESULT_FILE]


@dataclass(frozen=True)
class Workshop:
    """A scratch folder in which all commands run. Paths are relative to it, so none needs quoting."""

    folder: Path
    weft: Path

    def build(self, name: str = "hot", *flags: str, source: str = "hot.c") -> str:
        if not (self.folder / name).exists():
            command = ["gcc", "-O2", "-g", "-pthread", f"-I{HERE}", str(HERE / source), *flags, "-o", name]
            result = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
            if result.returncode != 0:
                raise Skipped(f"its target does not build: {result.stderr.strip()}")
        return f"./{name}"

    def output_of(self, command: Sequence[str]) -> str:
        try:
            result = subprocess.run(
                command,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=_TIMEOUT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise Void(f"it did not end in {_TIMEOUT_SECONDS} s") from None
        require(result.returncode == 0, f"status {result.returncode}: {last_line(result.stderr)}")
        return result.stdout

    def measure(self, command: Sequence[str]) -> tuple[float, str]:
        """Runs a command that runs the target. Gives the target's ns per call, and the command's output."""
        result = self.folder / _RESULT_FILE
        result.unlink(missing_ok=True)
        output = self.output_of(command)
        require(result.exists(), "the target did not finish")
        return float(result.read_text()), output

"""Builds and runs the program that every tracer is measured on."""

import shutil
import subprocess
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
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
        return self.threads * (self.calls + (self.work in ("call", "deep", "paced")))

    def command(self, program: str) -> list[str]:
        return [program, self.work, str(self.calls), str(self.threads), _RESULT_FILE]


class Child:
    """A command that runs beside the benchmark, and is killed at the end of its `with` or of its time."""

    def __init__(self, command: Sequence[str], folder: Path, stderr: int) -> None:
        self.started = time.monotonic()
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(command, cwd=folder, stdin=pipe, stdout=pipe, stderr=stderr, text=True)
        assert self._process.stdin and self._process.stdout
        self._input, self._output = self._process.stdin, self._process.stdout
        self.pid, self.send_signal = self._process.pid, self._process.send_signal
        self._watchdog = threading.Timer(_TIMEOUT_SECONDS, self._process.kill)
        self._watchdog.start()

    def __enter__(self) -> "Child":
        return self

    def __exit__(self, *_problem: object) -> None:
        self._watchdog.cancel()
        with self._process:
            self._process.kill()

    def read_line(self) -> str:
        line = self._output.readline()
        require(line, "it ended early")
        return line

    def ask(self) -> str:
        print(file=self._input, flush=True)
        return self.read_line()

    def skip_to(self, mark: str) -> None:
        while mark not in self.read_line():
            pass

    def discard_output_for(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while time.monotonic() < end and self._output.read(1 << 16):
            pass

    def finish(self) -> str:
        self._input.close()
        output = self._output.read()
        require(self._process.wait() == 0, f"status {self._process.returncode}: {last_line(output)}")
        return output


@dataclass(frozen=True)
class Workshop:
    """A scratch folder in which all commands run. Paths are relative to it, so none needs quoting."""

    folder: Path
    weft: Path
    # What the last run found besides its own figure, by the name of the row that shows it.
    side_figures: dict[str, float] = field(default_factory=dict)

    def build(self, name: str = "hot", *flags: str, source: str = "hot.c", compiler: str = "gcc") -> str:
        if not (self.folder / name).exists():
            command = [compiler, "-O2", "-g", "-pthread", f"-I{HERE}", str(HERE / source), *flags, "-o", name]
            result = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
            if result.returncode != 0:
                raise Skipped(f"its target does not build: {result.stderr.strip()}")
        return f"./{name}"

    def start(self, command: Sequence[str], stderr: int = subprocess.STDOUT) -> Child:
        return Child(command, self.folder, stderr)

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

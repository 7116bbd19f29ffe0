"""Starts and watches processes. Nothing here ends a process that it did not start."""

import contextlib
import os
import pwd
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, ClassVar

# Only a hang takes this long, even on a loaded machine.
TIMEOUT = float(os.environ.get("WEFT_TEST_TIMEOUT", 90))

Word = str | int | os.PathLike[str]
Command = Sequence[Word]


def words(command: Command) -> list[str]:
    return [str(word) if isinstance(word, int) else os.fspath(word) for word in command]


def wait_until(condition: Callable[[], bool], what: str) -> None:
    """For states that the kernel shows but does not announce."""
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline, f"timed out waiting until {what}"
        time.sleep(0.002)


@dataclass
class Finished:
    status: int  # as a shell gives it: 128+N for signal N
    stdout: str
    stderr: str


class Stream:
    """Drains a pipe in the background, so that its writer never blocks."""

    def __init__(self, pipe: IO[bytes] | None) -> None:
        self._data = bytearray()
        self._position = 0
        self._closed = pipe is None
        self._changed = threading.Condition()
        if pipe is not None:
            threading.Thread(target=self._drain, args=[pipe], daemon=True).start()

    def _drain(self, pipe: IO[bytes]) -> None:
        with pipe:
            while not self._closed:
                chunk = os.read(pipe.fileno(), 1 << 16)
                with self._changed:
                    self._data += chunk
                    self._closed = not chunk
                    self._changed.notify_all()

    def so_far(self) -> str:
        return self._data.decode(errors="surrogateescape")

    def read_line(self) -> str:
        with self._changed:
            self._changed.wait_for(
                lambda: self._closed or self._data.find(b"\n", self._position) >= 0, TIMEOUT
            )
            end = self._data.find(b"\n", self._position)
            assert end >= 0, f"no further line came after:\n{self.so_far()[-2000:]}"
            line, self._position = self._data[self._position : end], end + 1
        return line.decode(errors="surrogateescape")

    def skip_to(self, start: str) -> str:
        """The next line that starts so."""
        while not (line := self.read_line()).startswith(start):
            pass
        return line

    def whole(self) -> str:
        with self._changed:
            assert self._changed.wait_for(lambda: self._closed, TIMEOUT), "a process keeps the pipe open"
        return self.so_far()


class Process:
    """Leads a process group of its own, which is killed when the test ends."""

    _started: ClassVar[list["Process"]] = []

    def __init__(self, command: Command, env: dict[str, str] | None = None, **options: Any) -> None:
        pipes: dict[str, Any] = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        self.command = words(command)
        self._child = subprocess.Popen(
            self.command, env=os.environ | (env or {}), bufsize=0, process_group=0, **(pipes | options)
        )
        self.pid = self._child.pid
        self.stdout = Stream(self._child.stdout)
        self.stderr = Stream(self._child.stderr)
        Process._started.append(self)

    @classmethod
    def end_all(cls) -> None:
        while cls._started:
            cls._started.pop()._end()

    def _end(self) -> None:
        # Until the leader is reaped, no other group can get its number.
        if self._child.returncode is None:
            self.signal_group(signal.SIGKILL)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._child.wait(TIMEOUT)
        self.close_input()

    def send(self, line: str = "") -> None:
        assert self._child.stdin is not None
        self._child.stdin.write(line.encode() + b"\n")

    def ask(self, line: str = "") -> str:
        self.send(line)
        return self.stdout.read_line()

    def close_input(self) -> None:
        if self._child.stdin is not None:
            self._child.stdin.close()

    def signal(self, number: int) -> None:
        assert self._child.returncode is None
        os.kill(self.pid, number)

    def signal_group(self, number: int) -> None:
        """As a terminal sends Ctrl-C."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, number)

    def has_ended(self) -> bool:
        if self._child.returncode is not None:
            return True
        return os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None

    def finish(self, timeout: float = TIMEOUT) -> Finished:
        """Closes its input, and waits for its end."""
        self.close_input()
        deadline = time.monotonic() + timeout
        while not self.has_ended():
            assert time.monotonic() < deadline, f"{self.command} hangs:\n{self.stderr.so_far()[-2000:]}"
            time.sleep(0.002)
        stdout, stderr = self.stdout.whole(), self.stderr.whole()
        code = self._child.wait()
        return Finished(code if code >= 0 else 128 - code, stdout, stderr)

    def status_field(self, name: str) -> str:
        rows = Path(f"/proc/{self.pid}/status").read_text().splitlines()
        return next(row.split(":", 1)[1].strip() for row in rows if row.startswith(f"{name}:"))

    def state(self) -> str:
        return self.status_field("State")[0]

    def tracer(self) -> int:
        """Under weft, the keeper. 0 if there is none."""
        return int(self.status_field("TracerPid"))


def run(command: Command, stdin: str = "", timeout: float = TIMEOUT, **options: Any) -> Finished:
    process = Process(command, **options)
    if stdin:
        process.send(stdin)
    return process.finish(timeout)


def start_target(command: Command, **options: Any) -> Process:
    """Starts a program, and waits for its line `ready`."""
    target = Process(command, **options)
    target.stdout.skip_to("ready")
    return target


def changed_code(pid: int) -> list[str]:
    """Where the executable mappings of files differ from those files, as PATH+OFFSET."""
    changes = []
    compared = 0
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for row in Path(f"/proc/{pid}/maps").read_text().splitlines():
            span, permissions, offset_text, _, _, *rest = row.split(maxsplit=5)
            if "x" not in permissions or not rest or not os.path.isfile(rest[0]):
                continue
            start, end = (int(bound, 16) for bound in span.split("-"))
            offset = int(offset_text, 16)
            with open(rest[0], "rb") as file:
                stored = os.pread(file.fileno(), end - start, offset)
            loaded = os.pread(memory.fileno(), len(stored), start)
            compared += len(loaded)
            if loaded != stored:
                differing = (at for at, (left, right) in enumerate(zip(loaded, stored)) if left != right)
                changes += [f"{rest[0]}+{offset + at:#x}" for at in differing]
    assert compared > 0, f"process {pid} has no code left to compare"
    return changes


class Nobody:
    """A user without privileges, and a folder that this user can read and write."""

    def __init__(self, folder: Path) -> None:
        user = pwd.getpwnam("nobody")
        self.uid = user.pw_uid
        self.folder = folder
        self.options: dict[str, Any] = dict(user=user.pw_uid, group=user.pw_gid, extra_groups=[], cwd=folder)
        os.chown(folder, user.pw_uid, user.pw_gid)

    def copy(self, file: os.PathLike[str]) -> Path:
        copied = self.folder / Path(file).name
        if not copied.exists():
            shutil.copyfile(file, copied)
            copied.chmod(0o755)
        return copied

"""A case is a function that sets a scene and ends with a call that fails. It runs in a child of its own."""

import ctypes
import os
import resource
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

NOBODY = 65534


@dataclass
class Case:
    provoke: Callable[[], object]
    cause: str
    errno: str
    fields: dict[str, Any]


CASES: dict[str, Case] = {}
# The fields whose values the running case has worked out.
EXPECTED: dict[str, Any] = {}


def case(cause: str, errno: str, **fields: Any) -> Callable[[Callable[[], object]], None]:
    def add(provoke: Callable[[], object]) -> None:
        assert provoke.__name__ not in CASES
        CASES[provoke.__name__] = Case(provoke, cause if "." in cause else f"why.{cause}", errno, fields)

    return add


def expect(**fields: Any) -> None:
    EXPECTED.update(fields)


_libc = ctypes.CDLL(None, use_errno=True)
_libc.syscall.restype = ctypes.c_long
_NUMBERS = dict(open=2, mmap=9, munmap=11, connect=42, bind=49, ptrace=101, mlock=149, prctl=157, setrlimit=160)
_NUMBERS |= dict(capset=126, mount=165, unshare=272, perf_event_open=298, renameat2=316, bpf=321, afs_syscall=183)


def call(name: str, *arguments: Any) -> int:
    encoded = [it.encode() if isinstance(it, str) else it for it in arguments]
    words = [ctypes.c_long(it) if isinstance(it, int) else it for it in encoded]
    result: int = _libc.syscall(_NUMBERS[name], *words)
    if result == -1:
        raise OSError(ctypes.get_errno(), name)
    return result


def become_nobody(groups: tuple[int, ...] = ()) -> None:
    os.setgroups(groups)
    os.setresgid(NOBODY, NOBODY, NOBODY)
    os.setresuid(NOBODY, NOBODY, NOBODY)


def wait_for_weft() -> None:
    """For a cause that weft can only see while the process lives."""
    mark = f"/still-here/{os.getpid()}"
    os.access(mark, os.F_OK)
    while mark not in Path(os.environ["RESULTS"]).read_text():
        time.sleep(0.01)


def make(path: str, mode: int = 0o644, content: bytes = b"", owner: int = 0) -> str:
    """A file, or with a slash at its end a directory."""
    if path.endswith("/"):
        os.makedirs(path)
    else:
        Path(path).write_bytes(content)
    os.chown(path, owner, owner)
    os.chmod(path, mode)
    return path.rstrip("/")


READ_ONLY, NO_DEVICES, NO_EXEC, REMOUNT, NO_LINKS, BIND = 1, 4, 8, 32, 256, 4096


def mount(path: str, flags: int = 0, options: str = "") -> str:
    """The driver has a mount namespace of its own."""
    call("mount", "none", make(f"{path}/", 0o755), "tmpfs", flags, options)
    return os.path.abspath(path)


def remount(path: str, flags: int) -> None:
    call("mount", "none", path, "", REMOUNT | BIND | flags, "")


def limit(which: int, value: int) -> None:
    resource.setrlimit(which, (value, value))


def setting(name: str) -> int:
    return int(Path("/proc/sys", name).read_text())


def bytes_in(file: str, key: str) -> int:
    return next(int(row.split()[1]) * 1024 for row in Path(file).read_text().splitlines() if row.startswith(key))

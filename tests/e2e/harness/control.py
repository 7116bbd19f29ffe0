"""Runs `weft ctl`, and speaks its protocol for tests that need a client or a recording of their own."""

import json
import socket
import struct
from pathlib import Path
from typing import Any

from .processes import TIMEOUT, Process, Word, run
from .tracing import WEFT, Line, Trace

VERBS = ["status", "add", "remove", "mask", "pause", "resume", "reset", "snapshot", "clear"]


def with_lines(status: int, stdout: str, stderr: str) -> Trace:
    return Trace(status, stdout, stderr, [json.loads(line) for line in stdout.splitlines()])


def try_ctl(target: Process | int, *words: Word, executable: Word = WEFT, **options: Any) -> Trace:
    pid = target if isinstance(target, int) else target.pid
    ended = run([executable, "ctl", "--json", pid, *words], **options)
    return with_lines(ended.status, ended.stdout, ended.stderr)


def ctl(target: Process | int, *words: Word, **options: Any) -> Line:
    """The first line of the answer to a verb that must succeed."""
    answer = try_ctl(target, *words, **options)
    assert answer.status == 0, answer.stderr
    return answer.lines[0]


def report(file: Path) -> Trace:
    ended = run([WEFT, "report", "--json", file])
    assert ended.status == 0, ended.stderr
    return with_lines(ended.status, ended.stdout, ended.stderr)


def socket_name(weft: Process) -> str:
    """That of the recording which this process makes, without its leading zero."""
    names = [row.split()[-1] for row in Path("/proc/net/unix").read_text().splitlines()]
    return next(name[1:] for name in names if name.startswith(f"@weft-ctl-1/{weft.pid}/"))


def connect(name: str) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    connection.connect("\0" + name)
    connection.settimeout(TIMEOUT)
    return connection


def request(verb: str, argument: str = "") -> bytes:
    return bytes([VERBS.index(verb), 1]) + argument.encode()


def ask(name: str, verb: str, argument: str = "") -> Line:
    """As `ctl`, without the cost of a process."""
    with connect(name) as connection:
        connection.send(request(verb, argument))
        answer = b"".join(iter(lambda: connection.recv(1 << 16), b""))
    has_failed, size, _ = struct.unpack_from("III", answer)
    assert not has_failed, answer
    first: Line = json.loads(answer[12 : 12 + size].splitlines()[0])
    return first

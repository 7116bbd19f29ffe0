"""Drives GDB against weft's server and against gdbserver, and speaks the remote protocol without GDB."""

import os
import re
import shlex
import socket
import tempfile
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .processes import TIMEOUT, Command, Finished, Process, Word, words
from .programs import library, need, program
from .tracing import WEFT

GDB = os.environ.get("WEFT_TEST_GDB", "gdb")
GDBSERVER = os.environ.get("WEFT_TEST_GDBSERVER", "gdbserver")

MARKET = program("gdb/market.c", "gdb/crowded.S", flags="-O0", links=(library("gdb/fees.c", flags="-O0"),))

_SETTINGS = ["sysroot /", "debuginfod enabled off", "debug-file-directory /none", "breakpoint pending on"]
_OPENS_BLOCK = re.compile(r"(actions|commands|while|if)\b")


def _commands(script: str) -> list[str]:
    """GDB goes on after a command of its command line has failed, but takes a block only from a file."""
    commands: list[str] = []
    block: list[str] = []
    depth = 0
    for line in filter(None, map(str.strip, textwrap.dedent(script).splitlines())):
        depth += bool(_OPENS_BLOCK.match(line)) - (line == "end")
        block.append(line)
        if depth == 0:
            if len(block) > 1:
                with tempfile.NamedTemporaryFile("w", dir=_scripts.name, delete=False) as file:
                    file.write("\n".join(block) + "\n")
            commands.append(f"source {file.name}" if len(block) > 1 else line)
            block = []
    return commands


_scripts = tempfile.TemporaryDirectory(prefix="weft-gdb-")


def start_gdb(remote: str, script: str, file: Word | None = None, **options: Any) -> Process:
    before = [word for setting in _SETTINGS for word in ("-iex", f"set {setting}")]
    commands = [word for command in [f"target remote {remote}", *_commands(script)] for word in ("-ex", command)]
    return Process([need(GDB), "-nx", "-batch", *before, *commands, *([file] if file else [])], **options)


def _piped(server: Command) -> str:
    # The shell sets _ to the server's path, whose length would move the target's stack.
    return f"| env -u _ {shlex.join(words(server))}"


def with_weft(command: Command, script: str, options: Sequence[str] = (), **more: Any) -> Finished:
    """The target's output is in `stderr`."""
    remote = _piped([WEFT, "gdbserver", *options, "-", "--", *command])
    return start_gdb(remote, script, command[0], **more).finish()


def with_gdbserver(command: Command, script: str, **more: Any) -> Finished:
    remote = _piped([need(GDBSERVER), "--no-startup-with-shell", "-", *command])
    return start_gdb(remote, script, command[0], **more).finish()


def _comparable(output: str) -> str:
    """Without ids, which differ from run to run."""
    output = re.sub(r"\b(process|Thread) \d+(\.\d+)?", r"\1 N", output)
    return re.sub(r"(?m)^Fast t(?=racepoint \d)", "T", output)


def same_as_gdbserver(
    command: Command, script: str, options: Sequence[str] = (), gdbserver_script: str = "", **more: Any
) -> Finished:
    """Runs the script against both servers, requires the same output of GDB, and gives weft's run."""
    theirs = with_gdbserver(command, gdbserver_script or script, **more)
    ours = with_weft(command, script, options, **more)
    assert _comparable(ours.stdout) == _comparable(theirs.stdout), ours.stderr + theirs.stderr
    assert ours.status == theirs.status, ours.stderr + theirs.stderr
    return ours


class Server(Process):
    """A `weft gdbserver` that listens."""

    def __init__(self, address: Word, *target: Word, weft: Word = WEFT, **options: Any) -> None:
        super().__init__([weft, "gdbserver", address, *target], **options)
        start, _, self.address = self.stderr.skip_to("weft: tracing").partition(" target remote ")
        self.target = int(start.split()[3])

    def gdb(self, script: str, file: Word | None = None) -> Finished:
        return start_gdb(self.address, script, file).finish()


def framed(text: bytes) -> bytes:
    return b"$%s#%02x" % (text, sum(text) % 256)


class Client:
    """Sends what GDB never would."""

    def __init__(self, server: Server) -> None:
        host, _, port = server.address.partition(":")
        self.socket = socket.socket(socket.AF_INET if port else socket.AF_UNIX)
        self.socket.settimeout(TIMEOUT)
        self.socket.connect((host, int(port)) if port else host)
        self._received = b""

    def read(self, pattern: bytes) -> re.Match[bytes]:
        while not (found := re.match(pattern, self._received, re.DOTALL)):
            chunk = self.socket.recv(1 << 16)
            assert chunk, f"the server hung up after {self._received!r}"
            self._received += chunk
        self._received = self._received[found.end() :]
        return found

    def reply(self) -> str:
        found = self.read(rb"\+?(\$([^#]*)#..)")
        assert found[1] == framed(found[2])
        return found[2].decode("latin-1")

    def send(self, packet: str) -> None:
        self.socket.sendall(framed(packet.encode("latin-1")))

    def ask(self, packet: str) -> str:
        self.send(packet)
        return self.reply()


def load_address(pid: int) -> int:
    """Of a position-independent program."""
    return int(Path(f"/proc/{pid}/maps").read_text().partition("-")[0], 16)

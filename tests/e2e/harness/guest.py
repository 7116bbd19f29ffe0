"""Runs commands as root on Debian's stock kernel, in QEMU.

The tests themselves stay on the host, since Python is slow under emulation. The guest sees the host's
files read-only, except for /tmp and /run, and can write to `Guest.folder`, which is where commands start.
"""

import itertools
import json
import os
import select
import shlex
import subprocess
from pathlib import Path

import pytest

from .processes import TIMEOUT, Command, Finished, words
from .programs import ROOT, need
from .tracing import WEFT, Probes, Trace

# Put it before a command.
AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]

# The first boot also fetches and unpacks the kernel.
BOOT_TIMEOUT = 600
LIFETIME = 3600

SERVER = """echo ready
while read -r job seconds; do
  timeout -s KILL "$seconds" bash "$job.sh" </dev/null >"$job.out" 2>"$job.err"
  echo $?
done"""


def quoted(command: Command) -> str:
    """The command as a line of a script."""
    return shlex.join(words(command))


class Guest:
    def __init__(self, folder: Path, kaslr: bool = False, release: str = "") -> None:
        for tool in ("qemu-system-x86_64", "busybox", "cpio", "zstd", "apt-get"):
            need(tool)
        self.folder = folder
        self.socket = folder / "link"  # leads to the guest's /dev/link
        self._jobs = itertools.count()
        self._log = folder / "guest.log"
        folder.chmod(0o777)
        settings = {"GUEST_SHOW": f"{ROOT}\n{WEFT.parent}", "GUEST_TIMEOUT": str(LIFETIME)}
        settings |= {"GUEST_SOCKET": str(self.socket), "GUEST_KASLR": "1" if kaslr else "", "GUEST_RELEASE": release}
        with self._log.open("wb") as log:
            self._machine = subprocess.Popen(
                [str(ROOT / "tools" / "guest-run"), "bash", "-c", SERVER],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                bufsize=0,
                cwd=folder,
                env=os.environ | settings,
            )
        assert self._answer(BOOT_TIMEOUT) == "ready"

    def _answer(self, timeout: float) -> str:
        output = self._machine.stdout
        assert output is not None
        line = output.readline() if select.select([output], [], [], timeout)[0] else b""
        if not line:
            self._machine.terminate()
            pytest.fail(f"the guest does not answer:\n{self._log.read_text(errors='replace')[-4000:]}")
        return line.decode().strip()

    def shell(self, script: str, timeout: float = TIMEOUT) -> Finished:
        """Runs a Bash script. At the time-out it is killed with its children, and its status is 137."""
        job = f"job-{next(self._jobs)}"
        (self.folder / f"{job}.sh").write_text(script)
        assert self._machine.stdin is not None
        self._machine.stdin.write(f"{job} {timeout}\n".encode())
        status = int(self._answer(timeout + 30))
        out, err = ((self.folder / f"{job}.{end}").read_text(errors="surrogateescape") for end in ("out", "err"))
        return Finished(status, out, err)

    def run(self, command: Command, timeout: float = TIMEOUT) -> Finished:
        return self.shell(f"exec {quoted(command)}", timeout)

    def record(self, subcommand: str, arguments: Command, prefix: Command = (), timeout: float = TIMEOUT) -> Trace:
        """Runs `PREFIX weft SUBCOMMAND --json ARGUMENTS`, with its results kept apart from the target's output."""
        results = self.folder / f"results-{next(self._jobs)}.jsonl"
        results.touch()
        results.chmod(0o666)
        ended = self.run([*prefix, WEFT, subcommand, "--json", "--print-to", results, *arguments], timeout)
        lines = [json.loads(line) for line in results.read_bytes().splitlines()]
        return Trace(ended.status, ended.stdout, ended.stderr, lines)

    def trace(self, probes: Probes, command: Command, options: Command = (), prefix: Command = ()) -> Trace:
        flags = [word for probe in ([probes] if isinstance(probes, str) else probes) for word in ("-e", probe)]
        return self.record("trace", [*options, *flags, "--", *command], prefix)

    def shut_down(self) -> None:
        try:
            self._machine.communicate(timeout=30)
        except subprocess.TimeoutExpired:
            self._machine.terminate()
            self._machine.wait()

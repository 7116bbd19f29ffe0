"""`weft why` names the lock that refused a call, and the process that holds it."""

import json
import os
import sys
from pathlib import Path
from typing import Any

import pytest
from harness import WEFT, Command, Process, need, start_target

IMPORTS = "import fcntl, os, sqlite3, struct\n"
OPEN = "file = open('shared', 'r+')\n"
OFD = "fcntl.fcntl(file, fcntl.F_OFD_SETLK, struct.pack('hhqqi', fcntl.F_WRLCK, 0, {}, {}, 0))"


def python(code: str) -> Command:
    return [sys.executable, "-I", "-S", "-c", IMPORTS + code]


class Folder:
    def __init__(self, path: Path, method: list[str]) -> None:
        self.path, self.method = path.resolve(), method
        (path / "shared").touch()

    def hold(self, code: str) -> int:
        return start_target(python(f"{code}\nprint('ready', flush=True); input()"), cwd=self.path).pid

    def refusal(self, command: Command) -> dict[str, Any]:
        ended = Process([WEFT, "why", "--json", *self.method, "--", *command], cwd=self.path).finish()
        lines = [json.loads(line) for line in ended.stdout.splitlines() if line.startswith("{")]
        found = [line["fields"] for line in lines if line.get("name") == "why.file_locked"]
        assert found, ended
        return found[0]


@pytest.fixture(params=["bpf", "ptrace"])
def folder(request: pytest.FixtureRequest, tmp_path: Path) -> Folder:
    if request.param == "bpf" and os.geteuid() != 0:
        pytest.skip("BPF needs root")
    return Folder(tmp_path, ["--ptrace"] * (request.param == "ptrace"))


def test_flock(folder: Folder) -> None:
    holder = folder.hold(OPEN + "fcntl.flock(file, fcntl.LOCK_SH)")
    fields = folder.refusal([need("flock"), "-n", "shared", "true"])
    assert fields.items() >= dict(path=f"{folder.path}/shared", holder=holder, lock="flock", access="shared").items()


def test_the_holder_is_who_has_the_file_and_not_who_locked_it(folder: Folder) -> None:
    holder = folder.hold(OPEN + "if os.fork() == 0: fcntl.flock(file, fcntl.LOCK_EX); os._exit(0)\nos.wait()")
    assert folder.refusal([need("flock"), "-n", "shared", "true"])["holder"] == holder


def test_database_is_locked(folder: Folder) -> None:
    begin = "base = sqlite3.connect('shop.db', timeout=0, isolation_level=None); base.execute('begin immediate')"
    holder = folder.hold(begin)
    assert folder.refusal(python(begin)).items() >= dict(path=f"{folder.path}/shop.db", holder=holder, lock="POSIX").items()


@pytest.mark.parametrize("asking", ["fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, 2, {})", OFD.format("{}", 2)])
def test_the_lock_on_those_bytes_is_chosen(folder: Folder, asking: str) -> None:
    first = folder.hold(OPEN + "fcntl.lockf(file, fcntl.LOCK_EX, 10, 0)")
    second = folder.hold(OPEN + OFD.format(20, 10))
    folder.hold(OPEN + "fcntl.flock(file, fcntl.LOCK_EX)")
    for start, expected in [(9, (first, "POSIX", 0, 9)), (19, (second, "OFD", 20, 29))]:
        fields = folder.refusal(python(OPEN + asking.format(start)))
        assert (fields["holder"], fields["lock"], fields["first_byte"], fields["last_byte"]) == expected

"""In a terminal, weft stops with its launched command, and goes on with it."""

import os
import re
import select
import signal
from collections.abc import Iterator

import pytest
from harness import WEFT, Process, need, quoted, wait_until
from harness.processes import TIMEOUT

TRACERS = {
    "untraced": [],
    "trace": [WEFT, "trace", "-e", "libc!getppid { count }", "--"],
    "syscalls": [WEFT, "syscalls", "--ptrace", "-o", "/dev/null", "--"],
}


class Terminal:
    """With an interactive shell in it."""

    def __init__(self) -> None:
        self.master, slave = os.openpty()
        shell = [need("setsid"), "--wait", "--ctty", "bash", "--norc", "--noediting", "-i"]
        env = {"PS1": "outer> ", "HISTFILE": "", "LC_ALL": "C"}
        self.shell = Process(shell, env, stdin=slave, stdout=slave, stderr=slave)
        os.close(slave)
        self.unread = ""
        self.expect("outer> ")

    def type(self, line: str) -> None:
        os.write(self.master, line.encode() + b"\n")

    def expect(self, pattern: str) -> re.Match[str]:
        while not (found := re.search(pattern, self.unread)):
            assert select.select([self.master], [], [], TIMEOUT)[0], f"no {pattern!r} in {self.unread!r}"
            self.unread += os.read(self.master, 4096).decode()
        self.unread = self.unread[found.end() :]
        return found


@pytest.fixture
def terminal() -> Iterator[Terminal]:
    opened = Terminal()
    yield opened
    os.close(opened.master)


@pytest.mark.parametrize("tracer", TRACERS)
def test_suspend_and_fg(tracer: str, terminal: Terminal) -> None:
    terminal.type(f"PS1=inner'> ' {quoted([*TRACERS[tracer], 'bash', '--norc', '--noediting', '-i'])}")
    terminal.expect("inner> ")
    for _ in range(2):
        terminal.type("suspend")
        terminal.expect("(?s)Stopped.*outer> ")
        terminal.type("fg")
        terminal.expect("inner> ")
    terminal.type("exit 7")
    terminal.expect("outer> ")
    terminal.type("echo status $?")
    assert terminal.expect(r"status (\d+)")[1] == "7"


@pytest.mark.parametrize("tracer", TRACERS)
def test_command_that_is_continued_by_its_id(tracer: str, terminal: Terminal) -> None:
    script = "echo id $$; kill -STOP $$; echo went $((1 + 1))"
    terminal.type(quoted([*TRACERS[tracer], "sh", "-c", script]))
    command = int(terminal.expect(r"id (\d+)\s")[1])
    terminal.expect("(?s)Stopped.*outer> ")
    os.kill(command, signal.SIGCONT)
    terminal.expect("went 2")

    def job_is_over() -> bool:
        terminal.type("jobs >/dev/null; echo jobs $(jobs -p | wc -l)")
        return terminal.expect(r"jobs (\d)")[1] == "0"

    wait_until(job_is_over, "the job has ended")

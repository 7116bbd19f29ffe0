"""`weft syscalls`, with BPF and with ptrace."""

import json
import os
import re
import shutil
import signal
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import pytest
from harness import WEFT, Command, Guest, Nobody, Process, Trace, need, program, run, start_target, wait_until, weft

CALLS = program("syscalls/calls.c")
Line = dict[str, Any]


class Tracer:
    """Runs commands in a folder of their own."""

    def __init__(self, folder: Path, method: list[str]) -> None:
        self.method = method
        self.results = folder / "results.jsonl"
        self.folder = folder.resolve() / "work"
        self.folder.mkdir()

    def start(self, *arguments: Any) -> Process:
        command = [WEFT, "syscalls", "--json", "--print-to", self.results, *self.method, *arguments]
        return Process(command, cwd=self.folder)

    def attach(self, target: Process, *options: Any) -> Process:
        tracer = self.start(*options, "-p", target.pid)
        tracer.stderr.skip_to("weft: tracing")
        return tracer

    def finish(self, process: Process, status: int = 0) -> Trace:
        ended = process.finish()
        assert ended.status == status, ended.stderr
        lines = [json.loads(line) for line in self.results.read_bytes().splitlines()]
        return Trace(ended.status, ended.stdout, ended.stderr, lines)

    def run(self, variant: str, *options: Any) -> Trace:
        return self.finish(self.start(*options, "--", CALLS, variant))


@pytest.fixture
def bpf(tmp_path: Path) -> Tracer:
    if os.geteuid() != 0:
        pytest.skip("BPF needs root")
    return Tracer(tmp_path, [])


@pytest.fixture(params=["bpf", "ptrace"])
def tracer(request: pytest.FixtureRequest, tmp_path: Path) -> Any:
    return request.getfixturevalue("bpf") if request.param == "bpf" else Tracer(tmp_path, ["--ptrace"])


def calls(trace: Trace, name: str | None = None) -> list[Line]:
    return [line for line in trace.of_type("syscall") if name in (None, line["name"])]


def only(trace: Trace, name: str) -> Line:
    (call,) = calls(trace, name)
    return call


def files_shown(trace: Trace) -> list[str | None]:
    return [call.get("files", {}).get("fd") for call in calls(trace, "lseek")]


def wait_until_reading(pid: int) -> None:
    wait_until(lambda: Path(f"/proc/{pid}/syscall").read_text().startswith("0 "), "the target reads")


PATH_ARGUMENTS = ("path", "oldpath", "newpath")
WORKLOADS = {
    "sqlite3": ["sqlite3", "shop.db", "create table t(a); insert into t values (1), (2); select sum(a) from t"],
    "tar": ["tar", "--numeric-owner", "-cf", "all.tar", "-C", str(Path(__file__).parent.parent), "programs"],
    "python3": [sys.executable, "-B", "-c", "import json, os, sqlite3; os.mkdir('a b'); os.rename('a b', 'c')"],
}


def as_strace_has_it(line: str) -> tuple[str, list[str], int | str | None]:
    """The name, the strings, and the result or the errno of a line of `strace -xx`."""
    found = re.fullmatch(r"(\w+)\((.*)\) += (\S+)(?: (E[A-Z0-9]+))?.*", line)
    assert found, line
    strings = [bytes.fromhex(text.replace("\\x", "")) for text in re.findall(r'"([^"]*)"', found[2])]
    number = None if found[3] == "?" else int(found[3], 8 if re.fullmatch(r"0\d+", found[3]) else 0)
    return found[1], [text.decode(errors="replace") for text in strings], found[4] or number


@pytest.mark.parametrize("name", WORKLOADS)
def test_calls_paths_and_results_equal_those_of_strace(tracer: Tracer, name: str) -> None:
    command = WORKLOADS[name]
    need(command[0])
    # With the same addresses in both runs, what mmap and brk return can be compared too.
    same_run = ["env", "-i", f"PATH={os.environ['PATH']}", "PYTHONHASHSEED=0", need("setarch"), "-R"]
    log = tracer.results.with_name("strace.txt")
    assert run([*same_run, need("strace"), "-qq", "-xx", "-o", log, *command], cwd=tracer.folder).status == 0
    expected = [as_strace_has_it(line) for line in log.read_text().splitlines()]
    shutil.rmtree(tracer.folder)
    tracer.folder.mkdir()
    traced = [WEFT, "syscalls", "--json", "--print-to", tracer.results, *tracer.method, "--", *command]
    seen = calls(tracer.finish(Process([*same_run, *traced], cwd=tracer.folder)))

    assert [call["name"] for call in seen] == [name for name, _, _ in expected]
    path_count = 0
    for call, (_, strings, result) in zip(seen, expected):
        paths = [call["args"][key] for key in PATH_ARGUMENTS if key in call["args"]]
        path_count += len(paths)
        assert paths == strings[: len(paths)], call
        if call["name"] in ("getpid", "gettid", "set_tid_address"):
            result = call["pid"]
        assert (call["errno"] or call["result"]) == result, call
    assert path_count > 20


def test_arguments_are_decoded(tracer: Tracer) -> None:
    trace = tracer.run("arguments")
    name = "odd\x1b[2J\n\ufffd"
    opened = calls(trace, "openat")[-1]
    assert opened["args"] == {"dirfd": -100, "path": name, "flags": "O_RDWR|O_CREAT|O_CLOEXEC", "mode": "0640"}
    assert opened["files"] == {"result": f"{tracer.folder}/{name}"}
    written = calls(trace, "write")[0]
    assert written["args"] == {"fd": opened["result"], "buf": "0123456789abcdefghijklmnopqrstuv", "count": 36}
    assert written["truncated"] == ["buf"]
    assert (only(trace, "writev")["args"]["iov"], only(trace, "writev")["truncated"]) == ("one", ["iov"])
    assert calls(trace, "pread64")[-1]["args"]["buf"] == "two"
    assert calls(trace, "fstat")[-1]["args"]["stat"] == {"type": "S_IFREG", "mode": "0640", "size": 42}
    assert only(trace, "fcntl")["args"]["arg"] == {"type": "F_WRLCK", "whence": "SEEK_SET", "start": 5, "length": 7}

    assert only(trace, "rmdir")["args"] == {"path": "/no/such/folder"}
    assert (only(trace, "rmdir")["result"], only(trace, "rmdir")["errno"]) == (-2, "ENOENT")
    assert only(trace, "chroot")["missing"] == {"path": "unreadable"}
    assert (only(trace, "unlink")["args"]["path"], only(trace, "unlink")["truncated"]) == ("x" * 1024, ["path"])
    assert only(trace, "syscall_999")["args"] == {f"arg{index}": f"0x{index + 1}" for index in range(6)}
    first, last = calls(trace)[0], calls(trace)[-1]
    assert (first["name"], first["args"]["argv"]) == ("execve", [os.fspath(CALLS), "arguments"])
    assert (last["name"], last["result"], last["duration_ns"]) == ("exit_group", None, None)

    totals = {line["name"]: line["calls"] for line in trace.of_type("syscall_total")}
    assert totals == Counter(call["name"] for call in calls(trace))
    (file,) = [line for line in trace.of_type("file_total") if line["path"].endswith(name)]
    expected = dict(calls=7, opens=1, reads=1, bytes_read=3, writes=2, bytes_written=42, syncs=1, errors=0)
    assert {key: file[key] for key in expected} == expected


@pytest.mark.parametrize("filters", [[], ["-e", "lseek,execve"]])
def test_descriptors_are_followed(tracer: Tracer, filters: list[str]) -> None:
    trace = tracer.run("descriptors", "--follow", *filters)
    names = ["folder/of-thread", None, "closed-by-exec", "folder/of-child", None, None, "folder/kept"]
    assert files_shown(trace) == [name and f"{tracer.folder}/{name}" for name in names]
    executed = calls(trace, "execve")[1]["args"]
    assert (executed["path"], executed["argv"]) == ("/proc/self/exe", ["calls", "after_exec"])


def test_children_are_left_alone_without_follow(tracer: Tracer) -> None:
    trace = tracer.run("descriptors")
    assert len({call["pid"] for call in calls(trace)}) == 1
    assert len({call["tid"] for call in calls(trace)}) == 2


def test_exec_in_a_thread(tracer: Tracer) -> None:
    trace = tracer.run("exec_in_thread")
    assert [call["args"]["argv"][1] for call in calls(trace, "execve")] == ["exec_in_thread", "after_exec"]
    assert files_shown(trace) == [f"{tracer.folder}/kept", None, None]


def test_sockets(tracer: Tracer) -> None:
    trace = tracer.run("sockets", "--class", "network")
    server, client = (f"127.0.0.1:{port}" for port in trace.stdout.split())
    names = "socket bind listen getsockname socket connect accept sendto recvmsg"
    assert [call["name"] for call in calls(trace)] == names.split()
    assert only(trace, "connect")["args"]["addr"] == server
    assert only(trace, "sendto")["files"] == {"fd": f"tcp:->{server}"}
    assert only(trace, "recvmsg")["files"] == {"fd": f"tcp:{server}->{client}"}
    assert only(trace, "recvmsg")["args"]["msg"] == "ping"


def test_attaching_to_a_waiting_process(tracer: Tracer) -> None:
    target = start_target([CALLS, "waits"], cwd=tracer.folder)
    port = target.stdout.read_line()
    wait_until_reading(target.pid)
    process = tracer.attach(target)
    wait_until(lambda: '"waiting"' in tracer.results.read_text(), "the blocked call is shown")
    assert target.ask() == "done"
    wait_until_reading(target.pid)
    process.signal(signal.SIGINT)
    trace = tracer.finish(process)
    assert files_shown(trace) == [f"{tracer.folder}/early", f"tcp:127.0.0.1:{port}"]
    assert trace.of_type("waiting")[0]["name"] == "read"
    assert [(call["result"], call["args"]["buf"]) for call in calls(trace, "read")] == [(1, "\n"), (None, None)]
    assert target.tracer() == 0
    assert target.ask() == "done"


def test_neither_the_attach_nor_an_ignored_signal_ends_a_wait(tracer: Tracer) -> None:
    target = start_target([CALLS, "polls"])
    wait_until(lambda: target.state() == "S", "the target waits")
    process = tracer.attach(target)
    wait_until(lambda: target.state() in "SZ", "the target waits again")
    target.signal(signal.SIGWINCH)
    wait_until(lambda: int(target.status_field("ShdPnd"), 16) == 0, "the signal has been taken")
    assert target.finish().status == 0
    last = calls(tracer.finish(process), "epoll_wait")[-1]
    assert (last["result"], last["args"]["timeout"]) == (1, 1_000_000)


def test_a_restarted_call(tracer: Tracer) -> None:
    process = tracer.start("--", CALLS, "restarts")
    process.stdout.skip_to("ready")
    pid = int(process.stdout.read_line())
    wait_until(lambda: Path(f"/proc/{pid}/stat").read_text().split()[2] == "S", "the target sleeps")
    os.kill(pid, signal.SIGUSR1)
    last = calls(tracer.finish(process))[-5:-1]
    expected = [("read", "ERESTARTSYS"), ("write", None), ("rt_sigreturn", None), ("read", None)]
    assert [(call["name"], call["errno"]) for call in last] == expected


def test_a_32_bit_call_is_not_taken_for_another(tracer: Tracer) -> None:
    if run([CALLS, "call_32"]).status != 0:
        pytest.skip("this kernel has no 32-bit calls")
    trace = tracer.run("call_32")
    call = only(trace, "i386_syscall_20")
    assert list(call["args"].values())[:5] == ["0x1", "0x2", "0x3", "0x4", "0x5"]
    assert call["result"] == call["pid"]
    assert not calls(trace, "writev")


def test_a_call_that_seccomp_denies(tracer: Tracer) -> None:
    call = only(tracer.run("denied"), "mkdir")
    assert (call["args"]["path"], call["errno"]) == ("denied", "EACCES")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["-e", " FSYNC, write? "], "writev fsync"),
        (["--failed", "--skip", "access,openat,arch_prctl", "--class", "file"], "rmdir chroot unlink"),
        (["--path", "odd*"], "openat write writev pread64 fsync fstat fcntl"),
        (["--path", "/no/such/"], "rmdir"),
        (["--class", "process"], "execve exit_group"),
        (["--limit", "2"], "execve brk"),
        (["--totals"], ""),
    ],
)
def test_filters(bpf: Tracer, options: list[str], expected: str) -> None:
    trace = bpf.run("arguments", *options)
    assert [call["name"] for call in calls(trace)] == expected.split()
    assert trace.of_type("syscall_total")


def test_calls_and_losses_add_up(tracer: Tracer) -> None:
    target = start_target([CALLS, "floods"])
    process = tracer.attach(target, "-e", "getppid", "--buffer", "16K")
    process.signal(signal.SIGSTOP)
    assert target.ask() == "done"
    process.signal(signal.SIGCONT)
    trace = tracer.finish(process)
    (totals,) = trace.of_type("category")
    assert totals["lost"] > 0
    assert totals["events"] == len(calls(trace)) == 5000 - totals["lost"]


def test_a_report_is_what_was_printed(tracer: Tracer) -> None:
    def steady(text: str) -> list[str]:
        return [re.sub(r"0x\w+", "", line[31:]) for line in text.splitlines() if re.search(r"odd.* = ", line)]

    arguments: Command = ["syscalls", *tracer.method]
    printed = weft(*arguments, "--", CALLS, "arguments", cwd=tracer.folder).stdout
    assert weft(*arguments, "-o", tracer.results, "--", CALLS, "arguments", cwd=tracer.folder).stdout == ""
    reported = weft("report", tracer.results).stdout
    assert steady(reported) == steady(printed)
    assert f"fsync(3<{tracer.folder}/odd\\033[2J\\n\\377>) = 0\n" in reported
    assert 'rmdir("/no/such/folder") = ENOENT (No such file or directory)\n' in reported
    assert "\033" not in reported


def test_a_killed_weft_lets_the_target_go(tracer: Tracer) -> None:
    target = start_target([CALLS, "waits"], cwd=tracer.folder)
    target.stdout.read_line()
    tracer.attach(target).signal(signal.SIGKILL)
    wait_until(lambda: target.tracer() == 0, "the target is free")
    assert target.ask() == "done"


def test_a_busy_target_comes_through_attaching_and_stopping(tracer: Tracer) -> None:
    target = start_target([CALLS, "churns"], cwd=tracer.folder)
    for _ in range(3):
        trace = tracer.finish(tracer.attach(target, "--follow", "--limit", 300))
        assert len(calls(trace)) == 300
        for call in calls(trace, "pwrite64"):
            assert call.get("files", {}).get("fd") in (None, f"{tracer.folder}/{call['args']['buf']}")
    process = tracer.attach(target, "-e", "mkdir")
    target.signal(signal.SIGSTOP)
    wait_until(lambda: target.state() in "Tt", "the target stops")
    process.signal(signal.SIGINT)
    tracer.finish(process)
    wait_until(lambda: target.state() == "T", "the target is left stopped")
    target.signal(signal.SIGCONT)
    assert target.finish().status == 0


def test_without_privileges_it_uses_ptrace_and_says_so(nobody: Nobody) -> None:
    command = [nobody.copy(WEFT), "syscalls", "-e", "exit_group"]
    ended = run([*command, "--", "sh", "-c", "exit 3"], **nobody.options)
    assert ended.status == 3
    assert "exit_group(3)" in ended.stdout
    assert "using ptrace" in ended.stderr
    assert "CAP_BPF" in ended.stderr


@pytest.mark.parametrize(
    ("options", "name", "word"),
    [
        (["-e", "opnat"], "syscalls.no_such_call", "openat"),
        (["--class", "disk"], "syscalls.no_such_class", "network"),
        (["-e", ","], "syscalls.empty_filter", "empty"),
        (["-e", "getpid", "--path", "/"], "syscalls.nothing_selected", "--path"),
        (["--bytes", "1025"], "syscalls.bytes_out_of_range", "1024"),
        (["--on-full", "wait"], "syscalls.cannot_wait", "--ptrace"),
    ],
)
def test_bad_options_are_refused(options: list[str], name: str, word: str) -> None:
    ended = weft("syscalls", "--json", *options, "--", "echo", "ran")
    assert (ended.status, ended.stdout) == (125, "")
    assert json.loads(ended.stderr)["name"] == name
    assert word in json.loads(ended.stderr)["message"]


def test_all_processes_but_weft(guest: Guest) -> None:
    ended = guest.shell(
        f"""exec 7>before.txt
        notices=$(mktemp -u) && mkfifo $notices
        {WEFT} syscalls -a --json -e write --print-to all.jsonl 2>$notices &
        tracer=$!
        exec 8<$notices
        read -r line <&8
        echo early >&7
        /bin/echo late >after.txt
        kill -TERM $tracer
        cat <&8 >&2
        echo $tracer
        wait $tracer"""
    )
    assert ended.status == 0, ended.stderr
    lines = [json.loads(line) for line in (guest.folder / "all.jsonl").read_text().splitlines()]
    seen = [line for line in lines if line["type"] == "syscall"]
    files = {call["args"]["buf"]: call.get("files", {}).get("fd") for call in seen}
    assert files["early\n"] == f"{guest.folder}/before.txt"
    assert files["late\n"] == f"{guest.folder}/after.txt"
    assert int(ended.stdout) not in {call["pid"] for call in seen}

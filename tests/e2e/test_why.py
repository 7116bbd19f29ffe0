"""`weft why` as a command: its output, what it folds, and targets that move on before it looks."""

import json
import os
import re
import signal
import sys
from pathlib import Path
from typing import Any

import pytest
from harness import WEFT, Command, Nobody, Process, Trace, need, run, start_target, wait_until, weft

Line = dict[str, Any]


def lines_in(text: str) -> list[Line]:
    return [json.loads(line) for line in text.splitlines() if line.startswith("{")]


def causes(trace: Trace) -> list[tuple[str, str | None, str]]:
    return [(it["name"], it["fields"].get("path"), it["fields"]["evidence"]) for it in trace.of_type("error")]


def why(*arguments: Any, **options: Any) -> Trace:
    ended = weft("why", "--json", *arguments, env={"LC_ALL": "C"} | options.pop("env", {}), **options)
    return Trace(ended.status, ended.stdout, ended.stderr, lines_in(ended.stdout))


def python(code: str) -> Command:
    return [sys.executable, "-I", "-S", "-c", f"import ctypes, os, socket, struct\n{code}"]


def need_root() -> None:
    if os.geteuid() != 0:
        pytest.skip("it needs root")


@pytest.fixture(params=["bpf", "ptrace"])
def method(request: pytest.FixtureRequest) -> list[str]:
    if request.param == "bpf":
        need_root()
    return ["--ptrace"] * (request.param == "ptrace")


def test_a_command_that_exits_at_once(method: list[str]) -> None:
    trace = why(*method, "--", "cat", "/no/such")
    assert trace.status == 1
    (line,) = trace.of_type("error")
    assert line["fields"] == {"path": "/no", "evidence": "observed"}
    assert (line["call"], line["args"]["path"], line["errno"], line["result"]) == ("openat", "/no/such", "ENOENT", -2)
    assert line["pid"] == line["tid"] > 0 and line["time_ns"] > 0


def test_text_keeps_a_name_from_driving_the_terminal(method: list[str]) -> None:
    ended = weft("why", *method, "--", "cat", "/no\033[2J/such", env={"LC_ALL": "C"})
    assert "\033" not in ended.stdout
    assert re.search(r"= ENOENT .*\n +observed  /no\\\w+\[2J does not exist\. \[why.missing\]\n", ended.stdout)


@pytest.mark.parametrize("form", [[], ["--json"]])
def test_a_trace_file_tells_the_same(tmp_path: Path, form: list[str]) -> None:
    command = ["--", "cat", "/etc/passwd/a", "/" + "x/" * 2000, "n" * 4000]
    assert weft("why", "-o", tmp_path / "t.weft", *command).stdout == ""
    direct, stored = weft("why", *form, *command), weft("report", *form, tmp_path / "t.weft")

    def without_numbers(text: str) -> str:
        return re.sub(r" *\d+", "", text)

    assert without_numbers(stored.stdout) == without_numbers(direct.stdout)
    assert all(f"why.{name}" in stored.stdout for name in ("not_a_directory", "missing", "name_too_long"))
    assert "folded routine failures" in stored.stderr


def test_a_command_that_cannot_be_executed(tmp_path: Path, method: list[str]) -> None:
    script = tmp_path / "bin" / "from-windows"
    script.parent.mkdir()
    script.write_bytes(b"#!/bin/sh\r\necho\r\n")
    script.chmod(0o755)
    for command in (script, script.name):
        trace = why(*method, "--", command, env={"PATH": f"/usr/bin:{script.parent}"})
        assert (trace.status, causes(trace)) == (127, [("why.script_has_crlf", str(script), "observed")])


def test_attaching(method: list[str]) -> None:
    target = start_target(python("print('ready', flush=True); input(); os.access('/no/such', 0); input()"))
    tracer = Process([WEFT, "why", "--json", *method, "-p", target.pid])
    tracer.stderr.skip_to("weft: tracing")
    target.send()
    line = json.loads(tracer.stdout.read_line())
    assert (line["name"], line["fields"]["path"], line["pid"]) == ("why.missing", "/no", target.pid)
    tracer.signal(signal.SIGINT)
    assert tracer.finish().status == 0
    target.send()
    assert target.finish().status == 0


def test_without_privileges(nobody: Nobody) -> None:
    ended = run([nobody.copy(WEFT), "why", "--json", "--", "cat", "/etc/shadow"], env={"LC_ALL": "C"}, **nobody.options)
    (line,) = [line for line in lines_in(ended.stdout) if line["type"] == "error"]
    assert (line["name"], line["fields"]["uid"]) == ("why.no_read_permission", nobody.uid)
    assert "syscalls.using_ptrace" in ended.stderr


def test_routine_failures_are_folded_and_counted(method: list[str], tmp_path: Path) -> None:
    code = """reader = os.pipe2(os.O_NONBLOCK)[0]
for _ in range(100): ctypes.CDLL(None).read(reader, b' ', 1)
os.execvp('true', ['true'])"""
    settings = {"LD_LIBRARY_PATH": str(tmp_path), "PATH": f"{tmp_path}:/usr/bin"}
    folded, whole = (why(*method, *more, "--", *python(code), env=settings) for more in ([], ["--all"]))
    (notice,) = [line["fields"] for line in lines_in(folded.stderr) if line.get("name") == "why.folded"]
    assert {"100 would block", "1 command search"} <= set(notice["kinds"])
    assert str(tmp_path) not in folded.stdout
    assert f"{tmp_path}/libc.so.6" in whole.stdout and "why.folded" not in whole.stderr
    assert whole.of_type("error")[-1]["failure"] == folded.of_type("category")[0]["events"] + notice["count"]


def test_a_library_that_is_nowhere_is_not_folded() -> None:
    trace = why("--", *python("ctypes.CDLL('libnowhere.so.1')"))
    assert [path for _, path, _ in causes(trace) if path and "nowhere" in path] == ["/usr/lib/libnowhere.so.1"]


def look_late(folder: Path, before: str, steps: str) -> list[tuple[str, str | None, str]]:
    """Weft is stopped until the target has done its steps and has ended."""
    need_root()
    target = start_target(python(f"{before}\nprint('ready', flush=True); input()\n{steps}\nos._exit(0)"), cwd=folder)
    tracer = Process([WEFT, "why", "--json", "-p", target.pid])
    tracer.stderr.skip_to("weft: tracing")
    tracer.signal(signal.SIGSTOP)
    tasks = list(Path(f"/proc/{tracer.pid}/task").iterdir())
    wait_until(lambda: all("State:\tT" in (task / "status").read_text() for task in tasks), "weft has stopped")
    target.send()
    assert target.finish().status == 0
    tracer.signal(signal.SIGCONT)
    ended = tracer.finish()
    return causes(Trace(ended.status, ended.stdout, ended.stderr, lines_in(ended.stdout)))


OWN_MOUNTS = """libc = ctypes.CDLL(None); assert libc.unshare(0x20000) == libc.mount(b'', b'/', 0, 0x44000, 0) == 0
os.mkdir('m'); assert libc.mount(b'', b'm', b'tmpfs', 0, 0) == 0; os.mkdir('m/a')"""
# What is done before, the steps, and the records that they give.
LATE_LOOKS = {
    "changed directory": (
        "os.makedirs('a/b')",
        "os.chdir('a'); os.access('b/c/d', 0); os.chdir('/')",
        [("why.missing", "b/c", "observed")],
    ),
    "changed root": (
        "os.mkdir('etc')",
        "os.chroot('.'); os.access('/etc/passwd/a', 0)",
        [("why.missing", "/etc/passwd", "observed")],
    ),
    "regained privileges": (
        "os.mkdir('a', 0o700); os.chmod('.', 0o755)",
        "os.seteuid(1); os.access('a/b', 0, effective_ids=True); os.seteuid(0)",
        [("why.no_search_permission", "a", "observed")],
    ),
    "in its own mounts": (
        OWN_MOUNTS,
        "os.chdir('m'); os.access('a/b/c', 0)",
        [("why.missing", "a/b", "observed")],
    ),
    "in mounts that have ended": (
        "",
        f"{OWN_MOUNTS}; os.access('m/a/b', 0)",
        [("why.namespace_gone", None, "inferred")],
    ),
    "made it afterwards": (
        "",
        "os.access('a/b/c', 0); os.mkdir('a')",
        [("why.missing", "a", "inferred"), ("why.changed_after", "a", "observed")],
    ),
    "removed the way": (
        "os.makedirs('a/b')",
        "os.access('a/b/c', 0); os.removedirs('a/b')",
        [("why.changed_since", "a", "inferred")],
    ),
    "moved the obstacle": (
        "os.makedirs('a/b', 0o700); os.chmod('.', 0o755); os.setresuid(1, 0, 0)",
        "os.access('a/b/c', 0); os.chmod('a', 0o700)",
        [("why.changed_since", "a", "inferred")],
    ),
}


@pytest.mark.parametrize("name", LATE_LOOKS)
def test_a_target_that_has_moved_on(tmp_path: Path, name: str) -> None:
    before, steps, expected = LATE_LOOKS[name]
    assert look_late(tmp_path, before, steps) == expected


def test_a_held_thread_cannot_move_on(tmp_path: Path) -> None:
    (tmp_path / "a" / "b").mkdir(parents=True)
    trace = why("--ptrace", "--", *python("os.access('a/b/c', 0); os.removedirs('a/b')"), cwd=tmp_path)
    assert causes(trace)[-1] == ("why.missing", "a/b/c", "observed")


def test_looking_opens_nothing(tmp_path: Path, method: list[str]) -> None:
    os.mkfifo(tmp_path / "fifo", 0o755)
    reader = Process([need("cat"), tmp_path / "fifo"])
    writer_side = tmp_path / "other"
    os.mkfifo(writer_side, 0o755)
    writer = Process(["sh", "-c", f"echo kept >{writer_side}"])
    trace = why(*method, "--follow", "--", "sh", "-c", "./fifo; ./other; cat fifo/a other/a", cwd=tmp_path)
    assert [name for name, _, _ in causes(trace)] == ["why.not_a_regular_file"] * 2 + ["why.not_a_directory"] * 2
    # Both still wait for their first partner.
    assert not reader.has_ended() and not writer.has_ended()
    assert writer_side.read_text() == "kept\n"


def test_a_fuse_server_is_never_asked(tmp_path: Path, method: list[str]) -> None:
    need_root()
    if not os.path.exists("/dev/fuse"):
        pytest.skip("the kernel has no FUSE")
    # No one serves the mount. The kernel refuses the target, which is another user, but would let weft wait.
    code = f"""{OWN_MOUNTS}
options = b'fd=%d,rootmode=40000,user_id=0,group_id=0' % os.open('/dev/fuse', os.O_RDWR)
assert libc.mount(b'x', b'm/a', b'fuse', 0, options) == 0
os.chmod('.', 0o755); os.setresuid(1, 0, 0); os.access('m/a/b', 0); input()"""
    tracer = Process([WEFT, "why", "--json", *method, "--", *python(code)], cwd=tmp_path)
    while (line := json.loads(tracer.stdout.read_line()))["args"].get("path") != "m/a/b":
        pass
    assert (line["name"], line["fields"]["path"]) == ("why.not_looked_at", "m/a")


def test_netlink_gives_its_reason_to_bpf_unasked() -> None:
    need_root()
    code = """assert ctypes.CDLL(None).unshare(0x40000000) == 0
link = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW)
link.send(struct.pack('IHHII16xHHHH4s', 44, 16, 0x605, 7, 0, 12, 18, 8, 1, b'zzz')); link.recv(4096)"""
    (line,) = [line for line in why("--", *python(code)).of_type("error") if line["call"] == "recvfrom"]
    assert (line["fields"]["reason"], line["fields"]["evidence"]) == ("Unknown device type", "inferred")


def test_a_file_that_looks_like_netlink_is_no_failure(tmp_path: Path, method: list[str]) -> None:
    (tmp_path / "a").write_bytes(bytes([36, 0, 0, 0, 2, 0]) + bytes(10) + b"\xff" * 4 + bytes(16))
    assert causes(why(*method, "--", "cksum", tmp_path / "a")) == []


def test_a_full_buffer_is_counted(tmp_path: Path) -> None:
    trace = why("--buffer", "16K", "--", *python("for _ in range(3000): os.access('/no', 0)"))
    (totals,) = trace.of_type("category")
    others = [line for line in trace.of_type("error") if line["args"].get("path") != "/no"]
    # A lost failure may have been one of the interpreter's few.
    assert 3000 <= totals["events"] - len(others) + totals["lost"] <= 3100


def test_the_log(tmp_path: Path) -> None:
    log = tmp_path / "errors.log"
    for path in ("/no/such", "/etc/passwd/a"):
        assert why("--log", log, "--", "cat", path).status == 1
    assert log.stat().st_mode & 0o777 == 0o600
    lines = lines_in(weft("explain", "--json", log).stdout)
    logged = [(line["name"], line["fields"]["path"], line["fields"]["call"]) for line in lines]
    assert logged == [("why.missing", "/no", "openat"), ("why.not_a_directory", "/etc/passwd", "openat")]

    refused = weft("why", "--log", tmp_path / "none" / "errors.log", "--", "touch", tmp_path / "ran")
    assert refused.status == 125 and not (tmp_path / "ran").exists()


def test_too_many_mappings() -> None:
    need_root()
    most = int(Path("/proc/sys/vm/max_map_count").read_text())
    # Shared mappings never merge.
    code = "map = ctypes.CDLL(None).mmap\nwhile map(None, 4096, 0, 0x21, -1, 0) != -1: pass\nos._exit(0)"
    found = [line for line in why("--", *python(code)).of_type("error") if line["call"] == "mmap"]
    assert (found[0]["name"], found[0]["fields"]["limit"]) == ("why.too_many_mappings", most)
    assert found[0]["fields"]["value"] > most

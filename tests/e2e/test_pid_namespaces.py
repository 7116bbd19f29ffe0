"""Weft inside a PID namespace, where the kernel's own ids are not the ones that it knows."""

import json
import os
from collections import Counter
from pathlib import Path

import pytest
from harness import WEFT, Command, Trace, run
from harness.services import SERVICE

INSIDE = ["unshare", "-mpf", "--mount-proc"]
# The shell's id, and then the program, which keeps it.
ROUNDS = ["sh", "-c", 'echo $$; exec "$0" once 20', SERVICE]
RMDIR = "tracepoint:raw_syscalls:sys_enter if id == 84"

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def record(subcommand: str, options: Command, command: Command, folder: Path) -> Trace:
    results = folder / "results"
    ended = run([*INSIDE, *INSIDE, WEFT, subcommand, "--json", "--print-to", results, *options, "--", *command])
    assert ended.status == 0 and "using_ptrace" not in ended.stderr, ended.stderr
    return Trace(ended.status, ended.stdout, ended.stderr, [json.loads(line) for line in results.read_text().splitlines()])


def test_kernel_probes(tmp_path: Path) -> None:
    result = record("trace", ["-e", f"{RMDIR} {{ collect $pid, $tid }}"], ROUNDS, tmp_path)
    pid = int(result.stdout)
    assert [(it["pid"], it["tid"], *it["values"].values()) for it in result.events()] == [(pid,) * 4] * 20


def test_a_target_in_a_namespace_further_in(tmp_path: Path) -> None:
    result = record("trace", ["--follow", "-e", f"{RMDIR} {{ count by $pid }}"], [*INSIDE, *ROUNDS], tmp_path)
    [(pid, count)] = result.rows().items()
    assert (int(result.stdout), count) == (1, 20) and 1 < pid < 50


@pytest.mark.parametrize("subcommand, kind", [("syscalls", "syscall"), ("why", "error")])
def test_system_calls(subcommand: str, kind: str, tmp_path: Path) -> None:
    result = record(subcommand, ["-e", "rmdir"], ROUNDS, tmp_path)
    assert [(it["pid"], it["tid"]) for it in result.of_type(kind)] == [(int(result.stdout),) * 2] * 20


def test_kernel_facts(tmp_path: Path) -> None:
    result = record("trace", ["-e", "libc!rmdir:return { sum $syscalls }"], [SERVICE, "once", "20"], tmp_path)
    assert result.rows() == {(): 20}


def test_each_thread_is_seen_to_its_end(tmp_path: Path) -> None:
    script = """import threading, time
for _ in range(5):
    thread = threading.Thread(target=time.sleep, args=[0.01]); thread.start(); thread.join(); print(thread.native_id)
time.sleep(0.2)"""
    result = record("trace", ["-k", "sched"], ["/usr/bin/python3", "-c", script], tmp_path)
    ends = Counter(line["tid"] for line in result.lines if "dead" in line.get("values", {}).values())
    assert [ends[int(tid)] for tid in result.stdout.split()] == [1] * 5

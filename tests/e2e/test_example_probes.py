"""Each file of examples/probes/ finds what a program is known to do."""

import json
import os
import re
from pathlib import Path

import pytest
from harness import ROOT, Guest, need, program, trace

ERRANDS = program("language/errands.cpp")
FOLDER = ROOT / "examples/probes"
LONG = r'"max": \d{8,}'
SHOWN = {
    "opens": "opens /nowhere/errand: -2",
    "missing-files": r'\["/nowhere/errand"\], "value": 1',
    "execs": "runs /bin/true",
    "kills": r"sends 0 to \d+: 0",
    "syscall-latency": r'\[230\], "value": {"count": 1, "min": \d{8,}',
    "write-sizes": r'\[77\], "value": {"count": 1, "min": 5,',
    "fsync-latency": '"name": "sync", "ended": 1, "abandoned": 0, "open": 0',
    "process-lifetimes": r'\["true"\], "value": {"count": 1,',
    "connects": r'\["127.0.0.1", 4711, \[',
    "name-lookups": r'\["127.0.0.9"\], "value": {"count": 1,',
    "environment": r'\["ERRAND", 0\], "value": 1',
    "threads": r'"main".*?\]\], "value": 1',
    "sleeps": r'"usleep".*?\]\], "value": \d{8,}',
    "allocation-sizes": r'\["service::handle"\], "value": {"count": 1, "min": 7777',
    "unfreed-blocks": '"name": "size", "value": 7777',
    "lock-hold-times": LONG,
    "exceptions": r'\["St11range_error", \[',
    "request-allocations": r'\[1, "service::handle"\], "value": 7777',
    "sqlite-statements": r'\["select \? \+ \?;"\], "value": {"count": 2,',
}
IN_GUEST = {"run-queue-latency": r'"name": "runnable", "ended": [1-9]', "disk-latency": '"name": "request", "ended": 0'}
BESIDE_WAKE_UPS = ["sh", "-c", 'while sleep 0.05; do :; done & "$@"; status=$?; kill $!; exit $status', "sh"]
ELSEWHERE = {"postgres-queries": "test_real_services.py"}


def test_each_file_is_run_and_listed() -> None:
    names = {path.stem for path in FOLDER.iterdir()}
    assert names == {*SHOWN, *IN_GUEST, *ELSEWHERE}
    assert names == set(re.findall(r"probes/([\w-]+)\.probes\)", (ROOT / "docs/equivalents.md").read_text()))


@pytest.mark.parametrize("name", SHOWN)
def test_example(name: str, tmp_path: Path) -> None:
    probes = FOLDER / f"{name}.probes"
    if "tracepoint:" in probes.read_text() and os.geteuid() != 0:
        pytest.skip("kernel probes need root")
    command = [need("sqlite3"), ":memory:", "select 1 + 2;", "select 3 + 'x';"] if "sqlite" in name else [ERRANDS]
    follow = ["--follow"] if "--follow" in probes.read_text() else []
    result = trace([], command, ["-f", probes, *follow], cwd=tmp_path)
    assert result.status == 0, result.stderr
    assert re.search(SHOWN[name], json.dumps(result.lines)), result.lines


@pytest.mark.parametrize("name", IN_GUEST)
def test_example_for_all_processes(name: str, guest: Guest) -> None:
    result = guest.record("trace", ["-a", "--duration", "2s", "-f", FOLDER / f"{name}.probes"], BESIDE_WAKE_UPS)
    assert result.status == 0 and re.search(IN_GUEST[name], json.dumps(result.lines)), result.stderr

"""Each cause that `weft why` names, provoked for real by a case of tests/programs/why."""

import json
import os
import socket
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest
from harness import AS_NOBODY, PROGRAMS, WEFT, Guest, Process, quoted, start_target, wait_until

sys.path.insert(0, str(PROGRAMS / "why"))
from driver import CASES  # noqa: E402

Line = dict[str, Any]
WAIT = "print('ready', flush=True); input()"


@dataclass
class Outcome:
    errno: str  # as the target saw it
    fields: dict[str, Any]
    records: list[Line]  # of its last failure with that errno


def start_victims() -> dict[str, int]:
    def start(code: str) -> int:
        return start_target([sys.executable, "-S", "-c", f"import ctypes, os; {code}; {WAIT}"]).pid

    zombie = Process(["true"])
    wait_until(zombie.has_ended, "it is a zombie")
    traced = start("pass")
    dumpable = "ctypes.CDLL(None).prctl(4, 1, 0, 0, 0)"
    return {
        "VICTIM_ROOT": start("pass"),
        "VICTIM_OF_GROUP": start(f"os.setgid(77); os.setuid(65534); {dumpable}"),
        "VICTIM_SECRET": start("os.setgid(65534); os.setuid(65534)"),
        "VICTIM_ZOMBIE": zombie.pid,
        "VICTIM_TRACED": traced,
        "VICTIM_TRACER": start(f"assert ctypes.CDLL(None).ptrace(0x4206, {traced}, 0, 0) == 0"),
    }


def run_cases(folder: Path, options: list[str], settings: dict[str, int]) -> dict[str, Outcome]:
    results = folder / "results.jsonl"
    results.touch(0o600)  # weft replaces a file that others can read
    (folder / "work").mkdir()
    command = [WEFT, "why", "--all", "--follow", "--json", "--print-to", results, *options]
    driver = [sys.executable, "-B", "-S", PROGRAMS / "why" / "driver.py"]
    environment = {key: str(value) for key, value in settings.items()} | {"RESULTS": str(results)}
    weft = Process([*command, "--", *driver], environment, cwd=folder / "work")
    outcomes = {}
    with results.open("rb") as printed:
        for name in CASES:
            ended = json.loads(weft.ask(name))
            text = bytearray()

            def has_mark() -> bool:
                text.extend(printed.read())
                return f'"/end-of/{name}"'.encode() in text and text.endswith(b"\n")

            wait_until(has_mark, f"weft has reported {name}")
            lines = map(json.loads, text.replace(b"EOPNOTSUPP", b"ENOTSUP").splitlines())
            own = [line for line in lines if (line["pid"], line["errno"]) == (ended["pid"], ended["errno"])]
            records = [line for line in own if line["failure"] == own[-1]["failure"]]
            outcomes[name] = Outcome(ended["errno"], ended["fields"], records)
    assert weft.finish().status == 0
    return outcomes


@pytest.fixture(scope="module", params=["bpf", "ptrace"])
def outcomes(request: pytest.FixtureRequest) -> Iterator[dict[str, Outcome]]:
    if os.geteuid() != 0:
        pytest.skip("the cases mount, and become other users")
    server, closed = socket.create_server(("127.0.0.1", 0)), socket.socket()
    with tempfile.TemporaryDirectory() as folder, server, closed:
        os.chmod(folder, 0o755)
        closed.bind(("127.0.0.1", 0))
        ports = {"VICTIM_PORT": server.getsockname()[1], "CLOSED_PORT": closed.getsockname()[1]}
        settings = ports | start_victims() | {"TEST_PID": os.getpid()}
        yield run_cases(Path(folder).resolve(), ["--ptrace"] * (request.param == "ptrace"), settings)


@pytest.mark.parametrize("name", CASES)
def test_cause(outcomes: dict[str, Outcome], name: str) -> None:
    case, outcome = CASES[name], outcomes[name]
    assert outcome.errno == case.errno
    cause = outcome.records[0]
    assert (cause["name"], cause["errno"]) == (case.cause, case.errno), cause
    expected = case.fields | outcome.fields
    # The interpreter may take some memory between its look at its size and its call.
    if near := expected.pop("value_near", None):
        assert abs(cause["fields"]["value"] - near) <= 2 << 20
    assert {key: cause["fields"].get(key) for key in expected} == expected
    for record in outcome.records:
        assert record["type"] == "error" and record["id"] is not None and "{" not in record["message"]
        assert record["fields"]["evidence"] in ("observed", "inferred")


def test_the_cases_cover_enough_causes() -> None:
    assert len({case.cause for case in CASES.values() if case.cause.startswith("why.")} - {"why.unknown"}) >= 45


@pytest.mark.parametrize(
    ("name", "further"),
    [
        ("no_interpreter", ("why.missing", "/none")),
        ("bad_interpreter", ("why.no_execute_bit", "/etc/passwd")),
        ("no_loader_in_a_chroot", ("why.missing", "/lib64")),
        ("name_from_a_crlf_file", ("why.name_ends_with_return", "a\r")),
        ("unreadable_behind_a_link", ("why.through_link", "link")),
        ("dangling", ("why.missing", "a")),
        ("link_out_of_a_chroot", ("why.missing", "/etc")),
    ],
)
def test_a_further_record_gives_the_failing_component(outcomes: dict[str, Outcome], name: str, further: Any) -> None:
    assert [(it["name"], it["fields"]["path"]) for it in outcomes[name].records[1:]] == [further]


def test_what_was_seen_is_told_from_what_was_deduced(outcomes: dict[str, Outcome]) -> None:
    names = ["missing_last", "search", "descriptors", "crlf", "unknown_link", "full_directory", "stale"]
    assert [outcomes[name].records[0]["fields"]["evidence"] for name in names] == ["observed"] * 5 + ["inferred"] * 2


NOBODY = quoted(AS_NOBODY)
CREATE_MAP = "bpftool map create /none type array key 4 value 4 entries 1 name a"
# The setting with its value, what fails under it, and the cause.
UNDER_SETTINGS = [
    ("fs/protected_symlinks", 1, f"{NOBODY} cat sticky/link", "protected_symlink"),
    ("fs/protected_regular", 1, f"{NOBODY} tee sticky/file </dev/null", "protected_file"),
    ("fs/protected_hardlinks", 1, f"{NOBODY} ln /tmp/why/secret sticky/copy", "protected_hard_link"),
    ("vm/overcommit_memory", 2, "dd bs=900G if=/dev/null", "commit_limit"),
    ("vm/overcommit_memory", 0, "dd bs=900G if=/dev/null", "more_than_memory"),
    ("kernel/yama/ptrace_scope", 1, f"{NOBODY} strace -p $victim", "yama"),
    ("kernel/unprivileged_bpf_disabled", 2, f"{NOBODY} {CREATE_MAP}", "unprivileged_bpf"),
]


def test_causes_that_depend_on_settings(guest: Guest) -> None:
    steps = "\n".join(
        f"old=$(</proc/sys/{name}); echo {value} >/proc/sys/{name}; {command}; settle; echo $old >/proc/sys/{name}"
        for name, value, command, _ in UNDER_SETTINGS
    )
    (guest.folder / "why.sh").write_text(
        f"""export LC_ALL=C PATH=/usr/bin:/usr/sbin
        results={guest.folder}/why.jsonl
        settle() {{ [ -e /end-of/$((++step)) ]; until grep -q "/end-of/$step" $results; do sleep 0.1; done; }}
        mkdir -p /tmp/why/sticky /tmp/why/groups; cd /tmp/why; chmod 1777 sticky; touch secret sticky/file
        chmod 600 secret; chmod 666 sticky/file; ln -s /etc/passwd sticky/link; chown -h 77 sticky/*
        {NOBODY} sleep 600 & victim=$!
        {steps}
        strace -p 2; settle
        kill $victim
        mountpoint -q /sys/fs/cgroup || mount -t cgroup2 none /sys/fs/cgroup
        echo +pids >/sys/fs/cgroup/cgroup.subtree_control; mkdir /sys/fs/cgroup/why; echo 1 >/sys/fs/cgroup/why/pids.max
        bash -c 'echo $$ >/sys/fs/cgroup/why/cgroup.procs; /bin/true; :' & forker=$!
        until grep -q cgroup_task_limit $results || ! kill -0 $forker; do sleep 0.1; done
        kill -9 $forker; wait; rmdir /sys/fs/cgroup/why; cd /; rm -r /tmp/why"""
    )
    command = [WEFT, "why", "--follow", "--json", "--print-to", "why.jsonl", "--", "bash", "why.sh"]
    ended = guest.run(command, timeout=300)
    assert ended.status == 0, ended.stderr
    lines = [json.loads(line) for line in (guest.folder / "why.jsonl").read_bytes().splitlines()]
    found = {line["name"]: line["fields"] for line in lines if line["type"] == "error"}
    wanted = {f"why.{row[3]}" for row in UNDER_SETTINGS} | {"why.kernel_thread", "why.cgroup_task_limit"}
    assert wanted - set(found) == set(), ended.stderr
    assert found["why.protected_symlink"]["path"] == "sticky/link"
    assert found["why.more_than_memory"]["value"] >= 900 << 30 > found["why.more_than_memory"]["limit"]
    assert (found["why.cgroup_task_limit"]["value"], found["why.cgroup_task_limit"]["limit"]) == (2, 1)

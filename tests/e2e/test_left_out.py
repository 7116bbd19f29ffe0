"""Whatever a recording leaves out is counted and said: children, processes, libraries and stretches of time."""

import os
import resource
import shutil
import signal
import time
from collections.abc import Callable
from pathlib import Path

import pytest
from harness import (
    Command,
    Nobody,
    Process,
    Recording,
    attach,
    launch,
    library,
    program,
    start_target,
    trace,
    trace_unharmed,
    wait_until,
)
from harness.control import ask, ctl, socket_name

FAMILY = program("coverage/family.c")
OWN_CODE = program("coverage/own_code.c")
TIGHT_LOOP = program("coverage/tight_loop.c")
CHILDREN = "profile.children_left_out"

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="BPF and perf events need root")


def by_root(*words: str) -> object:
    return pytest.param(list(words), marks=needs_root)


COMMANDS = [
    ["trace", "-e", "work { count }"],
    by_root("trace", "-k", "sched"),
    by_root("trace", "-k", "sched", "-e", "work"),
    ["calls"],
    ["locks"],
    by_root("syscalls"),
    ["syscalls", "--ptrace", "-e", "openat"],
    by_root("why"),
    ["why", "--ptrace"],
    by_root("profile"),
    by_root("stat"),
]


def start(command: list[str], target: Command, **spawn: object) -> Recording:
    return Recording([], target, command[1:], subcommand=command[0], **spawn)


@pytest.mark.parametrize("command", COMMANDS, ids=" ".join)
def test_children_are_counted(command: list[str]) -> None:
    result = start(command, ["--", FAMILY, "three"]).finish()
    assert (result.status, result.notice_fields(CHILDREN)) == (0, [{"children": 3}])
    assert start([*command, "--follow"], ["--", FAMILY, "three"]).finish().notice_fields(CHILDREN) == []


def test_children_are_counted_by_perf_events(nobody: Nobody) -> None:
    result = trace([], [nobody.copy(FAMILY), "three"], ["-k", "sched,faults"], user=nobody)
    if result.status == 125 and result.errors()[0]["name"] == "kernel.no_perf_events":
        pytest.skip("this user may not open perf events")
    assert result.notice_fields(CHILDREN) == [{"children": 3}]


@pytest.mark.parametrize("command", [*COMMANDS, ["profile", "--ptrace"]], ids=" ".join)
def test_children_of_a_running_process(command: list[str]) -> None:
    target = start_target([FAMILY, "on_request"])
    recording = start(command, ["-p", target.pid]).wait_until_tracing()
    assert target.ask() == "started"
    result = recording.detach()
    assert result.notice_fields("recording.earlier_children") == [{"children": 2}]
    assert result.notice_fields(CHILDREN) == [{"children": 3}]


def test_children_that_are_killed_while_they_get_their_probes() -> None:
    result = trace_unharmed("work { count }", [FAMILY, "killed"], ["--follow"])
    probe = result.probe()
    assert (result.count(), len(probe["sites"]), probe["skipped"], probe["exact"]) == (40, 1, [], True)


def descriptors(soft: int, hard: int) -> dict[str, Callable[[], None]]:
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))}


def test_soft_limit_on_descriptors_is_raised() -> None:
    result = trace("work { count }", [FAMILY, "crowd"], ["--follow"], **descriptors(40, 1000))
    assert (result.status, result.count(), result.probe()["exact"]) == (0, 400, True)


@pytest.mark.parametrize("limit", [40, 64])
def test_children_beyond_the_hard_limit_are_counted(limit: int) -> None:
    result = trace("work { count }", [FAMILY, "crowd"], ["--follow"], **descriptors(limit, limit))
    [left_out] = result.notice_fields("recording.processes_left_out")
    assert result.count() == 10 * (40 - left_out["processes"]) > 0
    assert result.notice_fields("system.out_of_descriptors")[0]["limit"] == limit
    assert (result.status, result.probe()["exact"]) == (0, False)


@pytest.mark.parametrize("command", [["trace", "-e", "work"], by_root("trace", "-k", "sched"), by_root("syscalls")], ids=" ".join)
def test_lack_of_descriptors_has_no_other_name(command: list[str]) -> None:
    for limit in range(8, 200, 4):
        result = start(command, ["--", FAMILY, "three"], **descriptors(limit, limit)).finish()
        if result.status == 0:
            break
        assert [error["name"] for error in result.errors()] == ["system.out_of_descriptors"], limit
    assert result.status == 0 and limit > 8


@pytest.mark.parametrize("variant", ["given_back", "mapped_again", "overwritten"])
def test_probe_that_the_program_takes_out_is_reported(variant: str) -> None:
    began = time.monotonic()
    recording = launch(["work { count }", "elsewhere { count }"], [OWN_CODE, variant])
    result = recording.finish()
    [gone] = result.notice_fields("probe.was_gone")
    assert gone["location"] == "work" and 0 < gone["milliseconds"] <= 1000 * (time.monotonic() - began) + 1
    assert 1000 <= result.count("work") <= 2000 and not result.probe("work")["exact"]
    assert (result.count("elsewhere"), result.probe("elsewhere")["exact"]) == (2, True)


@pytest.mark.parametrize("variant", ["untouched", "moved"])
def test_probe_that_stays_is_not_reported(variant: str) -> None:
    result = trace_unharmed("work { count }", [OWN_CODE, variant])
    assert (result.count(), result.probe()["exact"], result.notice_fields("probe.was_gone")) == (2000, True, [])


def first_byte_of_work(pid: int) -> bytes:
    maps = Path(f"/proc/{pid}/maps").read_text().splitlines()
    base = next(int(row.split("-")[0], 16) for row in maps if row.endswith(OWN_CODE.name))
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        return os.pread(memory.fileno(), 1, base + OWN_CODE.address("work"))


def test_probe_is_put_back(entry: list[str]) -> None:
    recording = launch("work { count }", [OWN_CODE, "given_back"], entry)
    pid = int(recording.process.stderr.skip_to("weft: tracing").split()[3].rstrip(":"))
    assert recording.process.stdout.read_line() == "changed"
    wait_until(lambda: first_byte_of_work(pid) in b"\xe9\xcc", "the jump or the trap is there again")
    result = recording.finish()
    assert (result.count(), len(result.notice_fields("probe.was_gone"))) == (2000, 1)


def test_program_whose_code_is_in_anonymous_memory() -> None:
    target = Process([OWN_CODE, "moved"])
    assert target.stdout.read_line() == "changed"
    recording = attach("work { count }", target)
    assert (target.finish().status, recording.finish().count()) == (0, 1000)


@pytest.mark.parametrize("flags", ["", "-Wl,-z,pack-relative-relocs,--hash-style=sysv"])
def test_replaced_library_is_read_from_memory(flags: str, nobody: Nobody) -> None:
    orders = library("symbols/orders.c", flags=f"-Wl,-soname,liborders.so {flags}")
    loaded = nobody.copy(orders)
    shop = nobody.copy(program("symbols/shop.c", links=(orders,)))
    target = start_target([shop, "wait"], env={"LD_LIBRARY_PATH": str(nobody.folder)}, **nobody.options)
    loaded.unlink()
    shutil.copy(orders.built_with("-O0"), loaded)

    refused = Recording("liborders!nowhere", ["-p", target.pid], user=nobody).finish()
    assert refused.status == 125 and refused.notice_fields("target.file_replaced") == [{"path": str(loaded)}]
    recording = attach(["fill_o* { count }", "liborders!fill_order:return { count }"], target, user=nobody)
    assert target.ask() == "3434000"
    result = recording.finish()
    assert (result.count("fill_o*"), result.count("liborders!fill_order:return")) == (100, 100)
    assert result.notice_fields("target.file_replaced") == [{"path": str(loaded)}]


def test_probe_that_does_not_fit_a_later_program_is_marked() -> None:
    starts = program("processes/starts.c")
    command: Command = ["env", starts.built_with("-g0"), "by_exec", starts, "by_exec", "/bin/true"]
    result = trace_unharmed(["main { collect argc }", "work { count }"], command, ["--follow"])
    assert (result.column("argc"), result.probe("main")["exact"]) == ([3], False)
    assert (result.count("work"), result.probe("work")["exact"]) == (2, True)


def test_length_of_pauses_is_given() -> None:
    target = start_target([TIGHT_LOOP])
    recording = attach("work { count }", target)
    began = time.monotonic()
    for _ in range(2):
        ctl(target, "pause")
        time.sleep(0.05)
        ctl(target, "resume")
    longest = 1000 * (time.monotonic() - began) + 1
    [pauses] = recording.detach().notice_fields("control.was_paused")
    assert 100 <= pauses["milliseconds"] <= longest


def test_count_stays_exact_while_another_probe_comes_and_goes_at_its_address() -> None:
    target = start_target([TIGHT_LOOP])
    recording = attach("work { count by 1 }", target)
    name = socket_name(recording.process)
    assert target.ask() == "running"
    for _ in range(30):
        ask(name, "remove", str(ask(name, "add", f"*{TIGHT_LOOP.address('work'):#x} {{ count }}")["id"]))
    target.signal(signal.SIGUSR1)
    calls = int(target.finish().stdout.split()[-1])
    assert recording.finish().count("work") == calls

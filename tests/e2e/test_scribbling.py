"""A target that writes over its shared memory may die of it. Weft and its keeper do not."""

import fcntl
import json
import os
import resource
import select
from pathlib import Path

import pytest
from harness import IS_SANITIZED, Command, Nobody, Process, Trace, attach, launch, program, start_target, weft

SCRIBBLES = program("processes/scribbles.c")
MEMORY_CAP = 512 << 20

EVENTS = "leaf { collect number, text, $stack }"
TABLES = ["leaf { count by text, $caller; hist number by number; max number }"]
RETURNS = ["work:return { collect $retval, number@entry }", "relay:return { hist $duration by $retval }"]
# The subcommand, its probes and its options.
WAYS: dict[str, tuple[str, list[str], Command]] = {
    "events": ("trace", [EVENTS], []),
    "tables": ("trace", TABLES, ["--interval", "10ms"]),
    "returns": ("trace", RETURNS, []),
    "flight": ("trace", [EVENTS, "work if number == 39 { snapshot }"], ["--flight", "--buffer", "16K"]),
    "waiting": ("trace", [EVENTS], ["--on-full", "wait", "--buffer", "16K"]),
    "kernel": ("trace", [EVENTS, "work:return { sum $syscalls }"], ["-k", "sched,syscalls"]),
    "calls": ("calls", [], ["--only", "work", "--only", "relay", "--only", "leaf", "--interval", "10ms"]),
    "locks": ("locks", [], ["--interval", "10ms"]),
}


def cap_memory(pid: int) -> None:
    # The sanitizer's own mappings are far larger.
    if not IS_SANITIZED:
        resource.prlimit(pid, resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))


def survive(target: Process, subcommand: str, probes: list[str], options: Command, prints: bool = True) -> Trace:
    """Lets the target do its worst, and checks that weft and the keeper end by themselves."""
    recording = attach(probes, target, options, subcommand=subcommand, prints=prints)
    keeper = target.tracer()
    with open(os.pidfd_open(keeper)) as keepers_end:
        cap_memory(keeper)
        cap_memory(recording.process.pid)
        target.send()
        result = recording.finish()
        assert select.select([keepers_end], [], [], 30)[0], "the keeper lives on"
    # At the hook that watches GS, weft cannot tell a forged request to leave from a real one.
    ending = (result.status, [error["name"] for error in result.errors()])
    assert ending in [(0, []), (125, ["target.uses_gs"])], result.stderr
    return result


def scribble(way: str, seed: int) -> None:
    if way == "kernel" and os.geteuid() != 0:
        pytest.skip("BPF needs root")
    assert survive(start_target([SCRIBBLES, "at_random", seed]), *WAYS[way]).of_type("probe")


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("way", WAYS)
def test_weft_outlives_stray_writes(way: str, seed: int) -> None:
    scribble(way, seed)


@pytest.mark.long
@pytest.mark.parametrize("way", WAYS)
def test_weft_outlives_stray_writes_of_many_seeds(way: str) -> None:
    for seed in range(3, 60):
        scribble(way, seed)
        Process.end_all()


@pytest.mark.parametrize("seed", range(2))
def test_the_file_of_a_spoilt_recording_is_sound(seed: int, tmp_path: Path) -> None:
    target = start_target([SCRIBBLES, "at_random", seed])
    survive(target, "trace", [EVENTS, *TABLES, *RETURNS], ["-o", tmp_path / "a.weft"], prints=False)
    report = weft("report", "--json", tmp_path / "a.weft")
    assert report.status == 0, report.stderr
    kinds = [json.loads(line)["type"] for line in report.stdout.split("\n")[:-1]]
    assert "event" in kinds and kinds.count("probe") == 4


def test_the_keeper_does_not_wait_for_a_thread_that_missed_its_call() -> None:
    # Faults keep the thread inside its probe for long.
    faulting = "leaf { " + "; ".join(f"sum *(long*)(number << {40 + step % 4})" for step in range(20)) + " }"
    result = survive(start_target([SCRIBBLES, "hides_the_keepers_call"]), "trace", [faulting], [])
    assert result.probe()["faults"] > 0


@pytest.mark.parametrize("way", ["events", "flight", "calls"])
def test_weft_outlives_the_loss_of_the_pages(way: str) -> None:
    assert survive(start_target([SCRIBBLES, "punches_holes"]), *WAYS[way]).of_type("probe")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can open the file of a mapping")
def test_the_shared_file_cannot_shrink() -> None:
    target = start_target([SCRIBBLES, "at_random"])
    recording = attach(EVENTS, target)
    files = Path(f"/proc/{target.pid}/map_files").iterdir()
    with next(file for file in files if os.readlink(file).startswith("/memfd:weft")).open("r+b") as shared:
        assert fcntl.fcntl(shared, fcntl.F_GET_SEALS) == fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_SEAL
        with pytest.raises(PermissionError):
            shared.truncate(0)
    recording.detach()


HOLDINGS = {"descriptor 0", "descriptor 1", "descriptor 2", "writable /memfd:weft", "read-only anon_inode:bpf-map"}


def test_a_users_process_gets_nothing_of_roots(nobody: Nobody) -> None:
    target = start_target([nobody.copy(SCRIBBLES), "lists_what_it_holds"], **nobody.options)
    survive(target, *WAYS["kernel"])
    assert set(target.finish().stdout.splitlines()[1:]) == HOLDINGS


@pytest.mark.skipif(os.geteuid() != 0, reason="BPF needs root")
def test_a_launched_command_inherits_nothing_of_wefts(tmp_path: Path) -> None:
    _, probes, options = WAYS["kernel"]
    command = [SCRIBBLES, "lists_what_it_holds"]
    result = launch(probes, command, [*options, "-o", tmp_path / "a.weft"], prints=False).finish()
    assert {line for line in result.stdout.splitlines()[1:] if not line.startswith("{")} == HOLDINGS

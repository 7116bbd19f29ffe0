"""`weft stacks`."""

import json
import os
import signal
from pathlib import Path

import pytest
from harness import WEFT, Nobody, Process, program, run, start_target, wait_until, weft

STUCK = program("stuck.c")
WITH_FRAME_POINTERS = STUCK.built_with("-fno-omit-frame-pointer")


def turns_of(pid: int) -> dict[str, str]:
    return {task.name: (task / "schedstat").read_text() for task in Path(f"/proc/{pid}/task").iterdir()}


def at_rest(command: list, **options) -> Process:
    target = start_target(command, **options)
    tasks = Path(f"/proc/{target.pid}/task")
    wait_until(lambda: all(" S " in (task / "stat").read_text() for _ in range(20) for task in tasks.iterdir()), "all sleep")
    return target


def stacks_of(pid: int, *options: str) -> list[dict]:
    ended = weft("stacks", "--json", "-p", pid, *options)
    assert ended.status == 0, ended.stderr
    return [json.loads(line) for line in ended.stdout.splitlines()]


def the_one_in(function: str, threads: list[dict]) -> dict:
    [thread] = [thread for thread in threads if function in thread["frames"]]
    return thread


@pytest.mark.parametrize("built", [STUCK, WITH_FRAME_POINTERS], ids=["plain", "frame pointers"])
def test_a_deadlock_of_three_locks(built) -> None:
    threads = stacks_of(at_rest([built, "deadlock"]).pid)
    one, two, three = (the_one_in(f"takes_{lock}", threads) for lock in ("second", "third", "first"))
    assert one["waits_for"] == {"lock": "second", "holder": two["tid"]}
    assert two["waits_for"] == {"lock": "third", "holder": three["tid"]}
    assert three["waits_for"] == {"lock": "first", "holder": one["tid"]}
    assert [thread["deadlocked"] for thread in threads] == [True] * 3 + [False] * 21
    assert all(thread["frames"][-1] in ("clone3", "_start") or "libc" in thread["frames"][-1] for thread in threads)
    assert the_one_in("main", threads)["waits_for"]["pipe"].startswith("pipe:[")


def test_an_ordinary_user_is_told_the_lines_first(nobody: Nobody) -> None:
    target = at_rest([nobody.copy(STUCK), "deadlock"], **nobody.options)
    text = run([nobody.copy(WEFT), "stacks", "-p", target.pid], **nobody.options).stdout
    assert text.startswith("Deadlock of 3 threads:\n")
    for lock in ("first", "second", "third"):
        assert f"in takes_{lock} at {STUCK.line(lock)}, waits for lock {lock}," in "".join(text.splitlines()[1:4])
    assert text.count(" idles at ") == 1 and "\n20 threads: " in text


def test_a_wait_that_will_time_out_is_no_deadlock() -> None:
    threads = stacks_of(at_rest([STUCK, "timed"]).pid)
    assert not any(thread["deadlocked"] for thread in threads)
    assert the_one_in("takes_first", threads)["waits_for"]["holder"] == the_one_in("takes_second", threads)["tid"]


def test_a_holder_that_has_ended() -> None:
    assert the_one_in("wants_first", stacks_of(at_rest([STUCK, "orphaned"]).pid))["waits_for"]["holder_ended"]


def test_sleepers_are_not_woken() -> None:
    target = at_rest([STUCK, "deadlock"])
    before = turns_of(target.pid)
    assert len(stacks_of(target.pid, "--collect", "motto")) == 24
    assert turns_of(target.pid) == before


def test_a_woken_call_goes_on_and_can_be_read_again() -> None:
    target = at_rest([WITH_FRAME_POINTERS, "input"])
    for _ in range(2):
        [thread] = stacks_of(target.pid, "--collect", "own_number")
        assert (thread["syscall"], thread["frames"][-1], thread["values"]) == ("epoll_wait", "_start", {"own_number": 0})
        assert thread["waits_for"] == {"descriptors": [os.readlink(f"/proc/{target.pid}/fd/0")]}
    assert target.ask("") == "1"


def test_processes_that_wait_for_each_other(tmp_path: Path) -> None:
    target = at_rest([STUCK, "family"], cwd=tmp_path)
    child = int(Path(f"/proc/{target.pid}/task/{target.pid}/children").read_text())
    wait_until(lambda: Path(f"/proc/{child}/syscall").read_text().startswith("73 "), "it waits for the lock")
    threads = {thread["pid"]: thread for thread in stacks_of(target.pid, "--follow")}
    os.kill(child, signal.SIGKILL)
    assert threads[target.pid]["waits_for"] == {"child": child, "holder": child}
    assert threads[child]["waits_for"] == {"file_lock": str(tmp_path / "locked"), "holder": target.pid}
    assert all(thread["deadlocked"] for thread in threads.values())


def test_running_and_stopped_threads() -> None:
    target = at_rest([STUCK, "spinning"])
    assert target.ask("") == "spins"
    wait_until(lambda: "compute" in the_one_in("main", stacks_of(target.pid))["frames"], "it computes")
    assert the_one_in("compute", stacks_of(target.pid))["state"] == "running"
    target.signal(signal.SIGSTOP)
    stat = Path(f"/proc/{target.pid}/stat")
    wait_until(lambda: " T " in stat.read_text(), "it has stopped")
    assert the_one_in("compute", stacks_of(target.pid))["state"] == "stopped"
    wait_until(lambda: " T " in stat.read_text(), "it is still stopped")


def test_globals_and_thread_locals(tmp_path: Path) -> None:
    target = at_rest([STUCK, "pool"])
    asked = ["--collect", "own_number", "--collect", "motto", "--collect", "*(int *)8"]
    threads = stacks_of(target.pid, *asked)
    assert sorted(thread["values"]["own_number"] for thread in threads) == list(range(21))
    assert all(thread["values"]["motto"] == "a \033[1m word" and thread["missing"] == {"*(int *)8": "unreadable"} for thread in threads)
    assert weft("stacks", "-p", target.pid, *asked, "-o", tmp_path / "now.weft").status == 0
    text = weft("report", tmp_path / "now.weft").stdout
    assert "own_number = 20" in text and "\033" not in text
    assert ";idles;" in weft("export", tmp_path / "now.weft", "--format", "folded", "-o", "-").stdout


@pytest.mark.parametrize(
    "expression, error",
    [("moto", "probe.no_such_variable"), *((it, "stacks.not_global") for it in ("$rax", "$stack", "$cpu", "$rip"))],
)
def test_refused_expressions(expression: str, error: str) -> None:
    ended = weft("stacks", "--json", "-p", at_rest([STUCK, "pool"]).pid, "--collect", expression)
    assert (ended.status, json.loads(ended.stderr)["name"]) == (125, error)


def test_no_target() -> None:
    assert json.loads(weft("stacks", "--json").stderr)["name"] == "stacks.no_target"

"""fork, clone and exec, with and without --follow."""

import os
from collections import Counter
from pathlib import Path

import pytest
from harness import Case, Command, Nobody, attach, program, run, start_target, trace_unharmed

CHILDREN = program("processes/children.c")
STARTS = program("processes/starts.c")
SHOP = program("symbols/shop.c", "symbols/orders.c")

CHILD_STATUS = 7
OWN_MEMORY = ["by_fork", "by_raw_fork", "by_raw_clone", "by_fork_in_thread"]
NEW_IMAGE = ["by_fork_and_exec", "by_vfork_and_exec", "by_posix_spawn"]
SHARED_MEMORY = ["by_vfork", "by_clone_sharing_memory"]
EXECS = ["by_exec", "by_exec_in_thread"]


@pytest.mark.parametrize("variant", OWN_MEMORY + NEW_IMAGE)
def test_child_runs_untraced_and_unpatched(variant: str, entry: list[str]) -> None:
    Case(variant, CHILDREN, {"work { collect number }": [*range(100)] * 2}, [variant, "inspect"]).check(entry)


@pytest.mark.parametrize("variant", SHARED_MEMORY)
def test_child_in_the_same_memory_is_not_counted(variant: str, entry: list[str]) -> None:
    Case(variant, CHILDREN, {"work": 200, "work:return": 200}, [variant]).check(entry)


@pytest.mark.parametrize("variant", EXECS)
def test_new_image_runs_untraced_and_unpatched(variant: str, entry: list[str]) -> None:
    expected = {"work { collect number }": list(range(100)), "work:return": 100}
    Case(variant, CHILDREN, expected, [variant, "inspect"], status=CHILD_STATUS).check(entry)


def test_failed_exec_changes_nothing(entry: list[str]) -> None:
    Case("", CHILDREN, {"work": 200}, ["by_failed_exec"]).check(entry)


def test_child_outlives_its_parent(entry: list[str]) -> None:
    Case("", CHILDREN, {"work": 100}, ["by_orphan", "inspect"]).check(entry)


@pytest.mark.parametrize(
    "variant", ["by_fork", "by_vfork_and_exec", "by_posix_spawn", "by_clone_sharing_memory"]
)
def test_probes_on_the_functions_that_make_the_child(variant: str, entry: list[str]) -> None:
    functions = ["fork", "_Fork", "vfork", "clone", "execve", "sigprocmask", "waitpid"]
    probes = [f"libc!{name}{suffix} {{ count }}" for name in functions for suffix in ("", ":return")]
    result = trace_unharmed(probes, [CHILDREN, variant], entry)
    assert (result.count("libc!waitpid"), result.count("libc!waitpid:return")) == (1, 1)
    assert result.count("libc!vfork") == (variant == "by_vfork_and_exec")
    assert result.count("libc!fork:return") == (variant == "by_fork")
    assert result.count("libc!execve") == 0


@pytest.mark.parametrize("variant", OWN_MEMORY + NEW_IMAGE + SHARED_MEMORY)
def test_follow_traces_the_child(variant: str, entry: list[str]) -> None:
    probes = ["work { collect number, $pid }", "work:return { count }"]
    result = trace_unharmed(probes, [CHILDREN, variant], ["--follow", *entry])
    assert result.column("number") == [*range(100), *range(50), *range(100)]
    assert list(Counter(event["pid"] for event in result.events()).values()) == [200, 50]
    assert result.column("$pid") == [event["pid"] for event in result.events()]
    assert result.count("work:return") == 250


@pytest.mark.parametrize("variant", EXECS)
def test_follow_across_exec(variant: str, entry: list[str]) -> None:
    expected = {"work { collect number }": [*range(100), *range(50)], "work:return": 150}
    result = Case(variant, CHILDREN, expected, [variant], ["--follow"], CHILD_STATUS).check(entry)
    assert len({event["pid"] for event in result.events()}) == 1


def test_follow_sees_a_forking_function_return_twice() -> None:
    probe = "forks_inside:return { collect number@entry, $retval == 0 }"
    result = trace_unharmed(probe, [CHILDREN, "by_fork"], ["--follow"])
    by_side = dict(zip(result.column("$retval == 0"), result.column("number@entry")))
    assert len(result.events()) == 2
    assert by_side in ({0: 42, 1: 42}, {0: 42, 1: None})


def test_follow_keeps_probes_for_a_later_image() -> None:
    probes = [
        "fill_order { sum order->id }",
        f"{SHOP.line('filled')} {{ count }}",
        "work { count }",
        "nowhere",
    ]
    script = '"$0" by_fork "$1"; "$1" | cat; exit 5'
    result = trace_unharmed(probes, ["/bin/sh", "-c", script, STARTS, SHOP], ["--follow"], status=5)
    assert result.rows("fill_order") == {(): 2 * 5050}
    assert (result.count(SHOP.line("filled")), result.count("work")) == (200, 1)
    assert result.probe("nowhere")["sites"] == []


def test_follow_with_a_running_process() -> None:
    shell = start_target(["/bin/sh", "-c", 'echo ready; while read line; do "$0"; done', SHOP])
    recording = attach("fill_order { count }", shell, ["--follow"])
    assert shell.ask() == shell.ask() == "3434000"
    assert recording.detach().count() == 200
    assert shell.ask() == "3434000"
    assert shell.finish().status == 0


def test_follow_lets_go_of_a_32_bit_child() -> None:
    narrow = program("processes/exits_32.S", flags="-m32 -nostdlib -static")
    try:
        run([narrow])
    except OSError:
        pytest.skip("the kernel does not run 32-bit programs")
    Case("", STARTS, {"work": 1}, ["by_fork", narrow], ["--follow"]).check()


def test_script_is_traced_as_its_interpreter(tmp_path: Path) -> None:
    script = tmp_path / "a script"
    script.write_text(f"#!{SHOP.path}\n")
    script.chmod(0o755)
    assert trace_unharmed("fill_order { count }", [script]).count() == 100


@pytest.mark.parametrize("options", [[], ["--follow"]], ids=["alone", "follow"])
@pytest.mark.parametrize("variant", ["by_fork", "by_posix_spawn", "by_exec"])
def test_setuid_child_gets_its_privileges(variant: str, options: list[str], nobody: Nobody) -> None:
    owner = nobody.uid - 1
    setuid = nobody.copy(program("processes/effective_user.c"))
    os.chown(setuid, owner, -1)
    setuid.chmod(0o4755)
    command: Command = [nobody.copy(STARTS), variant, setuid]
    if run(command, **nobody.options).stdout != f"{owner}\n":
        pytest.skip("setuid programs have no effect here")
    assert trace_unharmed("work { count }", command, options, user=nobody).count() == 1


@pytest.mark.parametrize(("options", "hits"), [([], 1), (["--follow"], 2)])
def test_a_child_that_shared_the_memory_before_the_attach(options: list[str], hits: int) -> None:
    target = start_target([program("processes/sharer.c")])
    recording = attach("work { count }", target, options)
    assert target.ask() == "done"
    assert recording.detach().count() == hits
    assert target.ask() == "done"
    assert target.finish().status == 0

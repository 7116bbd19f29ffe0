"""Without the rights for BPF or perf events weft uses ptrace unasked, which must not change what a program does."""

import os
from pathlib import Path

import pytest
from harness import Command, Nobody, Recording, program, run

STARTS = program("processes/starts.c")
ALLOCATES = program("processes/allocates.c")


def setuid_program(nobody: Nobody, mode: int) -> Path:
    path = nobody.copy(program("processes/effective_user.c"))
    os.chown(path, nobody.uid - 1, -1)
    path.chmod(mode)
    if run([path], **nobody.options).stdout != f"{nobody.uid - 1}\n":
        pytest.skip("setuid programs have no effect here")
    return path


def check_unharmed(subcommand: str, command: Command, options: Command, nobody: Nobody) -> str:
    """Gives what weft says."""
    untraced = run(command, **nobody.options)
    traced = Recording([], ["--", *command], options, nobody, subcommand).finish()
    assert (traced.status, traced.stdout) == (untraced.status, untraced.stdout), traced.stderr
    return traced.stderr + str(traced.lines)


@pytest.mark.parametrize("mode", [0o4755, 0o4711], ids=["readable", "unreadable"])
@pytest.mark.parametrize("way", ["launched", "by_exec", "by_fork", "by_posix_spawn"])
@pytest.mark.parametrize("subcommand", ["syscalls", "why"])
def test_a_setuid_program_gets_its_privileges(subcommand: str, way: str, mode: int, nobody: Nobody) -> None:
    starter: Command = [] if way == "launched" else [nobody.copy(STARTS), way]
    said = check_unharmed(subcommand, [*starter, setuid_program(nobody, mode)], ["--follow"], nobody)
    assert "syscalls.using_ptrace" in said and "target.privileged_child" in said


def test_a_setuid_program_gets_its_privileges_while_it_is_sampled(nobody: Nobody) -> None:
    loop = f"for round in $(seq 300); do {setuid_program(nobody, 0o4755)}; done"
    check_unharmed("profile", ["bash", "-c", loop], ["--ptrace", "--follow", "--frequency", 2000], nobody)


def test_leak_sanitizer_can_trace_its_own_process(nobody: Nobody) -> None:
    command: Command = [nobody.copy(ALLOCATES.built_with("-fsanitize=leak")), "leak"]
    assert run(command, **nobody.options).status == 23
    assert "syscalls.left_for_other_tracer" in check_unharmed("syscalls", command, [], nobody)

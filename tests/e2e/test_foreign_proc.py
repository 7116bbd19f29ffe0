"""Where /proc is another PID namespace's, an id there may be any process."""

import os

import pytest
from harness import WEFT, Process, need, program, run

SERVICE = program("service.c")


def in_namespace(*inner: str) -> list[str]:
    """All of it is inside a namespace of the test's own, so a wrong id reaches nothing else."""
    outer = [need("unshare"), "--mount", "--pid", "--fork", "--mount-proc"]
    if run([*outer, "true"]).status != 0:
        pytest.skip("PID namespaces cannot be made here")
    return [*outer, *inner]


@pytest.mark.parametrize(
    "arguments",
    [
        "trace -e work -p 2",
        'trace -e work -- "$1"',
        "syscalls --ptrace -p 2",
        "profile -p 2",
        "gdbserver - -p 2",
        "list -p 2",
        "ctl 2 status",
    ],
)
def test_refused_and_no_process_notices(arguments: str) -> None:
    def beside_two_services(command: str) -> tuple[str, str]:
        # Both have the id 2, each in its namespace.
        start = 'exec 3<&0; "$1" <&3 >/dev/null & '
        inner = f"{start} {command} </dev/null; echo status $? >&2; kill -0 $! && echo lives"
        afterwards = "grep -c memfd:weft /proc/2/maps; kill -0 2 && echo lives"
        script = f'{start} unshare --pid --fork sh -c "$2" "$0" "$1"; {afterwards}'
        shell = Process(in_namespace("sh", "-c", script, str(WEFT), os.fspath(SERVICE), inner))
        lines = [shell.stdout.read_line() for _ in range(3)]
        return " ".join(lines), shell.finish().stderr

    output, errors = beside_two_services(f'"$0" {arguments}')
    assert output == beside_two_services("true")[0] == "lives 0 lives"
    assert "/proc does not show the PID namespace" in errors and "status 125" in errors


def test_children_in_another_namespace_are_refused() -> None:
    ended = run([*in_namespace("unshare", "--pid"), WEFT, "trace", "--json", "-e", "work", "--", SERVICE])
    assert (ended.status, ended.stdout) == (125, "") and '"system.foreign_proc"' in ended.stderr


def test_namespace_with_its_own_proc_is_traced() -> None:
    ended = run([*in_namespace(), WEFT, "trace", "-e", "work { count }", "--", SERVICE], stdin="go")
    assert ended.status == 0 and ended.stdout.startswith(run([SERVICE], stdin="go").stdout)

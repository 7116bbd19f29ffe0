"""Programs whose own use of signals, ptrace, limits and files meets the keeper's."""

import shlex
import signal
from pathlib import Path

import pytest
from harness import WEFT, Case, Nobody, each_case, program, run, start_target, tallies, trace, trace_unharmed

AWKWARD = program("processes/awkward.c")


@each_case(
    [
        Case(
            "one thread's fault while another needs the handler",
            AWKWARD,
            {"work if *pointer == 1": 0},
            ["needs_its_handler_meanwhile"],
            faults={"work": 500},
        ),
        Case("time-out among ignored signals", AWKWARD, {"work": 1}, ["waits_among_ignored_signals"]),
        Case("traces its own child", AWKWARD, {"work": 1}, ["traces_its_child"]),
    ]
)
def test_target_is_not_upset(case: Case) -> None:
    case.check()


def test_child_of_a_target_that_is_not_dumpable_is_cleaned(nobody: Nobody) -> None:
    result = trace_unharmed("work { collect *pointer }", [nobody.copy(AWKWARD), "not_dumpable_forks"], user=nobody)
    assert (result.stdout, result.column("*pointer")) == ("child status 0\n", [1])


def test_signals_in_a_target_that_is_not_dumpable(nobody: Nobody) -> None:
    result = trace_unharmed("work { count }", [nobody.copy(AWKWARD), "not_dumpable_gets_signals"], user=nobody)
    assert result.count() == tallies(result)["work"]


def test_weft_leaves_before_it_would_make_mlockall_fail(nobody: Nobody) -> None:
    limited = ["sh", "-c", 'ulimit -l 8192 2>/dev/null; exec "$@"', "-"]
    command = [nobody.copy(AWKWARD), "locks_its_memory"]
    untraced = run([*limited, *command], **nobody.options)
    traced = run([*limited, nobody.copy(WEFT), "trace", "-e", "work", "--", *command], **nobody.options)
    assert (traced.status, traced.stdout) == (125, untraced.stdout)
    assert "locks all its memory" in traced.stderr


@pytest.mark.parametrize("to_group", [True, False])
def test_command_gets_a_signal_once(to_group: bool) -> None:
    running = start_target([WEFT, "trace", "-e", "work", "--", AWKWARD, "counts_terminations"])
    (running.signal_group if to_group else running.signal)(signal.SIGTERM)
    assert running.finish().stdout == "ready\n1\n"


def test_child_whose_parent_dies_in_fork_is_let_go() -> None:
    pipeline = f"{shlex.quote(str(AWKWARD.path))} exits_while_forking | cat"
    for _ in range(5):
        result = trace("work { count }", ["sh", "-c", pipeline], ["--follow"])
        assert (result.status, result.count()) == (0, 1), result.stderr


def test_program_that_is_overwritten_in_place(tmp_path: Path) -> None:
    builds = [shlex.quote(str(AWKWARD.built_with(flags).path)) for flags in ("", "-O0")]
    script = "; ".join(f"cp {build} copy; ./copy waits_among_ignored_signals" for build in builds)
    result = trace("work { count }", ["sh", "-c", script], ["--follow"], cwd=tmp_path)
    assert (result.status, result.stdout, result.count()) == (0, "epoll_wait gives 0\n" * 2, 2), result.stderr


def test_closed_standard_error() -> None:
    command = [WEFT, "trace", "-e", "work { count }", "--", AWKWARD, "traces_its_child"]
    result = run(["sh", "-c", '"$@" 2>&-', "-", *command])
    assert result.status == 0 and "seize gives" in result.stdout

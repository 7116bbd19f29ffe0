"""A function that weft or GDB calls in the target leaves the thread as it was."""

import signal

from harness import WEFT, Process, attach, program, start_target
from harness.remote import start_gdb
from test_woken_calls import Calls

VECTORS = program("woken/vectors.c")


def end_spin(target: Process) -> str:
    target.signal(signal.SIGUSR1)
    ended = target.finish()
    assert ended.status == 0, ended.stderr
    return ended.stdout


def test_the_resolver_of_an_ifunc_leaves_all_vector_registers() -> None:
    target = start_target([VECTORS])
    recording = attach("chosen { count }", target)
    assert end_spin(target) == end_spin(start_target([VECTORS])) == "ready\nkept\n"
    assert recording.finish().count() == 1


def test_gdbs_calls_leave_the_registers_that_it_is_not_shown() -> None:
    target = start_target([VECTORS])
    script = "print clobber()\nprint copy() + clobber()\ndetach"
    gdb = start_gdb(f"| {WEFT} gdbserver - -p {target.pid}", script, VECTORS).finish()
    assert "$1 = 7\n$2 = 8\n" in gdb.stdout, gdb.stderr
    assert end_spin(target) == "ready\nkept\n"


def test_blocked_calls_go_on_after_gdb_has_called_a_function_in_each_thread() -> None:
    calls = Calls().tell("start")
    script = "set scheduler-locking on\nthread apply all -q call answer()\ndetach"
    gdb = start_gdb(f"| {WEFT} gdbserver - -p {calls.target.pid}", script, calls.target.command[0])
    assert gdb.finish().stdout.count(" = 42\n") > 20
    calls.note_woken()
    calls.check()

"""Ordinary debugging through `weft gdbserver`. GDB must print what it prints with gdbserver."""

import re
import signal

import pytest
from harness import library, run, start_target
from harness.remote import MARKET, Server, same_as_gdbserver, start_gdb, with_gdbserver, with_weft

ORDERS = [MARKET, "orders"]

# The variant of the program, a script, and something that shows that the script did its work.
SCRIPTS = {
    "breakpoints and source steps": (
        "orders",
        """
        break fill if round == 3
        continue
        backtrace
        print *order
        next
        step
        finish
        next 2
        info locals
        info sharedlibrary
        delete
        continue
        """,
        'id = 103, qty = 3, price = 13.*"ACME".*Value returned is \\$2 = 3.*libfees.so.*exited normally',
    ),
    "writes and calls": (
        "orders",
        """
        tbreak fill
        continue
        set var order->qty = 1000
        set var ledger = {0x23, 0x24, 0x7d, 0x2a}
        print commission(250)
        print scale(2.5, 3)
        x/4xw ledger
        x/x 0
        break finished
        continue
        print turnover
        """,
        "= 25\n.*= 7.5\n.*0x0000007d.*= 12[0-9]{3}\n",
    ),
    "registers": (
        "orders",
        """
        break *scale
        continue
        info registers rdi rsp rbp rip eflags cs ss fs_base gs_base orig_rax mxcsr
        print $xmm0.v2_double[0]
        print $xmm1.v4_float[0]
        set $xmm0.v2_double[0] = 20
        finish
        set $st0 = 2.25
        set $ftag = 0xfffc
        print $st0
        set $xmm9.v2_int64 = {5, 6}
        stepi
        info float
        print $xmm9.v2_int64
        """,
        r"= 1.5\n.*= 4\n.*Value returned is \$3 = 80.*2.25.*\{5, 6\}",
    ),
    "signals": (
        "signals",
        """
        handle SIGUSR2 nopass
        continue
        print $_siginfo.si_signo
        stepi
        continue
        signal SIGUSR1
        break finished
        continue
        print signals_seen
        """,
        f"SIGUSR1.*on_signal.*SIGUSR2.*SIG36.*= {2 * signal.SIGUSR1 + 36}\n",
    ),
    "a crash": ("crash", "continue\nbacktrace\ncontinue", "received signal SIGSEGV.*terminated with signal SIGSEGV"),
    "an exit status": ("fail_with_7", "continue", "exited with code 07"),
    "kill": ("orders", "break fill\ncontinue\nkill", "killed"),
    "an exec": ("again", "break fill\ncontinue\nprint round", "is executing new program.*= 0\n"),
    "a software watchpoint": (
        "orders",
        "set can-use-hw-watchpoints 0\nbreak fill if round == 1\ncontinue\ndelete\nwatch ledger[1]\ncontinue",
        "Old value = 0\nNew value = 1",
    ),
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_gdb_prints_what_it_does_with_gdbserver(name):
    variant, script, expected = SCRIPTS[name]
    assert re.search(expected, same_as_gdbserver([MARKET, variant], script).stdout, re.DOTALL)


def test_the_upper_halves_of_vector_registers_are_read_and_written():
    if " avx " not in open("/proc/cpuinfo").read():
        pytest.skip("the processor has no AVX")
    script = "break scale\ncontinue\nset $ymm7.v4_int64 = {1, 2, 3, 4}\nstepi\nprint $ymm7.v4_int64"
    assert "= {1, 2, 3, 4}" in same_as_gdbserver(ORDERS, script).stdout


def test_libraries_that_come_and_go_get_their_breakpoints():
    plugin = library("gdb/fees.c", flags="-O0 -Dcommission=rebate -Dcharged=rebated", name="plugin.so")
    script = "break rebate\n" + "continue\n" * 7
    output = same_as_gdbserver([MARKET, "plugin"], script, env={"PLUGIN": str(plugin.path)}).stdout
    assert re.findall(r"rebate \(amount=(\d+)", output) == ["0", "1", "2", "10", "11", "12"]


def test_thread_local_variables_are_found():
    script = "break fill if round == 2\ncontinue\nprint per_thread\nprint charged\nprint (int) errno"
    assert "$1 = 5\n$2 = 5\n$3 = 0\n" in with_weft(ORDERS, script).stdout


def test_no_hit_of_any_thread_is_lost_or_doubled():
    script = """
        break tick if call == 0
        continue
        info threads
        delete
        break tick if call % 20 == 19
        ignore 2 1000
        break finished
        continue
        info breakpoints
        continue
        """
    finished = with_weft([MARKET, "threads"], script, env={"CALLS": "40"})
    assert sorted(set(re.findall(r'"w<(\d)>&"', finished.stdout))) == ["0", "1", "2", "3"]
    assert "already hit 8 times" in finished.stdout
    assert f"total {4 * 5 + 40 * 6}\n" in finished.stderr


def test_threads_that_end_leave_gdb_in_control():
    script = "break finished\ncontinue\nprint per_thread\nnext 5"
    assert re.search("= 5\n.*exited with code 05", with_weft([MARKET, "main_first"], script).stdout, re.DOTALL)


def test_children_do_not_meet_their_parents_breakpoints():
    finished = with_weft([MARKET, "children"], "break main\ncontinue\nbreak fill\nbreak execve\ncontinue")
    assert "statuses 0x300 0x400\n" in finished.stderr
    assert "exited normally" in finished.stdout


def test_gdb_needs_no_file_of_its_own(tmp_path):
    target = start_target([MARKET, "serve"])
    server = Server(tmp_path / "gdb socket", "-p", target.pid)
    output = server.gdb("set sysroot target:\nbacktrace\ninfo proc mappings\ninfo auxv\ndetach").stdout
    assert re.search(r"await_line.*serve.*main.*libfees.so.*AT_ENTRY", output, re.DOTALL)
    assert server.finish().status == 0
    assert target.tracer() == 0 and target.ask().startswith("turnover")
    assert not (tmp_path / "gdb socket").exists()


def test_an_interrupt_stops_the_target_and_sends_it_no_signal():
    target = start_target([MARKET, "serve"])
    server = Server(":0", "-p", target.pid)
    gdb = start_gdb(server.address, "echo going\\n\ncontinue\nbacktrace\ndetach", MARKET)
    gdb.stdout.skip_to("going")
    assert target.ask().startswith("turnover")
    gdb.signal(signal.SIGINT)
    assert re.search("received signal SIGINT.*serve", gdb.finish().stdout, re.DOTALL)
    assert target.ask().startswith("turnover")


def test_weft_exits_with_the_status_of_its_command():
    server = Server(":0", "--", MARKET, "fail_with_7")
    server.gdb("detach", MARKET)
    assert server.finish().status == 7


# Tracepoints on all of these leave no instruction of the function where it was.
PATCHES = "".join(f"trace *{site}\n" for site in ["crowded", "one_byte", "loop_start", "the_call", "after_call"])
STOPS = "break main\ncontinue\nbreak finished\n"


def stops_in(output: str) -> str:
    """What GDB printed after the script's mark."""
    return re.sub(r"Breakpoint \d+", "Breakpoint", output.partition("mark\n")[2].partition("Trace stopped")[0])


@pytest.mark.parametrize(
    "script",
    [
        "break *crowded\ncontinue\ndisassemble /r\n"
        + "stepi\nprintf \"%p %p %d %d %#x\\n\", $pc, $sp, $ecx, $ebx, $eflags\nbacktrace\n" * 22,
        "".join(f"break *crowded + {offset}\n" for offset in (0, 4, 5, 7, 9, 11, 13, 15, 17, 18, 23, 25, 26))
        + "continue\nprint commission(70)\nprint $ecx\n" * 19,
    ],
    ids=["steps", "breakpoints and calls"],
)
def test_patches_are_invisible_and_count_each_pass_once(script, entry):
    script = f"echo mark\\n\n{script}continue\n"
    unpatched = with_gdbserver(ORDERS, STOPS + script).stdout
    patched = with_weft(ORDERS, f"{STOPS}{PATCHES}tstart\n{script}tstop\ntstatus\ncontinue", entry)
    assert "finished ()" in unpatched and stops_in(patched.stdout) == stops_in(unpatched)
    assert "Collected 7 trace frames" in patched.stdout
    assert run(ORDERS).stdout in patched.stderr


def test_steps_through_patches_survive_a_timer(entry):
    script = f"{STOPS}{PATCHES}tstart\nbreak *crowded\ncontinue\nstepi 300\nclear *crowded\ncontinue\ntstop\ntstatus"
    finished = with_weft([MARKET, "alarms"], script, entry)
    assert f"Collected {20 * 7} trace frames" in finished.stdout
    assert f"total {20 * 13}\n" in finished.stderr


def test_a_write_to_patched_code_is_refused_with_a_reason():
    script = f"{STOPS}{PATCHES}tstart\nset *(char*) loop_start = 0x90\ncontinue"
    finished = with_weft(ORDERS, script)
    assert "has been moved for a tracepoint" in finished.stderr
    assert run(ORDERS).stdout in finished.stderr

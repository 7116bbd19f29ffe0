"""GDB's tracing commands against weft: what frames hold, how they are found and saved, and how runs end."""

import re
import time
from pathlib import Path

import pytest
from harness import need, run
from harness.remote import GDB, MARKET, Client, Server, same_as_gdbserver, with_gdbserver, with_weft

ORDERS = [MARKET, "orders"]
THREADS = [MARKET, "threads"]
BOOKED = MARKET.line("booked")

DUMP_ALL = """
    tfind start
    while $trace_frame != -1
      tdump
      tfind
    end
"""


def traced(definitions: str, then: str = DUMP_ALL) -> str:
    return f"break main\ncontinue\nbreak finished\n{definitions}\ntstart\ncontinue\ntstop\n{then}"


def tracepoint(where: str, *actions: str) -> str:
    return "\n".join([f"trace {where}", "actions", *actions, "end", ""])


def printed(output: str) -> list[str]:
    return re.findall(r"^\$\d+ = (.*)$", output, re.MULTILINE)


def frames_in(output: str) -> int:
    return output.count("Data collected at tracepoint")


TWO_PLACES = tracepoint("fill if round < 4", "collect round") + tracepoint("commission", "collect amount")

# With the number of frames that each must dump.
COLLECTIONS = {
    "arguments and locals": (tracepoint(BOOKED, "collect $args, $locals"), 20),
    "globals and structs": (tracepoint(BOOKED, "collect turnover, ledger, *order, ledger[round % 4]"), 20),
    "expressions": (tracepoint(BOOKED, "collect order->qty * order->price - fee, round > 9 ? amount : turnover"), 20),
    "strings": (tracepoint(BOOKED, "collect/s order->symbol") + tracepoint("fill", "collect/s3 order->symbol"), 40),
    "floats": (tracepoint("scale", "collect $args"), 1),
    "conditions": (
        tracepoint(f"{BOOKED} if (order->qty > 2 && amount % 3 != 0 || !round) && -round >> 1 > -8", "collect round"),
        3,
    ),
    "state variables": (
        "tvariable $seen = 7\ntvariable $last\n"
        + tracepoint(f"{BOOKED} if ($last = round) % 2", "teval $seen = $seen + amount", "collect $seen, $last"),
        10,
    ),
    "default-collect": (f"set default-collect round, turnover\ntrace {BOOKED}", 20),
    "a pass count": (TWO_PLACES + "passcount 6 4", 10),
    "a disabled tracepoint": (TWO_PLACES + "disable 4", 4),
    "a frame of several records": (tracepoint("fill if round == 3", "collect *(long *)($rsp - 8000)@1100, round"), 1),
    "division by zero": (tracepoint(f"{BOOKED} if 4 / (5 - round)", "teval 1 / (round - 2)", "collect round"), 8),
}


@pytest.mark.parametrize("name", COLLECTIONS)
def test_frames_hold_what_they_do_with_gdbserver(name: str) -> None:
    definitions, frames = COLLECTIONS[name]
    ours = same_as_gdbserver(ORDERS, traced(definitions))
    assert frames_in(ours.stdout) == frames, ours.stdout + ours.stderr


def test_registers_the_return_address_and_a_backtrace() -> None:
    definitions = tracepoint("commission if amount == 11", "collect $regs, $_ret, *(char *)$rsp@300")
    general = "rax rbx rcx rdx rsi rdi rbp rsp r8 r9 r10 r11 r12 r13 r14 r15 rip eflags cs ss"
    then = f"tfind 0\ninfo registers {general}\nbacktrace 3\nup\ninfo locals\nprint turnover\nx/2i $pc"
    ours = same_as_gdbserver(ORDERS, traced(definitions, then))
    assert re.findall(r"^#\d +(?:0x\w+ in )?(\w+)", ours.stdout, re.MULTILINE)[:3] == ["commission", "fill", "fill_orders"]
    assert printed(ours.stdout) == ["<unavailable>"]


def test_vector_registers() -> None:
    script = traced(tracepoint("*scale", "collect $xmm0, $xmm1"), "tfind 0\nprint $xmm0.v2_double[0] * $xmm1.v4_float[0]")
    assert printed(same_as_gdbserver(ORDERS, script).stdout) == ["6"]


def test_every_form_of_tfind() -> None:
    forms = ["start", "", "", "-", "tracepoint 4", "tracepoint", "pc", "2", "pc $pc", "range fill, fill + 100", "0",
             "outside fill, fill + 100", "line fill", "0", "line", "23", "", "999", "end", "5", "none"]  # fmt: skip
    then = "\n".join(f"tfind {form}\nprint $trace_frame\nprint $tracepoint" for form in forms)
    ours = same_as_gdbserver(ORDERS, traced(TWO_PLACES, then))
    assert printed(ours.stdout)[:20:2] == ["0", "1", "2", "1", "3", "5", "7", "2", "4", "6"]


def test_tracepoints_are_added_disabled_and_enabled_during_a_run() -> None:
    script = f"""
        break fill_orders
        continue
        {tracepoint("commission", "collect amount")}
        break fill if round % 5 == 0
        tstart
        continue
        continue
        disable 2
        continue
        trace {BOOKED}
        continue
        enable 2
        break finished
        continue
        tstop
        {DUMP_ALL}
    """
    assert frames_in(same_as_gdbserver(ORDERS, script).stdout) == 20


@pytest.mark.parametrize(
    ("definitions", "reason"),
    [
        (TWO_PLACES + "passcount 3 4", "Trace stopped by tracepoint 4.\nCollected 6 trace frames."),
        (TWO_PLACES + "set trace-user ann\nset trace-notes a; b\nset trace-stop-notes enough", "(enough).\nCollected 24"),
    ],
    ids=["pass count", "notes"],
)
def test_tstatus_says_why_the_run_ended(definitions: str, reason: str) -> None:
    outputs = [serve(ORDERS, traced(definitions, "tstatus")).stdout for serve in (with_weft, with_gdbserver)]
    ours, theirs = ([line for line in it.splitlines() if not re.search("bytes|secs|process", line)] for it in outputs)
    assert ours == theirs
    assert reason in outputs[0]


@pytest.mark.parametrize("is_circular", [False, True])
def test_a_full_buffer_ends_the_run_or_keeps_the_newest_frames(is_circular: bool) -> None:
    settings = f"set trace-buffer-size 1000\nset circular-trace-buffer {'on' if is_circular else 'off'}\n"
    output = with_weft(ORDERS, traced(settings + tracepoint("fill", "collect round"), "tstatus" + DUMP_ALL)).stdout
    rounds = [int(number) for number in re.findall(r"^round = (\d+)$", output, re.MULTILINE)]
    assert 2 < len(rounds) < 20
    assert rounds == (list(range(20))[-len(rounds) :] if is_circular else list(range(len(rounds))))
    assert ("(of 20 created total)" if is_circular else "because the buffer was full") in output


def test_pass_counts_and_counters_are_exact_under_threads() -> None:
    definitions = "tvariable $hits\n" + tracepoint("tick", "teval $hits = $hits + 1") + "passcount 150000"
    ours = with_weft(THREADS, traced(definitions, "tstatus\nprint $hits"), env={"CALLS": "50000"})
    assert "Collected 150000 trace frames" in ours.stdout
    assert printed(ours.stdout) == ["150000"]


def test_frames_keep_the_order_of_each_thread_and_can_have_the_time() -> None:
    definitions = tracepoint("tick", "collect worker, call, $trace_timestamp")
    before = time.time()
    output = with_weft(THREADS, traced(definitions), env={"CALLS": "60"}).stdout
    hits = [tuple(map(int, hit)) for hit in re.findall(r"worker = (\d+)\ncall = (\d+)\n\S+ = (\d+)", output)]
    for worker in range(4):
        assert [call for number, call, _ in hits if number == worker] == list(range(60))
    assert all(before <= stamp / 1e6 <= time.time() for _, _, stamp in hits)


def test_a_bad_pointer_is_unavailable_and_counted() -> None:
    definitions = tracepoint("fill if round == 2", "collect **(long **)round, order->id") + "trace commission if *(int *)8"
    output = with_weft(ORDERS, traced(definitions, "tstatus\ntfind 0\nprint *(long *)2\nprint order->id")).stdout
    assert printed(output) == ["<unavailable>", "102"]
    assert "Collected 1 trace frames" in output
    assert "cut short by a bad pointer or a division by zero: 21." in output


@pytest.mark.parametrize("command", ["tsave", "tsave -r"])
def test_a_saved_run_shows_the_same_frames(tmp_path: Path, command: str) -> None:
    target = MARKET.built_with("-no-pie")
    definitions = "tvariable $sum = 1\n" + tracepoint(
        f"{BOOKED} if round > 1", "teval $sum = $sum + fee", "collect $locals, *order, $sum, $rdi, *(char *)$rsp@99"
    )
    live = with_weft([target, "orders"], traced(definitions, f"{command} {tmp_path}/run.tf" + DUMP_ALL)).stdout
    (tmp_path / "script").write_text(f"target tfile {tmp_path}/run.tf\ntstatus\n{DUMP_ALL}")
    saved = run([need(GDB), "-nx", "-batch", "-x", tmp_path / "script", target])
    assert "Collected 18 trace frames" in saved.stdout, saved.stderr
    ours, theirs = (re.findall(r"^\S+ = .*", it[it.index("Data collected") :], re.MULTILINE) for it in (live, saved.stdout))
    assert ours == theirs
    assert len(ours) == 18 * 5
    # Without -r, GDB writes the file itself.
    assert command == "tsave" or (tmp_path / "run.tf").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("command", ["tsave", "tsave -r"])
def test_a_saved_run_with_a_fast_tracepoint_on_a_short_instruction(tmp_path: Path, command: str) -> None:
    """Without optimisation, a function starts with a push of one byte."""
    target = MARKET.built_with("-no-pie -O0 -fcf-protection=none")
    definitions = "f" + tracepoint("*scale", "collect $rip")
    with_weft([target, "orders"], traced(definitions, f"{command} {tmp_path}/run.tf"))
    (tmp_path / "script").write_text(f"target tfile {tmp_path}/run.tf\n{DUMP_ALL}")
    saved = run([need(GDB), "-nx", "-batch", "-x", tmp_path / "script", target])
    assert frames_in(saved.stdout) == 1 and re.search(r"\$rip = .*<scale>", saved.stdout), saved.stderr


def test_a_new_gdb_gets_the_definitions_and_the_frames(tmp_path: Path) -> None:
    server = Server(tmp_path / "socket", "--", MARKET, "serve")
    first = f"""
        break serve
        continue
        delete
        tvariable $total = 1000
        {tracepoint(f"{BOOKED} if round >= 17", "teval $total = $total + round", "collect round, $total")}
        set disconnected-tracing on
        tstart
        disconnect
    """
    server.gdb(first, MARKET)
    assert server.stdout.read_line() == "ready"
    assert server.ask().startswith("turnover")
    output = server.gdb("tstatus\ninfo tracepoints\ninfo tvariables\ntstop" + DUMP_ALL, MARKET).stdout
    assert "Trace is running on the target.\nCollected 3 trace frames." in output
    assert "only if round >= 17" in output
    assert "already hit 3 times" in output
    assert re.search(r"\$total +1000 +1054", output)
    assert re.findall(r"^\S+ = (\d+)$", output, re.MULTILINE) == ["17", "1017", "18", "1035", "19", "1054"]


def test_while_stepping_is_refused_by_name() -> None:
    ours = with_weft(ORDERS, traced(tracepoint("fill", "while-stepping 3", "collect round", "end"), "print 1"))
    assert "does not support while-stepping" in ours.stderr
    assert "Breakpoint 2, finished" in ours.stdout


BAD_PACKETS = {
    "QTDP:": "malformed",
    "QTDP:1:1000:E:0": "malformed",
    "QTDP:0:1000:E:0:0": "cannot have the number 0",
    "QTDP:2:1000:E:0:0:X5,2201": "malformed",
    "QTDP:2:1000:E:0:0:Xffffffffffffffff,22": "malformed",
    "QTDP:2:1000:E:0:0:X2,0227": "lacks an operand",
    "QTDP:2:1000:E:0:0:X4,21000027": "jumps backward",
    "QTDP:2:1000:E:0:0:S": "strace",
    "QTDP:1:1000:E:0:0": "already defined",
    "QTDP:-9:1000:R01": "no tracepoint 9",
    "QTDP:-1:1000:M63,0,8": "register 99",
    "QTDP:-1:1000:M-1,0": "malformed",
    "QTDP:-1:1000:Q": "malformed",
    "QTDPsrc:1:1000:at:0:1:zz": "malformed",
    "QTDV:10000:0:0:61": "malformed",
    "QTEnable:7:1000": "no tracepoint 7",
    "QTBuffer:size:ffffffffff": "can have 2147483647 bytes",
    "QTro:10": "malformed",
    "QTNotes:user": "malformed",
    "QTSave:2f": "directory",
    "QTStart": "that a frame holds",
}


def test_bad_packets_get_their_reasons_and_the_server_goes_on(tmp_path: Path) -> None:
    client = Client(Server(tmp_path / "socket", "--", MARKET, "serve"))
    assert client.ask("QTDP:1:1000:E:0:0-") == "OK"
    assert client.ask("QTDP:-1:1000:M-1,0,ffffffffffffffff") == "OK"
    for packet, reason in BAD_PACKETS.items():
        reply = client.ask(packet)
        assert reply.startswith("E.") and reason in reply, (packet, reply)
    assert [client.ask(packet) for packet in ("QTFrame:0", "qTBuffer:5,5", "qTV:1")] == ["F-1", "l", "U"]
    assert client.ask("qTStatus").startswith("T0;tnotrun:0;tframes:0;")

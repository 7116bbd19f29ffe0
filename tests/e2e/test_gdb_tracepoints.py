"""GDB's tracing commands give the same frames with `weft gdbserver` as with gdbserver."""

import re

import pytest
from harness import changed_code, library, run, start_target
from harness.remote import MARKET, Server, same_as_gdbserver, with_gdbserver, with_weft

ORDERS = [MARKET, "orders"]
BOOKED = MARKET.line("booked")

START = "break main\ncontinue\nbreak finished\n"
RUN = "tstart\ncontinue\ntstop\n"
# The rest of `tstatus` is times, and bytes, of which weft's frames take another number.
STATUS = "pipe tstatus | grep -E '^(Trace (stop|is|buffer is|will)|Collected)'\n"
EACH_FRAME = "tfind start\nwhile $trace_frame != -1\n{}\ntfind\nend\n"
DUMP = STATUS + EACH_FRAME.format("tdump")


def tracepoint(place: str, *actions: str, kind: str = "trace") -> str:
    return "\n".join([f"{kind} {place}", *(["actions", *actions, "end"] if actions else [])]) + "\n"


# A script, the number of frames that it gives, and something that they show.
SCRIPTS = {
    "no actions": (tracepoint("fill") + RUN + DUMP, 20, "Data collected at tracepoint 3, trace frame 19"),
    "a condition": (
        tracepoint("fill if order->qty * order->price > 100 && round % 2 == 0", "collect round") + RUN + DUMP,
        2,
        "round = 12.*round = 18",
    ),
    "arguments and locals": (
        tracepoint(BOOKED, "collect $args, $locals") + RUN + DUMP,
        20,
        "round = 19\namount = 145\nfee = 14|round = 19\nfee = 14\namount = 145",
    ),
    "registers": (
        tracepoint(BOOKED, "collect $regs")
        + RUN
        + STATUS
        + EACH_FRAME.format("info registers rax rbx rcx rdx rsi rdi rbp rsp r8 r12 r13 r14 r15 rip eflags cs ss"),
        20,
        "rax +0x77 +119",
    ),
    "the return address": (
        tracepoint("fill", "collect $_ret") + RUN + STATUS + "tfind 3\nprint $pc\nup",
        20,
        "in fill_orders",
    ),
    "strings and expressions": (
        tracepoint("fill", "collect/s order->symbol", "collect *order, ledger, ledger[round % 4] + turnover")
        + RUN
        + DUMP,
        20,
        r'"INITECH".*id = 119.*ledger = \{5, 5, 5, 4\}',
    ),
    "what was not collected": (
        tracepoint("fill", "collect order->id") + RUN + STATUS + "tfind 2\nprint *order\nprint turnover\nx/3i $pc",
        20,
        "id = 102, qty = <unavailable>.*= <unavailable>",
    ),
    "state variables": (
        "tvariable $sum = 1000\ntvariable $calls\n"
        + tracepoint("fill if ($calls = $calls + 1) > 15", "teval $sum = $sum + order->qty", "collect $sum")
        + RUN
        + "print $sum\nprint $calls\n"
        + DUMP,
        5,
        r"= 1015\n.*= 20\n.*\$sum = 1001\n",
    ),
    "a pass count": (tracepoint("fill", "collect round") + "passcount 3\n" + RUN + DUMP, 3, "stopped by tracepoint 3"),
    "enabling, disabling and adding in a run": (
        tracepoint("fill", "collect round")
        + "break commission if amount == 60\ntstart\ncontinue\ndisable 3\nclear commission\n"
        + "tbreak commission if amount == 138\ncontinue\nenable 3\ntrace scale\ncontinue\ntstop\n"
        + DUMP,
        18,
        "round = 10\n[^=]*= 14\n",
    ),
    "every form of tfind": (
        tracepoint("fill", "collect round")
        + tracepoint("commission", "collect amount")
        + tracepoint(BOOKED)
        + RUN
        + STATUS
        + f"""
        tfind 7
        tfind -
        tfind
        tfind tracepoint 5
        tfind tracepoint
        tfind pc
        tfind line {BOOKED}
        tfind range commission, commission + 100
        tfind outside commission, commission + 100
        printf "%d %d %d\\n", $trace_frame, $tpnum, $trace_line
        tfind 60
        tfind start
        tfind end
        tfind none
        print turnover
        """,
        60,
        "frame 7, tracepoint 4.*frame 19, tracepoint 4.*No longer looking",
    ),
    "a static site": (
        tracepoint("-probe-stap market:filled", "collect $_probe_arg0, $_probe_arg1") + RUN + DUMP,
        20,
        r"\$_probe_arg0 = 119\n\$_probe_arg1 = 145",
    ),
    "a second run": (
        tracepoint("fill", "collect round")
        + "tbreak commission if amount == 60\ntstart\ncontinue\ntstop\n"
        + RUN
        + DUMP,
        9,
        "round = 11\n",
    ),
    "a run that starts at its tracepoint": (
        "tbreak fill\ncontinue\n" + tracepoint("fill", "collect round") + RUN + DUMP,
        19,
        "round = 1\n",
    ),
    "a breakpoint at a tracepoint": (
        tracepoint("fill", "collect round") + "break fill if round == 2\ntstart\ncontinue\n" + STATUS + "next\ncontinue\ntstop\n" + DUMP,
        3,
        "Collected 20 trace",
    ),
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_frames_are_those_of_gdbserver(name):
    script, frames, expected = SCRIPTS[name]
    output = same_as_gdbserver(ORDERS, START + script).stdout
    assert f"Collected {frames} trace frames" in output
    assert re.search(expected, output, re.DOTALL)


@pytest.mark.parametrize("options", [["--entry", "trap"], ["--interpret"]], ids=["trap", "interpreted"])
@pytest.mark.parametrize("name", ["strings and expressions", "state variables", "registers"])
def test_the_slow_ways_give_the_same_frames(name, options):
    script, _, expected = SCRIPTS[name]
    assert re.search(expected, same_as_gdbserver(ORDERS, START + script, options).stdout, re.DOTALL)


@pytest.mark.parametrize("save", ["tsave", "tsave -r"])
def test_a_saved_trace_has_the_frames_of_gdbserver(save, tmp_path):
    script = START + tracepoint(BOOKED, "collect $args, *order, turnover") + RUN
    script += f"{save} {tmp_path}/saved\nkill\ntarget tfile {tmp_path}/saved\n{DUMP}"
    command = [MARKET.built_with("-no-pie"), "orders"]
    output = same_as_gdbserver(command, script, gdbserver_script=script.replace("tsave -r", "tsave")).stdout
    assert re.findall(r"id = (\d+)", output) == [str(100 + number) for number in range(20)]


def rounds_in(output: str) -> list[int]:
    return [int(number) for number in re.findall(r"(?m)^round = (\d+)", output)]


@pytest.mark.parametrize("circular", ["on", "off"])
def test_a_small_buffer_keeps_the_last_frames_or_the_first(circular):
    """gdbserver is no measure here: its frames are larger, and it keeps those that its buffer has cut short."""
    script = f"set circular-trace-buffer {circular}\nset trace-buffer-size 1000\n"
    output = with_weft(ORDERS, START + script + tracepoint("fill", "collect round") + RUN + DUMP).stdout
    rounds = rounds_in(output)
    last, first = list(range(20 - len(rounds), 20)), list(range(len(rounds)))
    assert 0 < len(rounds) < 20
    assert rounds == (last if circular == "on" else first)
    assert ("buffer was full" in output) == (circular == "off")


@pytest.mark.parametrize("place", ["fill", "commission", "*one_byte"], ids=["PIE", "library", "one byte"])
def test_ftrace_needs_no_agent_and_no_long_instruction(place):
    assert "DYN (Position-Independent" in run(["readelf", "-h", MARKET]).stdout
    script = START + tracepoint(place, "collect $rdi, $rsp", kind="ftrace") + RUN + DUMP + "continue"
    finished = same_as_gdbserver(ORDERS, script, gdbserver_script=script.replace("ftrace", "trace"))
    assert f"Collected {1 if place == '*one_byte' else 20} trace frames" in finished.stdout
    assert run(ORDERS).stdout in finished.stderr
    assert "trap" not in finished.stderr


def test_every_hit_of_every_thread_gives_a_frame(entry):
    calls = 200 if entry else 20_000
    script = START + "set trace-buffer-size 50000000\ntvariable $sum\n"
    script += tracepoint("tick", "collect worker", "teval $sum = $sum + call") + RUN + STATUS + "print $sum"
    output = with_weft([MARKET, "threads"], script, entry, env={"CALLS": str(calls)}).stdout
    assert f"Collected {4 * calls} trace frames" in output
    assert f"= {4 * sum(range(calls))}\n" in output


def test_a_library_that_is_loaded_twice_during_a_run_is_traced_and_debugged():
    """GDB sends every tracepoint again at each load, which gdbserver refuses."""
    plugin = library("gdb/fees.c", flags="-O0 -Dcommission=rebate -Dcharged=rebated", name="plugin.so")
    script = START + "trace scale\n" + tracepoint("rebate", "collect amount")
    script += "break rebate if amount == 11\ntstart\ncontinue\nfinish\ncontinue\ntstop\n" + STATUS + "continue"
    finished = with_weft([MARKET, "plugin"], script, env={"PLUGIN": str(plugin.path)})
    assert re.search(r"rebate \(amount=11\).*Value returned is \$1 = 1\n", finished.stdout, re.DOTALL)
    assert "Collected 6 trace frames" in finished.stdout
    assert "total 3\n" in finished.stderr


def test_a_tracepoint_inside_an_instruction_is_refused_and_the_next_run_works():
    script = START + "trace *the_call + 1\ntstart\ndelete 3\ntrace *the_call\n" + RUN + STATUS
    finished = with_weft(ORDERS, script)
    assert "Target returns error code" in finished.stderr
    assert "Collected 1 trace frames" in finished.stdout


@pytest.mark.parametrize("leave", ["disconnect", "detach"])
def test_a_run_goes_on_without_gdb_and_the_next_finds_it(leave, tmp_path):
    actions = tracepoint("fill if round > 16", "collect round, order->id")
    target = start_target([MARKET, "serve"])
    server = Server(tmp_path / "socket", "-p", target.pid)
    server.gdb(f"set disconnected-tracing on\nbreak commission\n{actions}tstart\n{leave}", MARKET)
    assert target.ask().startswith("turnover") and target.ask().startswith("turnover")
    output = server.gdb(f"{STATUS}tstop\ninfo tracepoints\n{DUMP}tfind none\ndetach", MARKET).stdout
    assert "Trace is running" in output and "collect round, order->id" in output
    assert rounds_in(output) == 2 * rounds_in(with_gdbserver(ORDERS, START + actions + RUN + DUMP).stdout) != []
    assert server.finish().status == 0
    assert target.tracer() == 0 and changed_code(target.pid) == []

"""`weft gdbserver` under bad input, strangers and deaths."""

import os
import random
import signal
import socket
from pathlib import Path

import pytest
from harness import WEFT, Process, changed_code, run, start_target, wait_until
from harness.remote import MARKET, Client, Server, framed, load_address, start_gdb


def attached(address=":0") -> tuple[Process, Server]:
    target = start_target([MARKET, "serve"])
    return target, Server(address, "-p", target.pid)


def assert_left_alone(target: Process) -> None:
    wait_until(lambda: target.tracer() == 0, "the keeper has gone")
    assert changed_code(target.pid) == []
    assert "memfd:weft" not in Path(f"/proc/{target.pid}/maps").read_text()
    assert target.ask() == start_target([MARKET, "serve"]).ask()


MALFORMED = [
    "m",
    "mzz,1",
    "m0,1",
    "m10,",
    "m11111111111111111,1",
    "M10,2:00",
    "M10,1:zz",
    "X10,4:a",
    "p4c",
    "p",
    "P10=00",
    "P12=00000000",
    "G00",
    "Z0,0,1",
    "Z0",
    "Hx1",
    "T7fffffff",
    "vCont",
    "vCont;x",
    "vCont;c:",
    "vKill;",
    "vFile:pread:,",
    "qXfer:features:read:other.xml:0,10",
    "qXfer:threads:read::zz",
    "QPassSignals:x",
    "QTDP:1:",
    "Dx",
]


def test_a_malformed_packet_gets_an_error_and_the_server_goes_on():
    target, server = attached()
    client = Client(server)
    for packet in MALFORMED:
        assert client.ask(packet).startswith("E"), packet
    assert client.ask("qNoSuchPacket") == ""
    client.socket.sendall(b"noise\xff$g#00")
    client.read(b"-")
    client.socket.sendall(b"$cut short" + framed(b"QStartNoAckMode"))
    assert client.reply() == "OK"
    client.socket.sendall(b"$g#zz")
    assert client.reply().startswith("E")
    assert client.ask(f"m{load_address(target.pid):x},ffffffffffffffff").startswith(b"\x7fELF".hex())
    assert client.ask("D") == "OK"
    assert_left_alone(target)


def test_malformed_bytecode_gets_an_error_and_the_server_goes_on():
    target, server = attached()
    client = Client(server)
    site = f"{load_address(target.pid) + MARKET.address('fill'):x}"
    # An empty stack, no such opcode, a jump past the end, and a length that is not the code's.
    for code in ["X2,0227", "X2,ff27", "X4,2100ff27", "X9,27"]:
        assert client.ask("QTinit") == "OK"
        assert client.ask(f"QTDP:1:{site}:E:0:0:{code}").startswith("E"), code
    assert [client.ask(packet) for packet in (f"QTDP:1:{site}:E:0:0:X3,220127", "QTStart")] == ["OK", "OK"]
    client.send("c")
    target.ask()
    client.socket.sendall(b"\x03")
    assert client.reply().startswith("T02")
    assert "tframes:14;" in client.ask("qTStatus")


def test_a_gdb_without_xml_gets_only_the_registers_that_it_assumes():
    client = Client(attached()[1])
    with_sse = 17 * 8 + 7 * 4 + 8 * 10 + 8 * 4 + 16 * 16 + 4 + 3 * 8
    for features, size in [("swbreak+", with_sse), ("swbreak+;xmlRegisters=i386", with_sse + 16 * 16)]:
        client.ask(f"qSupported:{features}")
        assert len(client.ask("g")) == 2 * size


def test_random_packets_are_all_answered():
    target, server = attached()
    client = Client(server)
    dice = random.Random(6)
    # None that resumes, kills, detaches or writes, which would be the client's right.
    starts = ["m", "p", "H", "T", "z", "?", "g", "q", "Q", "v", "qXfer:", "vFile:", "qGetTLSAddr:", "QTDP:", "QTDV:"]
    starts += ["QTFrame:", "qTBuffer:", "qTP:", "qTV:", "QTro", "QTNotes:", "qSupported:", "QProgramSignals:"]
    words = [":", ";", ",", ".", "-1", "0", "p", "g", "1f", "f" * 16, "read", "auxv", "open", "fstat", "\0", "\xff", "}"]
    for _ in range(1500):
        client.ask(dice.choice(starts) + "".join(dice.choices(words, k=dice.randrange(7))))
    assert client.ask("D") == "OK"
    assert_left_alone(target)


@pytest.mark.parametrize("victim", ["weft", "gdb"])
@pytest.mark.parametrize("state", ["halted", "running"])
def test_the_target_runs_on_with_its_code_restored_after_a_kill(victim, state):
    target, server = attached()
    script = """
        set breakpoint always-inserted on
        trace fill
        tstart
        break fill
        break commission
        echo in place\\n
        """
    gdb = start_gdb(server.address, script + ("continue" if state == "running" else "python input()"), MARKET)
    gdb.stdout.skip_to("in place")
    assert changed_code(target.pid) != []
    wait_until(lambda: (target.state() == "t") == (state == "halted"), f"the target is {state}")
    (server if victim == "weft" else gdb).signal(signal.SIGKILL)
    assert_left_alone(target)


@pytest.mark.parametrize("victim", ["weft", "gdb"])
def test_a_call_that_gdb_began_is_undone_after_a_kill(victim):
    target, server = attached()
    gdb = start_gdb(server.address, "print (int)getpid()\nprint (int)pause()", MARKET)
    call = Path(f"/proc/{target.pid}/syscall")
    wait_until(lambda: target.state() == "S" and call.read_text().startswith("34 "), "the target is in pause")
    (server if victim == "weft" else gdb).signal(signal.SIGKILL)
    assert_left_alone(target)


@pytest.mark.parametrize("moment", ["in the call", "at its return"])
def test_a_call_is_undone_when_gdb_dies_and_the_trace_goes_on(moment):
    target, server = attached()
    script = "set disconnected-tracing on\ntrace fill\ntstart\necho calling\\n\nprint (int)getchar()"
    gdb = start_gdb(server.address, script, MARKET)
    gdb.stdout.skip_to("calling")
    wait_until(lambda: target.state() == "S", "the call waits for input")
    if moment == "at its return":
        gdb.signal(signal.SIGSTOP)
        target.send()
        wait_until(lambda: target.state() == "t", "the call has returned")
    gdb.signal(signal.SIGKILL)
    server.stderr.read_line()
    assert target.ask() == start_target([MARKET, "serve"]).ask()
    assert "Collected 20 trace frames" in server.gdb("tstatus\ntstop\ndetach", MARKET).stdout


def test_a_name_that_is_too_long_has_gdbs_error_number():
    assert Client(attached()[1]).ask(f"vFile:open:{(b'/' + 300 * b'x').hex()},0,0") == f"F-1,{91:x}"


def test_killing_weft_among_breakpoint_hits_and_steps_harms_no_thread():
    calls = 300_000
    for hits in (1, 7, 23):
        server = Server(":0", "--", MARKET, "threads", env={"CALLS": str(calls)})
        script = f"break tick\ncontinue\nignore 1 {hits}\ncontinue\necho enough\\n\nignore 1 100000\ncontinue"
        start_gdb(server.address, script, MARKET).stdout.skip_to("enough")
        server.signal(signal.SIGKILL)
        assert server.stdout.read_line() == f"total {4 * 5 + 6 * calls}"


def test_the_next_gdb_can_connect_after_one_has_vanished():
    target, server = attached()
    client = Client(server)
    assert client.ask(f"Z0,{load_address(target.pid) + MARKET.address('fill'):x},1") == "OK"
    client.socket.close()
    assert_left_alone(target)
    assert "in serve ()" in server.gdb("backtrace\ndetach", MARKET).stdout
    assert server.finish().status == 0


def test_a_launched_command_runs_on_when_the_standard_input_ends():
    finished = run([WEFT, "gdbserver", "-", "--", MARKET, "orders"])
    assert (finished.status, finished.stdout, finished.stderr) == (0, "", run([MARKET, "orders"]).stdout)


def test_weft_ends_with_a_target_that_no_gdb_came_for():
    target, server = attached()
    assert target.finish().status == 0
    assert server.finish().status == 0


def test_a_port_is_on_loopback_only():
    _, server = attached()
    port = f"{int(server.address.partition(':')[2]):04X}"
    rows = [row.split() for name in ("tcp", "tcp6") for row in open(f"/proc/net/{name}")]
    assert [row[1] for row in rows if row[1].endswith(f":{port}") and row[3] == "0A"] == [f"0100007F:{port}"]


CONNECT = """
import socket, sys
host, _, port = sys.argv[1].partition(":")
stream = socket.socket(socket.AF_INET if port else socket.AF_UNIX)
stream.connect((host, int(port)) if port else host)
stream.sendall(b"$qAttached#8f")
print("sent", flush=True)
try:
    print(stream.recv(1) if len(sys.argv) == 2 else "")
except ConnectionResetError:
    print(b"")
"""


@pytest.mark.parametrize("kind", ["port", "socket"])
def test_another_user_is_refused(kind, nobody):
    target, server = attached(":0" if kind == "port" else nobody.folder / "socket")
    if kind == "socket":
        assert os.stat(server.address).st_mode & 0o777 == 0o600
        os.chmod(server.address, 0o666)
    stranger = run(["/usr/bin/python3", "-c", CONNECT, server.address], **nobody.options)
    assert "b'+'" not in stranger.stdout
    assert f"uid {nobody.uid}" in server.stderr.skip_to("weft: ")
    assert Client(server).ask("qAttached") == "1"


def test_a_connection_that_another_user_has_closed_is_not_taken_for_roots(nobody):
    _, server = attached()
    server.signal(signal.SIGSTOP)
    assert "sent" in run(["/usr/bin/python3", "-c", CONNECT, server.address, "close"], **nobody.options).stdout
    server.signal(signal.SIGCONT)
    assert "refused a connection" in server.stderr.read_line()


def test_a_user_and_root_get_into_the_users_server(nobody):

    server = Server(":0", "--", "cat", weft=nobody.copy(Path(WEFT)), **nobody.options)
    assert "b'+'" in run(["/usr/bin/python3", "-c", CONNECT, server.address], **nobody.options).stdout
    assert Client(server).ask("qAttached") == "0"


def test_a_socket_file_is_reused_only_if_nobody_listens_on_it(tmp_path):
    path = tmp_path / "socket"
    socket.socket(socket.AF_UNIX).bind(str(path))
    target, server = attached(path)
    second = run([WEFT, "gdbserver", path, "--", "true"])
    assert second.status == 125 and "Address already in use" in second.stderr
    server.signal(signal.SIGTERM)
    assert server.finish().status == 0 and not path.exists()
    path.write_text("notes")
    assert run([WEFT, "gdbserver", path, "--", "true"]).status == 125 and path.read_text() == "notes"


@pytest.mark.parametrize(
    "arguments, status, words",
    [
        (["0.0.0.0:0", "--", "true"], 125, "loopback only"),
        ([":70000", "--", "true"], 125, "no address to listen on"),
        (["/" + "x" * 200, "--", "true"], 125, "no address to listen on"),
        ([":0"], 125, "exactly one target"),
        ([":0", "-p", "2147483647"], 125, "no such process"),
        ([":0", "--", "/no/such/program"], 127, "/no/such/program"),
    ],
)
def test_a_wrong_command_line_names_its_cause(arguments, status, words):
    finished = run([WEFT, "gdbserver", *arguments])
    assert finished.status == status and words in finished.stderr

"""Who gets to control a recording, and what a bad client can do to it."""

import contextlib
import os
import random
import socket
import sys
from pathlib import Path

from harness import WEFT, Nobody, Process, attach, program, run, start_target
from harness.control import connect, ctl, report, request, socket_name, try_ctl

SHOP = program("control/shop.c")

# Asks for a pause without weft's own client, which would not try.
INTRUDER = """
import socket, sys
connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
connection.connect("\\0" + sys.argv[1])
try:
    connection.send(bytes.fromhex(sys.argv[2]))
    print(len(connection.recv(1000)))
except ConnectionError:
    print(0)
"""

# Listens under a recording's name, and prints how much each client has sent.
IMPOSTOR = """
import os, socket, sys
listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
listener.bind(f"\\0weft-ctl-1/{os.getpid()}/{sys.argv[1]}/0/1")
listener.listen()
print("ready", flush=True)
while True:
    print(len(listener.accept()[0].recv(1000)), flush=True)
"""


def test_another_users_ctl_is_refused(nobody: Nobody) -> None:
    target = start_target([SHOP])
    recording = attach("work { count }", target)
    refused = try_ctl(target, "pause", executable=nobody.copy(WEFT), **nobody.options)
    assert refused.refusal()["name"] == "control.other_user"
    intruder = [sys.executable, "-c", INTRUDER, socket_name(recording.process), request("pause").hex()]
    assert run(intruder, **nobody.options).stdout == "0\n"
    target.ask()
    assert run(intruder).stdout != "0\n"
    target.ask()
    assert recording.detach().count() == 100


def test_the_same_user_and_root_get_in(nobody: Nobody, tmp_path: Path) -> None:
    target = start_target([nobody.copy(SHOP)], **nobody.options)
    attach("main { count }", target, user=nobody)
    ctl(target, "add", "work { count }", executable=nobody.copy(WEFT), **nobody.options)
    target.ask()
    # The recording itself could not open this.
    tmp_path.chmod(0o700)
    ctl(target, "snapshot", tmp_path / "totals.weft")
    assert report(tmp_path / "totals.weft").count("work") == 100


def test_another_user_cannot_pose_as_a_recording(nobody: Nobody) -> None:
    target = start_target([SHOP])
    impostor = start_target([sys.executable, "-c", IMPOSTOR, target.pid], **nobody.options)
    assert try_ctl(target, "add", "secret").refusal()["name"] == "control.no_recording"
    assert impostor.stdout.read_line() == "0"
    recording = attach("work { count }", target)
    assert ctl(target, "status")["weft_pid"] == recording.process.pid
    assert impostor.stdout.read_line() == "0"


def test_silent_and_garbled_clients_stall_nothing() -> None:
    target = start_target([SHOP])
    recording = attach("work { count }", target)
    name = socket_name(recording.process)
    chance = random.Random(5)
    reader, writer = os.pipe()
    with contextlib.ExitStack() as clients:
        for _ in range(100):
            clients.enter_context(connect(name))
        garbage = [b"\0", b"\xff\xff", request("add") + bytes(40000), request("snapshot")]
        garbage += [request(verb) + chance.randbytes(200) for verb in ("add", "remove", "mask") for _ in range(5)]
        for packet in garbage:
            clients.enter_context(connect(name)).send(packet)
        piped = clients.enter_context(connect(name))
        socket.send_fds(piped, [request("snapshot", "pipe")], [writer] * 5)
        assert b"file.not_regular" in piped.recv(1000)
        target.ask()
        assert ctl(target, "status")["paused"] is False
    os.close(writer)
    assert os.read(reader, 1) == b"", "the recording has kept a descriptor, or written to it"
    os.close(reader)
    assert recording.detach().count() == 100


def test_probes_can_be_changed_while_the_output_blocks() -> None:
    target = start_target([SHOP])
    reader, writer = os.pipe()
    recording = Process([WEFT, "trace", "-e", "work", "-p", target.pid], stdout=writer)
    recording.stderr.skip_to("weft: tracing")
    for _ in range(100):
        target.ask()
    ctl(target, "remove", 1)
    assert ctl(target, "add", "work { count }")["id"] == 2
    assert target.ask() == "ok"
    os.close(reader)
    os.close(writer)

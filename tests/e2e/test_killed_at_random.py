"""All of weft's processes get SIGKILL at a random moment, and the target finishes as it would have."""

import contextlib
import os
import random
import signal
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
from harness import Command, Process, Recording, program, start_target

SURVIVOR = program("processes/survivor.c")
PYTHON_WORK = """
import json, re, select, sys, zlib
def work():
    rows = [{"id": n, "name": str(n) * 3, "share": n / 7} for n in range(200)]
    text = json.dumps(sorted(rows, key=lambda row: row["name"]))
    return zlib.crc32("".join(re.findall(r"[0-9]+", text)).encode()), len(json.loads(text))
first = work()
print("ready", flush=True)
while not select.select([sys.stdin], [], [], 0)[0]:
    assert work() == first
assert work() == first
print("done")
"""


@dataclass(frozen=True)
class Scene:
    target: Command
    subcommand: str
    probes: list[str]

    def attach(self, target: Process) -> Recording:
        return Recording(self.probes, ["-p", target.pid], subcommand=self.subcommand)


SCENES = {
    "calls": Scene(["/usr/bin/python3", "-c", PYTHON_WORK], "calls", []),
    "tail calls": Scene([SURVIVOR], "trace", [f"{name}:return {{ sum $retval }}" for name in ("outer", "relay")]),
    "wild pointer": Scene([SURVIVOR], "trace", ["peek if *pointer > 1 { count }"]),
}


def kill_all(recording: Recording) -> None:
    """The keeper goes first, so that it has no chance to clean up."""
    front_end = recording.process.pid
    for child in Path(f"/proc/{front_end}/task/{front_end}/children").read_text().split():
        with contextlib.suppress(ProcessLookupError):
            os.kill(int(child), signal.SIGKILL)
    recording.process.signal(signal.SIGKILL)
    recording.finish()


def outcome(target: Process) -> tuple[int, str]:
    ended = target.finish()
    return ended.status, ended.stdout


@pytest.mark.parametrize("kills", [3, pytest.param(170, marks=pytest.mark.long)])
@pytest.mark.parametrize("name", SCENES)
def test_a_kill_after_tracing_has_begun_does_no_harm(name: str, kills: int) -> None:
    scene, moments = SCENES[name], random.Random(kills)
    for number in range(kills):
        target = start_target(scene.target)
        recording = scene.attach(target).wait_until_tracing()
        if name == "wild pointer":
            # Until the load is suspended, each fault needs the keeper: that is the first of the known limits.
            target.send()
            target.stderr.read_line()
        time.sleep(moments.uniform(0, 0.15))
        kill_all(recording)
        assert outcome(target) == (0, "ready\ndone\n"), f"at kill {number}"


@pytest.mark.long
@pytest.mark.parametrize("name", SCENES)
def test_a_kill_during_the_attach_seldom_does_harm(name: str, capsys: pytest.CaptureFixture[str]) -> None:
    scene, moments, kills = SCENES[name], random.Random(1), 100
    target = start_target(scene.target)
    began = time.monotonic()
    recording = scene.attach(target).wait_until_tracing()
    attach_time = time.monotonic() - began
    recording.detach()
    target.finish()
    harmed = 0
    for _ in range(kills):
        target = start_target(scene.target)
        recording = scene.attach(target)
        time.sleep(moments.uniform(0, attach_time))
        kill_all(recording)
        harmed += outcome(target) != (0, "ready\ndone\n")
    with capsys.disabled():
        print(f"\n{name}: {harmed} of {kills} kills during an attach of {attach_time * 1000:.0f} ms did harm")
    assert harmed < kills / 4

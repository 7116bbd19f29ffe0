"""A system call that weft or an ignored signal wakes ends as it does untraced: see tests/programs/woken/table.c."""

import contextlib
import functools
import os
import re
import signal
import time
from collections.abc import Callable
from pathlib import Path

import pytest
from harness import WEFT, Nobody, Recording, attach, program, run, start_target, trace_unharmed, wait_until
from harness.control import ctl
from test_seccomp import FILTERED, MEMFD_CREATE, RESTART_SYSCALL, asleep

BLOCKED = program("woken/blocked.c", "woken/table.c")
TIME_OUT = 2.0
# A time-out that starts again after this long is late by more than a busy machine makes it.
LONG, SLACK = 1.4, 0.9
NEVER = "never { count }"

USERS: dict[str, tuple[list[str], list[str]]] = {
    "trace": ([NEVER], []),
    "syscalls": ([], ["--ptrace"]),
    "why": ([], ["--ptrace"]),
    "profile": ([], ["--ptrace", "--frequency", "2000"]),
}
each_user = pytest.mark.parametrize("user", USERS)
each_waking_user = pytest.mark.parametrize("user", ["trace", "syscalls"])


class Calls:
    """A run of the program."""

    def __init__(self, *arguments: str, user: Nobody | None = None) -> None:
        self.user = user
        executable = user.copy(BLOCKED) if user else BLOCKED
        self.target = start_target([executable, *arguments], **(user.options if user else {}))
        self.started = 0.0
        self.first_woken = 0.0  # at the latest
        self.seconds: dict[str, float] = {}

    def tell(self, command: str) -> "Calls":
        self.started = self.started or time.monotonic()
        assert self.target.ask(command) == "done"
        return self

    def attach(self, subcommand: str) -> Recording:
        probes, options = USERS[subcommand]
        return attach(probes, self.target, options, subcommand=subcommand, user=self.user)

    def note_woken(self) -> None:
        self.first_woken = time.monotonic()

    def wait_long(self) -> None:
        time.sleep(max(0.0, self.first_woken + LONG - time.monotonic()))

    def tracers(self) -> set[int]:
        found = set()
        for status in Path(f"/proc/{self.target.pid}/task").glob("*/status"):
            try:
                found |= set(map(int, re.findall(r"TracerPid:\t(\d+)", status.read_text())))
            except OSError:
                continue  # its call has ended
        return found - {0}

    def all_sleep(self) -> bool:
        return set(self.states()) <= {"S"}

    def states(self) -> list[str]:
        found = []
        for stat in Path(f"/proc/{self.target.pid}/task").glob("*/stat"):
            with contextlib.suppress(OSError):
                found.append(stat.read_text().rpartition(") ")[2][0])
        return found

    def finish(self) -> dict[str, str]:
        self.target.send("finish")
        ended = self.target.finish()
        assert ended.status == 0, ended.stderr
        rows = [line.split(maxsplit=2) for line in ended.stdout.splitlines() if "result=" in line]
        self.seconds = {name: float(seconds) for name, seconds, outcome in rows if outcome.startswith("timed")}
        return {name: outcome for name, _, outcome in rows}

    def check(self, **differing: str) -> None:
        """Only the time before the first wake-up may be added to a time-out."""
        outcomes = self.finish()
        expected, seconds = undisturbed()
        expected = expected | differing
        assert {name: outcome for name, outcome in outcomes.items() if outcome != expected[name]} == {}
        longest = self.first_woken - self.started + TIME_OUT + SLACK
        timed = [name for name in seconds if seconds[name] > TIME_OUT / 2]
        mistimed = [name for name in timed if not TIME_OUT - 0.02 <= self.seconds[name] <= longest]
        assert mistimed == [], (longest, self.seconds)


@functools.cache
def undisturbed() -> tuple[dict[str, str], dict[str, float]]:
    calls = Calls().tell("start").tell("ignored")
    outcomes = calls.finish()
    assert len(outcomes) > 40
    for name, outcome in outcomes.items():
        # A machine may forbid io_uring.
        assert "registers=1 received=1" in outcome and "result=-4 " not in outcome, name
        assert name.startswith("ring") or outcome.startswith("waited") or calls.seconds[name] > TIME_OUT - 0.02, name
    return outcomes, calls.seconds


def without_control_room() -> dict[str, str]:
    """A signal has woken them before weft saw their room for ancillary data, which the kernel then overwrites."""
    usual, _ = undisturbed()
    short = "waited result=100 registers=1 received=0 drained=0 in_messages=0 error=0 control=0 flags=0"
    uncredited = re.sub(r"control=\d+", "control=0", usual["recvmsg_credentials"])
    return {"recvmsg_descriptor": short, "recvmsg_without_room": short, "recvmsg_credentials": uncredited}


def is_in_a_command_line(unique: Path) -> bool:
    for command_line in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if bytes(unique) in command_line.read_bytes():
                return True
    return False


def attached_to_sleepers(user: str, *arguments: str, as_user: Nobody | None = None) -> tuple[Calls, Recording]:
    calls = Calls(*arguments, user=as_user).tell("start")
    recording = calls.attach(user)
    calls.note_woken()
    return calls, recording


@each_user
def test_attach_and_detach(user: str) -> None:
    calls, recording = attached_to_sleepers(user)
    calls.wait_long()
    # Weft has exited and its pipes are closed, while half of the calls still wait to be finished.
    recording.detach()
    calls.check()
    wait_until(lambda: not is_in_a_command_line(recording.results), "every helper has gone")


@each_user
def test_a_stream_of_ignored_signals(user: str) -> None:
    calls = Calls()
    recording = calls.attach(user)
    calls.tell("start").tell("ignored").note_woken()
    while time.monotonic() < calls.first_woken + LONG:
        calls.tell("ignored")
        time.sleep(0.05)
    calls.check(**(without_control_room() if user == "trace" else {}))
    assert recording.finish().status == 0


def test_probes_come_and_go() -> None:
    calls, recording = attached_to_sleepers("trace")
    ctl(calls.target, "remove", ctl(calls.target, "add", "nor_this { count }")["id"])
    calls.wait_long()
    ctl(calls.target, "add", "nor_this { count }")
    calls.check()
    assert recording.finish().status == 0


@pytest.mark.parametrize("users", [("trace", "syscalls", "profile", "trace"), ("why", "trace", "trace")], ids="-".join)
def test_the_next_weft_takes_the_calls_over(users: tuple[str, ...], nobody: Nobody) -> None:
    calls, recording = attached_to_sleepers(users[0], as_user=nobody)
    for user in users[1:]:
        if user == users[-1]:
            calls.wait_long()
        recording.detach()
        assert calls.tracers(), "a helper lingers"
        recording = calls.attach(user)
    recording.detach()
    calls.check()


def test_under_a_filter_only_the_programs_own_call_is_repeated(nobody: Nobody) -> None:
    calls, recording = attached_to_sleepers("syscalls", "filtered", as_user=nobody)
    calls.wait_long()
    calls.tell("ignored")
    recording.detach()
    # The thread may not sleep in poll, so the error comes in place of the count.
    usual, _ = undisturbed()
    reset = usual["recv_until_reset"].replace("result=100", "result=-104").replace("error=104", "error=0")
    calls.check(recv_until_reset=reset)


def test_a_thread_in_restart_syscall_survives_a_tracer_without_root(nobody: Nobody) -> None:
    target = asleep(start_target([nobody.copy(FILTERED), "now", RESTART_SYSCALL], **nobody.options))
    attach("work { count }", target).detach()
    assert Path(f"/proc/{asleep(target).pid}/syscall").read_text().startswith(f"{RESTART_SYSCALL} ")
    recording = attach([], target, user=nobody, subcommand="syscalls")
    target.ask()
    assert [line["name"] for line in recording.detach().of_type("syscall")][:2] == ["poll", "getpgid"]
    assert target.finish() == run([FILTERED, "now", RESTART_SYSCALL], stdin=" ")


def test_weft_leaves_no_thread_in_a_restart_that_the_next_weft_cannot_tell(nobody: Nobody) -> None:
    target = asleep(start_target([nobody.copy(FILTERED), "indirect", RESTART_SYSCALL], **nobody.options))
    attach("work { count }", target).detach()
    assert Path(f"/proc/{asleep(target).pid}/syscall").read_text().startswith("7 ")
    target.ask()
    wait_until(lambda: target.tracer() == 0, "no helper lingers")
    assert target.finish() == run([FILTERED, "indirect", RESTART_SYSCALL], stdin=" ")


@pytest.mark.parametrize("user", ["syscalls", "profile"])
def test_a_restart_that_cannot_be_told_is_refused_untouched(user: str, nobody: Nobody) -> None:
    target = asleep(start_target([nobody.copy(FILTERED), "indirect", MEMFD_CREATE], **nobody.options))
    target.signal(signal.SIGSTOP)
    wait_until(lambda: target.state() == "T", "it has stopped")
    target.signal(signal.SIGCONT)
    switches = asleep(target).status_field("voluntary_ctxt_switches")
    refused = run([nobody.copy(WEFT), user, "--ptrace", "--json", "-p", target.pid], **nobody.options)
    assert refused.status == 125 and "target.seccomp_restart" in refused.stdout + refused.stderr
    assert target.status_field("voluntary_ctxt_switches") == switches
    target.ask()
    assert target.finish() == run([FILTERED, "indirect", MEMFD_CREATE], stdin=" ")


def test_signals_for_the_process_fail_no_call_of_another_thread() -> None:
    assert trace_unharmed(NEVER, [program("woken/bursts.c")]).stdout == "0 calls failed\n"


def test_system_calls_shows_each_call_once() -> None:
    calls, recording = attached_to_sleepers("syscalls")
    calls.tell("ignored").tell("ignored").check()
    shown = recording.finish().of_type("syscall")
    exited, started = ({line["tid"] for line in shown if line["name"] == name} for name in ("exit", "rseq"))
    threads = exited - started
    assert len(threads) == len(undisturbed()[0])
    ending = {"rt_sigprocmask", "madvise", "munmap", "exit"}
    for tid in threads:
        [call] = [line for line in shown if line["tid"] == tid and line["name"] not in ending]
        assert call["name"] != "restart_syscall" and call.get("error") != "EINTR"


def handle_a_signal(calls: Calls) -> None:
    calls.tell("handled")


def stop_and_continue(calls: Calls) -> None:
    calls.target.signal(signal.SIGSTOP)
    wait_until(lambda: set(calls.states()) <= {"T", "t"}, "all have stopped")
    time.sleep(0.3)  # a stop for weft looks the same
    calls.target.signal(signal.SIGCONT)


@each_waking_user
@pytest.mark.parametrize("disturb", [handle_a_signal, stop_and_continue])
def test_what_ends_a_call_untraced_still_does(disturb: Callable[[Calls], None], user: str) -> None:
    def outcomes(calls: Calls) -> dict[str, str]:
        calls.tell("start").tell("ignored")
        time.sleep(0.2)
        disturb(calls)
        in_time = time.monotonic() < calls.started + TIME_OUT
        time.sleep(0.3)
        # How much TCP has taken by then is chance, and so is whether a woken thread ends before the finish.
        # Some kernels leave the EINTR or ERESTARTSYS of a recvmmsg that has messages on its socket.
        return {
            name: re.sub(r"^\w+ | error=(0|4|512)\b", "", re.sub(r"\d{5,6}\b", "part", outcome))
            for name, outcome in calls.finish().items()
            if in_time or not outcome.startswith("timed")
        }

    calls = Calls()
    recording = calls.attach(user)
    traced, untraced = outcomes(calls), outcomes(Calls())
    names = traced.keys() & untraced.keys()
    assert {name: traced[name] for name in names} == {name: untraced[name] for name in names}
    assert "result=-4 " in traced["semop"] and "result=100 " in traced["recv_all"]
    assert recording.finish().status == 0


def test_leak_sanitizer_gets_a_thread_whose_time_out_weft_keeps() -> None:
    assert trace_unharmed(NEVER, [program("woken/holds_memory.c", flags="-fsanitize=leak")]).stdout == "done\n"


def end_tracer(calls: Calls, number: int) -> None:
    [tracer] = calls.tracers()
    wait_until(calls.all_sleep, "each thread is back in its call")
    os.kill(tracer, number)
    wait_until(lambda: not calls.tracers(), "the tracer has gone")


def check_without_tracer(calls: Calls, *unchecked: str) -> None:
    """Time-outs start again, and a connect that is made again says so."""
    outcomes, (expected, _) = calls.finish(), undisturbed()
    outcomes["connect_tcp"] = outcomes["connect_tcp"].replace("result=-114", "result=-115")
    assert {name: it for name, it in outcomes.items() if it != expected[name] and name not in unchecked} == {}


@each_waking_user
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=["told", "killed"])
def test_calls_end_as_they_should_when_the_helper_goes(user: str, number: int) -> None:
    calls, recording = attached_to_sleepers(user)
    recording.detach()
    end_tracer(calls, number)
    check_without_tracer(calls)


@each_waking_user
@pytest.mark.parametrize("setting", ["plain", "crowded"])
def test_calls_end_as_they_should_when_the_tracer_is_killed(user: str, setting: str) -> None:
    calls, recording = attached_to_sleepers(user, setting)
    end_tracer(calls, signal.SIGKILL)
    check_without_tracer(calls)
    recording.finish()


def test_under_a_filter_transfers_survive_their_tracer_too(nobody: Nobody) -> None:
    calls, recording = attached_to_sleepers("syscalls", "filtered", as_user=nobody)
    recording.detach()
    end_tracer(calls, signal.SIGKILL)
    check_without_tracer(calls, "recv_until_reset")


def test_the_next_weft_takes_over_the_transfers_of_a_killed_one() -> None:
    calls, recording = attached_to_sleepers("trace")
    end_tracer(calls, signal.SIGKILL)
    recording.finish()
    calls.attach("trace").detach()
    check_without_tracer(calls)


@each_waking_user
def test_nothing_lingers_for_a_call_without_a_time_out(user: str) -> None:
    target = start_target([program("service.c")])
    probes, options = USERS[user]
    attach(["work { count }"] if probes else [], target, options, subcommand=user).detach()
    assert target.tracer() == 0
    assert target.finish().status == 0

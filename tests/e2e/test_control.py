"""The verbs of `weft ctl`."""

import json
import os
import signal
from pathlib import Path
from resource import RLIMIT_FSIZE, prlimit

import pytest
from harness import IS_SANITIZED, WEFT, Guest, Nobody, Process, Recording, attach, changed_code, program, quoted, start_target, weft
from harness.control import ask, ctl, report, socket_name, try_ctl, with_lines
from harness.services import SERVICE
from test_kernel_probes import GETPPID, bpf, needs_bpf  # noqa: F401

SHOP = program("control/shop.c")
BUSY = program("busy.c", "busy.S")
USDT = program("symbols/usdt.c")
IDLE = "main { count }"


def attach_to_shop(*probes: str, options: tuple[str, ...] = ()) -> tuple[Process, Recording]:
    target = start_target([SHOP])
    return target, attach(probes, target, options)


def test_a_probe_counts_from_its_add_to_its_remove(entry: list[str]) -> None:
    target, recording = attach_to_shop(IDLE, options=tuple(entry))
    before = changed_code(target.pid)
    target.ask()
    added = ctl(target, "add", "work if $arg0 < 50 { collect $arg0; count by $arg0 % 2; hist $arg0 }")
    assert (added["id"], [site["function"] for site in added["sites"]]) == (2, ["work"])
    assert changed_code(target.pid) != before
    target.ask()
    assert ctl(target, "remove", 2) == {"type": "removed", "id": 2, "probe": "work"}
    assert changed_code(target.pid) == before
    target.ask()
    result = recording.detach()
    assert result.column("$arg0") == list(range(50))
    assert result.rows("work", "count") == {0: 25, 1: 25}
    assert sum(bucket["count"] for bucket in result.rows("work", "hist")[()]) == 50
    assert (changed_code(target.pid), target.finish().status) == ([], 0)


def test_probes_at_one_site_come_and_go_apart_and_reused_tables_start_empty() -> None:
    target, recording = attach_to_shop("work { sum $arg0 }", "work { count by $arg0 < 10 }")
    target.ask()
    ctl(target, "remove", 1)
    assert ctl(target, "add", "work { max $arg0 }")["id"] == 3
    target.ask()
    assert ctl(target, "add", "work { sum $arg0 }")["id"] == 1
    ctl(target, "remove", 2)
    target.ask()
    result = recording.detach()
    assert result.rows(action="sum") == {(): 2 * 4950}
    assert result.rows(action="count") == {0: 180, 1: 20}
    assert result.rows(action="max") == {(): 99}


@pytest.mark.parametrize(
    "probe, cause",
    [
        ("work {", "probe."),
        ("wrok", "probe.no_such_function"),
        ("work { count; collect no_such_variable }", "probe."),
        ("work { set $fresh = 1; collect $never }", "probe.variable_never_set"),
        ("work+1 { count }", "site."),
        ("usdt:no:such", "probe.no_such_usdt"),
        ("work { sum $offcpu }", "control.no_kernel_facts"),
    ],
)
def test_a_bad_add_changes_nothing(probe: str, cause: str) -> None:
    target, recording = attach_to_shop("work { count }")
    before = changed_code(target.pid)
    assert try_ctl(target, "add", probe).refusal()["name"].startswith(cause)
    assert changed_code(target.pid) == before
    target.ask()
    assert ctl(target, "add", "work:return { max $retval }")["id"] == 2
    target.ask()
    result = recording.detach()
    assert [line["id"] for line in result.of_type("probe")] == [1, 2]
    assert (result.count("work"), result.rows("work:return")) == (200, {(): 298})


@pytest.mark.parametrize(
    "words, cause",
    [
        (["remove", "7"], "no_such_probe"),
        (["remove", "1x"], "no_such_probe"),
        (["remove"], "wrong_arguments"),
        (["pause", "now"], "wrong_arguments"),
        (["stauts"], "no_such_verb"),
        (["mask", "+shced"], "no_such_category"),
        (["add", "x" * 20000], "argument_too_long"),
    ],
)
def test_bad_verbs(words: list[str], cause: str) -> None:
    target, _ = attach_to_shop(IDLE)
    assert try_ctl(target, *words).refusal()["name"] == f"control.{cause}"


def test_which_recording_a_pid_means() -> None:
    target = start_target([SHOP])
    assert try_ctl(target, "status").refusal()["name"] == "control.no_recording"
    recording = attach("work { count }", target, ["--follow"])
    child = int(target.ask("fork"))
    for pid in (target.pid, recording.process.pid, child):
        assert ctl(pid, "status")["weft_pid"] == recording.process.pid
    ctl(child, "add", "work { count by $pid }")
    target.ask()
    ctl(child, "remove", 1)
    target.ask()
    tables = recording.detach().of_type("aggregate")
    assert [table["rows"] for table in tables] == [[{"key": [], "value": 100}], [{"key": [child], "value": 200}]]


def test_an_added_probe_gets_stacks_and_a_later_library() -> None:
    target, recording = attach_to_shop(IDLE)
    ctl(target, "add", "work { count by $stack }")
    waiting = try_ctl(target, "add", "libm!cbrt { count }")
    assert "control.no_site_yet" in waiting.stderr
    target.ask()
    target.ask("load")
    result = recording.detach()
    [(stack, count)] = result.rows("work").items()
    assert (stack[0], "main" in stack, count, result.count("libm!cbrt")) == ("work", True, 100, 1)


def test_a_removed_probe_leaves_no_pending_tail_call_behind() -> None:
    """The second probe's handler takes the place of the first one's, whose call is still under way."""
    target, recording = attach_to_shop("libc!getppid:return { count }")
    before = changed_code(target.pid)
    ctl(target, "add", "hand_on:return { sum $retval }")
    target.ask("linger")
    ctl(target, "add", "hand_on:return { count }")
    ctl(target, "remove", 2)
    ctl(target, "add", "hand_on:return { max $retval }")
    target.ask()
    target.ask("linger")
    target.ask()
    for number in (3, 4):
        ctl(target, "remove", number)
    assert changed_code(target.pid) == before
    result = recording.detach()
    totals = [result.rows("hand_on:return", action)[()] for action in ("sum", "count", "max")]
    assert (totals, target.finish().status) == ([0, 1, 42], 0)


def test_pause_resume_reset_and_status() -> None:
    target, recording = attach_to_shop("work { count by $arg0 % 2; min $arg0 }", "work if $arg0 == 5")
    target.ask()
    ctl(target, "pause")
    target.ask()
    status = try_ctl(target, "status")
    assert (status.lines[0]["paused"], [line["events"] for line in status.of_type("probe")]) == (True, [0, 1])
    assert [line["aggregated"] for line in status.of_type("probe")] == [100, 0]
    assert "is paused" in weft("ctl", target.pid, "status").stdout
    ctl(target, "resume")
    target.ask()
    ctl(target, "reset")
    target.ask()
    result = recording.detach()
    assert (result.rows(action="count"), len(result.events())) == ({0: 50, 1: 50}, 3)
    assert "control.was_paused" in result.stderr and "control.was_reset" in result.stderr


def test_a_snapshot_has_the_totals_so_far_and_a_failed_one_spares_the_last(tmp_path: Path) -> None:
    target, recording = attach_to_shop("work { count by $caller }")
    file = tmp_path / "my snapshot.weft"
    for calls in (100, 200):
        target.ask()
        ctl(target, "snapshot", file.name, cwd=tmp_path)
        assert list(report(file).rows().values()) == [calls]
    [caller] = report(file).rows()
    assert try_ctl(target, "snapshot", tmp_path / "no" / "file").refusal()["name"] == "file.cannot_replace"
    assert try_ctl(target, "snapshot", tmp_path).refusal()["name"] == "file.not_regular"
    target.ask()
    # As a full disk would, this makes the recording's writes fail.
    limit = prlimit(recording.process.pid, RLIMIT_FSIZE)
    prlimit(recording.process.pid, RLIMIT_FSIZE, (100, limit[1]))
    assert try_ctl(target, "snapshot", file).refusal()["name"] == "trace.cannot_write"
    prlimit(recording.process.pid, RLIMIT_FSIZE, limit)
    assert (list(tmp_path.iterdir()), report(file).count()) == ([file], 200)
    assert file.stat().st_mode & 0o777 == 0o600
    assert recording.detach().rows() == {caller: 300}


def test_a_snapshot_spares_the_recordings_own_file(tmp_path: Path) -> None:
    file = tmp_path / "live.weft"
    target, recording = attach_to_shop("work { count }", options=("-o", str(file)))
    assert try_ctl(target, "snapshot", file).refusal()["name"] == "control.snapshot_onto_output"
    target.ask()
    recording.detach()
    assert report(file).count() == 100


POSES_AS_A_RECORDING = """
import os, socket
listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
listener.bind(f"\\0weft-ctl-1/{os.getpid()}/0/0/1")
listener.listen()
print("ready", flush=True)
input()
"""


def test_a_target_cannot_pose_as_roots_recording_of_it(nobody: Nobody) -> None:
    target = start_target(["/usr/bin/python3", "-c", POSES_AS_A_RECORDING], **nobody.options)
    attach("libc!mkdir { count }", target)
    assert "libc!mkdir" in weft("ctl", target.pid, "status").stdout


def test_roots_snapshot_of_a_users_recording(nobody: Nobody, tmp_path: Path) -> None:
    target = start_target([nobody.copy(SHOP)], **nobody.options)
    attach("work { count }", target, user=nobody)
    target.ask()
    ctl(target, "snapshot", tmp_path / "copy")
    assert report(tmp_path / "copy").count() == 100


def test_a_late_probe_reaches_the_children_that_run_already() -> None:
    target = start_target([SERVICE, 2])
    recording = Recording([], ["-p", target.pid], ["--follow"], subcommand="syscalls").wait_until_tracing()
    if try_ctl(target, "add", "handle { count }").status != 0:
        pytest.skip("without BPF, weft syscalls is the target's one tracer")
    target.ask("all 5")
    assert recording.detach().count("handle") == 15


def test_the_mask_switches_static_categories_and_their_semaphores() -> None:
    target = start_target([USDT])
    recording = attach("usdt:depot:* { count }", target)
    for change, categories in [("+shop", ["depot", "shop"]), ("-depot", ["shop"]), ("none", []), ("depot", ["depot"])]:
        assert ctl(target, "mask", change)["static"] == categories
        target.ask()
    result = recording.detach()
    assert result.count("usdt:depot:*") == 20
    assert len(result.events("usdt:shop:*")) == 2 * (25 + 6 * 10)
    assert [line.split()[2] for line in target.finish().stderr.splitlines()] == ["10", "10", "0", "0"]


def asks(lines: list[dict]) -> int:
    return sum(line.get("name") == "syscall_enter" and line["values"]["syscall"] == "getppid" for line in lines)


@needs_bpf
def test_the_mask_and_a_pause_switch_kernel_categories() -> None:
    target, recording = attach_to_shop(IDLE)
    for words in (["mask", "+syscalls"], ["mask", "sched"], ["mask", "+syscalls"], ["pause"], ["resume"]):
        ctl(target, *words)
        target.ask()
    assert ctl(target, "status")["kernel"] == ["sched", "syscalls"]
    result = recording.detach()
    assert asks(result.lines) == 30
    assert any(line["name"] == "switch_out" for line in result.of_type("kernel"))


@needs_bpf
def test_kernel_probes_are_added_paused_reset_and_removed() -> None:
    target, recording = attach_to_shop("work if $arg0 == 0")
    target.ask()
    assert try_ctl(target, "add", f"{GETPPID} {{ count; collect nothing }}").status == 125
    probe = f"{GETPPID} {{ collect id; count by id; sum 2 }}"
    steps = (["add", probe], ["reset"], ["pause"], ["resume"], ["remove", "2"], ["add", probe])
    for words in steps:
        ctl(target, *words)
        target.ask()
    result = recording.detach()
    assert (result.rows(action="count"), result.rows(action="sum")) == ({110: 30}, {(): 60})
    assert [line["events"] for line in result.of_type("probe")] == [6, 40]


@needs_bpf
def test_a_user_probe_joins_a_recording_without_a_keeper() -> None:
    target, recording = attach_to_shop(options=("-k", "syscalls"))
    assert try_ctl(target, "add", "wrok").refusal()["name"] == "probe.no_such_function"
    assert changed_code(target.pid) == []
    assert ctl(target, "add", "work { collect $arg0 }")["id"] == 1
    target.ask()
    result = recording.detach()
    assert (result.column("$arg0"), asks(result.lines)) == (list(range(100)), 10)
    assert (changed_code(target.pid), target.tracer(), target.finish().status) == ([], 0, 0)


def test_the_totals_of_system_calls_are_paused_and_reset() -> None:
    target = start_target([SHOP])
    recording = Process([WEFT, "syscalls", "--json", "--totals", "-e", "getppid", "-p", target.pid])
    recording.stderr.skip_to("weft: tracing")
    for verb in ("status", "reset", "pause", "resume"):
        ctl(target, verb)
        target.ask()
    recording.signal(signal.SIGINT)
    lines = [json.loads(line) for line in recording.finish().stdout.splitlines()]
    assert [line["calls"] for line in lines if line["type"] == "syscall_total"] == [20]


@pytest.mark.parametrize(
    "command",
    [["trace", "--flight", "-e", IDLE], ["calls"], ["locks"], ["profile"], ["stat"], ["why"], ["syscalls"]],
    ids=lambda command: command[0],
)
@needs_bpf
def test_every_command_takes_every_verb(command: list[str], tmp_path: Path) -> None:
    target = start_target([SHOP])
    recording = Process([WEFT, *command, "--json", "--interval", "50ms", "-p", target.pid])
    recording.stderr.skip_to("weft: tracing")
    added = [ctl(target, "add", probe)["id"] for probe in ("work:return { count }", f"{GETPPID} {{ count }}")]
    ctl(target, "add", "greet { collect name }")
    for words in (["mask", "+syscalls"], ["reset"], ["pause"], ["resume"], ["status"]):
        ctl(target, *words)
        target.ask()
    ctl(target, "snapshot", tmp_path / "now.weft")
    snapshot = report(tmp_path / "now.weft")
    assert (snapshot.count("work:return"), snapshot.count(GETPPID.split()[0])) == (300, 30)
    for number in added:
        ctl(target, "remove", number)
    target.ask()
    target.ask("greet")
    recording.stdout.skip_to('{"type":"interval"')
    recording.signal(signal.SIGINT)
    ended = recording.finish()
    result = with_lines(ended.status, ended.stdout, ended.stderr)
    result.lines = [line for line in result.lines if "interim" not in line]
    assert (result.status, result.count("work:return"), len(result.events("greet"))) == (0, 300, 12)
    assert asks(result.lines) == 50
    assert (changed_code(target.pid), target.finish().status) == ([], 0)


GUEST_SCRIPT = """
set -e
cd /tmp
coproc SHOP {{ exec {shop}; }}
read -r <&"${{SHOP[0]}}"
{weft} trace -a --json -e 'tracepoint:sched:sched_process_fork if 0' >control.out 2>control.err &
recording=$!
until grep -q 'weft: tracing' control.err; do sleep 0.2; done
step() {{ {weft} ctl $recording "$@" >&2; echo >&"${{SHOP[1]}}"; read -r <&"${{SHOP[0]}}"; }}
probe="kernel:__task_pid_nr_ns:return if \\$pid == $SHOP_PID && \\$duration >= 0 {{ count }}"
step add "$probe"
step pause
step resume
step remove 2
step add "$probe"
{weft} ctl $recording add work || echo "status $?" >&2
kill $recording
wait $recording
cat control.out
"""


def test_a_probe_on_a_kernel_function_in_a_recording_of_all_processes(guest: Guest) -> None:
    ended = guest.shell(GUEST_SCRIPT.format(weft=quoted([WEFT]), shop=quoted([SHOP])))
    assert ended.status == 0, ended.stderr
    assert with_lines(0, ended.stdout, ended.stderr).count() == 30
    assert "status 125" in ended.stderr


def kilobytes_of(pid: int) -> int:
    """Pages of files are left out: they come and go with the page cache."""
    rows = [row.split() for row in Path(f"/proc/{pid}/status").read_text().splitlines()]
    return sum(int(row[1]) for row in rows if row[0] in ("RssAnon:", "RssShmem:"))


def test_probes_that_all_differ_reuse_the_targets_memory() -> None:
    target, recording = attach_to_shop(IDLE)
    name = socket_name(recording.process)
    for turn in range(1, 121):
        added = ask(name, "add", f"work:return {{ hist $retval; hist {turn}; hist $retval by $retval; sum {turn} }}")
        target.ask()
        ask(name, "remove", str(added["id"]))
        if turn == 20:
            early = kilobytes_of(target.pid)
    assert kilobytes_of(target.pid) <= early + 16
    sums = [table["rows"][0]["value"] for table in recording.detach().of_type("aggregate") if table["action"] == "sum"]
    assert sums == [100 * turn for turn in range(1, 121)]


def test_the_next_weft_cleans_up_after_one_that_was_killed_after_many_changes() -> None:
    target, recording = attach_to_shop("work { count }")
    name = socket_name(recording.process)
    for _ in range(100):
        ask(name, "remove", str(ask(name, "add", "greet { count }")["id"]))
    ask(name, "add", "linger { count }")
    os.kill(target.tracer(), signal.SIGKILL)
    assert recording.finish().status == 125
    assert changed_code(target.pid) != []
    attach(IDLE, target).detach()
    assert (changed_code(target.pid), target.ask()) == ([], "ok")


ROUND_PROBES = [
    "step { count by $tid; hist $arg0 }",
    "step:return { hist $duration }",
    "step+2 if $rdi == 7 && $rsp == 0 { collect $stack }",
]


@pytest.mark.parametrize(
    "rounds, arguments",
    [(200, [3]), (1000, [2, "timer"]), pytest.param(1000, [4], marks=pytest.mark.long)],
    ids=["busy", "signals", "busier"],
)
def test_rounds_of_add_and_remove_leave_a_busy_target_correct_in_flat_memory(rounds: int, arguments: list) -> None:
    target = start_target([BUSY, *arguments])
    recording = attach("step { count by $tid; min (unsigned)$arg0 by $tid; max (unsigned)$arg0 by $tid }", target)
    name = socket_name(recording.process)
    # The sanitizer holds freed memory back.
    watched = [target.pid] if IS_SANITIZED else [target.pid, recording.process.pid, target.tracer()]
    for turn in range(1, rounds + 1):
        added = ask(name, "add", ROUND_PROBES[turn % len(ROUND_PROBES)])
        if turn % 10 == 0:
            assert target.ask() == "ok"
        ask(name, "remove", str(added["id"]))
        if turn == 100:
            early = [kilobytes_of(pid) for pid in watched]
    late = [kilobytes_of(pid) for pid in watched]
    print(f"kilobytes after 100 rounds: {early}, after {rounds}: {late}")
    assert all(after <= before + 64 for before, after in zip(early, late)), (early, late)

    tables = [table for table in recording.detach().of_type("aggregate") if table["probe_id"] == 1]
    counts, least, greatest = ({row["key"][0]: row["value"] for row in table["rows"]} for table in tables)
    assert len(counts) == arguments[0]
    for thread, count in counts.items():
        has_wrapped = (least[thread], greatest[thread]) == (0, 2**32 - 1)
        assert has_wrapped or count == greatest[thread] - least[thread] + 1
    assert (changed_code(target.pid), target.finish().status) == ([], 0)

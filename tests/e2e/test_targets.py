"""Several processes in one recording: by ids, by name, by control group, and those that come later."""

import shutil
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pytest
from harness import WEFT, Guest, Nobody, Process, Recording, Trace, changed_code, need, quoted, start_target, wait_until, weft
from harness.control import ctl
from harness.services import SERVICE, children_of, renamed

ROUNDS = 100
COUNT = "handle { count by $pid }"


def calls_by_pid(result: Trace) -> Counter:
    return Counter(line["pid"] for line in result.of_type("syscall") if line["name"] == "rmdir")


def milliseconds_sampled(result: Trace) -> float:
    return sum(line["total_weight"] for line in result.of_type("hotspot") if line["name"] == "handle") / 1e6


@dataclass(frozen=True)
class Way:
    """A command, and how many rounds its result shows."""

    subcommand: str
    options: list[str]
    rounds: Callable[[Trace], float]
    tolerance: float = 0

    def start(self, *target) -> Recording:
        return Recording([], list(target), self.options, subcommand=self.subcommand).wait_until_tracing()

    def check(self, result: Trace, rounds: int) -> None:
        assert self.rounds(result) == pytest.approx(rounds, rel=self.tolerance), result.stderr


WAYS = {
    "trace": Way("trace", ["-e", COUNT], Trace.count),
    "kernel": Way("trace", ["-e", "tracepoint:raw_syscalls:sys_enter if id == 84 { count }"], Trace.count),
    "calls": Way("calls", ["--only", "handle"], lambda it: sum(line["calls"] for line in it.of_type("function"))),
    "syscalls": Way("syscalls", ["-e", "rmdir"], lambda it: calls_by_pid(it).total()),
    "syscalls-ptrace": Way("syscalls", ["-e", "rmdir", "--ptrace"], lambda it: calls_by_pid(it).total()),
    "why": Way("why", [], lambda it: sum(line.get("call") == "rmdir" for line in it.lines)),
    "profile": Way("profile", ["--event", "cpu-clock"], milliseconds_sampled, 0.3),
    "profile-ptrace": Way("profile", ["--ptrace"], milliseconds_sampled, 0.45),
}
each_way = pytest.mark.parametrize("way", WAYS.values(), ids=WAYS.keys())


@pytest.fixture
def service(tmp_path: Path) -> Path:
    return renamed(SERVICE, tmp_path)


@each_way
def test_several_ids(way: Way) -> None:
    first, second, third, other = (start_target([SERVICE, 0]) for _ in range(4))
    recording = way.start("-p", f"{first.pid},{second.pid}", "-p", third.pid)
    for target in (first, second, third, other):
        target.ask(f"all {ROUNDS}")
    first.finish()
    second.ask(f"all {ROUNDS}")
    second.finish(), third.finish()
    way.check(recording.finish(), 4 * ROUNDS)


@each_way
def test_a_name_takes_later_forks_and_no_other_program(way: Way, service: Path) -> None:
    master = start_target([service, 2])
    recording = way.start("--name", service.name)
    for order in (f"all {ROUNDS}", f"fork {ROUNDS}", f"exec {ROUNDS} {service}", f"exec {5 * ROUNDS} {SERVICE.path}"):
        master.ask(order)
    master.finish()
    way.check(recording.finish(), 5 * ROUNDS)


@each_way
def test_follow_takes_earlier_and_later_descendants(way: Way, service: Path) -> None:
    shell = start_target(["sh", "-c", f"{service} 2; true"])
    recording = way.start("--follow", "-p", shell.pid)
    for order in (f"all {ROUNDS}", f"exec {ROUNDS} {SERVICE.path}"):
        shell.ask(order)
    shell.finish()
    way.check(recording.finish(), 4 * ROUNDS)


@each_way
def test_wait_outlives_restarts(way: Way, service: Path) -> None:
    recording = way.start("--name", service.name, "--wait")
    for _ in range(2):
        master = start_target([service, 0])
        wait_until(lambda: f"found process {master.pid}." in recording.process.stderr.so_far(), "it has been found")
        master.ask(f"all {ROUNDS}"), master.ask(f"fork {ROUNDS}")
        master.finish()
    result = recording.detach()
    way.check(result, 4 * ROUNDS)
    assert result.notice_fields("recording.found_late")


def test_stat_adds_up_the_processes(service: Path) -> None:
    master = start_target([service, 2])
    recording = Recording([], ["--name", service.name], ["-e", "task-clock"], subcommand="stat").wait_until_tracing()
    master.ask(f"all {ROUNDS}"), master.ask(f"fork {ROUNDS}")
    [counter] = recording.detach().of_type("counter")
    assert counter["value"] / 1e6 == pytest.approx(4 * ROUNDS, rel=0.25)


def test_totals_split_by_pid_and_all_are_restored(service: Path) -> None:
    master = start_target([service, 3])
    pids = [master.pid, *children_of(master.pid)]
    recording = Recording(COUNT, ["--name", service.name]).wait_until_tracing()
    ctl(pids[-1], "add", "libc!rmdir { count }")
    master.ask("all 7")
    result = recording.detach()
    assert (result.rows("handle"), result.count("libc!rmdir")) == (dict.fromkeys(pids, 7), 28)
    assert result.probe("handle")["exact"] and not any(map(changed_code, pids))


def test_a_long_name_a_script_and_a_link(tmp_path: Path) -> None:
    long = renamed(SERVICE, tmp_path, 24)
    twin = Path(shutil.copy(long, f"{long}x"))
    link = tmp_path / "link"
    link.symlink_to(long)
    wanted = [start_target([long, 0]), start_target([link, 0])]
    others = [start_target([twin, 0])]
    recording = Recording(COUNT, ["--name", long.name]).wait_until_tracing()
    for target in wanted + others:
        target.ask("all 1")
    assert recording.detach().rows() == {target.pid: 1 for target in wanted}


def test_ids_as_pgrep_prints_them() -> None:
    targets = [start_target([SERVICE, 0]) for _ in range(2)]
    recording = Recording(COUNT, ["-p", "".join(f"{target.pid}\n" for target in targets + targets)]).wait_until_tracing()
    for target in targets:
        target.ask("all 1")
    assert recording.detach().rows() == {target.pid: 1 for target in targets}


@pytest.mark.parametrize("way", ["trace", "syscalls-ptrace", "profile-ptrace"])
def test_the_others_go_on_without_one_that_cannot_be_traced(way: str, service: Path) -> None:
    taken, free = start_target([service, 0]), start_target([service, 0])
    holder = Process([need("strace"), "-o", "/dev/null", "-p", taken.pid])
    wait_until(lambda: taken.tracer() == holder.pid, "strace has it")
    recording = WAYS[way].start("-p", f"{taken.pid},{free.pid}")
    free.ask(f"all {3 * ROUNDS}")
    result = recording.detach()
    WAYS[way].check(result, 3 * ROUNDS)
    assert result.notice_fields("target.already_traced")[0]["pid"] == taken.pid
    assert result.notice_fields("recording.processes_left_out") == [{"processes": 1}]


def test_a_probe_needs_a_place_in_one_of_them() -> None:
    other, target = start_target(["sh", "-c", "echo ready; read line"]), start_target([SERVICE, 0])
    both = ["-p", f"{other.pid},{target.pid}"]
    assert Recording("handel { count }", both).finish().refusal()["name"] == "probe.no_such_function"
    assert Recording("handle { collect nothing }", both).finish().refusal()["name"] == "probe.no_such_variable"
    recording = Recording(COUNT, both).wait_until_tracing()
    target.ask("all 2")
    assert recording.detach().rows() == {target.pid: 2}


def test_a_name_that_matches_nothing_lists_the_nearest(service: Path) -> None:
    start_target([service, 0])
    refusal = Recording(COUNT, ["--name", service.name[:-1] + "_"]).finish().refusal()
    assert (refusal["name"], refusal["fields"]["nearest"][0]) == ("target.nothing_matches", service.name)


def test_a_name_never_matches_weft_itself(tmp_path: Path) -> None:
    copy = renamed(WEFT, tmp_path)
    ended = Process([copy, "trace", "--name", copy.name, "-e", "main"]).finish()
    assert ended.status == 125 and "there is no process named" in ended.stderr


@pytest.mark.parametrize(
    ("target", "message"),
    [
        (["-p", "1", "--wait"], "--wait needs"),
        (["-p", ","], "is not a process id"),
        (["--name", ""], "--name is empty"),
        (["--name", "a", "-p", "1"], "exactly one kind"),
    ],
)
def test_wrong_targets(target: list[str], message: str) -> None:
    ended = weft("trace", "-e", "main", *target)
    assert ended.status == 125 and message in ended.stderr


def test_without_root(nobody: Nobody) -> None:
    service = renamed(SERVICE, nobody.folder)
    own, roots = start_target([service, 2], **nobody.options), start_target([service, 0])
    recording = Recording(COUNT, ["--name", service.name], user=nobody).wait_until_tracing()
    own.ask("all 3"), roots.ask("all 3")
    result = recording.detach()
    assert result.count() == 9 and not result.probe()["exact"]
    assert result.notice_fields("target.ptrace_denied")[0]["pid"] == roots.pid


def test_a_container_seen_from_outside(tmp_path: Path) -> None:
    """Its program and the debug file are only in its own mounts."""
    name = renamed(SERVICE, tmp_path).name
    inside = f"""mount -t tmpfs tmpfs /mnt && cd /mnt && objcopy --only-keep-debug {SERVICE.path} symbols &&
        objcopy --strip-all --add-gnu-debuglink=symbols {SERVICE.path} {name} && exec ./{name} 1"""
    outer = f"""mkfifo in out; unshare -mpf --mount-proc sh -c {quoted([inside])} <in >out & exec 3>in 4<out; read -r line <&4
        mkfifo said; {WEFT} trace --json --name {name} -e 'handle {{ count }}' -e '{SERVICE.line("fails")} {{ count }}' 2>said 3>&- &
        exec 5<said; read -r line <&5; echo "$line" >&2; echo all 4 >&3; read -r line <&4; exec 3>&-; cat <&5 >&2; wait"""
    ended = Process(["unshare", "-mpf", "--mount-proc", "bash", "-c", outer], cwd=tmp_path).finish()
    assert "(1 in its container)" in ended.stderr and '"container_pid":' in ended.stderr
    assert ended.stdout.count('"value":8') == 2, ended.stdout


@pytest.mark.parametrize("spelling", ["/sys/fs/cgroup/shop.slice/", "/shop.slice", "shop.slice", "web", "0123456789ab"])
def test_a_control_group(guest: Guest, spelling: str) -> None:
    """One runs already, one is started there, and one is outside."""
    group = "/sys/fs/cgroup/shop.slice/web.service/docker-0123456789abcdef.scope"
    service = shutil.copy(SERVICE, guest.folder)
    ended = guest.shell(f"""cd /tmp; mount -t cgroup2 none /sys/fs/cgroup; mkdir -p {group}; rm -f a b c; mkfifo a b c
        inside() {{ echo $BASHPID >{group}/cgroup.procs; exec {service} 0; }}
        (inside) <a >a.out & exec 3>a; {service} 0 <c >c.out 3>&- & exec 5>c
        until grep -q ready a.out; do sleep 0.1; done
        {WEFT} trace --cgroup {spelling} -e 'handle {{ count }}' 2>said 3>&- 5>&- & weft=$!
        until grep -q tracing said; do kill -0 $weft || break; sleep 0.1; done
        (inside) <b >b.out 3>&- 5>&- & late=$!; exec 4>b
        until grep -q memfd:weft /proc/$late/maps; do kill -0 $weft || break; sleep 0.1; done
        {WEFT} ctl $weft status >/dev/null
        echo all 1 >&3; echo fork 2 >&3; echo all 4 >&4; echo all 8 >&5
        exec 3>&- 4>&- 5>&-; wait; cat said >&2; rm said ?.out; umount /sys/fs/cgroup""")
    assert ended.stdout.split()[-1] == "7", ended

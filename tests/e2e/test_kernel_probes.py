"""Kernel probes on this machine's kernel: tracepoints in processes that the tests start, and refusals."""

import json
import os
import re
import signal
from pathlib import Path
from typing import Any

import pytest
from harness import Nobody, attach, need, program, run, start_target, trace, wait_until, weft

CALLS = program("kernel/probed_calls.c")
ENTER = "tracepoint:raw_syscalls:sys_enter"
GETPPID = f"{ENTER} if id == 110"
BPF_IS_MISSING = ["no_capability", "no_bpf", "no_btf", "refused", "too_old"]

needs_btf = pytest.mark.skipif(not Path("/sys/kernel/btf/vmlinux").exists(), reason="this kernel has no BTF")


@pytest.fixture(scope="module")
def bpf() -> None:
    errors = trace(f"{ENTER} {{ count }}", ["true"]).errors()
    if errors and errors[0]["name"] in {f"kernel.{cause}" for cause in BPF_IS_MISSING}:
        pytest.skip(errors[0]["message"])


needs_bpf = pytest.mark.usefixtures("bpf")


@needs_bpf
def test_a_tracepoint_counts_and_collects() -> None:
    result = trace(f"{GETPPID} {{ collect $arg1, $pid == $tid; count by id; set $n = $n + 1; max $n }}", [CALLS, "asks"])
    assert result.values() == [{"$arg1": 110, "$pid == $tid": 1}] * 1000
    assert result.rows(action="count") == {110: 1000}
    assert result.rows(action="max") == {(): 1000}
    assert result.methods() == {"tracepoint"}
    assert (result.probe()["events"], result.probe()["lost"]) == (1000, 0)


@needs_bpf
def test_threads_lose_no_update_of_a_variable() -> None:
    getpgid = "tracepoint:raw_syscalls:sys_exit if regs->orig_ax == 121"
    probes = [f"{GETPPID} {{ set $n += 2; set $m = ($m + 1) % 1000000007 }}", f"{getpgid} {{ collect $n, $m }}"]
    result = trace(probes, [program("language/shared_counts.c")])
    assert result.values() == [{"$n": 160_000, "$m": 80_000 - result.probe(ENTER)["faults"]}]


@needs_bpf
def test_hits_that_a_full_table_drops_are_the_probes_losses() -> None:
    result = trace(f"{GETPPID} {{ count by regs->di }}", [CALLS, "asks_differently"])
    assert 0 < result.count() < 70_000
    assert result.probe()["lost"] == result.probe()["lost_table_full"] == 70_000 - result.count()


@needs_bpf
def test_user_and_kernel_probes_share_a_timeline() -> None:
    result = trace(["before_call { collect round }", f"{GETPPID} {{ collect id }}"], [CALLS, "asks"])
    assert [event["probe"] for event in result.events()] == ["before_call", ENTER] * 1000


@needs_bpf
@pytest.mark.parametrize("options, count", [([], 1000), (["--follow"], 2000)])
def test_children_count_only_when_followed(options: list[str], count: int) -> None:
    assert trace(f"{GETPPID} {{ count }}", [CALLS, "asks_with_child"], options).count() == count


@needs_bpf
def test_stop_and_limit_end_the_recording() -> None:
    target = start_target([CALLS, "asks_on_demand"])
    for action, options, events in [("; stop", [], 1), ("", ["--limit", "7"], 7)]:
        recording = attach(f"{GETPPID} {{ collect id{action} }}", target, options)
        assert target.ask() == "done"
        assert len(recording.finish().events()) == events


@needs_bpf
def test_a_trace_file_keeps_kernel_probes(tmp_path: Path) -> None:
    path = tmp_path / "calls.weft"
    assert weft("trace", "-o", path, "-e", f"{GETPPID} {{ collect id; count }}", "--", CALLS, "asks").status == 0
    lines = [json.loads(line) for line in weft("report", "--json", path).stdout.splitlines()]
    assert [line["type"] for line in lines] == ["event"] * 1000 + ["aggregate", "probe"]
    assert lines[-1]["sites"][0]["method"] == "tracepoint"


@needs_bpf
def test_nothing_stays_in_the_kernel_after_sigkill() -> None:
    bpftool = need("bpftool")
    target = start_target([CALLS, "asks_on_demand"])
    recording = attach(f"{GETPPID} {{ count by id }}", target)
    described = "".join(path.read_text() for path in Path(f"/proc/{recording.process.pid}/fdinfo").iterdir())
    held = set(re.findall(r"^(prog|map)_id:\s*(\d+)", described, re.MULTILINE))
    assert {kind for kind, _ in held} == {"prog", "map"}
    recording.process.signal(signal.SIGKILL)
    wait_until(lambda: all(run([bpftool, kind, "show", "id", number]).status for kind, number in held), "all are gone")
    assert target.ask() == "done"


@needs_bpf
@pytest.mark.parametrize(
    "probes, name, words",
    [
        ("kernel:vfs_raed", "kernel.no_such_function", "vfs_read"),
        ("kernel:vfs_read+100000", "probe.offset_past_end", "vfs_read"),
        ("kernel:*", "kernel.too_many_sites", "1024"),
        ("no_such_thing!kernel:vfs_read", "kernel.no_such_module", "no_such_thing"),
        ("kernel:vfs_read if fiel", "probe.no_such_variable", "file"),
        ("kernel:vfs_read if file->f_inod", "probe.no_such_member", "f_inode"),
        ("kernel:vfs_read if $arg4", "probe.no_such_argument", "vfs_read"),
        ("tracepoint:sched:sched_swich", "kernel.no_such_tracepoint", "sched_switch"),
        ("tracepoint:syscalls:sys_enter_raed", "kernel.no_such_tracepoint", "sys_enter_read"),
        (f"{ENTER} if id > 1.5", "ebpf.floating_point", ENTER),
        (f"{ENTER} {{ collect $regs }}", "ebpf.no_registers", ENTER),
        (["main { set $n = 1 }", f"{ENTER} if $n"], "kernel.variable_shared", "$n"),
    ],
)
def test_bad_probes_are_refused_before_the_command_runs(probes: str | list[str], name: str, words: str) -> None:
    result = trace(probes, [CALLS, "asks_on_demand"])
    assert result.refusal()["name"] == name
    assert words in result.refusal()["message"]
    assert result.stdout == ""


@needs_bpf
@pytest.mark.skipif(os.path.exists("/sys/bus/event_source/devices/kprobe"), reason="this kernel has kprobes")
def test_a_kernel_without_kprobes_says_so() -> None:
    assert trace("kernel:vfs_read { collect $regs }", ["true"]).refusal()["name"] == "site.needs_kprobes"
    result = trace("kernel:vfs_rea? { count }", ["true"])
    if result.status == 0:
        pytest.skip("this kernel allows fentry")
    assert result.refusal()["name"] == "kernel.no_function_probes"
    assert "ulimit" not in result.stderr


@pytest.mark.parametrize("probe", ["kernel:vfs_read", ENTER])
def test_without_privileges_the_capabilities_are_named(nobody: Nobody, probe: str) -> None:
    assert "CAP_BPF, CAP_PERFMON" in trace(probe, ["true"], user=nobody).refusal()["message"]


def listed(pattern: str) -> list[dict[str, Any]]:
    result = weft("list", "--json", "--kernel", pattern)
    assert result.status == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


@needs_btf
def test_list_shows_what_kallsyms_has() -> None:
    rows = [row.split() for row in Path("/proc/kallsyms").read_text().splitlines()]
    expected = {row[2] for row in rows if row[1] in "tT" and row[2].startswith("vfs_") and ".cold" not in row[2]}
    assert {line["name"] for line in listed("kernel:vfs_*")} == expected
    assert {line["name"] for line in listed("tracepoint:*:sys_e*")} == {"sys_enter", "sys_exit"}


@needs_btf
def test_list_shows_arguments_with_their_types() -> None:
    def variables(location: str) -> list[tuple[str, str]]:
        return [(variable["name"], variable["type"]) for variable in listed(location)[0]["variables"]]

    assert variables("vfs_read") == [("file", "struct file *"), ("buf", "char *"), ("count", "size_t"), ("pos", "loff_t *")]
    assert variables("kernel:vfs_read:return")[-1] == ("$retval", "ssize_t")
    assert variables(ENTER)[0] == ("regs", "struct pt_regs *")

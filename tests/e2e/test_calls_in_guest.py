"""`weft calls` on kernel functions."""

from collections import Counter

import pytest
from harness import Guest, program
from harness.calls import Calls

WORKLOAD = program("kernel/probed_calls.c")


def calls_in(guest: Guest, variant: str, patterns: list[str], *options: str) -> Calls:
    arguments = [*(f"--only={pattern}" for pattern in patterns), *options, "--", WORKLOAD, variant]
    return Calls(guest.record("calls", arguments, ["env", "--chdir=/tmp"]))


@pytest.mark.parametrize("method", ["fentry", "kprobe"])
def test_counts_and_callers(guest: Guest, method: str) -> None:
    patterns = ["kernel:ksys_lseek", "kernel:vfs_rea?", "kernel:shmem_file_*", "kernel:vfs_write"]
    options = ["--skip=kernel:shmem_file_setup*", "--timeline", "--entry", method.replace("fentry", "auto")]
    result = calls_in(guest, "reads", patterns, *options)
    assert result["shmem_file_llseek"]["callers"] == {"ksys_lseek": 200}
    assert result["shmem_file_read_iter"]["callers"] == {"vfs_read": 200}
    assert result["vfs_write"]["calls"] == 1
    outer, inner = result["ksys_lseek"], result["shmem_file_llseek"]
    assert outer["total_ns"] == outer["self_ns"] + inner["total_ns"] > inner["total_ns"] > 0
    assert Counter(call["name"] for call in result.trace.of_type("call")) == result.counts()
    assert result.doubts() == {}
    assert method in result.trace.methods()


@pytest.mark.long
def test_every_function_of_the_file_system_layer(guest: Guest) -> None:
    result = calls_in(guest, "reads", ["kernel:vfs_*"])
    assert (result["vfs_unlink"]["calls"], result["vfs_write"]["calls"]) == (2, 1)
    assert len(result.trace.probe()["sites"]) > 50


def test_both_sides_at_once(guest: Guest) -> None:
    result = calls_in(guest, "sleeps", ["sleeps", "kernel:hrtimer_nanosleep", "kernel:do_nanosleep"])
    assert result["do_nanosleep"]["callers"] == {"hrtimer_nanosleep": 3}
    assert result["do_nanosleep"]["self_ns"] >= 3 * 50_000_000 - 1_000_000
    assert result["sleeps"]["calls"] == 1

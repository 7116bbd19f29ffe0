"""Each way for perf_event_open to fail, provoked for real. The errno is the kernel's, by the exit status."""

import errno
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from harness import AS_NOBODY, PROGRAMS, Guest, Nobody, Process, quoted
from harness.error_library import build_against_library, explained

UNITS = Path("/sys/bus/event_source/devices")
READ, CALLCHAIN, BRANCHES, REGISTERS, STACK, WEIGHT = (1 << bit for bit in (4, 5, 11, 12, 13, 14))
REGISTERS_AT_INTERRUPT, PHYSICAL_ADDRESS, WEIGHT_STRUCT = (1 << bit for bit in (18, 19, 24))
BREAKPOINT = "type=5 bp_type=2 bp_addr=0x10000 bp_len=8"
LAST_CPU = os.sysconf("SC_NPROCESSORS_CONF") - 1


def setting(name: str) -> int:
    return int(Path(f"/proc/sys/kernel/perf_event_{name}").read_text())


@pytest.fixture(scope="module")
def perf_call() -> Iterator[Path]:
    """In a folder that every user can reach."""
    with tempfile.TemporaryDirectory(prefix="weft-perf-") as folder:
        os.chmod(folder, 0o755)
        source = PROGRAMS / "errors/perf_call.c"
        yield build_against_library(source, Path(folder) / "perf_call", "-D_GNU_SOURCE", f"-I{PROGRAMS}")


def check(records: Path, status: int, code: str, name: str, fields: dict[str, Any]) -> None:
    [cause] = explained(records)
    assert (status, cause["name"]) == (getattr(errno, code), f"perf.{name}")
    assert {"errno": code, "evidence": "observed", **fields}.items() <= cause["fields"].items()
    assert cause["remedy"] and "<" not in cause["message"] and "{" not in cause["message"]


def provoke(perf_call: Path, arguments: str, code: str, name: str, fields: dict[str, Any], **user: Any) -> None:
    with tempfile.NamedTemporaryFile() as records:
        ended = subprocess.run([perf_call, *arguments.split()], stdin=subprocess.DEVNULL, stdout=records, **user)
        check(Path(records.name), ended.returncode, code, name, fields)


def need_perf_events() -> None:
    if os.geteuid() != 0 and setting("paranoid") > 2:
        pytest.skip("perf events are forbidden to this user")


TOO_FAST = "freq=1 sample_period=1000000000"
CAUSES = [
    ("flags=0x1000", "EINVAL", "unknown_flags", dict(bits="0x1000")),
    ("attr=8", "EFAULT", "attr_unreadable", {}),
    ("size=8", "E2BIG", "attr_too_small", dict(value=8, limit=64)),
    ("size=5000", "E2BIG", "attr_too_large", dict(value=5000, limit=4096)),
    ("size=1024 byte_at=1000", "E2BIG", "attr_too_new", dict(value=1024)),
    (f"__reserved_1={1 << 25}", "EINVAL", "reserved_bits", dict(bits=hex(1 << 63))),
    (f"sample_type={1 << 60 | 1}", "EINVAL", "unknown_sample_type", dict(bits=hex(1 << 60))),
    (f"read_format={1 << 40 | 1}", "EINVAL", "unknown_read_format", dict(bits=hex(1 << 40))),
    (f"sample_type={BRANCHES} branch_sample_type={1 << 50}", "EINVAL", "unknown_branch_type", {}),
    (f"sample_type={BRANCHES} branch_sample_type=1", "EINVAL", "no_branch_type", {}),
    (f"sample_type={BRANCHES} branch_sample_type=9", "EOPNOTSUPP", "no_branch_stack", dict(unit="software")),
    (f"sample_type={REGISTERS}", "EINVAL", "no_registers", dict(attribute="sample_regs_user")),
    (f"sample_type={REGISTERS} sample_regs_user=0x1001", "EINVAL", "bad_registers", dict(bits="0x1000")),
    (f"sample_type={REGISTERS} sample_regs_user={3 << 32}", "EOPNOTSUPP", "no_vector_registers", {}),
    (f"sample_type={STACK} sample_stack_user=65536", "EINVAL", "user_stack_too_large", dict(value=65536, limit=65528)),
    (f"sample_type={STACK} sample_stack_user=100", "EINVAL", "user_stack_unaligned", dict(value=100)),
    (f"sample_type={WEIGHT | WEIGHT_STRUCT}", "EINVAL", "attributes_conflict", dict(attribute="PERF_SAMPLE_WEIGHT")),
    ("remove_on_exec=1 enable_on_exec=1", "EINVAL", "attributes_conflict", dict(other="enable_on_exec")),
    ("inherit_thread=1", "EINVAL", "attribute_needs_another", dict(other="inherit")),
    ("sigtrap=1", "EINVAL", "attribute_needs_another", dict(other="remove_on_exec")),
    (TOO_FAST, "EINVAL", "frequency_too_high", dict(value=10**9)),
    ("sample_period=-1", "EINVAL", "period_too_large", dict(limit=2**63 - 1)),
    ("flags=4", "EINVAL", "cgroup_needs_cpu", dict(attribute="cpu")),
    ("descriptors=20", "EMFILE", "descriptor_limit", dict(value=20, limit=20)),
    ("group_fd=99", "EBADF", "group_not_open", dict(descriptor=99)),
    ("group_fd=0", "EBADF", "group_not_an_event", dict(file="/dev/null")),
    ("pid=2147483647", "ESRCH", "no_such_process", dict(process=2**31 - 1)),
    ("pid=-1", "EINVAL", "no_target", {}),
    ("cpu=100000", "EINVAL", "no_such_cpu", dict(value=100000, limit=LAST_CPU)),
    (f"inherit=1 sample_type={READ}", "EINVAL", "inherited_read", {}),
    ("config=99", "ENOENT", "no_such_software_event", dict(value=99)),
    ("type=12345", "ENOENT", "no_such_unit", dict(value=12345)),
    ("type=2 config=99999999", "EINVAL", "no_such_tracepoint", dict(value=99999999, evidence="inferred")),
    (f"{BREAKPOINT} bp_type=1", "EINVAL", "bad_breakpoint_type", dict(value=1)),
    (f"{BREAKPOINT} bp_len=3", "EINVAL", "bad_breakpoint_length", dict(value=3)),
    (f"{BREAKPOINT} bp_addr=0x10004", "EINVAL", "breakpoint_unaligned", dict(address="0x10004", length=8)),
    (BREAKPOINT + 4 * " another=-1", "ENOSPC", "no_free_breakpoint", dict(limit=4, evidence="inferred")),
    ("aux_output=1", "EOPNOTSUPP", "no_aux_output", {}),
    (
        f"sample_type={CALLCHAIN} sample_max_stack=60000 exclude_callchain_kernel=1",
        "EOVERFLOW",
        "stack_too_deep",
        dict(value=60000, limit=setting("max_stack")),
    ),
    ("use_clockid=1 clockid=2", "EINVAL", "bad_clock", dict(value=2)),
    ("leader_on_cpu=-1 pinned=1", "EINVAL", "only_for_leader", dict(attribute="pinned")),
    ("leader_on_cpu=0", "EINVAL", "group_mismatch", dict(evidence="inferred")),
]

# The first of each pair is what the kernel checks first; the errno shows that where they differ in it.
TWO_WRONG = [
    ("flags=0x1000 size=8", "EINVAL", "unknown_flags"),
    ("size=8 sigtrap=1", "E2BIG", "attr_too_small"),
    (f"sample_type={STACK} sample_stack_user=100 {TOO_FAST}", "EINVAL", "user_stack_unaligned"),
    (f"sigtrap=1 sample_type={REGISTERS_AT_INTERRUPT}", "EINVAL", "attribute_needs_another"),
    (f"{TOO_FAST} group_fd=99", "EINVAL", "frequency_too_high"),
    (f"{TOO_FAST} cpu=100000", "EINVAL", "frequency_too_high"),
    ("group_fd=99 cpu=100000", "EBADF", "group_not_open"),
    ("pid=2147483647 config=99", "ESRCH", "no_such_process"),
    ("cpu=100000 use_clockid=1 clockid=2", "EINVAL", "no_such_cpu"),
    ("config=99 use_clockid=1 clockid=2", "ENOENT", "no_such_software_event"),
]

WITHOUT_RIGHTS = [
    ("exclude_kernel=0", "kernel_not_allowed", dict(attribute="exclude_kernel", value=2, limit=1)),
    (f"sample_type={PHYSICAL_ADDRESS}", "kernel_not_allowed", dict(attribute="PERF_SAMPLE_PHYS_ADDR")),
    ("namespaces=1", "needs_capability", dict(capability="CAP_PERFMON")),
    ("pid=-1 cpu=0", "whole_cpu_not_allowed", dict(value=2, limit=0)),
    ("pid=-1 cpu=0 exclude_kernel=0", "kernel_not_allowed", {}),
    (f"exclude_kernel=0 {TOO_FAST}", "kernel_not_allowed", {}),
]


def test_success_leaves_no_record(perf_call: Path, tmp_path: Path) -> None:
    need_perf_events()
    (tmp_path / "records").write_bytes(subprocess.check_output([perf_call]))
    assert explained(tmp_path / "records") == []


@pytest.mark.parametrize("arguments, code, name, fields", CAUSES, ids=[cause[2] for cause in CAUSES])
def test_cause(perf_call: Path, arguments: str, code: str, name: str, fields: dict[str, Any]) -> None:
    need_perf_events()
    provoke(perf_call, arguments, code, name, fields)


@pytest.mark.parametrize("arguments, code, name", TWO_WRONG)
def test_of_two_faults_the_kernels_first(perf_call: Path, arguments: str, code: str, name: str) -> None:
    need_perf_events()
    provoke(perf_call, arguments, code, name, {})


def test_no_hardware_counters(perf_call: Path) -> None:
    need_perf_events()
    if any(UNITS.glob("cpu*")):
        pytest.skip("this machine has hardware counters")
    provoke(perf_call, "type=0 config=5", "ENOENT", "no_hardware_counters", dict(type=0, config="0x5"))


@pytest.mark.parametrize("arguments, name", [("sample_period=1000", "unit_cannot_sample"), ("", "unit_cannot_exclude")])
def test_unit_that_only_counts(perf_call: Path, arguments: str, name: str) -> None:
    need_perf_events()
    if not (UNITS / "msr").exists():
        pytest.skip("this kernel has no msr unit")
    provoke(perf_call, f"type={(UNITS / 'msr/type').read_text()} {arguments}", "EINVAL", name, dict(unit="msr"))


@pytest.fixture
def limited(nobody: Nobody) -> Nobody:
    if setting("paranoid") != 2:
        pytest.skip("kernel.perf_event_paranoid is not 2")
    return nobody


@pytest.mark.parametrize("arguments, name, fields", WITHOUT_RIGHTS)
def test_privilege(perf_call: Path, limited: Nobody, arguments: str, name: str, fields: dict[str, Any]) -> None:
    provoke(perf_call, arguments, "EACCES", name, fields, **limited.options)


def test_process_of_another_user(perf_call: Path, limited: Nobody) -> None:
    pid = Process(["cat"]).pid
    fields = dict(process=pid, owner=0, uid=limited.uid)
    provoke(perf_call, f"pid={pid}", "EACCES", "process_of_another_user", fields, **limited.options)


def test_forbidden_on_stock_debian(perf_call: Path, guest: Guest) -> None:
    folder = shutil.copytree(perf_call.parent, guest.folder / "perf-call")
    ended = guest.shell(f"{quoted([*AS_NOBODY, folder / perf_call.name, 'exclude_kernel=0'])} >perf-records")
    check(guest.folder / "perf-records", ended.status, "EACCES", "forbidden", dict(value=3, limit=2))

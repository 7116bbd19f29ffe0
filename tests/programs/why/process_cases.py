"""Failures of ptrace, kill and bpf, and of calls that need a capability."""

import ctypes
import os
import struct

from case import NOBODY, become_nobody, call, case, expect, setting, wait_for_weft

PEEK, SEIZE = 2, 0x4206
MAP_CREATE, PROGRAM_LOAD, SOCKET_FILTER, KPROBE, HASH, ARRAY = 0, 5, 1, 2, 1, 2
CAP_BPF = 39
EXIT = struct.pack("BBhi", 0x95, 0, 0, 0)


def victim(kind: str) -> int:
    """A process of the test's."""
    pid = int(os.environ[f"VICTIM_{kind}"])
    expect(pid=pid)
    return pid


def seize(pid: int) -> None:
    call("ptrace", SEIZE, pid, 0, 0)


def load(code: bytes, log_size: int = 0, kind: int = SOCKET_FILTER) -> None:
    buffers = [ctypes.create_string_buffer(it) for it in (code, b"GPL", log_size + 1)]
    program, licence, log = map(ctypes.addressof, buffers)
    logging = (1, log_size, log) if log_size else (0, 0, 0)
    attribute = struct.pack("IIQQIIQ", kind, len(code) // 8, program, licence, *logging)
    call("bpf", PROGRAM_LOAD, attribute, len(attribute))


def keep_only(capability: int) -> None:
    low, high = (1 << capability) & 0xFFFFFFFF, 1 << capability >> 32
    call("capset", struct.pack("Ii", 0x20080522, 0), struct.pack("6I", low, low, 0, high, high, 0))


def refuse_with(number: int, error: int) -> None:
    rules = [(0x20, 0, 0, 0), (0x15, 0, 1, number), (6, 0, 0, 0x50000 | error), (6, 0, 0, 0x7FFF0000)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
    call("prctl", 22, 2, struct.pack("HQ", len(rules), ctypes.addressof(code)), 0, 0)


@case("no_such_process", "ESRCH")
def nobody_there() -> None:
    pid = setting("kernel/pid_max") + 1
    expect(pid=pid)
    os.kill(pid, 0)


@case("signals_other_user", "EPERM", owner=0, uid=NOBODY)
def signal_root() -> None:
    become_nobody()
    os.kill(victim("ROOT"), 0)


@case("traces_itself", "EPERM")
def trace_self() -> None:
    seize(os.getpid())


@case("traces_other_user", "EPERM", owner=0, uid=NOBODY)
def trace_root() -> None:
    become_nobody()
    seize(victim("ROOT"))


@case("traces_other_group", "EPERM", group=77, gid=NOBODY)
def trace_group() -> None:
    become_nobody()
    seize(victim("OF_GROUP"))


@case("not_dumpable", "EPERM")
def trace_secret() -> None:
    become_nobody()
    seize(victim("SECRET"))


@case("traces_more_capable", "EPERM")
def trace_capable() -> None:
    keep_only(0)
    seize(victim("ROOT"))


@case("zombie", "EPERM")
def trace_zombie() -> None:
    seize(victim("ZOMBIE"))


@case("already_traced", "EPERM")
def trace_traced() -> None:
    expect(tracer=int(os.environ["VICTIM_TRACER"]))
    seize(victim("TRACED"))


@case("not_the_tracer", "ESRCH")
def peek_stranger() -> None:
    call("ptrace", PEEK, victim("ROOT"), 0, 0)


@case("tracee_is_running", "ESRCH")
def peek_without_a_stop() -> None:
    seize(victim("ROOT"))
    try:
        call("ptrace", PEEK, victim("ROOT"), 0, 0)
    finally:
        wait_for_weft()


@case("no_child", "ECHILD")
def no_children() -> None:
    os.wait()


@case("no_such_call", "ENOSYS", call="afs_syscall")
def absent_call() -> None:
    call("afs_syscall")


@case("missing_capability", "EPERM", capability=["CAP_SYS_CHROOT"])
def change_root() -> None:
    become_nobody()
    os.chroot("/")


@case("unknown", "EACCES", permitted="/etc/passwd", seccomp_mode=2)
def filtered() -> None:
    refuse_with(2, 13)
    call("open", "/etc/passwd", 0)


@case("unknown", "EINVAL")
def no_evidence() -> None:
    call("prctl", 12345, 0, 0, 0, 0)


@case("verifier", "EACCES", reason="R0 !read_ok", evidence="observed")
def verifier_with_log() -> None:
    load(EXIT, log_size=4096)


@case("verifier", "EACCES", reason="R0 !read_ok", evidence="inferred")
def verifier_without_log() -> None:
    load(EXIT)


@case("verifier", "EACCES", reason="R0 leaks addr as return value")
def verifier_of_lesser_user() -> None:
    keep_only(CAP_BPF)
    load(struct.pack("BBhi", 0xBF, 0xA0, 0, 0) + EXIT)


@case("verifier", "EACCES", reason="R0 invalid mem access 'map_value_or_null'")
def verifier_with_a_map() -> None:
    table = call("bpf", MAP_CREATE, struct.pack("4I", HASH, 8, 8, 1), 16)
    key_on_stack = [(0x7A, 0x0A, -8, 0), (0xBF, 0xA2, 0, 0), (0x07, 2, 0, -8)]
    look_up_and_read = [(0x18, 0x11, 0, table), (0, 0, 0, 0), (0x85, 0, 0, 1), (0x79, 0, 0, 0)]
    try:
        load(b"".join(struct.pack("BBhi", *it) for it in key_on_stack + look_up_and_read) + EXIT)
    finally:
        wait_for_weft()


@case("verifier_log_full", "ENOSPC", size=128)
def small_log() -> None:
    load(struct.pack("BBhi", 0xB7, 1, 0, 0) * 50 + EXIT, log_size=128)


@case("instruction_count", "E2BIG", value=0, limit=1_000_000)
def no_instructions() -> None:
    load(b"")


@case("missing_capability", "EPERM", capability=["CAP_PERFMON"])
def tracing_program() -> None:
    keep_only(CAP_BPF)
    load(EXIT, kind=KPROBE)


@case("perf.frequency_too_high", "EINVAL", value=1 << 40)
def perf_frequency() -> None:
    expect(limit=setting("kernel/perf_event_max_sample_rate"))
    call("perf_event_open", struct.pack("IIQQQQQ80x", 1, 128, 0, 1 << 40, 0, 0, 1 << 10), 0, -1, -1, 0)


@case("array_key_size", "EINVAL", value=8, limit=4)
def wide_key() -> None:
    call("bpf", MAP_CREATE, struct.pack("4I", ARRAY, 8, 8, 1), 16)


# Two things are wrong.


@case("traces_other_user", "EPERM")
def user_before_tracer() -> None:
    become_nobody()
    seize(victim("TRACED"))


@case("traces_other_user", "EPERM")
def user_before_zombie() -> None:
    become_nobody()
    seize(victim("ZOMBIE"))


@case("empty_map", "EINVAL", attribute="max_entries")
def entries_before_key() -> None:
    call("bpf", MAP_CREATE, struct.pack("4I", ARRAY, 8, 8, 0), 16)

"""Probes on kernel functions, and Yama. Starting weft is slow under emulation, so tests share recordings."""

import re
from collections.abc import Iterator

import pytest
from harness import AS_NOBODY, WEFT, Guest, Trace, need, program, quoted

CALLS = program("kernel/probed_calls.c")
LARGE = "file->f_inode->i_size == 12345"
SMALL = "file->f_inode->i_size == 50"
IN_TMP = ["env", "--chdir=/tmp"]

PROBES = {
    "nested": f"kernel:vfs_read if {LARGE} && count > 30 {{ count by $arg0->f_path.dentry->d_name.name }}",
    "stack": f"kernel:vfs_read if {LARGE} && count == 7 {{ collect $stack; count by $stack }}",
    "caller": f"kernel:vfs_read if {LARGE} {{ count by $caller }}",
    "results": f"kernel:vfs_read:return if ({SMALL})@entry {{ sum $retval; sum count@entry; max $retval }}",
    "return stack": f"kernel:vfs_read:return if ({SMALL})@entry && $retval == 7 {{ collect $stack }}",
    "return caller": f"kernel:vfs_read:return if ({SMALL})@entry {{ count by $caller }}",
    "registers": f"kernel:vfs_read if {LARGE} && count == 7 {{ collect $regs, file }}",
    "offset": "kernel:vfs_write+5 if $arg2 == 10 { collect $rip, (char *)$rsi }",
    "memory": "kernel:vfs_write if count == 10 { collect buf, file->f_path.dentry->d_name }",
    "types": "kernel:vfs_write if count == 10 { collect file->f_inode->i_sb->s_type->name, PIDTYPE_SID + 0,"
    " (enum pid_type)1, sizeof(struct list_head), file->f_op->llseek == shmem_file_llseek }",
    "wildcard": f"kernel:vfs_?????k if {LARGE} {{ count }}",
    "tracepoint": "tracepoint:raw_syscalls:* if regs->orig_ax == 1 { collect regs->dx, $stack }",
    "called from": f"kernel:vfs_read if {LARGE} {{ count by $caller == ksys_read, $caller != ksys_write }}",
}


class Reads:
    """One recording of all PROBES."""

    def __init__(self, whole: Trace, method: str) -> None:
        assert whole.status == 0, whole.stderr
        self.whole = whole
        self.method = method

    def __getitem__(self, name: str) -> Trace:
        location = unique_location(name)
        lines = [line for line in self.whole.lines if line.get("probe") == location]
        return Trace(0, "", self.whole.stderr, lines)


def unique_location(name: str) -> str:
    """Results name their probe by its location. Empty quotes make equal locations differ, and mean nothing."""
    return 'vmlinux' + '""' * list(PROBES).index(name) + "!" + PROBES[name].split()[0]


@pytest.fixture(scope="module", params=["fentry", "kprobe"])
def reads(guest: Guest, request: pytest.FixtureRequest) -> Reads:
    probes = [f"{unique_location(name)} {probe.split(maxsplit=1)[1]}" for name, probe in PROBES.items()]
    options = ["--entry", "kprobe"] if request.param == "kprobe" else []
    return Reads(guest.trace(probes, [CALLS, "reads"], options, IN_TMP), request.param)


@pytest.fixture(scope="module")
def bpftrace_counts(guest: Guest) -> dict[str, int]:
    script = """
        kfunc:vfs_read /args->file->f_inode->i_size == 12345 && args->count > 30/ { @fentry = count() }
        kprobe:vfs_read /((struct file *)arg0)->f_inode->i_size == 12345 && arg2 > 30/ { @kprobe = count() }"""
    result = guest.run([*IN_TMP, need("bpftrace"), "-e", script, "-c", quoted([CALLS, "reads"])], timeout=240)
    assert result.status == 0, result.stderr
    return {method: int(count) for method, count in re.findall(r"@(\w+): (\d+)", result.stdout)}


def test_conditions_on_nested_members_count_what_bpftrace_counts(reads: Reads, bpftrace_counts: dict[str, int]) -> None:
    assert reads["nested"].rows() == {"large": bpftrace_counts[reads.method]} == {"large": 70}
    assert reads["nested"].methods() == {reads.method}
    assert reads["nested"].probe()["lost"] == 0


def test_stacks_name_the_callers(reads: Reads) -> None:
    stack = ["vfs_read", "ksys_read", "do_syscall_64", "entry_SYSCALL_64_after_hwframe"]
    assert reads["stack"].column("$stack") == reads["return stack"].column("$stack") == [stack]
    assert reads["stack"].rows() == {tuple(stack): 1}
    assert reads["stack"].methods() == reads["return stack"].methods() == {reads.method}
    assert reads["caller"].rows() == reads["return caller"].rows() == {"ksys_read": 100}
    assert reads["called from"].rows() == {(1, 1): 100}


def test_a_return_has_its_result_and_its_entry(reads: Reads) -> None:
    totals = [table["rows"][0]["value"] for table in reads["results"].of_type("aggregate")]
    assert totals == [sum(min(count, 50) for count in range(1, 101)), sum(range(1, 101)), 50]
    assert reads["results"].methods() == {reads.method}


def test_registers_and_offsets_use_kprobes(reads: Reads) -> None:
    [values] = reads["registers"].values()
    assert values["$rdx"] == 7
    assert values["$rdi"] % 2**64 == int(values["file"], 16)
    [site] = reads["offset"].probe()["sites"]
    assert reads["offset"].values() == [{"$rip": site["address"], "(char *)$rsi": "greetings"}]
    assert reads["registers"].methods() == reads["offset"].methods() == {"kprobe"}


def test_memory_types_and_enumerators(reads: Reads) -> None:
    [(text, name)] = [values.values() for values in reads["memory"].values()]
    assert (text, name["name"]) == ("greetings", "large")
    assert [list(values.values()) for values in reads["types"].values()] == [["tmpfs", 3, "PIDTYPE_TGID", 16, 1]]


def test_wildcards(reads: Reads) -> None:
    assert {"vfs_llseek", "vfs_unlink"} <= {site["function"] for site in reads["wildcard"].probe()["sites"]}
    assert [site["function"] for site in reads["tracepoint"].probe()["sites"]] == ["sys_enter", "sys_exit"]
    assert reads["tracepoint"].column("regs->dx") == [10, 10]
    for stack in reads["tracepoint"].column("$stack"):
        assert stack[-2:] == ["do_syscall_64", "entry_SYSCALL_64_after_hwframe"]
        assert not any("bpf" in function for function in stack)


@pytest.mark.parametrize("options", [[], ["--entry", "kprobe"]])
def test_durations_bit_fields_and_modules(guest: Guest, options: list[str]) -> None:
    # The guest reaches the host's files through the module 9p.
    script = f"{quoted([CALLS, 'sleeps'])}; {quoted([CALLS, 'reads'])}"
    sleep, module = "kernel:hrtimer_nanosleep:return", "9p!kernel:v9fs_file_write_iter"
    probes = [
        f"{sleep} {{ collect $duration, $retval, rqtp@entry, mode@entry }}",
        f"{module} {{ collect from->count, ((struct p9_fid *)0 == 0), ((struct v9fs_inode *)0 == 0), $stack }}",
        "tracepoint:sched:sched_process_exec { count by p->in_execve, p->in_iowait, p->comm }",
    ]
    result = guest.trace(probes, ["sh", "-c", script], ["--follow", *options])
    assert result.status == 0, result.stderr
    assert [list(values.values())[1:] for values in result.values(sleep)] == [[0, 50_000_000, "HRTIMER_MODE_REL"]] * 3
    assert all(duration >= 50_000_000 for duration in result.column("$duration", sleep))
    [written] = result.values(module)
    assert (written["from->count"], written["$stack"][:2]) == (10, ["v9fs_file_write_iter", "vfs_write"])
    assert result.probe(module)["sites"][0]["module"] == "9p"
    assert result.methods(module) == result.methods(sleep) == {"kprobe" if options else "fentry"}
    assert result.probe(sleep)["exact"] == (not options)
    assert result.rows("tracepoint:sched:sched_process_exec")[(1, 0, "probed_calls")] == 2


@pytest.mark.parametrize(
    "probe, name", [("kernel:vfs_read+1", "site.kernel_mid_instruction"), ("kernel:entry_SYSCALL_64", "site.kernel_refused")]
)
def test_what_the_kernel_will_not_probe_is_refused(guest: Guest, probe: str, name: str) -> None:
    assert guest.trace(probe, ["true"]).refusal()["name"] == name


def test_without_root_fentry_works_and_a_kprobe_names_what_it_needs(guest: Guest) -> None:
    capable = [*AS_NOBODY, "--inh-caps=+bpf,+perfmon", "--ambient-caps=+bpf,+perfmon"]
    result = guest.trace("kernel:do_m*map { count }", ["true"], prefix=capable)
    assert result.methods() == {"fentry"}
    # It has more arguments than fentry can pass.
    assert {site["function"]: site["reason"] for site in result.probe()["skipped"]}["do_mmap"] == "site.kprobe_denied"


def test_the_stock_kernel_agrees_with_the_interpreter_too(guest: Guest) -> None:
    unit_tests = WEFT.parent / "tests" / "unit" / "kernel" / "kernel_tests"
    if not unit_tests.exists():
        pytest.skip("the unit tests are not built")
    result = guest.run(["env", "WEFT_FEW_ROUNDS=1", unit_tests, "--gtest_filter=Ebpf.*"], timeout=300)
    assert result.status == 0, result.stdout
    assert "SKIPPED" not in result.stdout


@pytest.fixture
def yama(guest: Guest) -> Iterator[None]:
    setting = "/proc/sys/kernel/yama/ptrace_scope"
    before = guest.shell(f"cat {setting} && echo 1 > {setting}")
    assert before.status == 0, before.stderr
    yield
    guest.shell(f"echo {before.stdout.strip()} > {setting}")


@pytest.mark.usefixtures("yama")
def test_under_yama_a_command_can_be_traced_without_privileges(guest: Guest) -> None:
    result = guest.trace("before_call { sum round }", [CALLS, "asks"], prefix=AS_NOBODY)
    assert result.status == 0, result.stderr
    assert result.rows() == {(): sum(range(1000))}


@pytest.mark.usefixtures("yama")
def test_under_yama_attaching_names_the_rule(guest: Guest) -> None:
    script = f"sleep 60 & {quoted([WEFT])} trace -e libc@malloc -p $!; status=$?; kill $!; exit $status"
    result = guest.run([*AS_NOBODY, "sh", "-c", script])
    assert result.status == 125
    assert "ptrace_scope" in result.stderr

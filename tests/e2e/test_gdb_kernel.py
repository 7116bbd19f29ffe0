"""`weft gdbserver --kernel` in the guest, with GDB on the host."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pytest
from harness import AS_NOBODY, WEFT, Guest, Process, need, program, quoted
from harness.remote import GDB

KERNELS = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "guest-run"
LINKED_AT = 0xFFFFFFFF81000000
CALLS = program("kernel/probed_calls.c")
# No other reader asks for this many bytes.
ODD_READS = "dd if=/dev/zero of=/dev/null bs=77773 count=5"

# In GDB's script: runs the workload in the guest, and waits for its end.
WORK = "shell touch go; until [ -e done ]; do sleep 0.1; done"

# A write to the link waits until GDB is at its other end.
SERVE = """exec 3<>/dev/link
printf + >&3
(until [ -e go ]; do sleep 0.1; done; {workload}; touch done) &
{weft} gdbserver - --kernel <&3 >&3
status=$?
kill $! 2>/dev/null
exit $status"""


@dataclass
class Session:
    gdb: str
    weft: str

    def printed(self) -> list[str]:
        return re.findall(r"^\$\d+ = (.*)$", self.gdb, re.MULTILINE)


def debug(guest: Guest, image: Path | None, script: str, workload: str = "true", then: tuple[str, ...] = ()) -> Session:
    """A command of `then` may fail without ending the session."""
    for name in ("go", "done"):
        (guest.folder / name).unlink(missing_ok=True)
    (guest.folder / "script.gdb").write_text(f"set remotetimeout 300\ntarget remote {guest.socket}\n{script}")
    later = [word for command in then for word in ("-ex", command)]
    files = [image] if image else []
    gdb = Process([need(GDB), "-nx", "-batch", "-x", "script.gdb", *later, *files], cwd=guest.folder)
    served = guest.shell(SERVE.format(weft=quoted([WEFT]), workload=workload), timeout=900)
    shown = gdb.finish()
    assert served.status == 0, served.stderr + shown.stdout + shown.stderr
    return Session(shown.stdout + shown.stderr, served.stderr)


def addresses(guest: Guest, *names: str) -> list[int]:
    lines = guest.shell(f"grep -wE '{'|'.join(names)}' /proc/kallsyms").stdout.splitlines()
    found = {line.split()[2]: int(line.split()[0], 16) for line in lines}
    return [found[name] for name in names]


def test_tracepoints_without_symbols(guest: Guest) -> None:
    text, read, caller, banner = addresses(guest, "_stext", "vfs_read", "ksys_read", "linux_banner")
    script = f"""
        info files
        printf "%s", {banner:#x}
        tvariable $bytes = 5
        trace *{read:#x} if $rdx == 77773
        actions
          collect $regs, *(unsigned long *)$rsp@700, $bytes, $trace_timestamp
          teval $bytes = $bytes + $rdx
        end
        passcount 3
        tstart
        {WORK}
        continue
        tstatus
        print $bytes
        tfind 2
        print $rdx
        print $bytes
        print $pc == {read:#x}
        print *(unsigned long *)$rsp - {caller:#x} < 512
        print $trace_timestamp / 1000000
        print *(long *)($rsp - 8)
        tfind none
    """
    refused = (f"set var *(char *){banner:#x} = 0", "stepi", f"break *{read:#x}", "continue", "delete",
               f"trace *{banner:#x}", "tstart", f"x/s {banner:#x}")  # fmt: skip
    before = int(guest.shell("date +%s").stdout)
    session = debug(guest, KERNELS / "kernel" / "vmlinux", script, ODD_READS, refused)
    *values, seconds, uncollected = session.printed()
    assert values == [str(5 + 3 * 77773), "77773", str(5 + 2 * 77773), "1", "1"], session.gdb
    assert before <= int(seconds) <= int(guest.shell("date +%s").stdout)
    assert uncollected == "<unavailable>"
    assert "Trace stopped by tracepoint 1.\nCollected 3 trace frames." in session.gdb
    assert re.search(rf"{text:#x} - 0x\w+ is \.text\n", session.gdb)
    assert guest.shell("cat /proc/version").stdout in session.gdb
    assert f'{banner:#x}:\t"Linux version' in session.gdb
    assert "the running kernel has no function at" in session.gdb
    assert "never changes the kernel" in session.weft
    assert "never stops the kernel" in session.weft
    assert guest.shell("cat /sys/kernel/debug/kprobes/list").stdout == ""


def test_large_frames_and_two_tracepoints_at_one_address(guest: Guest) -> None:
    read, banner = addresses(guest, "vfs_read", "linux_banner")
    script = f"""
        trace *{read:#x} if $rdx == 77773
        actions
          collect *(char *){banner - 9000:#x}@9100, $rdx
        end
        trace *{read:#x} if $rdx == 77773 && *(long *)0
        trace *{read:#x} if $rdx == 77773
        tstart
        {WORK}
        tstop
        tstatus
        tfind start
        while $trace_frame != -1
          print $tracepoint
          tfind
        end
        tfind 8
        print *(char *){banner:#x}@13
    """
    session = debug(guest, None, script, ODD_READS)
    assert session.printed() == ["1", "3"] * 5 + ['"Linux version"'], session.gdb
    assert "by a bad pointer or a division by zero: 5." in session.gdb


def test_it_needs_privileges(guest: Guest) -> None:
    refused = guest.run([*AS_NOBODY, WEFT, "gdbserver", "-", "--kernel"])
    assert refused.status == 125
    assert "CAP_BPF" in refused.stderr


@pytest.fixture
def moved_guest() -> Iterator[Guest]:
    with tempfile.TemporaryDirectory(prefix="weft-guest-") as folder:
        booted = Guest(Path(folder).resolve(), kaslr=True)
        yield booted
        booted.shut_down()


def debug_image(release: str) -> Path:
    """Fetches the kernel's debug package, of about 1 GB, and keeps only its vmlinux."""
    kept = KERNELS / f"vmlinux-{release}-dbg"
    if not kept.exists():
        with tempfile.TemporaryDirectory(dir=KERNELS) as folder:
            member = f"./usr/lib/debug/boot/vmlinux-{release}"
            fetch = f"apt-get download linux-image-{release}-dbg"
            unpack = f"dpkg-deb --fsys-tarfile *.deb | tar -x --occurrence=1 {member}"
            subprocess.run(f"{fetch} && {unpack}", shell=True, check=True, cwd=folder)
            Path(folder, member).rename(kept)
    return kept


@pytest.mark.long
def test_vfs_read_with_debug_symbols_under_kaslr(moved_guest: Guest) -> None:
    text, read = addresses(moved_guest, "_stext", "vfs_read")
    assert text != LINKED_AT
    script = f"""
        print/x (long)&vfs_read
        print linux_banner
        print init_task.comm
        trace vfs_read if file->f_inode->i_size == 12345 && count > 97
        actions
          collect $regs, $args, *pos, *(unsigned char *)$rsp@1024
          collect/s file->f_path.dentry->d_name.name
        end
        tstart
        {WORK}
        tstop
        tstatus
        tfind start
        while $trace_frame != -1
          printf "read %lu at %lld of %s\\n", count, *pos, file->f_path.dentry->d_name.name
          tfind
        end
        tfind 0
        info args
        info registers rdx rip
        backtrace
        tsave frames.tf
    """
    image = debug_image(moved_guest.shell("uname -r").stdout.strip())
    session = debug(moved_guest, image, script, quoted([CALLS, "reads"]))
    function, banner, first_task = session.printed()
    assert function == hex(read)
    assert "Linux version" in banner
    assert first_task.startswith('"swapper/0')
    assert re.findall(r"^read .*", session.gdb, re.MULTILINE) == [f"read {n} at 0 of large" for n in (98, 99, 100)]
    assert re.search(r"^count = 98$", session.gdb, re.MULTILINE)
    assert re.search(r"^rdx +0x62 ", session.gdb, re.MULTILINE)
    callers = re.findall(r"^#\d+ +(?:0x\w+ in )?(\w+) ", session.gdb.split("rdx ")[-1], re.MULTILINE)
    assert callers[:2] == ["vfs_read", "ksys_read"], session.gdb
    assert "do_syscall_64" in callers

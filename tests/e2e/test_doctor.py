"""`weft doctor`, against trying each command."""

import json
import re
from collections.abc import Callable

from harness import AS_NOBODY, WEFT, Finished, Guest, Nobody, quoted, run

# A child of the shell, and so of no process of weft's.
ATTACH = "sleep 60 & weft trace -p $! --duration 10ms -e 'libc!write'; status=$?; kill $!; exit $status"
SERVE = "printf '+$D#44+' | weft gdbserver"
TRIALS = {
    "trace": "weft trace -e 'libc!write' -- true",
    "trace -p": ATTACH,
    "trace -k sched,faults": "weft trace -k sched,faults -- true",
    "trace -k all": "weft trace -k all -- true",
    "trace -a": "weft trace -a -e 'tracepoint:sched:sched_switch { count }' --duration 10ms",
    "trace -e tracepoint:": "weft trace -e 'tracepoint:sched:sched_switch { count }' -- true",
    "trace -e kernel:": "weft trace -e 'kernel:vfs_read { count }' -- true",
    "syscalls": "weft syscalls -- true",
    "why": "weft why -- true",
    "profile": "weft profile -- true",
    "profile -a": "weft profile -a --duration 10ms",
    "stat": "weft stat -- true",
    "calls": "weft calls --only 'libc!write' -- true",
    "calls --only kernel:": "weft calls --only kernel:vfs_read -- true",
    "locks": "weft locks -- true",
    "locks --kernel": "weft locks --kernel -- true",
    "stacks": "sleep 60 & weft stacks -p $!; status=$?; kill $!; exit $status",
    "gdbserver": f"{SERVE} - -- true",
    "gdbserver --kernel": f"{SERVE} - --kernel",
}
SYSTEM_WIDE = {"trace -a", "profile -a", "gdbserver --kernel"}


def check_verdicts(shell: Callable[[str], Finished], left_out: set[str]) -> dict[str, dict]:
    checks = {line["command"]: line for line in map(json.loads, shell("weft doctor --json").stdout.splitlines())}
    assert checks.keys() == TRIALS.keys()
    for command, check in checks.items():
        assert bool(check["reasons"]) == (check["works"] != "yes")
        if command not in left_out:
            tried = shell(TRIALS[command])
            assert (tried.status == 0) == (check["works"] != "no"), (check, tried.stderr)
    return checks


def test_user_without_privileges(nobody: Nobody) -> None:
    nobody.copy(WEFT)

    def shell(script: str) -> Finished:
        return run(["bash", "-c", f'PATH="{nobody.folder}:$PATH"; {script}'], **nobody.options)

    checks = check_verdicts(shell, SYSTEM_WIDE)
    assert checks["syscalls"]["works"] == "limited" and checks["trace -k all"]["reasons"][0]["fix"] == "sudo weft"
    text = shell("weft doctor").stdout
    assert re.search(r"^trace -k all +no +\[\d\]$", text, re.MULTILINE) and "$ sudo weft ..." in text


def guest_shell(guest: Guest, prefix: list[str]) -> Callable[[str], Finished]:
    return lambda script: guest.run([*prefix, "bash", "-c", f'PATH="{WEFT.parent}:$PATH"; {script}'])


def test_user_on_stock_debian(guest: Guest) -> None:
    shell = guest_shell(guest, AS_NOBODY)
    checks = check_verdicts(shell, set())
    [reason] = checks["stat"]["reasons"]
    assert (checks["profile"]["works"], reason["name"]) == ("limited", "perf.forbidden")
    try:
        assert guest.shell(reason["fix"].removeprefix("sudo ")).status == 0
        assert shell(TRIALS["stat"]).status == 0
    finally:
        guest.shell("sysctl kernel.perf_event_paranoid=3")


def test_yama_forbids_attaching_only(guest: Guest) -> None:
    before = guest.shell("sysctl -n kernel.yama.ptrace_scope").stdout.strip()
    try:
        guest.shell("sysctl kernel.yama.ptrace_scope=1")
        checks = check_verdicts(guest_shell(guest, AS_NOBODY), TRIALS.keys() - {"trace", "trace -p"})
        assert (checks["trace"]["works"], checks["trace -p"]["works"]) == ("yes", "no")
    finally:
        guest.shell(quoted(["sysctl", f"kernel.yama.ptrace_scope={before}"]))

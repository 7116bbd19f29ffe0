"""The kernels of Debian 11, 12 and 13: each command works, or is refused with the true reason."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest
from harness import AS_NOBODY, Guest
from harness.services import SERVICE
from test_doctor import check_verdicts, guest_shell

pytestmark = pytest.mark.long
SLOW = 3000


@pytest.fixture(scope="module", params=["bullseye", "bookworm", "trixie"])
def booted(request: pytest.FixtureRequest) -> Iterator[tuple[str, Guest]]:
    with tempfile.TemporaryDirectory(prefix="weft-guest-") as folder:
        guest = Guest(Path(folder).resolve(), release=request.param)
        yield request.param, guest
        guest.shut_down()


def rounds() -> list:
    return [SERVICE, "once", "20"]


def test_doctor_agrees(booted: tuple[str, Guest]) -> None:
    release, guest = booted
    check_verdicts(guest_shell(guest, AS_NOBODY), set())
    checks = check_verdicts(guest_shell(guest, []), set())
    refused = {command: check["reasons"][0]["name"] for command, check in checks.items() if check["works"] == "no"}
    assert refused == (dict.fromkeys(["trace -k all", "locks --kernel"], "kernel.too_old") if release == "bullseye" else {})


def test_counts_are_right(booted: tuple[str, Guest]) -> None:
    _, guest = booted
    probes = ["handle", "kernel:do_rmdir", "kernel:do_rmdir:return", "tracepoint:raw_syscalls:sys_exit"]
    bodies = ["{ count }", "{ count }", "if $retval == -2 { count }", "if regs->orig_ax == 84 { count }"]
    result = guest.trace([f"{place} {body}" for place, body in zip(probes, bodies)], rounds())
    assert [result.count(place) for place in probes] == [20] * 4
    for subcommand, kind in [("syscalls", "syscall"), ("why", "error")]:
        assert len(guest.record(subcommand, ["-e", "rmdir", "--", *rounds()]).of_type(kind)) == 20
    [function] = guest.record("calls", ["--only", "kernel:do_rmdir", "--", *rounds()]).of_type("function")
    assert function["calls"] == 20


def test_children_are_left_out_or_said_to_be_in(booted: tuple[str, Guest]) -> None:
    release, guest = booted
    family = ["--", "sh", "-c", f"{SERVICE.path} once 200; true"]
    profile = guest.record("profile", family)
    assert "handle" not in {line["name"] for line in profile.of_type("hotspot")} and "ptrace" not in profile.stderr
    assert profile.notice_fields("profile.children_left_out") == [{"children": 1}]
    assert len({line["pid"] for line in guest.record("trace", ["-k", "faults", *family]).lines if "tid" in line}) == 1
    counts = guest.record("stat", family)
    assert bool(counts.notice_fields("profile.children_included")) == (release == "bullseye")


def test_the_whole_kernels_call_graph(booted: tuple[str, Guest]) -> None:
    release, guest = booted
    result = guest.record("calls", ["--only", "kernel:*", "--", *rounds()], timeout=SLOW)
    if release != "trixie":
        assert result.refusal()["name"] == "kernel.too_many_sites"
        return
    calls = {line["name"]: line["calls"] for line in result.of_type("function")}
    assert len(result.probe()["sites"]) > 30_000 and (calls["__x64_sys_rmdir"], calls["do_rmdir"]) == (20, 20)


def test_a_wildcard_past_the_limit(booted: tuple[str, Guest]) -> None:
    release, guest = booted
    probes = ["kernel:*_r* { count by $rip }", "kernel:*_rm* { count }", "kernel:do_*:return { count }", "kernel:*_sys_*:return { hist $duration }"]
    result = guest.record("trace", [*(word for probe in probes for word in ("-e", probe)), "--", *rounds()], timeout=SLOW)
    if release != "trixie":
        assert result.refusal()["name"] == "kernel.too_many_sites"
        return
    sites = result.probe("kernel:*_r*")["sites"]
    [address] = [site["address"] for site in sites if site["function"] == "do_rmdir"]
    assert len(sites) > 1024 and result.rows("kernel:*_r*")[address] == 20
    assert result.count("kernel:*_rm*") >= 40 and result.count("kernel:do_*:return") >= 20

"""A launched wrapper is traced through to the program that it executes."""

import re
from pathlib import Path

import pytest
from harness import ROOT, Command, Recording, Trace, need, program, trace, trace_unharmed
from harness.calls import calls_of

SHOP = program("symbols/shop.c", "symbols/orders.c")
STARTS = program("processes/starts.c")
LOADER = "/lib64/ld-linux-x86-64.so.2"
ORDERS = 100


def script(folder: Path, text: str) -> Path:
    path = folder / "start"
    path.write_text(text)
    path.chmod(0o755)
    return path


def names(result: Trace) -> list[str]:
    return re.findall(r'"name":"([a-z_]+\.[a-z_]+)"', result.stderr)


@pytest.mark.parametrize(
    "wrapper",
    [
        ["env", "A=1"],
        ["taskset", "-c", "0-1023"],
        ["nice", "env", "-i", "/usr/bin/setarch", "-R"],
        ["sh", "-c", 'exec "$0"'],
        ["env", LOADER],
    ],
    ids=lambda words: words[0],
)
def test_listed_wrapper(wrapper: Command) -> None:
    result = trace_unharmed("fill_order { sum order->id }", [*wrapper, SHOP])
    assert (result.rows(), result.probe()["exact"]) == ({(): 5050}, True)
    assert names(result) == ["probe.waiting_for_program"]


@pytest.mark.parametrize(
    "text",
    [
        '#!/bin/sh\nexec "$@"\n',
        '#!/usr/bin/env bash\nexec nice "$@"\n',
        "#!/usr/bin/env perl\nexec @ARGV\n",
    ],
    ids=["sh", "bash", "perl"],
)
def test_script(text: str, tmp_path: Path) -> None:
    script(tmp_path, text)
    assert trace_unharmed("fill_order { count }", ["./start", SHOP], cwd=tmp_path).count() == ORDERS


def test_probe_that_does_not_fit_the_wrappers_function_of_that_name(tmp_path: Path) -> None:
    """Bash exports a `main`, which has no debug information."""
    start = script(tmp_path, f'#!{need("bash")}\nexec "$@"\n')
    result = trace_unharmed("main { collect argc }", [start, STARTS, "by_fork", "/bin/true"])
    assert (result.column("argc"), result.probe()["exact"]) == ([3], True)


@pytest.mark.parametrize(
    "probe, cause",
    [("fill_ordre", "fill_order"), ("fill_order { collect nothing }", "nothing"), ("libnone!f", "libnone")],
)
def test_probe_that_never_matches_fails_at_the_end(probe: str, cause: str) -> None:
    result = trace([probe, "fill_order:return { count }"], ["env", SHOP])
    assert (result.status, result.stdout, result.count("fill_order:return")) == (125, "3434000\n", ORDERS)
    assert [error["name"] for error in result.errors()] == ["probe.not_behind_wrapper"]
    assert cause in result.stderr


def test_program_that_runs_as_a_child_is_not_reached(tmp_path: Path) -> None:
    result = trace("fill_order", [script(tmp_path, '#!/bin/sh\n"$@"\nexit 0\n'), SHOP])
    assert result.status == 125 and result.notice_fields("profile.children_left_out") == [{"children": 1}]


def test_wrong_probe_is_refused_before_another_program_runs() -> None:
    result = trace("fill_order", [STARTS, "by_exec", SHOP])
    assert (result.refusal()["name"], result.stdout) == ("probe.no_such_function", "")


def test_exec_of_the_program_behind_the_wrapper_is_not_followed() -> None:
    result = trace_unharmed("work { count }", ["env", STARTS, "by_exec", STARTS, "by_exec", "/bin/true"])
    assert (result.count(), names(result).count("recording.executed")) == (1, 1)


def test_exit_status_is_the_programs() -> None:
    assert trace_unharmed("work { count }", ["env", STARTS, "no_variant"], status=99).count() == 1


@pytest.mark.parametrize("flags", ["", "-static"])
@pytest.mark.parametrize("wrapper", [["env"], ["bash", "-c", 'exec "$0"']], ids=lambda words: words[0])
def test_calls_are_the_programs_alone(wrapper: Command, flags: str) -> None:
    calls = calls_of([*wrapper, SHOP.built_with(flags)])
    assert (calls.counts()["fill_order"], calls.counts()["main"]) == (ORDERS, 1)
    assert {Path(line["module"]).name for line in calls.trace.of_type("function")} == {"shop"}
    assert {site["module"] for site in calls.trace.probe()["sites"]} == {"shop"}


def test_locks() -> None:
    locks = Recording([], ["--", "env", program("coverage/locks_often.c")], subcommand="locks").finish()
    assert [line["count"] for line in locks.of_type("lock") if line["name"] == "guard"] == [100]


@pytest.mark.parametrize("flags", ["", "-no-pie"])
def test_loader_that_is_run_by_name(flags: str) -> None:
    shop = SHOP.built_with(flags)
    assert calls_of([LOADER, shop]).counts() == calls_of([shop]).counts()
    assert calls_of([LOADER, shop]).counts()["fill_order"] == ORDERS
    assert trace("nowhere", [LOADER, shop]).refusal()["name"] == "probe.no_such_function"


def test_musls_loader_that_is_run_by_name() -> None:
    counts = calls_of(["/lib/ld-musl-x86_64.so.1", SHOP.built_with(compiler="musl-gcc")]).counts()
    assert counts["fill_order"] == ORDERS and "printf" not in counts


def test_manual_has_the_list_of_wrappers() -> None:
    source = (ROOT / "src/process/wrappers.cpp").read_text()
    listed = re.findall(r'"(\w+)"', source[source.index("kListedWrappers") : source.index("});")])
    manual = (ROOT / "docs/commands.md").read_text()
    assert len(listed) > 20 and [name for name in listed if f"`{name}`" not in manual] == []

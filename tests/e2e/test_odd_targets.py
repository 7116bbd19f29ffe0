"""Targets that are built, confined or placed in unusual ways."""

import os
import shutil
from pathlib import Path

import pytest
from harness import (
    Case,
    Command,
    Nobody,
    Process,
    Recording,
    attach,
    changed_code,
    each_case,
    library,
    need,
    program,
    run,
    start_target,
    trace,
    trace_unharmed,
)

SERVICE = program("service.c")
GUARDED = program("processes/guarded.c")
ALLOCATES = program("processes/allocates.c")
SURROUNDINGS = program("processes/surroundings.c")

TWO_THREADS = {"work { sum number }": {(): 2 * 4950}, "work:return if $retval != 0": 200}


@each_case(
    [
        Case("static", ALLOCATES.built_with("-static"), TWO_THREADS | {"calloc if $arg1 >= 1000": 200}),
        Case("static PIE", ALLOCATES.built_with("-static-pie"), TWO_THREADS),
        Case(
            "musl", ALLOCATES.built_with(compiler="musl-gcc"), TWO_THREADS | {"calloc if $arg1 >= 1000": 200}
        ),
        Case("static musl", ALLOCATES.built_with("-static", "musl-gcc"), TWO_THREADS),
        Case("ASan", ALLOCATES.built_with("-fsanitize=address"), TWO_THREADS),
        Case("ASan linked in", ALLOCATES.built_with("-fsanitize=address -static-libasan"), TWO_THREADS),
        Case(
            "ASan finds a leak", ALLOCATES.built_with("-fsanitize=address"), TWO_THREADS, ["leak"], status=1
        ),
        Case("LSan finds a leak", ALLOCATES.built_with("-fsanitize=leak"), TWO_THREADS, ["leak"], status=23),
        Case("UBSan", ALLOCATES.built_with("-fsanitize=undefined"), TWO_THREADS),
        Case("TSan", ALLOCATES.built_with("-fsanitize=thread"), TWO_THREADS),
    ]
)
def test_builds(case: Case, entry: list[str]) -> None:
    result = case.check(entry)
    assert "does not work under ptrace" not in result.stderr
    assert ("detected memory leaks" in result.stderr) == (case.status != 0)


def test_launched_command_sees_its_usual_surroundings() -> None:
    probes = ["work { collect $stack }", "libm!cos { count }"]
    result = trace_unharmed(probes, [SURROUNDINGS, "", "two words", "--json", "-e", "--"], stdin="go")
    assert len(result.events()) == 1


def test_launched_command_inherits_open_descriptors(tmp_path: Path) -> None:
    with open(tmp_path / "inherited", "w") as file:
        result = trace_unharmed("work { count }", [SURROUNDINGS], stdin="go", pass_fds=[file.fileno()])
        assert f" {file.fileno()}\n" in result.stdout


def test_attached_target_sees_its_usual_surroundings() -> None:
    untraced = run([SURROUNDINGS], stdin="\n")
    target = start_target([SURROUNDINGS])
    recording = attach(["work { collect $stack }", "libm!cos { count }"], target)
    target.send()
    target.stdout.skip_to("end")
    assert len(recording.detach().events()) == 1
    target.send()
    assert target.finish() == untraced


def attach_or_be_refused(target: Process, user: Nobody | None = None) -> str | None:
    """Checks that a service comes to no harm either way, and gives the name of the refusal."""
    recording = Recording("work { collect number }", ["-p", target.pid], user=user)
    while not (line := recording.process.stderr.read_line()).startswith("weft: tracing"):
        if line.startswith('{"type":"error"'):
            refusal = str(recording.finish().refusal()["name"])
            assert target.ask() == "14950"
            break
    else:
        refusal = None
        assert target.ask() == "14950"
        assert recording.detach().column("number") == list(range(100))
    assert changed_code(target.pid) == []
    assert target.ask() == "29900"
    assert target.finish().status == 0
    return refusal


@pytest.mark.parametrize("mode", ["seccomp_filter", "seccomp_strict"])
def test_seccomp_is_suspended_or_refused(mode: str) -> None:
    assert attach_or_be_refused(start_target([GUARDED, mode])) in (None, "target.seccomp")


@pytest.mark.parametrize("mode", ["seccomp_filter", "seccomp_strict"])
def test_seccomp_is_refused_without_root(mode: str, nobody: Nobody) -> None:
    target = start_target([nobody.copy(GUARDED), mode], **nobody.options)
    assert attach_or_be_refused(target, nobody) == "target.seccomp"


@pytest.mark.parametrize("options, events", [([], 200), (["--limit", "10"], 10)], ids=["exit", "detach"])
def test_seccomp_filter_that_comes_after_the_probes(options: list[str], events: int, nobody: Nobody) -> None:
    command: Command = [nobody.copy(GUARDED), "seccomp_filter"]
    result = trace_unharmed("work { collect number }", command, options, user=nobody, stdin="\n")
    assert len(result.events()) == events


def test_target_that_uses_gs_is_refused() -> None:
    assert attach_or_be_refused(start_target([GUARDED, "uses_gs"])) == "target.uses_gs"


def test_launched_command_that_starts_to_use_gs_is_not_harmed() -> None:
    result = trace("work { count }", [GUARDED, "uses_gs"], stdin="go")
    if result.status == 125 and result.stdout == "":
        assert result.refusal()["name"] == "target.uses_gs"
    else:
        assert result.stdout == "ready\n14950\n", result.stderr
        assert "gs" in result.stderr.lower() or result.count() == 100


def test_target_with_another_tracer_is_refused() -> None:
    assert attach_or_be_refused(start_target([GUARDED, "traced_by_parent"])) == "target.already_traced"


def test_second_weft_is_refused_and_the_first_goes_on() -> None:
    target = start_target([SERVICE])
    first = attach("work { count }", target)
    second = Recording("work { count }", ["-p", target.pid]).finish()
    assert second.refusal()["name"] == "target.already_traced"
    assert target.ask() == "14950"
    assert first.detach().count() == 100


@pytest.mark.parametrize("limit", ["no_free_descriptor", "no_free_memory", "no_file_may_grow"])
def test_target_at_a_resource_limit_is_not_harmed(limit: str) -> None:
    attach_or_be_refused(start_target([GUARDED, limit]))


def test_no_root_is_needed_to_launch(nobody: Nobody, entry: list[str]) -> None:
    result = trace_unharmed("work { collect number }", [nobody.copy(SERVICE)], entry, user=nobody, stdin="go")
    assert result.column("number") == list(range(100))


def test_no_root_is_needed_to_attach(nobody: Nobody) -> None:
    yama = Path("/proc/sys/kernel/yama/ptrace_scope")
    if yama.exists() and yama.read_text().strip() != "0":
        pytest.skip("Yama lets only root attach here")
    assert attach_or_be_refused(start_target([nobody.copy(SERVICE)], **nobody.options), nobody) is None


def test_root_attaches_to_another_users_process(nobody: Nobody) -> None:
    assert (
        attach_or_be_refused(start_target([nobody.copy(GUARDED), "not_dumpable"], **nobody.options)) is None
    )


def unshare() -> list[str]:
    command = [need("unshare"), "--mount", "--pid", "--fork", "--mount-proc"]
    if run([*command, "true"]).status != 0:
        pytest.skip("namespaces cannot be made here")
    return command


def test_target_in_other_mount_and_pid_namespaces(tmp_path: Path) -> None:
    """Outside, the target's path names another program."""
    shutil.copy(ALLOCATES, tmp_path / "service")
    script = 'mount -t tmpfs none "$0" && cp "$1" "$0/service" && exec "$0/service"'
    outer = start_target([*unshare(), "sh", "-c", script, tmp_path, SERVICE])
    children = run([need("pgrep"), "-P", outer.pid]).stdout
    recording = attach("work { collect number }", int(children))
    assert outer.ask() == "14950"
    result = recording.detach()
    assert result.column("number") == list(range(100))
    assert {event["pid"] for event in result.events()} == {int(children)}
    assert outer.ask() == "29900"
    assert outer.finish().status == 0


def test_follow_into_other_namespaces() -> None:
    assert trace_unharmed("work { count }", [*unshare(), SERVICE], ["--follow"], stdin="go").count() == 100


@pytest.mark.parametrize("replaced", [False, True], ids=["deleted", "replaced"])
@pytest.mark.parametrize("file", ["shop", "liborders.so"])
def test_file_is_gone_since_it_was_loaded(file: str, replaced: bool, tmp_path: Path) -> None:
    if file != "shop" and os.geteuid() != 0:
        pytest.skip("only root can open a deleted library through /proc")
    orders = library("symbols/orders.c", flags="-Wl,-soname,liborders.so")
    shop = program("symbols/shop.c", links=(orders,))
    for built in (orders, shop):
        shutil.copy(built, tmp_path)
    target = start_target([tmp_path / "shop", "wait"], env={"LD_LIBRARY_PATH": str(tmp_path)})
    (tmp_path / file).unlink()
    if replaced:
        shutil.copy((shop if file == "shop" else orders).built_with("-O0"), tmp_path)
    recording = attach(
        ["liborders!fill_order { sum order->quantity }", "main:return { collect $retval }"], target
    )
    assert target.ask() == "3434000"
    result = recording.finish()
    assert (result.rows("liborders!fill_order"), result.column("$retval")) == ({(): 50500}, [0])
    assert target.finish().status == 0

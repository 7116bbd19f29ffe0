"""`weft profile` and `weft stat` on Debian's stock kernel: modules, every process, and no perf events for users."""

import pytest
from harness import AS_NOBODY, WEFT, Guest, program, weft
from harness.profiles import Profile, gprof_seconds

# Without libc, whose debug information is slow to read under emulation.
SPLIT = program("profile/split.c", flags="-fomit-frame-pointer -static")
FILES = program("profile/files.c", flags="-static")


def test_samples_in_kernel_modules(guest: Guest) -> None:
    ended = guest.run([WEFT, "profile", "--frequency", "500", "-o", "files.weft", "--", FILES])
    assert ended.status == 0, ended.stderr
    profile = Profile.of(weft("report", "--json", guest.folder / "files.weft"))
    assert profile.hotspots("total", "9pnet")["p9_client_rpc"] > 0
    whole = [stack for stack in profile.stacks_through("p9_client_rpc") if stack["frames"][-1] == "_start"]
    assert any(name.startswith("v9fs_") for stack in whole for name in stack["frames"])

    folder = guest.folder / "gmon"
    assert weft("export", guest.folder / "files.weft", "--format", "gmon", "-o", folder).status == 0
    for module, prefix in {"9p": "v9fs_", "9pnet": "p9"}.items():
        samples = +profile.hotspots(module=module)
        assert any(name.startswith(prefix) for name in samples), samples
        seconds = gprof_seconds(FILES, folder / f"{module}.gmon", ["-S", folder / f"{module}.syms"])
        assert seconds == pytest.approx({name: count / 500 for name, count in samples.items()}, abs=0.0051)


def test_nobody_samples_through_ptrace(guest: Guest) -> None:
    profile = Profile.of(guest.run([*AS_NOBODY, WEFT, "profile", "--json", "--", SPLIT, "10"]))
    assert profile.status == 0, profile.stderr
    assert profile.totals["method"] == "ptrace" and "profile.using_ptrace" in profile.notices()
    total = profile.hotspots("total")
    assert total["heavy"] / total["main"] == pytest.approx(0.6, abs=0.15)


@pytest.mark.parametrize("command", [["stat"], ["profile", "--event", "cpu-clock"]], ids=["stat", "named event"])
def test_nobody_is_told_the_setting(guest: Guest, command: list[str]) -> None:
    ended = guest.run([*AS_NOBODY, WEFT, *command, "--", "true"])
    assert ended.status == 125 and "perf_event_paranoid" in ended.stderr


def test_every_process(guest: Guest) -> None:
    ended = guest.shell(
        f"""{SPLIT.path} 1000 & split=$!
        {WEFT} profile --json --frequency 100 --duration 1s -a && {WEFT} stat --json --duration 200ms -a
        kill $split"""
    )
    results = Profile.of(ended)
    assert {stack["thread"] for stack in results.stacks_through("heavy")} == {"split"}
    assert results.counters()["task-clock"]["value"] > 0

"""What weft writes is private, and an earlier recording is kept."""

import os
import stat
from pathlib import Path

import pytest
from harness import Nobody, Process, Word, program, run, weft

SERVICE = program("service.c")
PROBE = "work { collect number, $stack }"


def record(path: Word, *options: Word, rounds: int = 1, env: dict[str, str] | None = None) -> None:
    lines = "\n".join(["go"] * rounds)
    ended = weft("trace", "-o", path, *options, "-e", PROBE, "--", SERVICE, stdin=lines, umask=0, env=env)
    assert (ended.status, ended.stdout) == (0, run([SERVICE], stdin=lines).stdout), ended.stderr


def rounds_in(path: Path) -> float:
    return weft("report", "--json", path).stdout.count('"type":"event"') / 100


def mode_of(path: Path) -> int:
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("under_sudo", [False, True])
def test_every_file_is_private_but_the_metrics(under_sudo: bool, nobody: Nobody) -> None:
    folder = nobody.folder
    env = {"SUDO_UID": str(nobody.uid), "SUDO_GID": "12345"} if under_sudo else {"SUDO_UID": ""}

    def succeeds(*arguments: Word) -> None:
        ended = weft(*arguments, cwd=folder, env=env, umask=0)
        assert ended.status == 0, ended.stderr

    record(folder / "trace", "--print-to", folder / "printed", "--metrics", folder / "metrics", env=env)
    for kind in ("html", "perfetto", "pprof", "folded", "tfile"):
        succeeds("export", "trace", "--format", kind, "-o", kind)
    succeeds("profile", "-o", "profile", "--", "sh", "-c", "i=0; while [ $i -lt 50000 ]; do i=$((i+1)); done")
    succeeds("export", "profile", "--format", "gmon", "-o", "gmon/below")
    for _ in range(2):
        succeeds("why", "--log", "log", "--", "sh", "-c", "true < missing; true")

    assert (mode_of(folder / "metrics"), (folder / "metrics").stat().st_uid) == (0o666, 0)
    (folder / "metrics").unlink()
    written = list(folder.rglob("*"))
    assert len(written) >= 12
    for path in written:
        assert mode_of(path) == (0o700 if path.is_dir() else 0o600), path
        assert (path.stat().st_uid, path.stat().st_gid) == ((nobody.uid, 12345) if under_sudo else (0, 0)), path


def test_earlier_reader_of_a_public_file_gets_nothing(tmp_path: Path) -> None:
    for name in ("trace", "printed"):
        (tmp_path / name).touch()
        (tmp_path / name).chmod(0o644)
    with open(tmp_path / "trace") as trace, open(tmp_path / "printed") as printed:
        record(tmp_path / "trace", "--print-to", tmp_path / "printed")
        assert trace.read() + printed.read() == ""
    assert {path.name: mode_of(path) for path in tmp_path.iterdir()} == {"trace": 0o600, "printed": 0o600}


def test_one_earlier_recording_is_kept_and_every_flight_recording(tmp_path: Path) -> None:
    for rounds, options in enumerate([["--flight"], [], ["--flight"], ["--flight"], [], []], 1):
        record(tmp_path / "a", *options, rounds=rounds)
    kept = {path.name: rounds_in(path) for path in tmp_path.iterdir()}
    assert kept == {"a": 6, "a.old": 5, "a.old.3": 4, "a.old.2": 3, "a.old.1": 1}


def test_failed_start_changes_nothing(tmp_path: Path) -> None:
    folder = tmp_path / "recordings"
    folder.mkdir()
    record(folder / "a")
    record(folder / "a")
    before = {path.name: path.read_bytes() for path in folder.iterdir()}
    no_program = tmp_path / "no program"
    no_program.write_text("#!/no/such/interpreter\n")
    no_program.chmod(0o755)
    for command, *rest in (
        ["trace", "-e", "no_such_function", "--", SERVICE],
        ["trace", "-e", PROBE, "--", no_program],
        ["syscalls", "--", tmp_path / "missing"],
        ["syscalls", "--", no_program],
    ):
        assert weft(command, "-o", folder / "a", *rest).status >= 125
        assert {path.name: path.read_bytes() for path in folder.iterdir()} == before, rest


def test_link_stays_and_its_file_is_kept(tmp_path: Path) -> None:
    (tmp_path / "link").symlink_to("real")
    record(tmp_path / "link", rounds=1)
    record(tmp_path / "link", rounds=2)
    assert (tmp_path / "link").is_symlink() and mode_of(tmp_path / "real") == 0o600
    assert {path.name: rounds_in(path) for path in tmp_path.iterdir()} == {"link": 2, "real": 2, "real.old": 1}


def test_strangers_link_in_a_shared_folder_is_refused(nobody: Nobody, tmp_path: Path) -> None:
    tmp_path.chmod(0o1777)
    (tmp_path / "precious").write_text("precious")
    (tmp_path / "link").symlink_to("precious")
    os.lchown(tmp_path / "link", nobody.uid, -1)
    assert weft("trace", "-o", tmp_path / "link", "-e", PROBE, "--", SERVICE).status == 125
    assert (tmp_path / "precious").read_text() == "precious"


def test_pipes_and_descriptors_are_written_as_they_are(tmp_path: Path) -> None:
    pipe, copy, redirected = tmp_path / "pipe", tmp_path / "copy", tmp_path / "redirected"
    os.mkfifo(pipe)
    pipe.chmod(0o644)
    reader = Process(["cp", pipe, copy])
    record(pipe)
    assert (reader.finish().status, rounds_in(copy), pipe.is_fifo(), mode_of(pipe)) == (0, 1, True, 0o644)

    redirected.write_text("earlier")
    redirected.chmod(0o644)
    with open(redirected, "r+") as file:
        ended = weft("syscalls", "-o", "/dev/stdout", "--", "true", stdout=file)
    assert (ended.status, weft("report", redirected).status, mode_of(redirected)) == (0, 0, 0o644)
    assert sorted(tmp_path.iterdir()) == [copy, pipe, redirected]

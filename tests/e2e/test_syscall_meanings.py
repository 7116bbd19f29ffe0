"""`weft syscalls` counts the bytes that really move, and reads each argument as its own call means it."""

import os
from pathlib import Path

import pytest
from harness import Recording, Trace, program

MEANINGS = program("syscalls/meanings.c")


def calls(folder: Path, *options: str) -> Trace:
    if "--ptrace" not in options and os.geteuid() != 0:
        pytest.skip("BPF needs root")
    result = Recording([], ["--", MEANINGS], options, subcommand="syscalls", cwd=folder).finish()
    assert result.status == 0, result.stderr
    return result


@pytest.mark.parametrize("options", [[], ["--ptrace"], ["--totals"]])
def test_batches_move_bytes_and_peeks_do_not(tmp_path: Path, options: list[str]) -> None:
    [pair] = [line for line in calls(tmp_path, *options).of_type("file_total") if line["path"].startswith("unix:")]
    assert (pair["bytes_written"], pair["bytes_read"]) == (510, 510)


def test_ids_and_flags(tmp_path: Path) -> None:
    arguments = {line["name"]: line["args"] for line in calls(tmp_path, "--ptrace").of_type("syscall")}
    assert (arguments["chown"]["owner"], arguments["chown"]["group"]) == (4_000_000_000, -1)
    assert (arguments["name_to_handle_at"]["flags"], arguments["unlinkat"]["flags"]) == ("AT_HANDLE_FID", "AT_REMOVEDIR")

"""`weft locks` counts the waits that it cannot put in a row."""

import json
import sys

import pytest
from harness import Word, program, weft

UNKNOWN = program("locks/unknown.c")


def other_waits(*command: Word) -> dict[str, int]:
    ended = weft("locks", "--json", "--", *command)
    assert ended.status == 0, ended.stderr
    lines = [json.loads(line) for line in (ended.stdout + ended.stderr).splitlines() if line.startswith("{")]
    found = [line["fields"] for line in lines if line.get("name") == "locks.other_waits"]
    [probe] = [line for line in lines if line["type"] == "probe"]
    assert probe["exact"] == (not found)
    return found[0] if found else {}


@pytest.mark.parametrize("compiler", ["gcc", "musl-gcc"])
@pytest.mark.parametrize(
    "variant, kind", [("on_semaphore", "on_semaphores"), ("by_function", "on_futexes"), ("by_instruction", "on_futexes")]
)
def test_waits_on_other_locks_are_counted(compiler: str, variant: str, kind: str) -> None:
    assert other_waits(UNKNOWN.built_with(compiler=compiler), variant)[kind] == 3


def test_what_does_not_wait_is_not_counted() -> None:
    assert other_waits(UNKNOWN, "never_waits") == {}


def test_a_lock_of_python() -> None:
    code = "import _thread\nlock = _thread.allocate_lock(); lock.acquire()\nfor _ in range(5): lock.acquire(timeout=0.01)"
    assert other_waits(sys.executable, "-I", "-S", "-c", code) == {"on_semaphores": 5, "count": 5}

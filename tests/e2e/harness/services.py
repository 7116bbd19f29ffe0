"""Programs of several processes, under names that nothing else on the machine has."""

import os
import secrets
import shutil
from pathlib import Path

from .programs import program

SERVICE = program("workers.c")


def renamed(executable: os.PathLike[str] | str, folder: Path, length: int = 12) -> Path:
    return Path(shutil.copy(executable, folder / f"w{secrets.token_hex(length)[: length - 1]}"))


def children_of(pid: int) -> list[int]:
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]

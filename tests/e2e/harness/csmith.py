"""Random C programs without undefined behaviour, from Csmith."""

import subprocess
from pathlib import Path

from .programs import need

INCLUDE = Path("/usr/include/csmith")


def generate(seed: int, folder: Path, *options: str) -> Path:
    """The same program for the same seed. Some run for ever, so give them a time-out."""
    source = folder / f"random{seed}.c"
    # It leaves a file of its own in the folder that it runs in.
    subprocess.run([need("csmith"), "--seed", str(seed), "-o", source.name, *options], check=True, cwd=folder)
    return source

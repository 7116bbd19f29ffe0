"""The C library of error records, built alone and installed to a prefix, as another project would have it."""

import functools
import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from .processes import Word, words
from .programs import ROOT, need
from .tracing import weft

_FOLDER = tempfile.TemporaryDirectory(prefix="weft-errors-")
PREFIX = Path(_FOLDER.name) / "prefix"


def output_of(*command: Word, **options: Any) -> str:
    result = subprocess.run(words(command), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@functools.cache
def installed_flags(*options: str) -> list[str]:
    """What pkg-config gives."""
    build = PREFIX.with_name("build")
    output_of(need("cmake"), "-S", ROOT / "src/error/c", "-B", build, "-GNinja", "-DCMAKE_INSTALL_LIBDIR=lib")
    output_of("cmake", "--build", build)
    output_of("cmake", "--install", build, "--prefix", PREFIX)
    environment = os.environ | {"PKG_CONFIG_PATH": str(PREFIX / "lib/pkgconfig")}
    return output_of(need("pkg-config"), "--cflags", "--libs", *options, "weft-errors", env=environment).split()


def build_against_library(source: Path, output: Path, *flags: str) -> Path:
    """The program finds the library beside itself."""
    output_of("gcc", "-O2", "-Wall", "-Werror", *flags, source, *installed_flags(), "-Wl,-rpath,$ORIGIN", "-o", output)
    output_of("cp", PREFIX / "lib/libweft-errors.so.0", output.parent)
    return output


def explained(*arguments: Word) -> list[dict[str, Any]]:
    result = weft("explain", "--json", *arguments)
    assert (result.status, result.stderr) == (0, "")
    return [json.loads(line) for line in result.stdout.splitlines()]

"""Runs every static check, the quick ones first, and fails if any does."""

import argparse
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import catalogue
import layers
import tidy
from sources import ROOT, c_and_cpp_files, files, relative

TYPE_CHECK_SCRIPTS = ["tsc", "--noEmit", "--allowJs", "--checkJs", "--strict", "--target", "es2021"]


def complaints(command: Sequence[str], paths: Sequence[Path]) -> Iterator[str]:
    result = subprocess.run([*command, *map(relative, paths)], cwd=ROOT, capture_output=True, text=True)
    if result.returncode != 0:
        yield (result.stdout + result.stderr).strip()


def shell_scripts() -> list[Path]:
    candidates = [ROOT / "dev", *files("", ".sh")]
    first_lines = {path: path.read_bytes().partition(b"\n")[0] for path in candidates}
    return [path for path, line in first_lines.items() if line.startswith(b"#!") and line.endswith(b"sh")]


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev lint", description=__doc__)
    parser.add_argument("--all", action="store_true", help="run clang-tidy also on what has passed before")
    parser.add_argument("checks", nargs="*", metavar="CHECK", help="run only these")
    options = parser.parse_args()

    typed = [path for path in files(".py") if not path.is_relative_to(ROOT / "tests")]
    checks: dict[str, Callable[[], Iterator[str]]] = {
        "format": lambda: complaints(["clang-format-16", "--dry-run", "--Werror"], c_and_cpp_files()),
        "layers": layers.problems,
        "catalogue": catalogue.problems,
        "shellcheck": lambda: complaints(["shellcheck"], shell_scripts()),
        "mypy": lambda: complaints([sys.executable, "-m", "mypy", "--strict"], typed),
        "tsc": lambda: complaints(TYPE_CHECK_SCRIPTS, files(".js", under=("src",))),
        "tidy": lambda: tidy.problems(options.all),
    }
    if unknown := set(options.checks) - set(checks):
        parser.error(f"no check is called {', '.join(sorted(unknown))}; there are {', '.join(checks)}")

    failed: dict[str, None] = {}
    for name in options.checks or checks:
        print(f"lint: {name}", flush=True)
        for problem in checks[name]():
            print(problem, flush=True)
            failed[name] = None
    print(f"lint: failed: {', '.join(failed)}" if failed else "lint: passed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())

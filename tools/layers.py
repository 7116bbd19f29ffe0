"""Checks that each folder of src/ includes only what lies below it."""

from collections.abc import Iterator
from pathlib import Path

from sources import ROOT, c_and_cpp_files, includes, relative

# A folder may include these, and whatever these may.
BELOW: dict[str, list[str]] = {
    "include": [],  # the public headers
    "error": ["include"],
    "base": ["error"],
    "trace": ["base"],
    "layout": ["base"],
    "symbols": ["trace"],
    "lang": ["symbols"],
    "codegen": ["lang", "layout"],
    "patch": ["codegen"],
    "sites": ["patch"],
    "process": ["layout"],
    "kernel": ["codegen", "syscalls", "include"],
    "recording": ["sites", "process", "kernel"],
    "syscalls": ["trace"],
    "recipes": ["recording", "syscalls"],
    "analysis": ["syscalls"],
    "export": ["analysis"],
    "gdb": ["recording", "export"],
    "cli": ["recipes", "gdb"],
}


def allowed(folder: str) -> set[str]:
    return {folder}.union(*(allowed(lower) for lower in BELOW[folder]))


def folder_of(path: Path) -> str:
    parts = path.relative_to(ROOT).parts
    return parts[1] if parts[0] == "src" else parts[0]


def problems() -> Iterator[str]:
    for path in c_and_cpp_files(under=("src",)):
        folder = folder_of(path)
        if folder not in BELOW:
            yield f"{relative(path)}: its folder has no place in the table of tools/layers.py"
            continue
        for included in includes(path):
            if folder_of(included) not in allowed(folder):
                yield f"{relative(path)}: {folder} may not include {relative(included)}"

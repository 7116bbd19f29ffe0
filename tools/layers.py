"""Checks that each folder of src/ includes only what lies below it, and that features stay apart."""

import re
from collections.abc import Iterator
from pathlib import Path

from sources import ROOT, c_and_cpp_files, includes, relative

FEATURES = ROOT / "src" / "features"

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
    "stacks": ["patch", "process"],
    "kernel": ["codegen", "process", "syscalls"],
    "recording": ["sites", "stacks", "kernel"],
    "syscalls": ["trace"],
    "capture": ["kernel"],
    "threads": ["capture", "stacks"],
    "analysis": ["syscalls"],
    "outputs": ["analysis"],
    "commands": ["recording", "outputs"],
    "features": ["commands", "threads"],
    "gdb": ["recording", "outputs"],
    "cli": ["commands", "gdb"],
}


def allowed(folder: str) -> set[str]:
    return {folder}.union(*(allowed(lower) for lower in BELOW[folder]))


def folder_of(path: Path) -> str:
    parts = path.relative_to(ROOT).parts
    return parts[1] if parts[0] == "src" else parts[0]


def feature_of(path: Path) -> str | None:
    return path.relative_to(FEATURES).parts[0] if path.is_relative_to(FEATURES) else None


def feature_problems(path: Path) -> Iterator[str]:
    """A feature is known only to itself and to the list."""
    own = feature_of(path)
    for included in includes(path):
        if own is not None and feature_of(included) not in (own, None):
            yield f"{relative(path)}: one feature may not include another's {relative(included)}"
    names = "|".join(folder.name for folder in FEATURES.iterdir() if folder.is_dir() and folder.name != own)
    if named := re.search(rf'\bfeatures(::|/)({names})\b|\bsubcommand [!=]= "({names})"', path.read_text()):
        yield f"{relative(path)}: only src/cli/feature_list.inc may name a feature, as in {named[0]}"


def problems() -> Iterator[str]:
    for path in c_and_cpp_files(under=("src",)):
        folder = folder_of(path)
        if folder not in BELOW:
            yield f"{relative(path)}: its folder has no place in the table of tools/layers.py"
            continue
        yield from feature_problems(path)
        for included in includes(path):
            if folder_of(included) not in allowed(folder):
                yield f"{relative(path)}: {folder} may not include {relative(included)}"

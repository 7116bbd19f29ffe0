"""Checks the errors that the code makes against the entries of their catalogues."""

import json
import re
from collections import Counter
from collections.abc import Iterator

from sources import c_and_cpp_files, files, relative

_USE = re.compile(r'\berror\(\s*"([^"]*)"')
_USE_IN_C = re.compile(r'"(perf\.\w+)"')
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def problems() -> Iterator[str]:
    catalogues = {path: json.loads(path.read_text()) for path in files(".json", under=("src/error", "src/features"))}
    entries = [(path, entry) for path, catalogue in catalogues.items() for entry in catalogue["errors"]]
    uses = {
        name: path
        for path in c_and_cpp_files(under=("src",))
        for name in (_USE_IN_C if path.parent.name == "c" else _USE).findall(path.read_text())
    }
    uuids = Counter([entry["id"] for _, entry in entries] + [it["source"] for it in catalogues.values()])
    names = Counter(entry["name"] for _, entry in entries)

    for name, path in uses.items():
        if name not in names:
            yield f"{relative(path)}: {name} has no entry in a catalogue under src/error/ or of a feature"
    for path, entry in entries:
        name = entry["name"]
        # Traces and logs that an earlier release wrote may still hold a retired one.
        if name not in uses and not entry.get("retired"):
            yield f"{relative(path)}: no code makes {name}"
        if names[name] > 1:
            yield f"{relative(path)}: {name} has more than one entry"
        if uuids[entry["id"]] > 1 or not _UUID.fullmatch(entry["id"]):
            yield f"{relative(path)}: {name} needs a UUID of its own, as from /proc/sys/kernel/random/uuid"
        if not all(entry.get(part, {}).get("en") for part in ("meaning", "remedy")):
            yield f"{relative(path)}: {name} needs a meaning and a remedy"

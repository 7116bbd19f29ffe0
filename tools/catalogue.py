"""Checks the errors that the code makes against the entries of their catalogue."""

import re
from collections import Counter
from collections.abc import Iterator

from sources import c_and_cpp_files, files, relative

_ENTRY = re.compile(r'^\{\s*"([^"]*)",\s*"([^"]*)"', re.MULTILINE)
_USE = re.compile(r'\berror\(\s*"([^"]*)"')
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def problems() -> Iterator[str]:
    entries = [
        (path, uuid, name)
        for path in files(".inc", under=("src/error/catalogue",))
        for uuid, name in _ENTRY.findall(path.read_text())
    ]
    uses = {name: path for path in c_and_cpp_files(under=("src",)) for name in _USE.findall(path.read_text())}
    uuids = Counter(uuid for _, uuid, _ in entries)
    names = Counter(name for _, _, name in entries)

    for name, path in uses.items():
        if name not in names:
            yield f"{relative(path)}: {name} has no entry in src/error/catalogue/"
    for path, uuid, name in entries:
        if name not in uses:
            yield f'{relative(path)}: no code calls error("{name}")'
        if names[name] > 1:
            yield f"{relative(path)}: {name} has more than one entry"
        if uuids[uuid] > 1 or not _UUID.fullmatch(uuid):
            yield f"{relative(path)}: {name} needs a UUID of its own, as from /proc/sys/kernel/random/uuid"

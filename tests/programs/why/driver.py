"""Runs each case that its input names, and prints how it ended. Then it fails on /end-of/NAME, as a mark."""

import errno
import json
import os
import sys
import traceback

import exec_cases  # noqa: F401
import network_cases  # noqa: F401
import path_cases  # noqa: F401
import process_cases  # noqa: F401
import resource_cases  # noqa: F401
from case import CASES, EXPECTED, call, make

NEW_MOUNTS, RECURSIVE, PRIVATE = 0x20000, 0x4000, 0x40000


def run(name: str) -> None:
    os.chdir(make(f"{name}/", 0o755))
    try:
        CASES[name].provoke()
        outcome = "success"
    except OSError as failure:
        outcome = errno.errorcode[failure.errno]
    except Exception:
        outcome = traceback.format_exc()
    os.write(1, json.dumps({"pid": os.getpid(), "errno": outcome, "fields": EXPECTED}).encode() + b"\n")


def main() -> None:
    call("unshare", NEW_MOUNTS)
    call("mount", "none", "/", "", RECURSIVE | PRIVATE, "")
    # Files that were made immutable go with the mount.
    call("mount", "none", ".", "tmpfs", 0, "mode=755")
    os.chdir(os.getcwd())
    for name in map(str.strip, sys.stdin):
        if os.fork() == 0:
            run(name)
            os._exit(0)
        os.wait()
        os.access(f"/end-of/{name}", os.F_OK)


if __name__ == "__main__":
    main()

"""What the end-to-end tests share. `cases.py` shows the shortest way to add a test."""

from .cases import Case, Tally, each_case, tallies
from .guest import AS_NOBODY, Guest, quoted
from .processes import Command, Finished, Nobody, Process, Word, changed_code, run, start_target, wait_until
from .programs import PROGRAMS, ROOT, Program, library, need, program
from .tracing import IS_SANITIZED, WEFT, Probes, Recording, Trace, attach, launch, trace, trace_unharmed, weft

__all__ = [
    "AS_NOBODY",
    "PROGRAMS",
    "ROOT",
    "IS_SANITIZED",
    "WEFT",
    "Case",
    "Command",
    "Finished",
    "Guest",
    "Nobody",
    "Probes",
    "Process",
    "Program",
    "Recording",
    "Tally",
    "Trace",
    "Word",
    "attach",
    "changed_code",
    "each_case",
    "launch",
    "library",
    "need",
    "program",
    "quoted",
    "run",
    "start_target",
    "tallies",
    "trace",
    "trace_unharmed",
    "wait_until",
    "weft",
]

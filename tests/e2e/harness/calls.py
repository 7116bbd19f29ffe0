"""Runs `weft calls`, and reads its `function` lines."""

from typing import Any

from .processes import Command, run
from .tracing import Line, Recording, Trace

DOUBTS = ["unwound", "entry_not_seen", "cut_at_tail_call", "too_deep", "caller_not_kept"]


class Calls:
    def __init__(self, trace: Trace, status: int = 0) -> None:
        assert trace.status == status, trace.stderr
        self.trace = trace
        self.functions = {line["name"]: line for line in trace.of_type("function")}

    def __getitem__(self, name: str) -> Line:
        return self.functions[name]

    def counts(self) -> dict[str, int]:
        return {name: line["calls"] for name, line in self.functions.items()}

    def doubts(self) -> dict[str, int]:
        """Those that are not zero."""
        return {name: line[name] for line in self.trace.of_type("calls") for name in DOUBTS if line[name]}


def start_calls(target: Command, options: Command = (), **spawn: Any) -> Recording:
    return Recording([], target, options, subcommand="calls", **spawn)


def calls_of(command: Command, options: Command = (), status: int = 0) -> Calls:
    """Also checks that the command's output and status are as without weft."""
    result = Calls(start_calls(["--", *command], options).finish(), status)
    untraced = run(command)
    assert (result.trace.status, result.trace.stdout) == (untraced.status, untraced.stdout)
    return result

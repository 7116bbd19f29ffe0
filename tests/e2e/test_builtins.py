"""$stack, $caller, $regs, $locals, $args, the thread's identity, `set` and `stop`."""

import os

import pytest
from harness import Case, attach, changed_code, each_case, program, start_target, trace_unharmed

FRAMES = program("language/frames.c")
VALUES = program("language/values.c")
SAMPLES = program("language/samples.c")
THREADS = program("processes/threads.c")

OWN_FUNCTIONS = (
    "leaf plain with_alloca realigned inlined holds_inlined compare on_signal thread_main main".split()
)


@pytest.mark.parametrize(
    "compiler, flags",
    [("gcc", ""), ("gcc", "-O0"), ("gcc", "-static"), ("gcc", "-fuse-ld=lld"), ("clang", "")],
)
def test_stack(compiler: str, flags: str, entry: list[str]) -> None:
    result = trace_unharmed("leaf { collect $stack }", [FRAMES.built_with(flags, compiler)], entry)
    assert [[name for name in stack if name in OWN_FUNCTIONS] for stack in result.column("$stack")] == [
        ["leaf", "plain", "main"],
        ["leaf", "plain", "with_alloca", "realigned", "main"],
        ["leaf", "inlined", "holds_inlined", "main"],
        ["leaf", "compare", "main"],
        ["leaf", "on_signal", "main"],
        ["leaf", "plain", "thread_main"],
    ]


@pytest.mark.parametrize("location", ["plain", FRAMES.line("after the call"), "plain:return"])
def test_stack_and_caller_anywhere_in_a_function(location: str, entry: list[str]) -> None:
    result = trace_unharmed(f"{location} {{ collect $caller, $stack }}", [FRAMES], entry)
    callers = ["main", "with_alloca", "thread_main"]
    assert result.column("$caller") == callers
    assert [stack[:2] for stack in result.column("$stack")] == [["plain", caller] for caller in callers]


def as_number(value: int | str) -> int:
    return (int(value, 16) if isinstance(value, str) else value) % 2**64


def test_registers(entry: list[str]) -> None:
    fixed = VALUES.built_with("-fno-pie -no-pie")
    [values] = trace_unharmed("integers { collect $regs }", [fixed], entry).values()
    registers = {name.lstrip("$"): as_number(value) for name, value in values.get("$regs", values).items()}
    assert (registers["r8"], registers["r9"], registers["rcx"] % 2**32) == (
        2**63,
        2**64 - 1,
        2**32 - 1,
    )
    assert (registers["rip"], registers["rsp"] % 16) == (fixed.address("integers"), 8)
    assert {"rax", "rbx", "rdx", "rsi", "rdi", "rbp", *(f"r{number}" for number in range(8, 16))} <= set(
        registers
    )


def test_locals_and_arguments(entry: list[str]) -> None:
    [values] = trace_unharmed(
        f"{VALUES.line('outer block')} {{ collect $args, $locals }}", [VALUES], entry
    ).values()
    assert list(values)[0] == "parameter"
    assert values | {"calls": 1} == {"parameter": 1, "shadowed": 2, "pair": [3, 4], "calls": 1}


def test_identity(entry: list[str]) -> None:
    cpu = max(os.sched_getaffinity(0))
    target = start_target(["taskset", "--cpu-list", cpu, THREADS, "batch_per_line", 2, 1])
    recording = attach("work { collect $pid, $tid, $cpu }", target, entry)
    assert target.ask() == "done"
    events = recording.detach().events()
    assert len({event["tid"] for event in events}) == 2
    for event in events:
        assert event["values"] == {"$pid": target.pid, "$tid": event["tid"], "$cpu": cpu}


@each_case(
    [
        Case(
            "starts at zero", SAMPLES, {"sample { collect $seen; set $seen = $seen + 1 }": [0, 1, 2, 3]}, [4]
        ),
        Case(
            "actions run in order",
            SAMPLES,
            {"sample { set $sum = $sum + number; collect $sum }": [0, 1, 3, 6]},
            [4],
        ),
        Case(
            "shared by probes",
            SAMPLES,
            {
                "sample if number == $wanted { collect number }": [0, 3, 6],
                "via_third { set $wanted = number }": [],
            },
            [8],
        ),
        Case(
            "64 bits",
            SAMPLES,
            {"main { set $wide = -1L << 40 }": [], "sample { collect $wide }": [-(2**40)]},
            [1],
        ),
        Case(
            "shared by threads",
            THREADS,
            {"work { collect $last; set $last = thread + 1 }": [0, 1, 2, 3, 1, 2]},
            ["in_turns", 3, 2],
        ),
        Case(
            "stop",
            SAMPLES,
            {"sample if number == 5 { collect number; stop }": [5], "via_* { collect number }": [*range(6)]},
            [10_000],
        ),
    ]
)
def test_set_and_stop(case: Case, entry: list[str]) -> None:
    case.check(entry)


def test_stop_detaches_from_a_running_process() -> None:
    target = start_target([THREADS, "batch_per_line", 1, 100])
    recording = attach("work if number == 7 { count; stop }", target)
    assert target.ask() == "done"
    result = recording.finish()
    assert (result.status, result.count()) == (0, 1)
    assert (changed_code(target.pid), target.tracer()) == ([], 0)

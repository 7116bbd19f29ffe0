"""Whatever a probe does, it leaves every register, flag and byte of the red zone as it was."""

from pathlib import Path

import pytest
from harness import Command, program, trace_unharmed

LIVE_STATE = program("patching/live_state.S", "call_each.c", flags="-rdynamic")
COMPILED = program("patching/compiled.c", "call_each.c", flags="-rdynamic")

pytestmark = pytest.mark.skipif(" avx " not in Path("/proc/cpuinfo").read_text(), reason="the CPU has no AVX")

# Each needs other registers and helpers. Every hit is an event, a count or a fault.
BODIES = {
    "count": "{ count }",
    "division": "if $rdi / ($rdi | 1) + ($rdi << ($rdi & 7)) % 7 != 99 { count }",
    "registers": "{ collect $regs, $tid, $cpu }",
    "string": "{ collect str($rsp), str($rsp, 40) }",
    "floats": "if (double)$rdi / 3.0 + 1.0 / (double)($rdi - $rdi) != 0.1 { collect (float)$rdi * 0.1 }",
    "stack": "{ collect $stack }",
    "table": "{ count by $rdi & 63, $caller; hist $rdi }",
    "fault": "if *(long *)(0x100000000000 + ($rdi & 8)) == 0 { count }",
}
each_body = pytest.mark.parametrize("body", BODIES.values(), ids=BODIES.keys())


@each_body
def test_hand_written_callers(body: str, entry: list[str]) -> None:
    keepers = ["keeps_registers", "keeps_flags", "keeps_vectors", "keeps_x87", "keeps_mxcsr"]
    expected = {
        "changes_nothing": 100 * len(keepers),
        "changes_nothing:return": 100 * len(keepers),
        LIVE_STATE.line("red zone is full"): 100,
        "conditional_tail_call+4": 100,
        "conditional_tail_call:return": 100,
        "reads_callers_flags": 99,
    }
    command: Command = [LIVE_STATE, *keepers, "keeps_red_zone", "conditional_tail_call"]
    result = trace_unharmed([f"{location} {body}" for location in expected], command, entry)
    assert {location: result.hits(location) for location in expected} == expected


@each_body
def test_compiled_callers(body: str, entry: list[str]) -> None:
    locations = [COMPILED.line("locals are stored")]
    locations += ["uses_few_registers", "uses_few_registers:return", "vector_leaf", "vector_leaf:return"]
    command: Command = [COMPILED, "keeps_scratch_registers", "passes_vectors"]
    result = trace_unharmed([f"{location} {body}" for location in locations], command, entry)
    assert {location: result.hits(location) for location in locations} == dict.fromkeys(locations, 100)


def test_probe_works_with_the_direction_flag_set(entry: list[str]) -> None:
    probe = "changes_nothing { collect str(&some_text) }"
    texts = trace_unharmed(probe, [LIVE_STATE, "keeps_flags"], entry).column("str(&some_text)")
    assert texts == ["a string that is longer than two vector registers, to be copied by a probe"] * 100

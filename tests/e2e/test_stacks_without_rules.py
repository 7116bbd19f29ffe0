"""Stacks through code that has no unwind information: all of musl, and programs built without it."""

import pytest
from harness import Program, program, trace
from harness.profiles import record

SOURCE = program("profile/through_libc.c")
NO_RULES = "-g0 -fno-asynchronous-unwind-tables"
BUILDS = {
    "musl": SOURCE.built_with(compiler="musl-gcc"),
    "static musl": SOURCE.built_with("-static", compiler="musl-gcc"),
    "no rules": SOURCE.built_with(NO_RULES),
    "no rules at -O0": SOURCE.built_with(f"{NO_RULES} -O0"),
}
CHAINS = {
    "in_handler": ["leaf", "handler", "in_handler", "main", "_start"],
    "in_sort": ["leaf", "compare", "in_sort", "main", "_start"],
    "in_thread": ["leaf", "worker"],
}
each_build = pytest.mark.parametrize("target", BUILDS.values(), ids=BUILDS.keys())


def has_in_order(frames: list[str], chain: list[str]) -> bool:
    rest = iter(frames)
    return all(function in rest for function in chain)


@each_build
@pytest.mark.parametrize("variant", CHAINS)
def test_a_probes_stack_is_whole(target: Program, variant: str) -> None:
    [event] = trace("leaf { collect $stack }", [target, variant]).events()
    frames = event["values"]["$stack"]
    assert has_in_order(frames, CHAINS[variant]) and "truncated" not in event, frames
    assert variant != "in_handler" or frames[2] == "__restore_rt"


@each_build
@pytest.mark.parametrize("variant", CHAINS)
def test_sampled_stacks_are_whole(target: Program, variant: str) -> None:
    for stack in record("profile", "--event", "cpu-clock", "--", target, variant).stacks_through("leaf"):
        assert has_in_order(stack["frames"], CHAINS[variant]) and not stack["cut"], stack


@pytest.mark.parametrize("build", ["musl", "static musl"])
def test_samples_inside_musl_reach_their_caller(build: str) -> None:
    profile = record("profile", "--event", "cpu-clock", "--frequency", 5000, "--", BUILDS[build], "in_formatting")
    stacks = profile.of_type("stack")
    whole = [it for it in stacks if has_in_order(it["frames"], ["in_formatting", "main", "_start"]) and not it["cut"]]
    assert sum(it["samples"] for it in whole) >= 0.95 * profile.totals["taken"]

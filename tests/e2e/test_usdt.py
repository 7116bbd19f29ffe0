"""Static probes: their sites, arguments and semaphores."""

import signal
from operator import attrgetter

import pytest
from harness import (
    Command,
    Probes,
    Trace,
    attach,
    program,
    start_target,
    tallies,
    trace,
    trace_unharmed,
    wait_until,
)

USDT = program("symbols/usdt.c")
TEN = range(1, 11)


def fire(probes: Probes, options: Command = ()) -> Trace:
    return trace_unharmed(probes, [USDT], options, stdin="go")


def test_one_name_at_many_sites(entry: list[str]) -> None:
    result = fire("usdt:shop:sale { collect $arg0 }", entry)
    assert result.column("$arg0") == [n + more for n in TEN for more in (0, 100, 200)[: 3 - n % 2]]
    assert len(result.probe()["sites"]) == 3


@pytest.mark.parametrize(
    "compiler, flags", [("gcc", ""), ("gcc", "-O0"), ("gcc", "-g0 -fno-pie -no-pie"), ("clang", "")]
)
def test_arguments_of_each_size_and_place(compiler: str, flags: str) -> None:
    probe = "usdt:shop:kinds { collect $arg0, $arg1, $arg2, $arg3, $arg4, $arg5, str($arg6) }"
    result = trace_unharmed(probe, [USDT.built_with(flags, compiler)], stdin="go")
    assert [tuple(values.values()) for values in result.values()] == [
        (-n, 65535 - n, -n, -42, 500, 70 + n % 2, "text") for n in TEN
    ]


def test_probe_without_actions_collects_the_arguments() -> None:
    assert fire("usdt:depot:sale").values() == [{"$arg0": number} for number in TEN]


@pytest.mark.parametrize("name", ["bare", "padded", "sale", "first"])
def test_one_byte_nop_is_entered_by_a_jump(name: str) -> None:
    result = fire(f"usdt:shop:{name} {{ count }}")
    assert result.count() == (25 if name == "sale" else 10)
    assert "trap" not in result.methods()


def test_wildcards_and_neighbours(entry: list[str]) -> None:
    expected = {
        "usdt:*:sale": 35,
        "usdt:shop:*": 85,
        "usdt:shop:f?rst": 10,
        "adjacent": 10,
        "adjacent:return": 10,
    }
    result = fire([f"{location} {{ count }}" for location in expected], entry)
    assert {location: result.count(location) for location in expected} == expected


def test_semaphore_is_raised_only_for_a_probed_name(entry: list[str]) -> None:
    probed = fire("usdt:shop:guarded { collect $arg0 }", entry)
    assert (probed.column("$arg0"), tallies(probed)) == (list(TEN), {"enabled": 10})
    assert tallies(fire("usdt:shop:sale { count }", entry)) == {"enabled": 0}


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=attrgetter("name"))
def test_semaphore_is_lowered_afterwards(ending: int) -> None:
    target = start_target([USDT])
    recording = attach(["usdt:shop:guarded { count }", "usdt:shop:g* { count }"], target)
    assert (target.ask(), target.stderr.read_line()) == ("fired", "tally enabled 10")
    recording.process.signal(ending)
    recording.process.finish()
    wait_until(lambda: target.tracer() == 0, "the keeper has gone")
    assert (target.ask(), target.stderr.read_line()) == ("fired", "tally enabled 0")


@pytest.mark.parametrize("options, enabled", [([], 0), (["--follow"], 10)], ids=["alone", "follow"])
def test_semaphore_in_a_child(options: list[str], enabled: int) -> None:
    result = trace_unharmed("usdt:shop:guarded { count }", [USDT, "fork"], options, stdin="go")
    assert result.count() == tallies(result)["enabled"] == enabled


def test_unknown_name_and_missing_argument_are_refused() -> None:
    assert "sale" in trace("usdt:shop:sael", [USDT]).refusal()["message"]
    assert "$arg1" in trace("usdt:shop:sale { collect $arg1 }", [USDT]).refusal()["message"]

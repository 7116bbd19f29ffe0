"""The Perfetto export."""

from harness.perfetto import Exported
from harness.recordings import FLOOD, HOSTILE, REQUESTS, recorded, requests


def test_calls_system_calls_and_instants() -> None:
    trace = Exported(requests())
    assert trace.nesting("call") == {(None, "serve"): 54, ("serve", "nap"): 2, ("serve", "compute"): 2}
    assert trace.nesting("syscall")["nap", "clock_nanosleep"] == 2
    for call in (it for it in trace.slices if it.category == "call"):
        assert abs(call.end - call.begin - call.values["$duration"]) < 1000 + call.values["$duration"] / 1000
    probes = [it for it in trace.instants if it.name == f'"{HOSTILE}"']
    assert [it.values["$arg0"] for it in probes] == trace.counters["serve: $retval"] == [0] * 50 + [1, 2, 3, 4]
    assert {it.parent for it in probes} == {"serve"}


def test_states_and_wake_ups() -> None:
    trace = Exported(requests())
    assert {name for _, name in trace.nesting("sched")} == {"running", "runnable", "blocked"}
    assert {parent for parent, _ in trace.nesting("sched")} == {None}
    waits = [it for it in trace.slices if it.values.get("woken_by") == "holder" and it.values["in"] == "futex"]
    wait = max(waits, key=lambda it: it.end - it.begin)
    [(source, end)] = [flow for flow in trace.flows.values() if flow[-1].begin == wait.end]
    assert (source.parent, end.name, end.track) == ("futex", "runnable", wait.track)
    assert trace.tracks[source.track]["thread"] and trace.tracks[end.track]["parent_uuid"] != [source.track]


def test_many_short_calls_nest() -> None:
    trace = Exported(recorded("calls", "--timeline", "--only", "inner", "--only", "outer", "--", FLOOD, 5000))
    assert trace.nesting("call") == {(None, "outer"): 5000, ("outer", "inner"): 10000}


def test_samples() -> None:
    recording = recorded("profile", "--", REQUESTS)
    samples = [it for it in Exported(recording).instants if it.category == "sample"]
    assert len(samples) == sum(line["self"] for line in recording.report() if line["type"] == "hotspot") > 0
    assert any(it.name == "compute" and "serve" in it.values["$stack"] for it in samples)


def test_losses_are_marked() -> None:
    recording = recorded("trace", "--buffer", "16K", "-e", "inner { collect $regs }", "--", FLOOD, 100_000)
    instants = Exported(recording).instants
    lost = sum(it.values["events"] for it in instants if it.name == "lost")
    assert lost > 0 and lost + sum(it.name == "inner" for it in instants) == 200_000

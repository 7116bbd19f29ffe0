"""The Perfetto export."""

import os
from collections import Counter

import pytest
from harness.perfetto import Exported
from harness.recordings import DEPOT, FLOOD, HOSTILE, REQUESTS, recorded, requests
from harness.trace_processor import query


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


WAYS = {
    "probes": ("trace", "--follow", "-e", "libc!clock_nanosleep { collect $arg0 }"),
    "kernel": ("trace", "--follow", "-k", "sched,syscalls"),
    "syscalls": ("syscalls", "--follow"),
}


@pytest.mark.parametrize("way", WAYS)
def test_threads_and_children_have_their_last_names(way: str) -> None:
    if way != "probes" and os.geteuid() != 0:
        pytest.skip("BPF needs root")
    tracks = Exported(recorded(*WAYS[way], "--", DEPOT)).tracks.values()
    assert Counter(it["thread_name"][0] for track in tracks for it in track["thread"]) == {"depot": 1, "packer": 1, "sleep": 1}
    assert {it["process_name"][0] for track in tracks for it in track["process"]} == {str(DEPOT.path), "sleep"}


ERRORS = "select name from stats where severity in ('error', 'data_loss') and value > 0"


def slices_named(name: str) -> str:
    return f"""select thread.name from slice join thread_track on track_id = thread_track.id join thread using (utid)
        where slice.name = '{name}'"""


@pytest.mark.long
@pytest.mark.parametrize(
    "words, name",
    [
        (("trace", "-e", "weigh { collect parcel->weight, $stack }"), "weigh"),
        (("trace", "--flight", "-e", "weigh:return { collect $duration }"), "weigh"),
        (("trace", "-k", "all"), "clock_nanosleep"),
        (("calls", "--timeline"), "weigh"),
        (("syscalls",), "clock_nanosleep"),
        (("why",), "failure"),
    ],
    ids=lambda value: " ".join(value[:2]) if isinstance(value, tuple) else "",
)
def test_the_real_trace_processor_counts_the_same_slices(words: tuple[str, ...], name: str) -> None:
    errors, threads = query(recorded(*words, "--", DEPOT).export("perfetto"), ERRORS, slices_named(name))
    assert errors == [] and Counter(threads) == {"packer": 8, "depot": 4}


@pytest.mark.long
def test_the_real_trace_processor_has_the_call_sites_of_samples() -> None:
    recording = recorded("profile", "--frequency", 5000, "--", DEPOT)
    stacks = """with recursive path(id, names) as (
            select site.id, frame.name from stack_profile_callsite site join stack_profile_frame frame on frame.id = frame_id
            where parent_id is null
            union all select site.id, frame.name || ';' || names
            from path join stack_profile_callsite site on parent_id = path.id join stack_profile_frame frame on frame.id = frame_id)
        select thread.name || ' ' || names from perf_sample join thread using (utid) join path on path.id = callsite_id"""
    errors, found, files = query(recording.export("perfetto"), ERRORS, stacks, "select name from stack_profile_mapping")
    reported = {f"{it['thread']} {';'.join(it['frames'])}": it["samples"] for it in recording.report() if it["type"] == "stack"}
    assert errors == [] and Counter(found) == reported and str(DEPOT.path) in files


@pytest.mark.long
def test_the_real_trace_processor_has_the_counters_and_loads_totals() -> None:
    recording = recorded("stat", "--event", "page-faults", "--", DEPOT)
    [value] = [line["value"] for line in recording.report() if line["type"] == "counter"]
    counters = "select name || ' ' || cast(value as int) from counter join counter_track on counter_track.id = track_id"
    assert query(recording.export("perfetto"), ERRORS, counters) == [[], [f"page-faults {value}"]]
    for command in ("calls", "locks"):
        assert query(recorded(command, "--", DEPOT).export("perfetto"), ERRORS) == [[]]

"""The Perfetto export, decoded by protoc, and put together as Perfetto does: by time, with a stack for each track."""

import ast
import subprocess
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import need
from harness.recordings import FLOOD, HOSTILE, REQUESTS, Recorded, recorded, requests


def decode(path: Path) -> list[dict[str, list[Any]]]:
    command = [need("protoc"), "--decode=Trace", "perfetto_fields.proto"]
    text = subprocess.check_output(command, input=path.read_bytes(), cwd=Path(__file__).parent).decode()
    open_messages: list[dict[str, list[Any]]] = [defaultdict(list)]
    for line in map(str.strip, text.splitlines()):
        name, _, value = line.partition(" ")
        assert not name[0].isdigit(), f"a field that the schema does not have: {line}"
        if value == "{":
            open_messages[-1][name].append(message := defaultdict(list))
            open_messages.append(message)
        elif name == "}":
            open_messages.pop()
        else:
            open_messages[-1][name[:-1]].append(value if value.isidentifier() else ast.literal_eval(value))
    return open_messages[0]["packet"]


@dataclass
class Slice:
    track: int
    name: str
    category: str
    parent: str | None
    values: dict[str, Any]
    begin: int
    end: int


class Exported:
    def __init__(self, recording: Recorded) -> None:
        self.tracks: dict[int, Any] = {}
        self.slices: list[Slice] = []
        self.instants: list[Slice] = []
        self.counters: dict[str, list[float]] = defaultdict(list)
        self.flows: dict[int, list[Slice]] = defaultdict(list)
        names, events = {}, []
        packets = decode(recording.export("perfetto"))
        assert packets[0]["sequence_flags"] == [1]
        for packet in packets:
            assert packet["trusted_packet_sequence_id"] == [1]
            self.tracks |= {track["uuid"][0]: track for track in packet["track_descriptor"]}
            names |= {it["iid"][0]: it["name"][0] for data in packet["interned_data"] for it in data["event_names"]}
            for event in packet["track_event"]:
                assert event["track_uuid"][0] in self.tracks
                event["name"] += [names[iid] for iid in event["name_iid"]]
                events.append((packet["timestamp"][0], event))
        stacks: dict[int, list[Slice]] = defaultdict(list)
        for time, event in sorted(events, key=lambda it: it[0]):
            self._take(time, event, stacks[event["track_uuid"][0]])
        assert not any(stacks.values())

    def _take(self, time: int, event: Any, stack: list[Slice]) -> None:
        [track], [kind] = event["track_uuid"], event["type"]
        if kind == "SLICE_END":
            stack.pop().end = time
        elif kind == "COUNTER":
            assert self.tracks[track]["counter"]
            self.counters[self.tracks[track]["name"][0]] += event["double_counter_value"]
        else:
            values = {it.pop("name")[0]: next(iter(it.values()))[0] for it in event["debug_annotations"]}
            made = Slice(track, event["name"][0], event["categories"][0], stack[-1].name if stack else None, values, time, time)
            (self.instants if kind == "INSTANT" else self.slices).append(made)
            stack += [made] * (kind == "SLICE_BEGIN")
            for flow in event["flow_ids"] + event["terminating_flow_ids"]:
                self.flows[flow].append(made)

    def nesting(self, category: str) -> Counter[tuple[str | None, str]]:
        return Counter((it.parent, it.name) for it in self.slices if it.category == category)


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

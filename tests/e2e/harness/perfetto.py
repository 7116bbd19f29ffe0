"""The Perfetto export, decoded by protoc, and put together as Perfetto does: by time, with a stack for each track."""

import ast
import subprocess
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .processes import Word
from .programs import need
from .recordings import Recorded


def decode(path: Path) -> list[dict[str, list[Any]]]:
    command = [need("protoc"), "--decode=Trace", "perfetto_fields.proto"]
    text = subprocess.check_output(command, input=path.read_bytes(), cwd=Path(__file__).parents[1]).decode()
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
    def __init__(self, recording: Recorded, *filters: Word) -> None:
        self.tracks: dict[int, Any] = {}
        self.slices: list[Slice] = []
        self.instants: list[Slice] = []
        self.counters: dict[str, list[float]] = defaultdict(list)
        self.flows: dict[int, list[Slice]] = defaultdict(list)
        names, events = {}, []
        packets = decode(recording.export("perfetto", *filters))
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

"""Input past each stated limit is refused by name, within a cap on memory and on CPU time."""

import ctypes
import json
import os
import re
import resource
import struct
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import pytest
from harness import IS_SANITIZED, WEFT, Word, program, run, start_target, weft
from harness.remote import MARKET, Client, Server, load_address

LARGE = program("language/large.c")
SAMPLES = program("language/samples.c")
TRACEPOINT = "tracepoint:raw_syscalls:sys_enter"
KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30

# ASan reserves terabytes of address space, and is many times slower.
# A refusal takes well under a second. A busy machine charges more for the same work.
CPU_SECONDS = 120 if IS_SANITIZED else 3


def cap() -> None:
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if not IS_SANITIZED:
        resource.setrlimit(resource.RLIMIT_AS, (GIB, GIB))


@dataclass
class File:
    """Stands for its path in a command. Past its content, it is sparse up to `size`."""

    content: Callable[[], str | bytes] = bytes
    size: int = 0

    def write(self, path: Path) -> Path:
        content = self.content()
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        os.truncate(path, max(self.size, len(content)))
        return path


Words = list[Word | File]


def recording(subcommand: str, *options: Word | File) -> Words:
    return [subcommand, *options, "--", SAMPLES, 1]


def probes(text: Callable[[], str]) -> Words:
    return recording("trace", "-f", File(text))


def flags(*options: Word) -> Words:
    return recording("trace", "-e", "sample", *options)


def sum_of(terms: int, term: str = "number") -> str:
    return "+".join([term] * terms)


def numbered(template: str, count: int, between: str = "") -> str:
    return between.join(template.replace("N", str(number)) for number in range(count))


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


TRACE_HEADER = b"\x89WEFT\r\n\x1a" + struct.pack("<I", 1)


def chunk(content: bytes) -> bytes:
    zstd, xxhash = ctypes.CDLL("libzstd.so.1"), ctypes.CDLL("libxxhash.so.0")
    zstd.ZSTD_compress.restype = xxhash.XXH3_64bits_withSeed.restype = size = ctypes.c_uint64
    room = ctypes.create_string_buffer(MIB)
    stored = room[: zstd.ZSTD_compress(room, size(MIB), content, size(len(content)), 1)]
    checksum = xxhash.XXH3_64bits_withSeed(stored, size(len(stored)), size(len(content)))
    return struct.pack("<IIQ", len(stored), len(content), checksum) + bytes(stored)


def report_of(content: Callable[[], bytes], chunks: int = 1) -> Words:
    return ["report", File(lambda: TRACE_HEADER + chunks * chunk(content()))]


def report_of_chunk_with_size(size: int) -> Words:
    return ["report", File(lambda: TRACE_HEADER + struct.pack("<IIQ", size, size, 0), size=2 * GIB)]


def nested_types(depth: int) -> bytes:
    return field(3, b"") + b"".join(field(3, field(TYPE_ELEMENT, inner)) for inner in range(depth - 1))


def block_of(records: int, words: int) -> bytes:
    return field(6, field(EVENTS_RECORDS, varint(words) + varint(records) + bytes(1 + 300 * KIB)))


# From src/trace/field_numbers.h.
TYPE_ELEMENT, TYPE_MEMBERS, EVENTS_RECORDS, SUMMARY_PROBES = 7, 9, 4, 2

# The command, the error, and a word of its message that tells the limit.
COMMANDS: dict[str, tuple[Words, str, str]] = {
    "probe text": (probes(lambda: "sample if 1 +".ljust(8192) + "1"), "probe.too_long", "8192"),
    "probe text, far": (probes(lambda: "sample if " + sum_of(100_000)), "probe.too_long", "8192"),
    "parentheses": (probes(lambda: f"sample if {'(' * 65}1{')' * 65}"), "probe.nested_too_deeply", "64"),
    "parentheses, 4,000": (probes(lambda: f"sample if {'(' * 4000}1{')' * 4000}"), "probe.nested_too_deeply", "64"),
    "parentheses, a million": (probes(lambda: "sample if " + "(" * 1_000_000), "probe.too_long", "8192"),
    "prefix operators": (probes(lambda: f"sample if {'!' * 8000}1"), "probe.nested_too_deeply", "64"),
    "chain": (probes(lambda: "sample if " + sum_of(257)), "probe.chain_too_long", "255"),
    "chain, far": (probes(lambda: "sample if " + sum_of(4000, "1")), "probe.chain_too_long", "255"),
    "operations": (probes(lambda: f"sample if {'(unsigned long)(double)' * 15}number"), "probe.too_complex", "16384"),
    "operations, far": (probes(lambda: f"sample if {'(unsigned long)(double)' * 31}number"), "probe.too_complex", "16384"),
    "actions": (probes(lambda: f"sample {{ {'count;' * 33} }}"), "probe.too_many_actions", "32"),
    "actions, far": (probes(lambda: f"sample {{ {'count;' * 1300} }}"), "probe.too_many_actions", "32"),
    "values": (probes(lambda: f"sample {{ collect {numbered('N', 65, ',')} }}"), "probe.too_many_values", "64"),
    "keys, far": (probes(lambda: f"sample {{ count by {numbered('N', 1800, ',')} }}"), "probe.too_many_values", "64"),
    "variables": (probes(lambda: numbered("sample { set $vN = 1 }\n", 249)), "probe.too_many_variables", "248"),
    "variables, far": (probes(lambda: numbered("sample { set $vN = 1 }\n", 4096)), "probe.too_many_variables", "248"),
    "event": (
        ["trace", "-e", f"takes_names {{ collect {numbered('names[N]', 64, ',')} }}", "--", LARGE],
        "probe.record_too_large",
        "4096",
    ),
    "aggregations": (
        probes(lambda: f"sample {{ {'hist number;' * 32} }}\n" * 94),
        "recording.too_many_aggregations",
        "1.5 MiB",
    ),
    "aggregations, far": (
        probes(lambda: f"sample {{ {'hist number;' * 32} }}\n" * 2500),
        "recording.too_many_aggregations",
        "1.5 MiB",
    ),
    "probes": (probes(lambda: "sample\n" * 4097), "probe.too_many_probes", "4096"),
    "probes, far": (probes(lambda: "f\n" * 512 * KIB), "probe.too_many_probes", "4096"),
    "probes, long ones": (
        probes(lambda: f"f if {sum_of(120, '1')}\n" * 4097),
        "probe.too_many_probes",
        "4096",
    ),
    "probe files": (
        recording("trace", *["-f", File(lambda: "sample { count }\n" * 4096)] * 1000),
        "probe.files_too_large",
        str(MIB),
    ),
    "probes, as flags": (recording("trace", *["-e", "f"] * 50_000), "probe.too_many_probes", "4096"),
    "probe file": (probes(lambda: "sample".ljust(MIB + 1)), "file.too_large", str(MIB)),
    "probe file, sparse": (recording("trace", "-f", File(size=2 * GIB)), "file.too_large", str(MIB)),
    "probe file, endless": (recording("trace", "-f", "/dev/zero"), "file.too_large", str(MIB)),
    "kernel sites": (probes(lambda: f"{TRACEPOINT} {{ count }}\n" * 1025), "kernel.too_many_sites", "1024"),
    "kernel sites, far": (probes(lambda: f"{TRACEPOINT} {{ count }}\n" * 4096), "kernel.too_many_sites", "1024"),
    "kernel aggregations": (
        probes(lambda: f"{TRACEPOINT} {{ {'count;' * 25} }}\n" * 41),
        "kernel.too_many_aggregations",
        "1024",
    ),
    "kernel program": (
        probes(lambda: f'{TRACEPOINT} if str(id) == "{"a" * 4000}" {{ count }}'),
        "ebpf.too_large",
        "8192",
    ),
    "--buffer, small": (flags("--buffer", 16 * KIB - 1), "usage.buffer_out_of_range", "16K"),
    "--buffer": (flags("--buffer", GIB + 1), "usage.buffer_out_of_range", "1G"),
    "--buffer, far": (flags("--buffer", "1000000G"), "usage.buffer_out_of_range", "1G"),
    "--buffer, past 64 bits": (flags("--buffer", "1e30"), "usage.bad_size", "1e30"),
    "--duration": (flags("--duration", "1e30"), "usage.bad_duration", "1e30"),
    "--interval": (flags("--interval", "9.999ms"), "usage.interval_too_short", "10ms"),
    "--limit": (flags("--limit", 0), "usage.bad_limit", "0"),
    "--bytes": (recording("syscalls", "--bytes", 1025), "syscalls.bytes_out_of_range", "1024"),
    "--bytes, far": (recording("syscalls", "--bytes", GIB), "syscalls.bytes_out_of_range", "1024"),
    "--frequency": (recording("profile", "--ptrace", "--frequency", 2001), "profile.frequency_out_of_range", "2000"),
    "--frequency, far": (recording("profile", "--frequency", 2**62), "profile.frequency_out_of_range", "000"),
    "counters": (recording("stat", "--event", numbered("r1N", 257, ",")), "profile.too_many_events", "256"),
    "counters, far": (recording("stat", "--event", numbered("r1N", 15_000, ",")), "profile.too_many_events", "256"),
    "--slowest": (["report", File(), "--slowest", 1001], "usage.bad_slowest", "1000"),
    "--slowest, far": (["report", File(), "--slowest", 2**62], "usage.bad_slowest", "1000"),
    "trace, endless": (["report", "/dev/zero"], "trace.not_a_trace", "/dev/zero"),
    "chunk": (report_of_chunk_with_size(128 * MIB + 1), "trace.corrupt", str(128 * MIB)),
    "chunk, far": (report_of_chunk_with_size(2**32 - 1), "trace.corrupt", str(128 * MIB)),
    "block": (report_of(lambda: block_of(16 * KIB + 1, 2)), "trace.corrupt", str(256 * KIB)),
    "block, far": (report_of(lambda: block_of(2**60, 2)), "trace.corrupt", str(256 * KIB)),
    "record": (report_of(lambda: block_of(1, 513)), "trace.corrupt", "4096"),
    "record, far": (report_of(lambda: block_of(1, 2**60)), "trace.corrupt", "4096"),
    "nested types": (report_of(lambda: nested_types(1001)), "trace.corrupt", "1000"),
    "nested types, far": (report_of(lambda: nested_types(100_000)), "trace.corrupt", "1000"),
    "many types": (report_of(lambda: field(3, b"") * 64 * MIB, chunks=8), "trace.corrupt", str(128 * MIB)),
    "large type": (report_of(lambda: field(3, field(TYPE_MEMBERS, b"") * 63 * MIB)), "trace.corrupt", str(128 * MIB)),
    "large item": (report_of(lambda: field(9, field(SUMMARY_PROBES, b"") * 63 * MIB)), "trace.corrupt", str(512 * MIB)),
    "error log": (["explain", File(size=64 * MIB + 1)], "file.too_large", str(64 * MIB)),
    "error log, far": (["explain", File(size=2 * GIB)], "file.too_large", str(64 * MIB)),
    "error log, endless": (["explain", "/dev/zero"], "file.too_large", str(64 * MIB)),
    "catalogue": (["explain", "--catalogue", File(size=8 * MIB + 1), "x.y"], "explain.bad_catalogue", "8 MiB"),
    "catalogue, endless": (["explain", "--catalogue", "/dev/zero", "x.y"], "explain.bad_catalogue", "8 MiB"),
}


@pytest.mark.parametrize("case", COMMANDS)
def test_a_command(case: str, tmp_path: Path) -> None:
    if case.startswith("kernel") and os.geteuid() != 0:
        pytest.skip("BPF needs root")
    (subcommand, *rest), error, limit = COMMANDS[case]
    files = {id(word): word for word in rest if isinstance(word, File)}
    paths = {key: file.write(tmp_path / str(key)) for key, file in files.items()}
    arguments = [paths[id(word)] if isinstance(word, File) else word for word in rest]
    ended = weft(str(subcommand), "--json", *arguments, preexec_fn=cap)
    for path in paths.values():
        path.unlink()
    assert (ended.status, ended.stdout) == (125, ""), ended.stderr[:2000]
    first = next(json.loads(line) for line in ended.stderr.splitlines() if line.startswith("{"))
    assert first["name"] == error
    assert limit in first["message"] and len(first["message"]) < 2000


@pytest.mark.skipif(IS_SANITIZED, reason="ASan cannot run under a cap on its address space")
def test_input_within_the_limits_and_past_the_cap(tmp_path: Path) -> None:
    (tmp_path / "trace").write_bytes(TRACE_HEADER + chunk(field(9, field(SUMMARY_PROBES, b"") * 3 * MIB)))
    ended = run(["prlimit", f"--as={256 * MIB}", WEFT, "report", "--json", tmp_path / "trace"])
    assert (ended.status, json.loads(ended.stderr)["name"]) == (125, "system.out_of_memory")


def condition(code: str) -> list[str]:
    return [f"QTDP:1:SITE:E:0:0:X{len(code) // 2:x},{code}"]


def actions(*texts: str) -> list[str]:
    return ["QTDP:1:SITE:E:0:0-", *(f"QTDP:-1:SITE:{text}-" for text in texts)]


PUSH, POP, END = "2201", "29", "27"

# Packets of which only the last is refused, and the error.
PACKETS: dict[str, tuple[Iterable[str], str]] = {
    "packet": (["m" + "0" * 128 * KIB], "gdb.packet_too_long"),
    "bytecode": (condition((PUSH + POP) * 1364 + PUSH + PUSH + END), "agent.too_long"),
    "bytecode, far": (condition((PUSH + POP) * 20_000 + PUSH + END), "agent.too_long"),
    "stack": (condition(PUSH * 101 + END), "agent.stack_overflow"),
    "stack, far": (condition(PUSH * 2000 + END), "agent.stack_overflow"),
    "frame": ([*actions(f"M-1,1000,{256 * KIB:x}"), "QTStart"], "agent.frame_too_large"),
    "frame, far": ([*actions(f"M-1,1000,{2**64 - 1:x}"), "QTStart"], "agent.frame_too_large"),
    "frame, in many blocks": ([*actions("M-1,1000,100" * 5000), "QTStart"], "agent.frame_too_large"),
    "tracepoint": (actions("R01" * 21_000, "R01" * 1000), "gdb.tracepoint_too_long"),
    "locations": ([f"QTDP:{number + 1:x}:SITE:E:0:0" for number in range(1025)], "gdb.too_many_tracepoints"),
    "state variables": (
        [*(f"QTDP:{number + 1:x}:SITE:E:0:1" for number in range(233)), "QTStart"],
        "gdb.too_many_state_variables",
    ),
    "buffer": ([f"QTBuffer:size:{2 * GIB:x}"], "gdb.buffer_too_large"),
    "buffer, far": ([f"QTBuffer:size:{2**64 - 1:x}"], "gdb.buffer_too_large"),
    "note": (["QTNotes:notes:" + "41" * 8193], "gdb.note_too_long"),
}


def assert_is_error(reply: str, name: str) -> None:
    """The protocol carries an error's words, and not its name."""
    meaning = json.loads(weft("explain", "--json", name).stdout)["meaning"].splitlines()[0]
    assert re.match(r"E\.(.*\W)?" + r"\S+".join(map(re.escape, re.split(r"<\w+>", meaning))), reply), reply


@pytest.mark.parametrize("case", PACKETS)
def test_gdb_packets(case: str, tmp_path: Path) -> None:
    target = start_target([MARKET, "serve"])
    client = Client(Server(tmp_path / "socket", "-p", target.pid, preexec_fn=cap))
    site = f"{load_address(target.pid) + MARKET.address('fill'):x}"
    packets, error = PACKETS[case]
    *earlier, last = (client.ask(packet.replace("SITE", site)) for packet in packets)
    assert set(earlier) <= {"OK"}
    assert_is_error(last, error)
    assert client.ask("D") == "OK"


def test_an_endless_packet_is_refused_before_its_end(tmp_path: Path) -> None:
    target = start_target([MARKET, "serve"])
    client = Client(Server(tmp_path / "socket", "-p", target.pid, preexec_fn=cap))
    client.socket.sendall(b"$" + b"m" * MIB)
    assert_is_error(client.reply(), "gdb.packet_too_long")
    client.socket.sendall(b"-\x03" * 8 * MIB + b"#00")
    assert client.ask("D") == "OK"

"""An option is applied, or refused by name. A damaged file says what was read."""

import json
import struct
from pathlib import Path

import pytest
from harness import Recording, Trace, program, trace, weft
from harness.control import with_lines
from harness.recordings import FLOOD, recorded

LOCKS = program("coverage/locks_often.c")
FILE_HEADER, CHUNK_HEADER = 12, 16


def read(*arguments: object) -> Trace:
    ended = weft("report", "--json", *map(str, arguments))
    return with_lines(ended.status, ended.stdout, ended.stderr)


@pytest.mark.parametrize("option", [["--tid", "1"], ["--from", "1ms"], ["--to", "1s"], ["--probe", "guard"]], ids=lambda o: o[0])
@pytest.mark.parametrize("command", ["locks", "stat"])
def test_filter_on_a_file_of_totals_is_refused(command: str, option: list[str], tmp_path: Path) -> None:
    file = tmp_path / "a.weft"
    if weft(command, "-o", file, "--", LOCKS).status != 0 and command == "stat":
        pytest.skip("this user may not count")
    result = read(file, *option)
    assert (result.refusal()["fields"], result.stdout) == ({"options": [option[0]], "command": command}, "")
    exported = weft("export", file, "--format", "html", "-o", tmp_path / "a.html", *option)
    assert exported.status == 125 and option[0] in exported.stderr


def test_export_says_what_a_filter_could_not_do(tmp_path: Path) -> None:
    file = recorded("calls", "--", FLOOD, 3).path
    for option, words in [(["--to", "1ns"], "whole recording"), (["--probe", "outer"], "--probe")]:
        ended = weft("export", file, "--format", "folded", "-o", "-", *option)
        assert ended.status == 0 and words in ended.stderr


def test_events_that_a_filter_leaves_out_are_counted() -> None:
    result = read(recorded("trace", "-e", "outer", "--", FLOOD, 3).path, "--tid", 1)
    assert (result.events(), result.notice_fields("report.events_filtered")) == ([], [{"count": 3}])
    assert result.notice_fields("report.no_such_thread") == [{"tid": 1}]


@pytest.mark.parametrize(
    "command",
    [["locks"], ["locks", "--kernel"], ["trace", "-e", "main { count }"], ["trace", "-e", "main { set $a = 1 }"]],
    ids=" ".join,
)
def test_limit_that_nothing_counts_towards_is_refused(command: list[str]) -> None:
    result = Recording([], ["--", LOCKS], [*command[1:], "--limit", 5], subcommand=command[0]).finish()
    assert result.refusal()["name"] == "usage.limit_without_events"


def test_limit_with_one_probe_that_records() -> None:
    assert len(trace(["inner { count }", "outer"], [FLOOD, 9], ["--limit", 5]).events()) == 5


def chunks_of_a_flood() -> tuple[bytes, list[bytes]]:
    content = recorded("trace", "--on-full", "wait", "-e", "outer { collect $arg0 * $arg0 }", "--", FLOOD, 400_000).path.read_bytes()
    chunks, offset = [], FILE_HEADER
    while offset < len(content):
        end = offset + CHUNK_HEADER + struct.unpack_from("<I", content, offset)[0]
        chunks.append(content[offset:end])
        offset = end
    assert len(chunks) >= 4
    return content[:FILE_HEADER], chunks


def test_totals_of_a_cut_file_count_the_events_that_were_read(tmp_path: Path) -> None:
    header, chunks = chunks_of_a_flood()
    (tmp_path / "cut.weft").write_bytes(header + b"".join(chunks[:-1]))
    result = read(tmp_path / "cut.weft", "--totals")
    assert (result.status, result.probe()["events"], result.probe()["incomplete"]) == (125, 400_000, True)


@pytest.mark.parametrize("damage", ["first removed", "removed", "repeated", "swapped"])
def test_whole_chunk_out_of_place_is_damage(damage: str, tmp_path: Path) -> None:
    header, [first, second, third, *rest] = chunks_of_a_flood()
    start, found, expected = {
        "first removed": ([second, third], 1, 0),
        "removed": ([first, second], 3, 2),
        "repeated": ([first, second, third, third], 2, 3),
        "swapped": ([first, third, second], 2, 1),
    }[damage]
    (tmp_path / "a.weft").write_bytes(header + b"".join(start + rest))
    ended = weft("report", "--json", "--totals", tmp_path / "a.weft")
    error = json.loads(ended.stderr.splitlines()[-1])
    assert (ended.status, error["name"]) == (125, "trace.corrupt")
    assert (error["fields"]["found_chunk"], error["fields"]["expected_chunk"]) == (found, expected)

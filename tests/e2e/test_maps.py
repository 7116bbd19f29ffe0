"""Maps, and variables that hold strings and floats."""

import os
import time

import pytest
from harness import Trace, attach, launch, program, start_target, tallies, trace, trace_unharmed, weft
from harness.control import ctl, try_ctl

JOBS = program("language/jobs.c")
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="kernel probes need root")


def left_in(result: Trace, name: str) -> dict:
    rows = [line for line in result.of_type("map") if line["name"] == name]
    return {(row["key"], row["key2"]) if "key2" in row else row["key"]: row["value"] for row in rows}


def test_a_value_goes_from_one_thread_to_another() -> None:
    probes = ["finish if has($size[job]) { sum $size[job]; delete $size[job] }", "submit { set $size[job] = job->size }"]
    result = trace_unharmed(probes, [JOBS, "handed_over"])
    assert result.rows("finish") == {(): 60}
    assert list(left_in(result, "size").values()) == [40]


def test_keys_and_values_of_every_kind() -> None:
    sets = [
        "set $name[job->id] = job->name",
        "set $bytes[str(job->owner)] += job->size",
        "set $half[job->name, job->id & 1] += job->size / 4.0",
        "set $last = str(job->owner)",
        "set $mean = job->size / 8.0",
        'set $most["all"] = has($most["all"]) && $most["all"] < job->size ? $most["all"] : job->size',
    ]
    reads = 'done { collect $name[2], $name[9], $bytes["ann"], $last, $last == "cy", $mean, $most["all"], $bytes[$last] }'
    result = trace_unharmed([reads, f"submit {{ {'; '.join(sets)} }}"], [JOBS, "handed_over"])
    assert list(result.values("done")[0].values()) == ["two\033[2J", None, 40, "cy", 1, 5.0, 10, 40]
    assert result.events("done")[0]["missing"] == {"$name[9]": "no such key"}
    assert left_in(result, "bytes") == {"ann": 40, "bob": 20, "cy": 40}
    assert left_in(result, "half") == {("one", 1): 2.5, ("two\033[2J", 0): 5, ("three", 1): 7.5, ("four", 0): 10}


def test_what_is_left_is_escaped_in_text() -> None:
    shown = weft("trace", "-e", "submit { set $n[job->name] = job->name }", "--", JOBS, "handed_over")
    assert shown.stdout.count("two\\033[2J") == 2 and "\033" not in shown.stdout


def test_a_long_string_is_marked_as_a_value_and_refused_as_a_key() -> None:
    lines = "".join(f"t{'x' * length}\n" for length in (1024, 1025, 3000))
    result = trace("text { set $v = str(line); set $k[str(line)] += 1; collect $v }", [JOBS, "told"], stdin=lines)
    assert [(len(event["values"]["$v"]), "truncated" in event) for event in result.events()] == [(1024, False), (1024, True), (1024, True)]
    assert (left_in(result, "k"), result.probe()["faults"]) == ({"x" * 1024: 1}, 2)


def test_threads_and_signal_handlers_lose_and_invent_nothing() -> None:
    probes = [
        "put { set $v[key] = value; set $w[key] = str(word); set $puts[key & 1] += 1; set $real[0] += 0.5; begin job by key }",
        "take if $v[key] == value && len($w[key]) == length { count; delete $v[key]; delete $w[key]; end job by key }",
        "tick { set $ticks[count & 3] = has($ticks[count & 3]) ? $ticks[count & 3] + 1 : 1 }",
    ]
    recording = launch(probes, [JOBS, "relay"]).wait_until_tracing()
    pid = int(recording.process.stderr.so_far().split("process ")[1].split(":")[0])
    for _ in range(5):
        added = ctl(pid, "add", "take { set $seen[key & 15] += 1 }")
        time.sleep(0.2)
        ctl(pid, "remove", added["id"])
    recording.process.send("\n")
    result = recording.finish()
    counted = tallies(result)
    assert [(line["lost"], line["faults"]) for line in result.of_type("probe")] == [(0, 0)] * 4
    assert result.count("take") == counted["takes"] > 10_000
    assert (sum(left_in(result, "puts").values()), left_in(result, "real")) == (counted["puts"], {0: counted["puts"] / 2})
    assert sum(left_in(result, "ticks").values()) == counted["ticks"] > 0
    left = left_in(result, "v")
    assert len(left) == len(left_in(result, "w")) == counted["puts"] - counted["takes"]
    assert all(value == key // 4 * 7 + key % 4 for key, value in left.items())
    [span] = result.of_type("span")
    assert (span["ended"], span["open"], span["abandoned"], span["without_begin"]) == (counted["takes"], len(left), 0, 0)


def test_a_full_map_counts_what_it_could_not_keep() -> None:
    result = trace_unharmed("number { set $m[whole] = whole }", [JOBS, "many_keys"], ["--memory", "8M"])
    kept = left_in(result, "m")
    assert 10_000 < len(kept) == 400_000 - result.probe()["lost_table_full"] < 400_000
    assert all(key == value for key, value in kept.items()) and result.probe()["memory_added"] <= 8 << 20


def test_deleted_keys_make_room() -> None:
    result = trace_unharmed("number { set $m[whole] = 1; delete $m[whole - 5000] }", [JOBS, "many_keys"], ["--memory", "8M"])
    assert (sorted(left_in(result, "m")), result.probe()["lost"]) == (list(range(395_000, 400_000)), 0)


def test_a_child_has_maps_of_its_own() -> None:
    result = trace_unharmed(["submit { set $m[job->id] = 1 }", "finish { collect has($m[1]) }"], [JOBS, "forked"], ["--follow"])
    assert result.column("has($m[1])") == [0, 1]
    assert len({line["pid"] for line in result.of_type("map")}) == 2


def test_a_refused_probe_does_not_fix_a_type() -> None:
    target = start_target([JOBS, "told"])
    recording = attach("done", target)
    assert try_ctl(target, "add", "text { set $m[1] = 1; collect nothing }").status != 0
    ctl(target, "add", "text { set $m[str(line)] = str(line) }")
    assert target.ask("tword\n?") == "ok"
    assert left_in(recording.detach(), "m") == {"word": "word"}


@pytest.mark.parametrize(
    ("actions", "error", "blamed"),
    [
        ("set $m[1] = 1; set $m[str(line)] = 2", "wrong_key_type", "str(line)"),
        ("set $m[1] = 1; set $m[2] = str(line)", "wrong_value_type", "str(line)"),
        ("set $m[1] = 1; set $m[2] += 0.5", "wrong_value_type", "0.5"),
        ("set $s = str(line); set $s = 4", "wrong_value_type", "4"),
        ("set $m[1] = 1; collect $m[1, 2]", "wrong_key_count", "$m"),
        ("set $m[1] = 1; collect $m", "wrong_key_count", "$m"),
        ("set $m = 1; delete $m[1]", "wrong_key_count", "$m[1]"),
        ("begin a by 1; end a", "wrong_key_count", "a"),
        ("delete $m[1]", "variable_never_set", "$m[1]"),
        ("set $n = 1; collect has($n)", "has_needs_map", "$n"),
        ("set $m[1] = 1; collect $m[1]; delete $m[1]; collect 2", "collects_apart", "collect"),
    ],
)
def test_refusals_point_at_the_cause(actions: str, error: str, blamed: str) -> None:
    assert trace(f"text {{ {actions} }}", [JOBS, "told"]).refusal()["name"] == f"probe.{error}"
    *_, probe, caret = [line for line in weft("trace", "-e", f"text {{ {actions} }}", "--", JOBS, "told").stderr.splitlines() if "text {" in line or "^" in line]
    assert probe[caret.index("^") : len(caret)] == blamed


@needs_root
def test_typed_system_calls_with_maps_and_spans() -> None:
    probes = [
        "tracepoint:syscalls:sys_enter_openat { set $path[$tid] = str(filename); begin open }",
        'tracepoint:syscalls:sys_exit_openat if $path[$tid] == "/nowhere/weft" { end open; quantiles $duration; set $n[$path[$tid], ret] += 1; collect dfd, flags, $retval, $comm }',
        "tracepoint:syscalls:pwrite64",
    ]
    result = trace_unharmed(probes, [JOBS, "system_calls"])
    opens = result.values("tracepoint:syscalls:sys_exit_openat")
    assert [tuple(values.values())[:4] for values in opens] == [(-100, os.O_CLOEXEC, -2, os.path.basename(JOBS)[:15])] * 3
    assert left_in(result, "n") == {("/nowhere/weft", -2): 3}
    assert result.rows(action="quantiles")[()]["max"] == max(values["$duration"] for values in opens)
    [written] = result.values("tracepoint:syscalls:pwrite64")
    assert (written["fd"], written["count"], written["offset"]) == (-7, 1, -5)

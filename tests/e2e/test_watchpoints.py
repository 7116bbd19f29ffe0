"""`watch:EXPR`."""

import os
from pathlib import Path

import pytest
from harness import Nobody, Process, attach, need, program, run, start_target, trace, trace_unharmed, wait_until
from harness.control import ctl, try_ctl

WATCHED = program("language/watched.c")
pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="exact values need BPF")


@pytest.mark.parametrize("is_root", [True, False])
def test_who_wrote_what(is_root: bool, nobody: Nobody) -> None:
    if not is_root and int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2:
        pytest.skip("ordinary users have no perf events here")
    user = {} if is_root else nobody.options
    target = start_target([nobody.copy(WATCHED), "slowly"], **user)
    recording = attach(["watch:settings.port", "watch:current->ratio { collect $old, $new, $rip }"], target, user=None if is_root else nobody)
    assert target.ask("") == "written"
    wait_until(lambda: "2.25" in recording.results.read_text(), "it has been read")
    result = recording.detach()
    ports = result.values("watch:settings.port")
    assert [(it["$old"], it["$new"], it["$stack"][0]) for it in ports] == [(80, 443, "set_port"), (443, -3, "set_port")]
    assert "main" in ports[0]["$stack"] and "in_thread" in ports[1]["$stack"]
    assert result.values("watch:current->ratio") == [{"$old": 0.5, "$new": 2.25, "$rip": "set_ratio"}]
    assert target.finish().status == 0


def test_every_write_of_a_loop() -> None:
    result = trace_unharmed("watch:counter if $new % 2 == 0 { collect $old, $new; quantiles $new; set $m[$new & 2] += 1 }", [WATCHED, "quickly"])
    assert [tuple(it.values()) for it in result.values()] == [(new - 1, new) for new in range(2, 2001, 2)]
    assert result.rows()[()]["max"] == 2000 and [line["value"] for line in result.of_type("map")] == [500, 500]


def test_late_readings_are_right_or_missing(nobody: Nobody) -> None:
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2:
        pytest.skip("ordinary users have no perf events here")
    result = trace_unharmed("watch:counter { collect $new }", [nobody.copy(WATCHED), "quickly"], user=nobody)
    assert len(result.events()) == 2000 and result.probe()["lost"] == 0
    assert all(event["values"]["$new"] == new or event["missing"] == {"$new": "overtaken"} for new, event in enumerate(result.events(), 1))


@pytest.mark.parametrize("variant", ["racing", "locked"])
def test_no_thread_gets_anothers_value(variant: str) -> None:
    events = trace_unharmed("watch:counter { collect $new }", [WATCHED, variant]).events()
    known = [event for event in events if "missing" not in event]
    assert len(events) == 3000 and all(event["values"]["$new"] & 0xFFFFFFFF == event["tid"] for event in known)
    assert len(known) == 3000 or variant == "racing"


def test_a_system_call_writes() -> None:
    [values] = trace_unharmed("watch:counter", [WATCHED, "by_kernel"]).values()
    assert (values["$old"], values["$new"]) == (0, 7) and "read" in values["$stack"][0]


@pytest.mark.parametrize(("options", "expected"), [([], [(0, 1), (1, 3)]), (["--follow"], [(0, 1), (None, 2), (1, 3)])])
def test_children(options: list[str], expected: list) -> None:
    assert [tuple(it.values()) for it in trace_unharmed("watch:counter { collect $old, $new }", [WATCHED, "forked"], options).values()] == expected


def test_added_and_removed_while_it_runs() -> None:
    target = start_target([WATCHED, "slowly"])
    recording = attach([f"watch:{name} {{ count }}" for name in ("counter", "second", "third", "fourth")], target)
    assert try_ctl(target, "add", "watch:settings.port").errors()[0]["name"] == "watch.too_many"
    ctl(target, "remove", "2")
    ctl(target, "add", "watch:settings.port { count by $rip }")
    assert target.ask("") == "written"
    assert recording.detach().rows("watch:settings.port") == {"set_port": 2}


@pytest.mark.parametrize(
    ("probes", "error"),
    [
        ([f"watch:{name}" for name in ("counter", "second", "third", "fourth", "fifth")], "watch.too_many"),
        (["watch:settings"], "watch.bad_size"),
        (["watch:settings.name"], "watch.bad_size"),
        (["watch:crooked.odd"], "watch.not_aligned"),
        (["watch:absent->ratio"], "watch.no_address"),
        (["watch:settings.flag"], "probe.no_address"),
        (["watch:countr"], "probe.no_such_variable"),
        (["watch:counter { collect second }"], "probe.not_in_watch"),
        (["watch:counter { set $n = 1 }", "main { collect $n }"], "probe.shared_with_watch"),
        (["watch:return"], "probe.no_such_function"),
    ],
)
def test_refusals(probes: list[str], error: str) -> None:
    assert trace(probes, [WATCHED, "quickly"]).refusal()["name"] == error


def test_config_set_in_redis(tmp_path: Path) -> None:
    """Debian's is stripped, so the setting's place is found by its value."""
    mark = 0x1234_5678_9000
    server = Process([need("redis-server"), "--port", "0", "--unixsocket", "socket", "--save", "", "--maxmemory", str(mark)], cwd=tmp_path)
    wait_until((tmp_path / "socket").exists, "redis listens")
    finding = attach("configSetCommand { collect bytes((char *)&server + 1000, 4000) }", server)
    ask = [need("redis-cli"), "-s", "socket", "config", "set"]
    assert run([*ask, "hz", "11"], cwd=tmp_path).stdout == "OK\n"
    offset = 1000 + bytes.fromhex(next(iter(finding.detach().values()[0].values()))).index(mark.to_bytes(8, "little"))
    recording = attach(f"watch:*(long *)((char *)&server + {offset})", server)
    assert run([*ask, "maxmemory", "5mb"], cwd=tmp_path).stdout == "OK\n"
    [values] = recording.detach().values()
    assert (values["$old"], values["$new"]) == (mark, 5 << 20) and "configSetCommand" in values["$stack"][:4]

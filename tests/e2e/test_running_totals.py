"""--interval and --metrics."""

import json
import re
import signal
import socket
import urllib.request
from pathlib import Path

from harness import WEFT, Process, attach, need, program, run, start_target, trace, wait_until, weft
from harness.control import ctl, report

SHOP = program("control/shop.c")
METRIC_PROBES = [
    "greet { count by name; sum weight by name, name; hist $arg0 & 0 by $caller; count by $stack }",
    "work { count by $arg0 < 10; min $arg0 - 5; max $arg0; hist $arg0; sum 0.0 / 0.0 }",
    "work:return { hist $duration; sum $duration; min $duration; max $duration }",
]


def await_line(process: Process, **wanted: object) -> None:
    while not wanted.items() <= json.loads(process.stdout.read_line()).items():
        pass


def test_running_totals_are_printed_and_kept_in_the_file(tmp_path: Path) -> None:
    target = start_target([SHOP])
    file = tmp_path / "trace.weft"
    probe = "work { count; collect $arg0 }"
    recording = Process([WEFT, "trace", "--json", "--interval", "20ms", "-o", file, "-e", probe, "-p", target.pid])
    recording.stderr.skip_to("weft: tracing")
    for calls in (100, 200):
        target.ask()
        await_line(recording, type="aggregate", interim=True, rows=[{"key": [], "value": calls}])
        await_line(recording, type="probe", interim=True, events=calls)
    recording.signal(signal.SIGINT)
    printed = [json.loads(line) for line in recording.finish().stdout.splitlines()]
    assert [line["rows"] for line in printed if "rows" in line and "interim" not in line] == [[{"key": [], "value": 200}]]
    replayed = report(file)
    assert len(replayed.events()) == 200
    assert [line for line in replayed.lines if line["type"] != "event"] == printed


def test_running_totals_of_system_calls_as_text() -> None:
    target = start_target([SHOP])
    recording = Process([WEFT, "syscalls", "--totals", "--interval", "20ms", "-e", "getppid", "-p", target.pid])
    recording.stderr.skip_to("weft: tracing")
    for calls in (10, 20):
        target.ask()
        recording.stdout.skip_to("--- totals after ")
        while not {"getppid", str(calls)} <= set(recording.stdout.read_line().split()):
            pass


def test_totals_never_go_back_while_tables_are_taken_from_the_threads() -> None:
    target = start_target([program("busy.c", "busy.S"), 1])
    recording = attach("step { count by $tid }", target, ["--interval", "10ms"])
    for _ in range(15):
        ctl(target, "remove", ctl(target, "add", "step { sum 1 }")["id"])
    tables = recording.detach().of_type("aggregate")
    for probe in (1, 2):
        totals = [sum(row["value"] for row in table["rows"]) for table in tables if table["probe_id"] == probe]
        assert len(totals) > 1 and totals == sorted(totals)


def samples_in(page: str, name: str) -> dict[str, float]:
    found = re.findall(rf"^{name}\{{(.*)\}} (\S+)$", page, re.MULTILINE)
    assert len(dict(found)) == len(found)
    return {labels: float(value) for labels, value in found}


def check_samples(page: str) -> None:
    hits = samples_in(page, "weft_hits_total")
    assert [count for labels, count in hits.items() if 'action="1"' in labels and 'probe="greet"' in labels] == [1] * 12
    assert any('name="plain"' in labels for labels in hits)
    assert sorted(count for labels, count in hits.items() if 'probe="work"' in labels) == [10, 90]
    assert list(samples_in(page, "weft_minimum").values()) == [-5]
    buckets = samples_in(page, "weft_distribution_bucket")
    assert [count for labels, count in buckets.items() if 'probe="work"' in labels] == [1, 2, 4, 8, 16, 32, 64, 100, 100]
    assert list(samples_in(page, "weft_duration_seconds_count").values()) == [100]
    assert set(samples_in(page, "weft_lost_total").values()) == {0}
    assert "\nevil" not in page and "\033" not in page


def record_metrics(file: Path) -> None:
    result = trace(METRIC_PROBES, [SHOP], ["--metrics", file], stdin="greet\nwork")
    assert (result.status, result.of_type("interval")) == (0, [])


def test_promtool_accepts_the_metrics_with_hostile_keys(tmp_path: Path) -> None:
    file = tmp_path / 'a "shop".prom'
    record_metrics(file)
    with file.open() as page:
        checked = Process([need("promtool"), "check", "metrics"], stdin=page).finish()
    assert (checked.status, checked.stdout + checked.stderr) == (0, "")
    check_samples(file.read_text())
    assert list(tmp_path.iterdir()) == [file]


def test_a_symbolic_link_at_the_metrics_path_is_not_followed(tmp_path: Path) -> None:
    precious, link = tmp_path / "precious", tmp_path / "weft.prom"
    precious.write_text("mine")
    link.symlink_to(precious)
    record_metrics(link)
    assert (precious.read_text(), link.is_symlink()) == ("mine", False)


def test_the_node_exporter_serves_the_metrics_of_two_recordings(tmp_path: Path) -> None:
    for name in ("first", "second"):
        record_metrics(tmp_path / f"{name}.prom")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    collectors = ["--collector.disable-defaults", "--collector.textfile", f"--collector.textfile.directory={tmp_path}"]
    exporter = Process([need("prometheus-node-exporter"), f"--web.listen-address={address}", *collectors])
    while "Listening on" not in exporter.stderr.read_line():
        pass
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    page = without_proxy.open(f"http://{address}/metrics").read().decode()
    assert "\nnode_textfile_scrape_error 0\n" in page
    assert "level=error" not in exporter.stderr.so_far()
    for other in ("first", "second"):
        check_samples("\n".join(line for line in page.splitlines() if f'recording="{other}"' not in line))


def test_the_metrics_are_kept_up_to_date_and_outlive_a_failure(tmp_path: Path) -> None:
    folder = tmp_path / "metrics"
    file = folder / "shop.prom"
    target = start_target([SHOP])
    refused = weft("trace", "--metrics", file, "-e", "work", "-p", target.pid)
    assert (refused.status, "cannot write" in refused.stderr) == (125, True)
    folder.mkdir()
    recording = attach("work { count }", target, ["--metrics", file, "--interval", "10ms"])
    target.ask()
    wait_until(lambda: list(samples_in(file.read_text(), "weft_hits_total").values()) == [100], "the file is new")
    folder.rename(tmp_path / "away")
    assert "file.cannot_replace" in recording.process.stderr.read_line()
    (tmp_path / "away").rename(folder)
    target.ask()
    recording.detach()
    assert list(samples_in(file.read_text(), "weft_hits_total").values()) == [200]
    assert list(samples_in(file.read_text(), "weft_running").values()) == [0]


def test_results_are_printed_beside_a_trace_file_if_a_place_is_named(tmp_path: Path) -> None:
    file, printed = tmp_path / "trace.weft", tmp_path / "results.txt"
    weft("trace", "-o", file, "--print-to", printed, "-e", "work { collect $arg0; count }", "--", SHOP, stdin="work")
    assert printed.read_text().count("$arg0 = ") == 100
    assert printed.read_text() == weft("report", file).stdout


def test_a_limit_on_file_sizes_is_named() -> None:
    ended = run(["prlimit", "--fsize=1000000", WEFT, "trace", "-e", "work", "--", SHOP])
    assert (ended.status, "ulimit -f" in ended.stderr) == (125, True)


def test_a_missing_command_is_not_announced_without_a_keeper_either() -> None:
    ended = weft("syscalls", "--", "/no/such/command")
    assert (ended.status, "weft: tracing" in ended.stderr) == (127, False)

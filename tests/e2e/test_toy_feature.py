"""tests/toy/states/ is a feature that only fills a table. It gets every output with no other change."""

import json
import re
import signal
from pathlib import Path

import pytest
from harness import ROOT, WEFT, Process, need, run, start_target, wait_until
from harness.control import ctl
from harness.page import Page
from harness.profiles import pprof_top
from harness.recordings import DEPOT, Recorded

TOY = WEFT.with_name("weft-with-toy")
pytestmark = pytest.mark.skipif(not TOY.exists(), reason="it is built with the unit tests")


def states_in(output: str) -> list[dict]:
    return [line for line in map(json.loads, output.splitlines()) if line["type"] == "state"]


@pytest.fixture(scope="module")
def recording(tmp_path_factory: pytest.TempPathFactory) -> Recorded:
    """The program without the feature reads its file too."""
    path = tmp_path_factory.mktemp("toy") / "states.weft"
    assert run([TOY, "states", "-o", path, "--", DEPOT, "deadlock"]).status == 0
    return Recorded(path, "")


def rows_of(recording: Recorded, *filters) -> list[dict]:
    return [line for line in recording.report(*filters) if line["type"] == "state"]


def asleep(rows: list[dict], measure: str = "looks") -> int:
    return sum(row[measure] for row in rows if row["frames"] == ["S", "depot"])


def test_it_is_one_file() -> None:
    assert [file.name for file in (ROOT / "tests/toy/states").iterdir()] == ["command.cpp"]


def test_text_and_json(recording: Recorded) -> None:
    rows = rows_of(recording)
    assert len({row["tid"] for row in rows}) == 3 and asleep(rows, "time_ns") > 200_000_000
    text = run([TOY, "report", recording.path]).stdout
    assert text.split()[:4] == ["LOOKS", "TIME", "STATE", "THREAD"]
    shown = re.findall(r"^ +(\d+) +\S+ +(\d+)\n +#0 +(\w)", text, re.MULTILINE)
    assert shown == [(str(row["looks"]), str(row["tid"]), row["frames"][0]) for row in rows]


def test_filters(recording: Recorded) -> None:
    rows = rows_of(recording)
    tid = rows[-1]["tid"]
    assert rows_of(recording, "--tid", tid) == [row for row in rows if row["tid"] == tid]
    assert run([TOY, "report", recording.path, "--from", "1ms"]).status == 125


def test_pprof_and_folded(recording: Recorded) -> None:
    looks = asleep(rows_of(recording))
    assert f"depot;S {looks}" in recording.export("folded").read_text().splitlines()
    assert pprof_top(recording.export("pprof"), "-sample_index=looks")[0]["S"] == sum(row["looks"] for row in rows_of(recording) if row["frames"][0] == "S")


def test_the_page(browser, recording: Recorded) -> None:
    page = Page(browser, recording)
    assert [int(row["looks"].replace(",", "")) for row in page.rows("state")] == [row["looks"] for row in rows_of(recording)]
    page.one("#flame input").send_keys("S")
    assert page.one("#matched").text.endswith("% matches")


def test_interval_reset_and_metrics(tmp_path: Path) -> None:
    target = start_target(["sh", "-c", "echo ready; read line"])
    metrics = tmp_path / "toy.prom"
    toy = Process([TOY, "states", "--json", "--interval", "20ms", "--metrics", metrics, "-p", target.pid])
    toy.stderr.skip_to("weft: tracing")

    def looks_so_far() -> list[int]:
        return [row["looks"] for row in states_in(toy.stdout.so_far().rpartition("\n")[0]) if row["frames"][0] == "S"]

    wait_until(lambda: max(looks_so_far(), default=0) > 300, "the totals so far are printed")
    ctl(target, "reset")
    wait_until(lambda: looks_so_far() != sorted(looks_so_far()), "they have started again")
    toy.signal(signal.SIGINT)
    final = [row for row in states_in(toy.finish().stdout) if "interim" not in row]
    assert f'weft_looks_total{{recording="toy",tid="{target.pid}"}} {sum(row["looks"] for row in final)}' in metrics.read_text()
    assert run(["sh", "-c", f'{need("promtool")} check metrics <"$0"', metrics]).status == 0

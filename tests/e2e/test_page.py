"""The HTML export, used in headless Chromium."""

import os
import re

import pytest
from harness import start_target, wait_until, weft
from harness.page import Page
from harness.perfetto import Exported
from harness.recordings import DEPOT, FLOOD, HOSTILE, REQUESTS, Recorded, recorded, requests

webdriver = pytest.importorskip("selenium.webdriver")
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="kernel events need root")


def test_zoom_search_sort_and_click(browser) -> None:
    page = Page(browser, requests())
    assert "requests" in page.one("#summary").text and os.uname().release in page.one("#summary").text

    whole, drawn = page.one("#range").text, page.pixels("timeline")
    page.one("button", "Zoom in").click()
    assert page.one("#range").text != whole and page.pixels("timeline") != drawn
    page.one("#timeline button", "Show all").click()
    assert (page.one("#range").text, page.pixels("timeline")) == (whole, drawn)
    page.one("#timeline input").send_keys("nap")
    assert page.pixels("timeline") != drawn

    page.one("#flame input").send_keys("SERVE")
    assert page.one("#matched").text == "100.0 % matches"

    page.one("#function th button", "calls").click()
    assert page.column("function", 2) == ["54", "2", "2"]
    page.one("#function th button", "name").click()
    assert page.column("function", 1) == ["compute", "nap", "serve"]

    page.one("#slow tbody tr", "clock_nanosleep").click()
    assert "blocked in clock_nanosleep" in page.one("#split").text and page.one("#range").text != whole
    page.one("#slow tbody tr", "futex").click()
    assert "woken by holder" in page.one("#split").text
    page.check_it_was_quiet()


def test_click_on_the_timeline_splits_the_call(browser) -> None:
    page = Page(browser, requests())
    page.one("#slow tbody tr", "futex").click()
    browser.execute_script("document.querySelector('#split').replaceChildren()")
    canvas = page.one("#timeline canvas")
    first_row_of_spans = 22 + 4 + 9 + 8
    webdriver.ActionChains(browser).move_to_element_with_offset(canvas, 50, first_row_of_spans - canvas.size["height"] // 2).click().perform()
    assert "woken by holder" in page.one("#split").text


def test_names_stay_text(browser) -> None:
    page = Page(browser, recorded("calls", "--timeline", "--", REQUESTS))
    assert HOSTILE in page.column("function", 1) and not page.all("b")
    assert len(page.all("script")) == 2
    page.check_it_was_quiet()


@pytest.mark.parametrize(
    "arguments, sections",
    [
        (("profile", "--", REQUESTS), {"flame", "hotspot"}),
        (("stat", "--", FLOOD, 1), {"counter"}),
        (("locks", "--", REQUESTS), {"lock"}),
        (("syscalls", "--", "ls"), {"timeline", "slow", "syscall_total", "file_total", "histograms"}),
        (("why", "--", "ls", "-d", "/"), set()),
        (("trace", "-e", "inner { hist $arg0; count by $caller }", "--", FLOOD, 100), {"histograms", "aggregate-1"}),
    ],
    ids=lambda value: value[0] if isinstance(value, tuple) else "",
)
def test_any_recording(browser, arguments, sections: set[str]) -> None:
    page = Page(browser, recorded(*arguments))
    assert sections | {"summary"} <= {section.get_attribute("id") for section in page.all("section")}
    assert not re.search(r"undefined|NaN|\[object", page.one("main").text)
    page.check_it_was_quiet()


@pytest.mark.parametrize("calls", [50_000, pytest.param(3_400_000, marks=pytest.mark.long)])
def test_large_trace_is_summarised_and_says_so(browser, calls: int) -> None:
    recording = recorded("calls", "--timeline", "--on-full", "wait", "--only", "inner", "--only", "outer", "--", FLOOD, calls)
    page = Page(browser, recording)
    assert f"These {3 * calls:,} events are summarised" in page.one("#timeline").text
    assert dict(zip(page.column("function", 1), page.column("function", 2)))["inner"] == f"{2 * calls:,}"
    assert recording.path.with_suffix(".html").stat().st_size < 4 << 20
    page.check_it_was_quiet()


def test_a_filter_keeps_the_causes_and_labels_the_part(browser) -> None:
    recording = requests()
    page = Page(browser, recording, "--probe", "serve")
    causes = [it["parts"][0]["text"] for it in recording.report("--slowest", 50) if it["name"] == "serve"][:4]
    assert [row["mostly"] for row in page.rows("slow")[:4]] == causes and any("in clock_nanosleep" in it for it in causes)
    assert "--probe serve" in page.fact("filter")

    page = Page(browser, recording, "--from", "100ms", "--to", "110ms")
    assert page.fact("filter").startswith("This is a part of the recording, 10 ms long")
    assert all(it.text == "10 ms from 0.100000 s" for it in page.all("#range"))


@needs_root
def test_a_summary_paints_the_true_share_of_each_state(browser) -> None:
    """Python sleeps some 30,000 times, so far more states come than can be drawn."""
    script = "import time\nstart = time.monotonic()\nfor _ in range(30000): time.sleep(1e-5)\nprint(time.process_time() / (time.monotonic() - start))"
    recording = recorded("trace", "-k", "sched,syscalls", "--", "/usr/bin/python3", "-c", script)
    page = Page(browser, recording)
    assert "summarised" in page.one("#timeline").text
    running = sum(it.end - it.begin for it in Exported(recording).slices if it.name == "running")
    share = browser.execute_script(
        """const canvas = document.querySelector('#timeline canvas');
        const pen = canvas.getContext('2d');
        const words = new Uint32Array(pen.getImageData(GUTTER, AXIS + 4 + ROW, canvas.width - GUTTER, STRIP - 1).data.buffer);
        pen.fillStyle = themeColour('cpu');
        pen.fillRect(0, 0, 1, 1);
        const [colour] = new Uint32Array(pen.getImageData(0, 0, 1, 1).data.buffer);
        return [words.filter((word) => word === colour).length / words.length, recording.timeline.end];"""
    )
    assert share[0] == pytest.approx(running / share[1], abs=0.03)


def test_keys_and_values_are_exact(browser) -> None:
    probes = ["weigh { count by parcel->id; collect parcel->size }", "weigh:return { max $duration by $retval; collect $duration, $retval }"]
    page = Page(browser, recorded("trace", "-e", probes[0], "-e", probes[1], "--", DEPOT))
    ids = {str(1234567890123456789 + offset): str(count) for offset, count in enumerate([5, 4, 3])}
    assert {row["parcel->id"]: row["count"] for row in page.rows("aggregate-0")} == ids
    shown = {row[4] for row in browser.execute_script("return recording.timeline.instants")}
    assert shown == {"parcel->size = {0, 2, 3}", "parcel->size = {1, 2, 3}"}
    assert {row["$retval"] for row in page.rows("aggregate-1") if row["max"].endswith("s")} == set(ids)
    assert re.search(r"\$retval = (\d+)", page.one("#split").text)[1] in ids


def test_the_flame_graph_of_calls_adds_up_to_its_roots(browser) -> None:
    recording = recorded("calls", "--only", "ship", "--only", "weigh", "--only", "stamp", "--", DEPOT)
    page = Page(browser, recording)
    page.one("#flame input").send_keys("ship")
    assert page.one("#matched").text == "100.0 % matches"


def test_a_search_gives_the_reports_share_and_lists_other_matches_apart(browser) -> None:
    recording = recorded("profile", "--", DEPOT)
    lines = recording.report()
    [taken] = [line["taken"] for line in lines if line["type"] == "samples"]
    [total] = [line["total"] for line in lines if line["type"] == "hotspot" and line["name"] == "main"]
    page = Page(browser, recording)
    page.one("#flame input").send_keys("main")
    assert float(page.one("#matched").text.split()[0]) == pytest.approx(100 * total / taken, abs=0.051)
    assert "__libc_start_main" in page.one("#other-matches").text


def test_a_crash_comes_first_with_its_whole_stack(browser, tmp_path) -> None:
    ended = weft("trace", "--flight", "-o", tmp_path / "crash.weft", "-e", "weigh { collect parcel->id }", "--", DEPOT, "crash")
    assert ended.status == 128 + 11
    first = Page(browser, Recorded(tmp_path / "crash.weft", "")).one("#summary p").text
    assert "SIGSEGV" in first and re.findall(r"#\d +(\w+)", first) == ["drop", "main", "__libc_start_call_main", "__libc_start_main", "_start"]


def test_a_narrow_or_hidden_page_does_not_freeze(browser) -> None:
    page = Page(browser, requests())
    for style in ("width: 100px", "display: none", ""):
        browser.execute_script("document.querySelector('main').style = arguments[0]", style)
        page.settle()
    page.check_it_was_quiet()


def test_a_call_that_is_not_among_the_slowest_shows_its_own_values(browser) -> None:
    recording = recorded("trace", "-e", "inner:return { collect $duration }", "--", FLOOD, 400)
    page = Page(browser, recording)
    canvas = page.one("#timeline canvas")
    # Zooms to the quickest call, and clicks it.
    tid, length = browser.execute_script(
        """const spans = recording.timeline.spans;
        const [, , , begin, end] = spans.reduce((least, it) => (it[4] - it[3] < least[4] - least[3] ? it : least));
        const box = arguments[0].getBoundingClientRect();
        const x = (time) => box.left + GUTTER + (box.width - GUTTER) * time;
        timelineView.fit(0, begin, end);
        const middle = ((begin + end) / 2 - timelineView.begin) / (timelineView.end - timelineView.begin);
        arguments[0].dispatchEvent(new MouseEvent('click', {clientX: x(middle), clientY: box.top + AXIS + 10}));
        return [recording.timeline.lanes[0].tid, duration(end - begin)];""",
        canvas,
    )
    text = page.one("#split").text
    assert f"inner took {length}" in text and f"in thread {tid}" in text and "Only the 50 slowest" in text


@needs_root
def test_a_call_that_was_waiting_already(browser, tmp_path) -> None:
    target = start_target(["sh", "-c", "echo ready; read line"])
    wait_until(lambda: open(f"/proc/{target.pid}/syscall").read().startswith("0 "), "it reads")
    assert weft("syscalls", "--duration", "50ms", "-o", tmp_path / "s.weft", "-p", target.pid).status == 0
    [row] = Page(browser, Recorded(tmp_path / "s.weft", "")).rows("waiting")
    assert row["thread"] == str(target.pid) and row["call"].startswith("read(0<pipe:")


def test_it_says_all_that_the_text_report_says(browser) -> None:
    page = Page(browser, recorded("locks", "--", DEPOT, "deadlock"))
    assert "Deadlock: threads" in page.one("#summary").text and page.fact("events") == ""
    page = Page(browser, recorded("trace", "-e", "stamp if *(int *)8 { count }", "--", DEPOT))
    assert "14 faults" in page.one("#summary").text
    recording = recorded("calls", "--", DEPOT)
    page = Page(browser, recording)
    assert {row["name"]: row["callers"] for row in page.rows("function")}["stamp"] == "weigh (12), ship (2)"
    closing = [line.removeprefix("weft: ").strip() for line in weft("report", recording.path).stderr.splitlines()]
    assert closing and all(line in page.one("#summary").text for line in closing)

"""The HTML export, used in headless Chromium."""

import json
import os
import re
from collections.abc import Iterator

import pytest
from harness import need
from harness.recordings import FLOOD, HOSTILE, REQUESTS, Recorded, recorded, requests

webdriver = pytest.importorskip("selenium.webdriver")
from selenium.webdriver.chrome.service import Service  # noqa: E402


class Page:
    def __init__(self, browser, recording: Recorded) -> None:
        self.browser = browser
        self.address = recording.export("html").as_uri()
        browser.get_log("performance")
        browser.get(self.address)
        self.settle()

    def settle(self) -> None:
        self.browser.execute_async_script("requestAnimationFrame(() => requestAnimationFrame(arguments[0]))")

    def all(self, selector: str):
        return self.browser.find_elements("css selector", selector)

    def one(self, selector: str, text: str = ""):
        return next(found for found in self.all(selector) if text in found.text)

    def column(self, section: str, index: int) -> list[str]:
        return [cell.text for cell in self.all(f"#{section} tbody td:nth-child({index})")]

    def pixels(self, section: str) -> str:
        return self.browser.execute_script("return arguments[0].toDataURL()", self.one(f"#{section} canvas"))

    def check_it_was_quiet(self) -> None:
        assert self.browser.get_log("browser") == []
        messages = (json.loads(entry["message"])["message"] for entry in self.browser.get_log("performance"))
        requested = {it["params"]["request"]["url"] for it in messages if it["method"] == "Network.requestWillBeSent"}
        assert {url for url in requested if not url.startswith(("data:", "chrome:"))} == {self.address}


@pytest.fixture(scope="module")
def browser() -> Iterator[object]:
    options = webdriver.ChromeOptions()
    options.binary_location = need("chromium")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    for flag in ["--headless", "--disable-gpu", "--no-first-run", "--window-size=1280,1600", *quiet]:
        options.add_argument(flag)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(service=Service(need("chromedriver")), options=options) as started:
        yield started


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

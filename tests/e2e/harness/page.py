"""The HTML export, in headless Chromium."""

import json
import os

import pytest

from .processes import Word
from .programs import need
from .recordings import Recorded


def start_browser():
    webdriver = pytest.importorskip("selenium.webdriver")
    service = pytest.importorskip("selenium.webdriver.chrome.service").Service(need("chromedriver"))
    options = webdriver.ChromeOptions()
    options.binary_location = need("chromium")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    for flag in ["--headless", "--disable-gpu", "--no-first-run", "--window-size=1280,1600", *quiet]:
        options.add_argument(flag)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    return webdriver.Chrome(service=service, options=options)


class Page:
    def __init__(self, browser, recording: Recorded, *filters: Word) -> None:
        self.browser = browser
        self.address = recording.export("html", *filters).as_uri()
        browser.get_log("performance")
        browser.get_log("browser")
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

    def rows(self, section: str) -> list[dict[str, str]]:
        """Each row's cells by their headings."""
        script = """const cells = (row) => Array.from(row.cells, (cell) => cell.textContent);
            return Array.from(document.querySelector(arguments[0])?.rows ?? [], cells);"""
        table = self.browser.execute_script(script, f"#{section} table")
        return [dict(zip(table[0], row)) for row in table[1:]]

    def fact(self, name: str) -> str:
        """Of the summary."""
        return dict(zip((it.text for it in self.all("#summary dt")), (it.text for it in self.all("#summary dd")))).get(name, "")

    def pixels(self, section: str) -> str:
        return self.browser.execute_script("return arguments[0].toDataURL()", self.one(f"#{section} canvas"))

    def check_it_was_quiet(self) -> None:
        assert self.browser.get_log("browser") == []
        messages = (json.loads(entry["message"])["message"] for entry in self.browser.get_log("performance"))
        requested = {it["params"]["request"]["url"] for it in messages if it["method"] == "Network.requestWillBeSent"}
        assert {url for url in requested if not url.startswith(("data:", "chrome:"))} == {self.address}

"""browser.py SERVICE REPORT HOSTILE: drives the pages in Chromium.

SERVICE is the address of examples/service.rs, REPORT is a report of it, and HOSTILE is one of hostile names.
"""

import os
import shutil
import sys
from pathlib import Path
from urllib.parse import quote

from make_profile import HOSTILE
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.remote.webelement import WebElement
from selenium.webdriver.support.wait import WebDriverWait

FLAGS = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
HOLDER = "service::reprice"


class Browser(webdriver.Chrome):
    def __init__(self) -> None:
        options = webdriver.ChromeOptions()
        for flag in FLAGS.split() + ["no-proxy-server"] + ["no-sandbox"] * (os.geteuid() == 0):
            options.add_argument(f"--{flag}")
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        super().__init__(service=Service(shutil.which("chromedriver") or "chromedriver"), options=options)
        self.resize(1280)

    def resize(self, width: int) -> None:
        metrics = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def one(self, selector: str) -> WebElement:
        return self.find_element(By.CSS_SELECTOR, selector)

    def count(self, selector: str) -> int:
        return len(self.find_elements(By.CSS_SELECTOR, selector))

    def frame(self, graph: str, name: str) -> WebElement:
        return self.one(f'{graph} .view:not([display]) svg[data-name="{name}"] rect')

    def assert_clean(self) -> None:
        # A file of SVG cannot name an icon, so the browser asks for the usual one.
        errors = [entry for entry in self.get_log("browser") if "favicon.ico" not in entry["message"]]
        assert not errors and not self.count("parsererror"), f"{self.current_url}: {errors}"
        loaded = self.execute_script("return performance.getEntriesByType('resource').map(it => it.name)")
        assert all(name.endswith("favicon.ico") for name in loaded), loaded


def check_graph(browser: Browser, graph: str) -> None:
    """`graph` selects a flame graph of the service's whole `mutex` profile."""
    whole = browser.frame(graph, "all").rect["width"]
    assert browser.frame(graph, HOLDER).rect["width"] < 0.9 * whole

    # The driver's own typing does not reach a field in a file of SVG.
    browser.one(f"{graph} input").click()
    browser.execute_cdp_cmd("Input.insertText", {"text": "REPRICE"})
    assert browser.count(f'{graph} .found[data-name="{HOLDER}"]') and not browser.count(f"{graph} .found.lock")
    assert 0 < float(browser.one(f"{graph} output").text.rstrip("%")) < 100

    browser.frame(graph, HOLDER).click()
    assert abs(browser.frame(graph, HOLDER).rect["width"] - whole) < 2
    assert not browser.frame(graph, "sessions").is_displayed()
    browser.one(f"{graph} .reset").click()
    assert browser.frame(graph, "sessions").is_displayed() and not browser.count(f"{graph} .found")

    def rows_below_its_lock() -> int:
        lock, holder = (browser.frame(graph, name).rect for name in ("prices", HOLDER))
        return round((holder["y"] - lock["y"]) / lock["height"])

    assert rows_below_its_lock() > 1
    browser.one(f"{graph} .turn").click()
    assert rows_below_its_lock() == 1
    browser.assert_clean()


def check_service(browser: Browser, base: str) -> None:
    browser.get(f"{base}/debug/")
    browser.find_element(By.LINK_TEXT, "prices").click()
    WebDriverWait(browser, 60).until(lambda it: "lock=prices" in it.current_url)
    assert 'lock "prices"' in browser.one(".headline").text and not browser.count('[data-name="sessions"]')
    assert browser.frame("", HOLDER).rect["y"] < 400
    browser.get(f"{base}/debug/pprof/mutex?format=svg")
    check_graph(browser, "")
    browser.get(f"{base}/debug/pprof/mutex?format=svg&function={quote(HOSTILE)}")
    assert "<img src=x" in browser.one(".headline").text and not browser.count("img")
    browser.assert_clean()


def check_reports(browser: Browser, report: str, hostile: str) -> None:
    browser.get(report)
    check_graph(browser, "#mutex")
    browser.find_element(By.LINK_TEXT, "prices").click()
    assert browser.frame("#mutex", HOLDER).is_displayed() and not browser.frame("#mutex", "sessions").is_displayed()

    browser.get(hostile)
    browser.find_elements(By.LINK_TEXT, HOSTILE)[1].click()
    browser.one(".view .found:not(.lock) rect").click()
    assert HOSTILE in browser.one(".status").text
    assert not browser.count("img") and browser.title != "run"
    browser.assert_clean()


def main(base: str, *files: str) -> None:
    report, hostile = (Path(file).resolve().as_uri() for file in files)
    with Browser() as browser:
        check_service(browser, base)
        check_reports(browser, report, hostile)
        browser.resize(380)
        for page in [report] + [f"{base}/debug/{page}" for page in ["", "pprof/", "locks", "threads", "memory"]]:
            browser.get(page)
            assert browser.execute_script("return document.documentElement.scrollWidth") <= 380, page
            browser.assert_clean()
    print("ok: the pages")


if __name__ == "__main__":
    main(*sys.argv[1:])

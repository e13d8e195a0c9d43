"""The HTML report, opened as a file in headless Chromium and Firefox."""

import os
import shutil
from contextlib import contextmanager
from functools import cache

import pytest

import gfxlds
from gfxlds.report.html import render
from tests.support import ROOT

_PROGRAMS = {
    "chromium": (("chromium", "chromium-browser", "google-chrome"), "chromedriver"),
    "firefox": (("firefox-esr", "firefox"), "geckodriver"),
}
BROWSERS = tuple(_PROGRAMS)
_CHROMIUM_FLAGS = (
    *["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"],
    *["--disable-background-networking", "--disable-component-update"],
    "--host-resolver-rules=MAP * ~NOTFOUND",
)
_FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
}
_LISTEN = "<script>var errors = []; onerror = (message) => { errors.push(message); };</script>"


@cache
def report_of(name, optimize=False):
    """Of a dump in the corpus or among the races; `gfx950/NAME` is one for that chip."""
    found = (ROOT / "tests").glob(f"**/{name}.ttgir")
    return gfxlds.analyze(
        min(found, key=lambda path: (len(path.parts), "gfx9" in str(path))), optimize
    )


@contextmanager
def started(name, *flags):
    """Skips the test unless selenium, the browser and its driver are installed."""
    webdriver = pytest.importorskip("selenium.webdriver")
    programs, driver_name = _PROGRAMS[name]
    program, driver = (
        next(filter(None, map(shutil.which, programs)), None),
        shutil.which(driver_name),
    )
    if not (program and driver):
        pytest.skip(f"{name} and {driver_name} are not both on PATH")
    if name == "chromium":
        options, kind = webdriver.ChromeOptions(), webdriver.Chrome
        service = webdriver.ChromeService(driver)
        is_root = hasattr(os, "geteuid") and os.geteuid() == 0
        flags = (*_CHROMIUM_FLAGS, *["--no-sandbox"] * is_root, *flags)
    else:
        options, kind = webdriver.FirefoxOptions(), webdriver.Firefox
        service, flags = webdriver.FirefoxService(driver), ("-headless", *flags)
        for preference in _FIREFOX_PREFERENCES.items():
            options.set_preference(*preference)
    options.binary_location = program
    for flag in flags:
        options.add_argument(flag)
    with kind(options=options, service=service) as browser:
        browser.set_window_size(1400, 1000)
        browser.set_script_timeout(300)
        yield browser


class Tab:
    """What a user does with the page."""

    def __init__(self, browser, folder):
        self.browser, self._folder = browser, folder

    def open(self, report, choices=""):
        """`report` may be a dump's name."""
        self.check()
        page = render(report_of(report) if isinstance(report, str) else report)
        self._show("page.html", page.replace("<head>", f"<head>{_LISTEN}", 1), choices)
        return self

    def open_framed(self, frame):
        self._show("frame.html", f'<!DOCTYPE html><body style="margin: 0">{frame}')
        self.browser.switch_to.frame(0)

    def resize(self, width):
        """In a frame, since no window is as narrow as a phone."""
        self.open_framed(f'<iframe src="page.html" width="{width}" height="800" frameborder="0">')

    def _show(self, name, text, choices=""):
        (self._folder / name).write_text(text, encoding="utf-8")
        self.browser.get("about:blank")
        self.browser.get((self._folder / name).as_uri() + f"#{choices}" * bool(choices))

    def check(self):
        assert self.run("return window.errors ?? []") == []

    def run(self, script, *arguments):
        return self.browser.execute_script(script, *arguments)

    def one(self, selector):
        node = self.browser.find_element("css selector", selector)
        self.run("arguments[0].scrollIntoView({block: 'center', inline: 'center'})", node)
        return node

    def each(self, selector, expression="node.textContent"):
        script = f"return [...document.querySelectorAll(arguments[0])].map((node) => {expression})"
        return self.run(script, selector)

    def text(self, selector):
        return " ".join(" ".join(self.each(selector)).split())

    def _mouse(self, selector):
        from selenium.webdriver import ActionChains

        return ActionChains(self.browser, duration=0).move_to_element(self.one(selector))

    def point(self, selector):
        self._mouse(selector).perform()

    def click(self, selector):
        self._mouse(selector).click().perform()

    def press(self, *keys):
        """By selenium's names, such as TAB."""
        from selenium.webdriver import ActionChains, Keys

        ActionChains(self.browser).send_keys(*(getattr(Keys, key) for key in keys)).perform()

    def pick(self, menu, start):
        """The first option that starts so."""
        from selenium.webdriver.support.select import Select

        options = self.each(f"#{menu} option")
        index = next(n for n, each in enumerate(options) if each.startswith(start))
        Select(self.one(f"#{menu}")).select_by_index(index)

    def picked(self, menu):
        return self.text(f"#{menu} option:checked")

    def is_in_sight(self, selector):
        top = self.each(selector, "node.getBoundingClientRect().top")[0]
        return -1 <= top < self.run("return innerHeight")

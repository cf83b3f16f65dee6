"""Headless Chromium. Set SCREENSHOTS to a folder to keep a picture of each page."""

import os
from pathlib import Path

from selenium import webdriver
from selenium.common import WebDriverException
from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By
from selenium.webdriver.support.expected_conditions import staleness_of
from selenium.webdriver.support.wait import WebDriverWait

from tests.harness.programs import program

_UNUSED = ("quic", "background-networking", "component-update", "sync", "dev-shm-usage")
_ONLY_LOOPBACK = "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
_SOFTWARE_WEBGL = ("use-angle=swiftshader", "enable-unsafe-swiftshader")


class Browser(webdriver.Chrome):
    def __init__(self, folder, size=(1400, 1300), webgl=False):
        options = webdriver.ChromeOptions()
        options.binary_location = program("chromium")
        flags = ["headless", "no-first-run", f"window-size={size[0]},{size[1]}", f"user-data-dir={folder}/profile"]
        flags += [_ONLY_LOOPBACK, *(f"disable-{each}" for each in _UNUSED)]
        flags += _SOFTWARE_WEBGL if webgl else ["disable-gpu"]
        for flag in [*flags, *["no-sandbox"] * (os.geteuid() == 0)]:
            options.add_argument(f"--{flag}")
        super().__init__(options, webdriver.ChromeService(program("chromedriver")))

    def one(self, selector):
        return self.find_element(By.CSS_SELECTOR, selector)

    def all(self, selector):
        return self.find_elements(By.CSS_SELECTOR, selector)

    def text(self):
        return self.one("main").text

    def fill(self, **fields):
        for name, value in fields.items():
            self.find_element(By.NAME, name).clear()
            self.find_element(By.NAME, name).send_keys(str(value))

    def click(self, label):
        """In the open confirmation, if there is one."""
        alike = f"//*[self::a or self::button][starts-with(normalize-space(), '{label}')]"
        shown = self.all(":popover-open button") or self.find_elements(By.XPATH, alike)
        next(each for each in shown if each.text.startswith(label)).click()

    def press(self, label):
        """Clicks, and waits for the next page."""
        page = self.one("html")
        self.until(lambda: self.click(label) or True)
        self.until(lambda: staleness_of(page)(self))

    def confirm(self, label):
        """Returns the question."""
        self.until(lambda: self.click(label) or True)
        question = self.one(":popover-open").text
        self.press(label)
        return question

    def until(self, condition):
        """A live page may replace an element at any moment."""
        return WebDriverWait(self, 30, 0.05, [WebDriverException, StopIteration]).until(lambda _: condition())

    def shows(self, text, selector="main"):
        return self.until(lambda: text in (shown := self.one(selector).text) and shown)

    def log_in(self, url, user, password):
        self.get(url)
        self.fill(user=user, password=password)
        self.press("Log in")

    def keys(self, *keys):
        ActionChains(self).send_keys(*keys).perform()

    def settle(self):
        """Until the viewer has its answers, and has drawn its finest tiles."""
        is_busy = "document.querySelector('[aria-busy=true]:not([hidden])')"
        frames = f"requestAnimationFrame(() => requestAnimationFrame(() => arguments[0](!{is_busy})))"
        self.until(lambda: self.execute_async_script(frames))

    def keep(self, name):
        if folder := os.environ.get("SCREENSHOTS"):
            self.save_screenshot(str(Path(folder, f"{name}.png")))

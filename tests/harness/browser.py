"""Headless Chromium. Set SCREENSHOTS to a folder to keep a picture of each page."""

import os
from pathlib import Path

from selenium import webdriver
from selenium.common import WebDriverException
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

    def text(self):
        return self.one("main").text

    def fill(self, **fields):
        for name, value in fields.items():
            self.find_element(By.NAME, name).clear()
            self.find_element(By.NAME, name).send_keys(str(value))

    def press(self, label):
        page = self.one("html")
        self.find_element(By.XPATH, f"//*[self::a or self::button][starts-with(normalize-space(), '{label}')]").click()
        WebDriverWait(self, 30, 0.05, [WebDriverException]).until(staleness_of(page))

    def keep(self, name):
        if folder := os.environ.get("SCREENSHOTS"):
            self.save_screenshot(str(Path(folder, f"{name}.png")))

"""An admin's first ten minutes, in Chromium. Set SCREENSHOTS to a folder to keep a picture of each page."""

import os
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.common import WebDriverException
from selenium.webdriver.common.by import By
from selenium.webdriver.support.expected_conditions import staleness_of
from selenium.webdriver.support.wait import WebDriverWait
from sqlalchemy import select

from dicomnode.ledger.schema import Delivery
from tests.harness import images, scu
from tests.harness.programs import program, wait_for
from tests.web.conftest import PASSWORD

HTML_NAME = "<img src=x><b>Bold</b>^\"'&amp;"


class Browser(webdriver.Chrome):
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


@pytest.fixture
def browser(tmp_path):
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium")
    quiet = ("gpu", "quic", "background-networking", "component-update", "sync", "dev-shm-usage")
    flags = ["headless", "no-first-run", "window-size=1400,1300", *(f"disable-{each}" for each in quiet)]
    for flag in [*flags, f"user-data-dir={tmp_path}/profile", *["no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(f"--{flag}")
    with Browser(options, webdriver.ChromeService(program("chromedriver"))) as opened:
        yield opened


def test_from_login_to_a_retried_study(node, pacs, browser, tmp_path):
    node.apply_peers([])
    browser.get(node.url)
    browser.keep("login")
    browser.fill(password=PASSWORD)
    browser.press("Log in")
    assert "ready" in browser.one("h1").text
    for name in ("Status", "Studies", "Audit", "Upload", "Peers"):
        browser.press(name)
        browser.keep(f"empty-{name}")

    browser.press("Add a peer")
    browser.fill(ae_title="PASC", host="127.0.0.1", port="eleven")
    browser.press("Save")
    assert "port = 'eleven'" in browser.text()
    browser.keep("peer")
    browser.fill(port=pacs.port)
    browser.press("Save")
    with scu.association(node.port) as mistyped:
        assert mistyped.is_rejected
    browser.press("Echo")
    assert "it answers C-ECHO" in browser.text()
    browser.keep("peers")
    browser.press("Rename PASC")
    assert 'ae_title = "PACS"' in node.config.read_text()

    study = images.study(PatientName=HTML_NAME, AccessionNumber="A42")
    pacs.misbehave = lambda event: 0xC000
    node.send([*images.study(), *study, images.another(study[0], BreastImplantPresent="YES")])
    wait_for(lambda: sum(bool(delivery.error) for delivery in node.rows(Delivery)) == 12)
    with node.ledger.write() as session:
        for delivery in session.scalars(select(Delivery)):
            delivery.state = "undeliverable"
    for name in ("Audit", "Studies", "Status"):
        browser.press(name)
        browser.keep(name)
    assert "undeliverable" in browser.one(".banner").text
    browser.fill(q="a42")
    browser.press("Find a study")
    browser.press("<img src=x><b>Bold</b>")
    assert browser.one("h1").text.startswith("<img src=x><b>Bold</b>, \"'&amp;")
    assert not browser.find_elements(By.CSS_SELECTOR, "main b, main img")
    assert "implant in the view" in browser.text()
    assert [each.text for each in browser.find_elements(By.TAG_NAME, "figcaption")][:4] == [
        "R MLO",
        "L MLO",
        "R CC",
        "L CC",
    ]
    browser.keep("study")
    for switch, shape in (("#show-marks", ".mark polygon"), ("#show-muscle", ".muscle")):
        assert browser.one(shape).is_displayed()
        browser.one(switch).click()
        assert not browser.one(shape).is_displayed()

    pacs.misbehave = None
    browser.press("Retry")
    node.wait_until(study[0], "delivered")
    browser.refresh()
    assert browser.one("#results").text.count("delivered") == 6

    browser.press("Upload")
    trial = images.study()
    browser.one("[type=file]").send_keys("\n".join(map(str, images.save(trial[:2], tmp_path))))
    browser.press("Analyse")
    assert "Files taken: 2 of 2" in browser.text()
    node.wait_until(trial[0], "not sent")
    browser.refresh()
    browser.find_element(By.XPATH, "//summary[starts-with(., 'Delete')]").click()
    browser.keep("trial")
    browser.press("Delete")
    assert node.progress(trial[0]) == set()
    assert [entry for entry in browser.get_log("browser") if "400" not in entry["message"]] == []
    browser.press("Log out")
    assert browser.current_url.endswith("/login")

"""An admin's first ten minutes, in Chromium."""

import re

import pytest
from selenium.webdriver.common.by import By
from sqlalchemy import select

from dicomnode.ledger.schema import Delivery
from tests.harness import images, scu
from tests.harness.browser import Browser
from tests.harness.programs import wait_for
from tests.web.conftest import PASSWORD

HTML_NAME = "<img src=x><b>Bold</b>^\"'&amp;"


@pytest.fixture
def browser(tmp_path):
    with Browser(tmp_path) as opened:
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
    assert re.search(r"Exam score \d+ or more", browser.text())
    assert browser.one("#positioning").text.count(" mm at ") == 2
    assert "Candidate 1" in browser.one("#marks").text
    browser.keep("study")
    weaker = browser.find_elements(By.CSS_SELECTOR, ".weaker polygon")
    assert weaker and not any(each.is_displayed() for each in weaker)
    browser.one("#weaker [value=candidates]").click()
    assert all(each.is_displayed() for each in weaker)
    browser.keep("weaker-marks")
    for switch, shape in (("#show-marks", ".mark:not(.weaker) polygon"), ("#show-muscle", ".muscle")):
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

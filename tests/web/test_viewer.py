"""A reader in the viewer, in Chromium."""

import math

import pytest
from selenium.webdriver import ActionChains

from dicomnode.ledger.schema import ImageReview, Verdict
from tests.harness import images, judges
from tests.harness.images import FINE, L_MLO, R_CC, R_MLO
from tests.web.conftest import PASSWORD

BOXES = """
    return [...document.querySelectorAll("figure:not([hidden]) svg")].map(pane => [
        [pane.clientWidth, pane.clientHeight],
        [...pane.querySelectorAll(arguments[0])].map(each => each.getBBox())
            .map(box => [box.x, box.y, box.x + box.width, box.y + box.height]),
    ]);
"""
GREY = """
    const canvas = document.querySelectorAll("figure:not([hidden]) canvas")[arguments[0]];
    return canvas.getContext("2d").getImageData(canvas.width * arguments[1], canvas.height / 2, 1, 1).data[0];
"""


@pytest.fixture(scope="module")
def study(node):
    """The right breast has coarser pixels, and the left MLO view is stored the wrong way round with no orientation."""
    views = images.study(FINE)
    for index in (R_CC, R_MLO):
        views[index] = images.changed(images.study()[index], StudyInstanceUID=views[0].StudyInstanceUID)
    mirrored = images.with_pixels(views[L_MLO], images.pixels(views[L_MLO])[:, ::-1])
    views[L_MLO] = images.changed(mirrored, PatientOrientation=None)
    node.send(views)
    node.wait_until(views[0], "delivered")
    return views


@pytest.fixture
def viewer(node, study, browser):
    browser.delete_all_cookies()
    browser.log_in(f"{node.url}/studies/{node.studies(study[0])[0]['id']}/viewer", "rita", PASSWORD)
    browser.settle()
    yield browser
    assert [entry for entry in browser.get_log("browser") if entry["source"] not in ("network", "rendering")] == []


def panes(browser, attribute):
    browser.settle()
    return [float(pane.get_attribute(f"data-{attribute}")) for pane in browser.all("figure:not([hidden])")]


def names(browser):
    return [each.text for each in browser.all("figure:not([hidden]) figcaption")]


def jump_to_the_mass(browser):
    next(each for each in browser.all(".jump") if "suspicion" in each.text).click()
    browser.settle()


def test_all_views_have_one_scale_and_zoom_to_their_own_pixels(viewer):
    assert names(viewer) == ["R MLO", "L MLO", "R CC", "L CC"]
    [whole] = set(panes(viewer, "scale"))
    assert viewer.execute_script(GREY, 1, 0.02) > 50 > viewer.execute_script(GREY, 1, 0.99)
    viewer.keep("viewer")
    ActionChains(viewer).scroll_by_amount(0, -300).perform()
    viewer.keys("+")
    [closer] = set(panes(viewer, "scale"))
    viewer.keys("1")
    assert closer > whole and panes(viewer, "level") == [0] * 4
    assert panes(viewer, "scale") == pytest.approx([1 / 0.14] * 4, rel=0.01)
    viewer.keys("0")
    assert set(panes(viewer, "scale")) == {whole}


def test_a_finding_jumps_to_its_lesion_in_both_views_where_window_and_pan_work(viewer):
    jump_to_the_mass(viewer)
    viewer.keep("viewer-close-up")
    assert names(viewer) == ["L MLO", "L CC"]
    for index, ((width, height), boxes) in enumerate(viewer.execute_script(BOXES, ".mark polygon")):
        assert (
            min(
                math.dist([(x + right) / 2, (y + bottom) / 2], [width / 2, height / 2]) for x, y, right, bottom in boxes
            )
            < 15
        )
        assert viewer.execute_script(GREY, index, 0.5) > viewer.execute_script(GREY, index, 0.85) + 15
    grey, pane = viewer.execute_script(GREY, 0, 0.5), viewer.one("figure:not([hidden])")
    viewer.execute_script("level.value = 0.8; level.oninput()")
    viewer.settle()
    assert viewer.execute_script(GREY, 0, 0.5) == pytest.approx(grey - 0.3 * 255, abs=2)
    before = viewer.execute_script(BOXES, ".current polygon, .mark polygon")[0][1][0]
    ActionChains(viewer).drag_and_drop_by_offset(pane, 40, 20).perform()
    viewer.settle()
    assert viewer.execute_script(BOXES, ".mark polygon")[0][1][0][:2] == pytest.approx(
        [before[0] + 40, before[1] + 20], abs=1
    )
    viewer.keys("m")
    viewer.settle()
    assert not viewer.all(".mark")


def test_labels_never_overlap(viewer):
    viewer.one("#weaker option:last-child").click()
    for keys in ("0", "n", "---"):
        viewer.keys(keys)
        viewer.settle()
        drawn = viewer.execute_script(BOXES, "text")
        for size, boxes in (each for each in drawn if each[1]):
            judges.assert_apart_and_inside(boxes, size)
    viewer.keep("viewer-crowded")
    assert sum(len(boxes) for _, boxes in drawn) > 10


def test_verdicts_and_a_missed_lesion_are_saved_and_survive_a_new_analysis(node, study, viewer):
    count = len(viewer.all(".finding"))
    viewer.click("Finish")
    viewer.shows("need a verdict first", "#problem")
    viewer.keys("nu", "t", "nf" * (count - 1), "0")
    viewer.settle()
    viewer.click("Add a missed mass")
    ActionChains(viewer).drag_and_drop_by_offset(viewer.one("figure"), 0, 20).perform()
    viewer.shows("Missed mass", "#findings")
    viewer.one("#keep").click()
    viewer.click("Finish")
    viewer.shows("Reviewed by rita. The images are kept.")
    *judged, missed = node.rows(Verdict)
    assert [each.judgement for each in judged] == ["true"] + ["false"] * (count - 1)
    assert missed.uid_key == node.ledger.keyed_digest(str(study[R_MLO].SOPInstanceUID))
    assert math.dist(missed.centre, missed.outline[0]) == pytest.approx(20 / panes(viewer, "scale")[0], rel=0.06)

    node.act(study[0], "analyse-again")
    node.wait_until(study[0], "delivered")
    viewer.refresh()
    assert [each.text for each in viewer.all("#findings [aria-pressed=true]")] == ["True"] + ["False"] * (count - 1)
    assert node.orphans() == {review.kept_file for review in node.rows(ImageReview)}
    viewer.click("Reopen")
    viewer.shows("Finish when")
    assert node.orphans() == set()

"""The manual's silent trial from end to end, on real images."""

import csv
import json
from itertools import groupby

import cv2
import numpy as np
from pydicom import uid
from selenium.webdriver import ActionChains

from dicomnode.demo.study import wrap
from dicomnode.ledger import credentials
from dicomnode.ledger.schema import ExamRecord, Study
from dicomnode.training.data.cases import read_cases
from dicomnode.training.data.labelled_image import load
from tests.harness.images import SHARED, needs_shared
from tests.harness.node import Node, peer
from tests.harness.programs import dicomnode, run, wait_for
from tests.web.conftest import PASSWORD


def real_exams():
    """Eight with a mass and eight with none, each with four views."""
    with (SHARED / "mammograms/images.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["source"] == "inbreast" and row["split"] != "test"]
    exams = [list(own) for _, own in groupby(sorted(rows, key=lambda row: row["exam"]), lambda row: row["exam"])]
    with_findings = [(own, {row["finding"] for row in own}) for own in exams if len(own) == 4]
    masses, normals = (
        [own for own, found in with_findings if found == kind][:8] for kind in ({"lesion", "none"}, {"none"})
    )
    return masses + normals


def as_study(rows, number):
    """At half size, which is quicker, and with the patient's name burnt into a corner."""
    study_uid, views = uid.generate_uid(), []
    for row in rows:
        pixels = cv2.resize(
            cv2.imread(str(SHARED / "mammograms" / row["image"]), 0), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA
        )
        pixels = cv2.copyMakeBorder(
            pixels, 0, 0, *((150, 0) if row["laterality"] == "R" else (0, 150)), cv2.BORDER_CONSTANT
        )
        cv2.putText(pixels, "SECRET", (10 if row["laterality"] == "R" else pixels.shape[1] - 100, 25), 0, 0.7, 255, 2)
        views.append(
            wrap(
                pixels / 255,
                (2 * float(row["row_mm"]), 2 * float(row["column_mm"])),
                row["laterality"],
                row["view"],
                study_uid,
            )
        )
        views[-1].update(
            {
                "PatientName": "Secret^Sue",
                "PatientID": f"secret{number}",
                "AccessionNumber": f"secret-{number}",
                "StationName": "ROOM1",
            }
        )
    return views


def review(browser, url, has_mass):
    """Marks on an exam with a mass are taken for true."""
    browser.get(f"{url}/viewer")
    browser.keys(f"n{'t' if has_mass else 'f'}" * len(browser.all(".finding")), "0")
    browser.settle()
    if has_mass and not browser.all(".finding"):
        browser.click("Add a missed mass")
        ActionChains(browser).click(browser.one("figure")).perform()
    browser.execute_script("keep.checked = true")
    browser.click("Finish")
    browser.shows("The images are kept.")


@needs_shared
def test_from_silent_receiving_to_serving_a_fine_tuned_model(tmp_path, pacs, browser):
    exams, peers = real_exams(), [peer(pacs.port, outputs=[])]
    studies = [as_study(rows, number) for number, rows in enumerate(exams)]
    node = Node(tmp_path / "node", peers, node={"quiet_seconds": 60})

    def command(*arguments):
        done = dicomnode(*arguments, cwd=node.folder)
        assert done.returncode == 0, done.stderr
        return done.stdout

    with node:
        for study in studies:
            node.send(study)
        node.wait_until(studies[-1][0], "not sent")
        credentials.set_password(node.ledger, "test", "rita", PASSWORD, "reader")
        browser.log_in(node.url, "rita", PASSWORD)
        for number in (0, 1, 8, 9):
            review(browser, f"{node.url}/studies/{number + 1}", has_mass=number < 8)
        assert len(node.api("studies", params={"unreviewed": True}).json()) == 12 and not pacs.received

    node.settings["node"]["keep_days"] = 1e-9
    node.set_peers(peers)
    with node:
        wait_for(lambda: not node.rows(Study))
        # In another process: closing the ledger's file in this one would drop SQLite's locks.
        wait_for(lambda: not run("grep", "-ril", "secret", node.ledger.folder, check=False).stdout)
        command("export", "--out", "exams.csv")
        outcomes = "".join(f"SECRET-{number};{'yes' if number < 8 else 'no'}\r\n" for number in range(17))
        (node.folder / "outcomes.csv").write_text(f"Accession number;Cancer\r\n{outcomes}")
        figures = json.loads(
            command("evaluate", "exams", "--scores", "exams.csv", "--outcomes", "outcomes.csv", "--out", "ev", "--json")
        )
        [whole] = figures["By device"]
        assert (whole["device"], whole["exams"], whole["cancers"]) == ("ROOM1", 16, 8) and whole["AUC"]["value"] > 0.8
        assert "SECRET-16" in (node.folder / "ev/unmatched.csv").read_text() and (node.folder / "ev/roc.png").exists()

        point = json.loads(command("calibrate", "--marked", 0.25, "--by-device", "--json"))["device_points"]["ROOM1"]
        assert sum(each.highest_certainty > point for each in node.rows(ExamRecord)) == 4
        node.send(as_study(exams[0], 20))
        [latest] = wait_for(lambda: node.rows(ExamRecord)[16:])
        assert (latest.operating_point, latest.marks > 0) == (str(point), latest.highest_certainty > point)

    command("export", "--training", "reviewed")
    cases = read_cases(node.folder / "reviewed/images.csv")
    assert len(cases) == 16 and "secret" not in (node.folder / "reviewed/images.csv").read_text().lower()
    assert {(case.split, case.finding) for case in cases} == {
        (split, each) for split in ("train", "val") for each in ("lesion", "none")
    }
    for image in map(load, cases):
        corner = image.pixels[:30, :110] if image.case.laterality == "R" else image.pixels[:30, -110:]
        assert np.ptp(corner) == 0
    command("train", "lesion", "--data", "reviewed/images.csv", "--fine-tune", "--epochs", 1, "--out", "ours")

    node.settings["analysis"]["models"] = "ours"
    del node.settings["node"]["keep_days"]
    node.set_peers([peer(pacs.port)])
    with node:
        node.send(again := as_study(exams[0], 21))
        node.wait_until(again[0], "delivered")
        findings = node.details(again[0])["findings"]
        assert findings["model_version"] != latest.model_version and any(
            each["candidates"] for each in findings["images"]
        )

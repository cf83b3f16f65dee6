"""Finding a study and following it, in Chromium."""

import io
import time
import zipfile

import pytest
from pydicom import uid
from selenium.webdriver import ActionChains
from sqlalchemy import select

from dicomnode.ledger import queries
from dicomnode.ledger.schema import Delivery, Event
from tests.harness import images
from tests.harness.node import peer
from tests.harness.pacs import MockPacs, Orthanc, with_dicomweb
from tests.harness.ports import free_port
from tests.harness.rig import tiny_study

HTML_NAME = "<img src><b>Bold</b>^\"'&amp;"
LONG_NAME = "Wolfeschlegelsteinhausenbergerdorffwelchevoralternwaren^Anna"


def open_study(node, browser, image):
    browser.get(f"{node.url}/studies/{node.studies(image)[0]['id']}")


def offered(browser):
    return [each.text for each in browser.all("#actions > :is(a, button, form)")]


def test_a_study_is_followed_from_its_arrival_through_a_refusal_to_its_deletion(node, pacs, admin):
    study, [worker, *_] = images.study(PatientName=HTML_NAME, AccessionNumber="A42"), node.workers()
    pacs.misbehave = lambda event: 0xC000
    worker.suspend()
    node.send([*study, images.another(study[0], BreastImplantPresent="YES")])
    admin.fill(q="a42")
    admin.press("Find a study")
    admin.press("<img src><b>Bold</b>")
    assert admin.one("h1").text == "<img src><b>Bold</b>, \"'&amp; analysing"
    assert "NOT ANALYSED" not in admin.text() and offered(admin) == ["Delete…"]
    assert node.api(f"studies/{node.studies(study[0])[0]['id']}/download").status_code == 409
    admin.keep("study-queued")

    admin.click("Delete")
    worker.resume()
    assert "Next try:" in admin.shows("the peer answered with status C000", "#results")
    assert "accession A42" in admin.one(":popover-open").text
    admin.click("Cancel")
    assert "implant in the view" in admin.shows("Exam score") and not admin.all("main b, h1 img")
    assert "Candidate 1" in admin.one("#marks").text and admin.one("#positioning").text.count(" mm at ") == 2
    assert len(node.rows(Event, action="viewed")) == 1

    with node.ledger.write() as session:
        for delivery in session.scalars(select(Delivery)):
            delivery.state = "undeliverable"
    admin.shows("undeliverable", "h1")
    admin.keep("study-undeliverable")
    pacs.misbehave = None
    admin.press("Retry")
    admin.shows("delivered", "h1")
    assert "queued again: 6" in admin.text()
    assert offered(admin) == ["Open the viewer", "Resend", "Analyse again…", "Download", "Delete…"]
    timeline = admin.one("#timeline").text
    assert "PACS sent R CC, L CC, R MLO, L MLO, R CC, skipped" in timeline and "CAD report" in timeline
    assert not any(word in admin.text() for word in ("cad_sr", "1.2.8", "2.25.", "image 1"))
    assert admin.one("#overview img").get_property("naturalWidth")

    admin.click("Delete")
    ActionChains(admin).double_click(admin.one(":popover-open .danger")).perform()
    admin.shows("The study was deleted", ".banner.good")
    assert node.progress(study[0]) == set() and admin.get_log("browser") == []


def test_an_outage_shows_at_once_and_a_good_echo_starts_the_sending(node, admin):
    node.apply_peers([peer(port := free_port())])
    node.send(study := images.study())
    assert "no connection" in admin.shows("Results cannot be sent to PACS", "#alerts")
    admin.keep("status-outage")
    open_study(node, admin, study[0])
    admin.shows("no connection", "#results")
    with MockPacs(port) as pacs:
        pacs._entity.require_calling_aet = ["ANOTHER"]
        assert "no connection" not in admin.shows("rejected MAMMOCAD", "#results")
        with node.ledger.write() as session:
            for delivery in session.scalars(select(Delivery)):
                delivery.due_at = time.monotonic() + 3600
        pacs._entity.require_calling_aet = []
        admin.press("Peers")
        admin.press("Echo")
        node.wait_until(study[0], "delivered")
    assert node.alerts() == ""


@pytest.mark.parametrize("way", ["C-STORE", "commitment", "STOW-RS"])
def test_the_page_follows_a_delivery_to_orthanc(node, admin, tmp_path, way):
    orthanc = Orthanc(tmp_path)
    settings = {"commitment": {"storage_commitment": True}, "STOW-RS": {"stow_url": f"{orthanc.url}/dicom-web"}}
    node.apply_peers([peer(orthanc.port, "ORTHANC", outputs=["cad_sr"], **settings.get(way, {}))])
    node.send(study := images.study(), title="ORTHANC")
    open_study(node, admin, study[0])
    admin.shows("no connection", "#results")
    with orthanc.running(DicomModalities={"node": ["MAMMOCAD", "127.0.0.1", node.port]}, **with_dicomweb()):
        assert "no connection" not in admin.shows("delivered ORTHANC", "#results")
    timeline = admin.shows("ORTHANC received CAD report.", "#timeline")
    assert ("ORTHANC committed to CAD report." in timeline) == (way == "commitment")


def test_each_uploaded_file_has_its_outcome_by_name_and_zips_and_folders_are_taken(node, admin, tmp_path):
    study = images.study()
    first, second = images.save(study[:2], tmp_path)
    with zipfile.ZipFile(tmp_path / "study.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(second, "views/IM2")
        archive.writestr("notes.txt", "text")
    index = images.changed(
        study[0], SOPClassUID=uid.MediaStorageDirectoryStorage, PixelData=None, StudyInstanceUID=None
    )
    index.save_as(tmp_path / "DICOMDIR", enforce_file_format=True)
    (tmp_path / "<b>ü.png").write_bytes(b"\x89PNG" + bytes(range(256)))
    (tmp_path / "cut.zip").write_bytes((tmp_path / "study.zip").read_bytes()[:500])
    files = [
        first.rename(tmp_path / "IM1"),
        *(tmp_path / name for name in ("study.zip", "DICOMDIR", "<b>ü.png", "cut.zip")),
    ]
    admin.press("Upload")
    admin.one("[name=files]").send_keys("\n".join(map(str, files)))
    admin.press("Analyse")
    assert "2 of 6" in admin.one(".banner.bad:not([hidden])").text
    admin.refresh()
    assert [row.text.split(" Open study")[0] for row in admin.all("#uploads tr")[1:]] == [
        "IM1 taken",
        "study.zip/views/IM2 taken",
        "study.zip/notes.txt refused it is not a DICOM file",
        "DICOMDIR skipped it is no mammogram",
        "<b>ü.png refused it is not a DICOM file",
        "cut.zip refused it is a damaged zip file",
    ]
    admin.keep("upload")
    images.save(study[2:], tmp_path / "folder/deeper")
    admin.one("[name=folder]").send_keys(str(tmp_path / "folder"))
    admin.press("Analyse")
    assert "2 of 2" in admin.one(".banner.good").text and "folder/deeper/" in admin.text()
    admin.press("Open study")
    admin.shows("not sent", "h1")
    assert "Resend" not in offered(admin) and "MISSING" not in admin.text()
    admin.execute_script("Object.assign(document.forms[0], {action: location.href + '/retry'}).submit()")
    admin.shows("Nothing of this study needs a retry", ".banner.neutral")


def test_a_zip_with_a_password_or_a_bomb_is_refused_by_name(node):
    with zipfile.ZipFile(locked := io.BytesIO(), "w") as archive:
        archive.writestr("IM1", "text")
        archive.filelist[0].flag_bits |= 1
    with zipfile.ZipFile(bomb := io.BytesIO(), "w") as archive:
        archive.writestr("IM1", "text")
        archive.filelist[0].file_size = 2**40
    files = [("files", (name, each.getvalue())) for name, each in (("locked.zip", locked), ("bomb.zip", bomb))]
    answer = node.api("upload", "POST", files=files).json()["files"]
    assert [(each["name"], each["reason"][:27]) for each in answer] == [
        ("locked.zip/IM1", "the zip file has a password"),
        ("bomb.zip", "it unpacks to more than 16 "),
    ]


def test_a_next_page_is_offered_only_if_it_has_a_study(node, admin):
    node.apply_peers([peer(outputs=[])])
    for count, has_next in ((queries.PAGE_SIZE, False), (1, True)):
        node.send([tiny_study(PatientID="PAGED", BreastImplantPresent="YES")[0] for _ in range(count)])
        admin.get(f"{node.url}/studies?q=paged")
        assert ("Next page" in admin.text()) == has_next
    admin.press("Next page")
    assert len(admin.all("#studies td a")) == 1


@pytest.mark.parametrize("width", [375, 1280])
def test_no_page_is_wider_than_the_window_or_splits_a_word(node, pacs, admin, width):
    node.apply_peers([peer(pacs.port)])
    node.send(study := images.study(PatientName=LONG_NAME, Manufacturer="Maker", StationName="ROOM1"))
    node.wait_until(study[0], "delivered")
    number = node.studies(study[0])[0]["id"]
    size = {"width": width, "height": 1000, "deviceScaleFactor": 1, "mobile": False}
    admin.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    for path in (
        "",
        "studies",
        f"studies/{number}",
        f"studies/{number}/viewer",
        "exams",
        "drift",
        "upload",
        "peers",
        "peers/edit",
        "audit",
    ):
        admin.get(f"{node.url}/{path}")
        admin.settle()
        admin.keep(f"{width}-{path.replace('/', '-')}")
        assert admin.execute_script(SPLIT_OR_CUT) == [], path
    admin.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


SPLIT_OR_CUT = """
    const faults = [...document.querySelectorAll("html, section")].filter(each => each.scrollWidth > each.clientWidth);
    const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), range = new Range();
    while (texts.nextNode()) {
        for (const word of texts.currentNode.data.matchAll(/\\b[A-Za-z]{2,16}\\b/g)) {
            range.setStart(texts.currentNode, word.index);
            range.setEnd(texts.currentNode, word.index + word[0].length);
            if (range.getClientRects().length > 1) faults.push(word[0]);
        }
    }
    return faults.map(each => each.tagName ?? each);
"""

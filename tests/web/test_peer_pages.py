"""Editing peers in Chromium, and what the audit trail says of it."""

import pytest
from selenium.webdriver import Keys

from dicomnode.config import load_config
from dicomnode.ledger import credentials
from tests.harness import images, scu
from tests.harness.node import peer
from tests.harness.ports import free_port
from tests.harness.programs import dicomnode
from tests.web.conftest import PASSWORD


@pytest.fixture
def with_peers(node, admin):
    def start(*peers):
        node.peers = None
        node.apply_peers(list(peers))
        admin.get(f"{node.url}/peers")

    return start


def saved(node, title="PACS"):
    return load_config(node.config).peer(title)


def audit(node):
    return [" ".join((each["actor"], each["action"], each["detail"])).strip() for each in node.api("audit").json()]


def tick(browser, *values):
    for value in values:
        browser.one(f"[type=checkbox][value={value}]").click()


def test_a_wrong_value_marks_its_field_in_the_forms_own_words(node, pacs, admin, with_peers):
    with_peers(peer(pacs.port))
    admin.press("Add a peer")
    for fields, wrong in (
        ({"ae_title": "NEW", "host": "a:1", "port": "abc"}, ["host", "port"]),
        ({"host": "127.0.0.1", "port": ""}, ["port"]),
        ({"port": 1, "accept_from": "anywhere", "catch_up_days": 0}, ["accept_from", "catch_up_days"]),
        ({"accept_from": "", "catch_up_days": "", "ae_title": "PACS"}, ["ae_title"]),
    ):
        admin.fill(**fields)
        admin.press("Save")
        assert [field.get_attribute("name") for field in admin.all("[aria-invalid]")] == wrong
        assert "config.toml" not in admin.text() and "Input should" not in admin.text()
    admin.keep("peer")
    admin.fill(ae_title="NEW")
    admin.press("Save")
    assert saved(node, "NEW").port == 1


def test_a_syntax_error_in_the_file_is_named_with_its_line(node, pacs, admin, with_peers):
    with_peers(peer(pacs.port))
    admin.press("Edit")
    node.config.write_text(broken := "# mine\nport = = 3\n" + node.config.read_text())
    admin.fill(port=1)
    admin.press("Save")
    assert "line 2" in admin.one("[role=alert]:not([hidden])").text and node.config.read_text() == broken
    for page in ("Peers", "Status"):
        admin.press(page)
        assert "line 2" in admin.shows("ignore")
    with_peers(peer(pacs.port))
    admin.until(lambda: "ignore" not in node.alerts())


def test_two_admins_do_not_undo_each_others_changes(node, pacs, admin, with_peers):
    with_peers(peer(pacs.port))
    admin.press("Edit")
    node.api("peers/PACS", "PATCH", json={"outputs": []})
    admin.fill(max_study_age_days=7)
    admin.press("Save")
    assert (saved(node).outputs, saved(node).max_study_age_days) == ((), 7)
    assert audit(node)[0] == "admin changed peer PACS: max_study_age_days from none to 7"

    admin.press("Edit")
    node.api("peers/PACS", "PATCH", json={"max_study_age_days": 3, "host": "localhost"})
    admin.fill(max_study_age_days=9)
    admin.press("Save")
    assert "Someone else has set this to: 3" in admin.text() and saved(node).max_study_age_days == 3
    admin.press("Save")
    assert (saved(node).max_study_age_days, saved(node).host) == (9, "localhost")


def test_the_list_says_what_is_really_sent(pacs, admin, with_peers):
    modalities = [
        peer(title=title, outputs=own, reply_to=["PACS"]) for title, own in (("A", ["gsps"]), ("B", ["seg", "gsps"]))
    ]
    with_peers(peer(pacs.port, outputs=["cad_sr", "seg"]), *modalities)
    assert [cell.text for cell in admin.all("#peers td:nth-child(3)")] == [
        "CAD report, Segmentation",
        "Nothing goes to PACS: it takes none of the results that are chosen for A.",
        "Segmentation, to PACS",
    ]
    admin.confirm("Remove")
    assert "gets the results of A, B" in admin.text()


def test_waiting_results_are_counted_before_a_change_drops_them(node, pacs, admin, with_peers):
    with_peers(peer(free_port()))
    node.send(study := images.study())
    node.wait_until(study[0], "sending")
    admin.press("Edit")
    tick(admin, "seg")
    admin.press("Save")
    assert "will not be sent after this change: 4" in admin.text() and "seg" in saved(node).outputs
    admin.press("Save all the same")
    for cancel in (lambda: admin.keys(Keys.ESCAPE), lambda: admin.click("Cancel")):
        admin.click("Remove")
        admin.keep("confirmation")
        cancel()
        assert not admin.all(":popover-open") and saved(node)
    question = admin.confirm("Remove")
    assert "Remove PACS?" in question and "undeliverable: 2" in question
    assert node.progress(study[0]) == {"undeliverable"}
    with_peers(peer(pacs.port, outputs=["cad_sr", "measurement_sr"]))
    node.wait_until(study[0], "delivered")


def test_a_rejected_caller_gets_every_reason_and_a_rename_asks_first_and_keeps_the_history(
    node, pacs, admin, with_peers
):
    with_peers(peer(pacs.port))
    node.send(study := images.study())
    node.wait_until(study[0], "delivered")
    with scu.association(node.port, title="ARCHIVE", called="CAD") as mistyped:
        assert mistyped.is_rejected
    admin.press("Status")
    admin.shows("Callers that the node rejects: 1")
    assert "Rejected callers: 1" in dicomnode("status", "--config", node.config).stdout
    admin.press("See who")
    assert "set the destination's AE title to MAMMOCAD" in admin.shows("no peer has this AE title; it called 'CAD'")
    admin.keep("peers")
    assert "PACS works under its present title" in admin.confirm("Rename PACS")
    assert "no peer has" not in admin.shows("it called 'CAD'", "#rejected")
    [summary] = node.api("status").json()["peers"]
    assert summary["ae_title"] == node.details(study[0])["sender"] == "ARCHIVE" and summary["delivered_at"]
    assert audit(node)[1] == 'admin changed peer ARCHIVE: ae_title from "PACS" to "ARCHIVE"'
    with scu.association(node.port, title="ARCHIVE") as mended:
        assert mended.is_established
    admin.shows("None.", "#rejected")


def test_the_audit_has_edits_of_the_file_echoes_logouts_and_failed_logins_but_no_secret(node, pacs, admin, with_peers):
    with_peers(peer(pacs.port, token="the first secret token"))
    node.settings["node"]["keep_days"] = 30
    with_peers(peer(pacs.port, token="the second secret token", tls=False, catch_up_minutes=9))
    admin.press("Echo")
    admin.press("Log out")
    for user in ("admin", PASSWORD):
        admin.fill(user=user, password="wrong")
        admin.press("Log in")
    assert audit(node)[5::-1] == [
        "the config file changed [node]: keep_days from 14.0 to 30.0",
        "the config file changed peer PACS: catch_up_minutes from 5.0 to 9.0; token from a secret to a secret",
        "admin echoed PACS: it answers C-ECHO",
        "admin logged out",
        "admin failed to log in from 127.0.0.1",
        "an unknown user failed to log in from 127.0.0.1",
    ]


def test_after_a_lapsed_login_the_action_is_dropped_and_the_page_comes_back(node, pacs, admin, with_peers):
    with_peers(peer(pacs.port))
    credentials.set_password(node.ledger, "test", "admin", PASSWORD)
    admin.shows("login has lapsed")
    admin.confirm("Remove")
    admin.shows("action was dropped")
    admin.fill(password=PASSWORD)
    admin.press("Log in")
    assert admin.current_url == f"{node.url}/peers" and "Do it again" in admin.text() and saved(node)

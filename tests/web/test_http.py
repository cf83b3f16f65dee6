import io
import zipfile

import numpy as np
import pytest
import requests
from dicomweb_client import DICOMwebClient
from pydicom import uid

from dicomnode.ledger import credentials
from dicomnode.ledger.schema import Event
from dicomnode.web.server import create_app
from tests.harness import images, judges
from tests.harness.certificates import certificate
from tests.harness.node import Node
from tests.harness.programs import dicomnode, run, wait_for
from tests.web.conftest import PASSWORD, TOKEN


def logged_in(node, user="admin", password=PASSWORD):
    session = requests.Session()
    assert session.post(f"{node.url}/login", {"user": user, "password": password}).history
    return session


def stow(node, datasets, token=TOKEN, study_uid=None):
    client = DICOMwebClient(f"{node.url}/dicom-web", headers={"Authorization": f"Bearer {token}"})
    client.set_http_retry_params(retry=False)
    return client.store_instances(datasets, study_uid)


@pytest.fixture(scope="module")
def delivered(node):
    study = images.study(
        PatientName="Müller^Anna", PatientID="Secret77", AccessionNumber="AB-100%", StudyDate="20240229"
    )
    assert len(stow(node, study).ReferencedSOPSequence) == 4
    node.wait_until(study[0], "delivered")
    return node.details(study[0])


def test_stow_needs_a_peers_token(node):
    study = images.study()
    for token in ("wrong", "", node.token):
        with pytest.raises(requests.HTTPError, match="401"):
            stow(node, study[:1], token)
    assert node.progress(study[0]) == set()


def test_stow_lists_what_it_refused(node):
    study, other = images.study(), images.study()
    receipt = stow(node, [study[0], other[0], images.changed(study[1], Rows=9000)], study_uid=study[0].StudyInstanceUID)
    assert [item.ReferencedSOPInstanceUID for item in receipt.ReferencedSOPSequence] == [study[0].SOPInstanceUID]
    assert [item.FailureReason for item in receipt.FailedSOPSequence] == [0xC000] * 2


@pytest.mark.parametrize(
    "path",
    [
        *("", "studies", "studies/1", "studies/1/download", "studies/1/viewer", "studies/1/overview.jpg"),
        *("images/1/tiles/0/0/0", "exams", "exams.csv", "drift", "review", "peers", "audit", "upload"),
    ],
)
def test_pages_are_behind_the_login(node, delivered, path):
    assert requests.get(f"{node.url}/{path}").url.startswith(f"{node.url}/login")


def test_actions_are_behind_the_login_or_a_token(node, delivered):
    for path in (
        f"studies/{delivered['id']}/delete",
        "peers/remove",
        "peers/save",
        "peers/mend",
        "peers/echo",
        "upload",
    ):
        assert requests.post(f"{node.url}/{path}", {"title": "PACS"}).url.startswith(f"{node.url}/login")
    assert logged_in(node).get(f"{node.url}/api/status").status_code == 401
    assert requests.get(f"{node.url}/api/studies", headers={"Authorization": f"Bearer {TOKEN}"}).status_code == 401


@pytest.mark.parametrize(
    "headers", [{"Origin": "http://elsewhere.example"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}]
)
def test_requests_from_other_sites_are_refused(node, delivered, headers):
    assert logged_in(node).post(f"{node.url}/studies/{delivered['id']}/delete", headers=headers).status_code == 403


def test_a_reader_changes_nothing_but_verdicts(node, delivered):
    reader, before = logged_in(node, "rita"), node.config.read_text()
    paths = create_app(None).openapi()["paths"]
    posts = [
        path
        for path, methods in paths.items()
        if "post" in methods and not path.startswith(("/api", "/dicom-web", "/log"))
    ]
    allowed = {
        path
        for path in posts
        if reader.post(node.url + path.format(study_id=delivered["id"], record_id=1, action="delete")).status_code
        != 403
    }
    assert allowed == {path for path in posts if "/feedback/" in path} != set(posts)
    assert {
        reader.get(f"{node.url}/{path}").status_code for path in ("peers", "audit", "exams.csv", "studies/1/download")
    } == {403}
    assert {
        reader.get(f"{node.url}/{path}").status_code for path in ("", "studies/1", "studies/1/viewer", "drift")
    } == {200}
    assert node.config.read_text() == before and node.api(f"studies/{delivered['id']}").ok


def test_a_new_password_keeps_the_role(node):
    assert dicomnode("password", "ray", "--role", "reader", "--config", node.config, input=PASSWORD).returncode == 0
    credentials.set_password(node.ledger, "test", "ray", PASSWORD)
    assert logged_in(node, "ray").get(f"{node.url}/peers").status_code == 403


@pytest.mark.parametrize("elsewhere", ["//elsewhere.example", "/\\elsewhere.example", "https://elsewhere.example"])
def test_a_login_leads_back_only_to_the_nodes_own_pages(node, elsewhere):
    form = {"user": "admin", "password": PASSWORD}
    answer = requests.post(f"{node.url}/login", form, params={"next": elsewhere}, allow_redirects=False)
    assert answer.headers["location"] == "/"


def test_the_command_the_api_and_the_console_give_one_table(node, delivered):
    tables = [
        dicomnode("export", "--config", node.config, "--until", "2024-02-29").stdout,
        node.api("exams.csv", params={"until": "2024-02-29"}).text,
        logged_in(node).get(f"{node.url}/exams.csv?q=&since=&until=2024-02-29&device=").text,
    ]
    [(_, row)] = {tuple(table.splitlines()) for table in tables}
    assert row.startswith(f"{delivered['study_uid']},AB-100%,Secret77,20240229,unknown,{delivered['exam_score']},")
    assert "2027-01-31" in node.api("exams.csv", params={"since": "01/02/2024"}).json()["error"]


def test_a_tile_holds_the_images_own_pixels_even_after_its_worker_died(node, delivered):
    session, stored = logged_in(node), images.pixels(images.study()[images.L_CC]).astype(float)
    url = f"{node.url}/images/{delivered['images'][images.L_CC]['id']}/tiles"
    tile = np.frombuffer(session.get(f"{url}/0/0/1").content, "<u2").reshape(512, 512)
    expected = 65535 * stored[512:] / stored.max()
    assert np.abs(tile[: len(expected), : stored.shape[1]] - expected).max() <= 1
    assert not any(session.get(f"{url}/8/255/255").content)
    for worker in node.workers():  # the picture worker starts again by itself
        worker.kill()
    wait_for(lambda: session.get(f"{url}/1/0/0").ok and node.api("status").json()["ready"])


def test_a_new_password_ends_the_login(node):
    assert dicomnode("password", "reader", "--config", node.config, input="the first password\n").returncode == 0
    session = logged_in(node, "reader", "the first password")
    credentials.set_password(node.ledger, "test", "reader", "the second password")
    assert session.get(node.url).url == f"{node.url}/login"


@pytest.mark.parametrize("text", ["muller", "Müller, an", "secret", "ab-100%", "2024-02-29", "202402"])
def test_search_finds_the_study(node, delivered, text):
    assert [study["id"] for study in node.api("studies", params={"q": text}).json()] == [delivered["id"]]


@pytest.mark.parametrize("text", ["%", "_", "' OR 1=1 --", "^"])
def test_search_text_is_only_text(node, delivered, text):
    assert node.api("studies", params={"q": text}).json() == []


def test_download_holds_the_results_and_is_audited(node, delivered):
    archive = zipfile.ZipFile(io.BytesIO(node.api(f"studies/{delivered['id']}/download").content))
    assert len(archive.namelist()) == 7
    latest = node.api("audit").json()[0]
    assert (latest["actor"], latest["action"], latest["study_id"]) == ("test (API)", "downloaded", delivered["id"])


def test_resend_keeps_uids_analyse_again_renews_them_and_delete_leaves_nothing(node, pacs):
    study = images.study()
    node.send(study)
    node.wait_until(study[0], "delivered")
    path = f"studies/{node.studies(study[0])[0]['id']}"
    for action, received, distinct in (("resend", 12, 6), ("analyse-again", 18, 12)):
        assert node.api(f"{path}/{action}", "POST").ok
        node.wait_until(study[0], "delivered")
        uids = [result.SOPInstanceUID for result in pacs.of(study[0])]
        assert (len(uids), len(set(uids))) == (received, distinct)
    assert judges.cad_reports(pacs.of(study[0]))[-1].PredecessorDocumentsSequence
    assert node.api(f"{path}/delete", "POST").ok
    assert node.api(path).status_code == 404
    assert not node.orphans()


def test_an_upload_sends_nothing_even_into_a_live_study(node, pacs, tmp_path):
    study = images.study()
    node.send(study)
    files = [("files", path.read_bytes()) for path in images.save([study[0], images.another(study[1])], tmp_path)]
    answer = node.api("upload", "POST", files=[*files, ("files", b"not DICOM")]).json()
    assert len(answer["refused"]) == 1
    node.wait_until(study[0], "delivered", "not sent")
    assert len(pacs.of(study[0])) == 6


def test_peers_change_through_the_api_and_the_config_keeps_its_comments(node):
    added = {"ae_title": "A/B", "host": "127.0.0.1", "reply_to": ["PACS"]}
    assert node.api("peers", "POST", json=added).status_code == 201
    assert node.send([images.changed(images.study()[0], SOPClassUID=uid.CTImageStorage)], title="A/B") == [0]
    before = node.config.read_text()
    assert "port" in node.api("peers/A/B", "PATCH", json={"port": 70000}).json()["error"]
    assert "reply_to" in node.api("peers/PACS", "DELETE").json()["error"]
    assert node.config.read_text() == before
    assert [peer["ae_title"] for peer in node.api("peers/A/B", "DELETE").json()] == ["PACS"]
    assert node.config.read_text().startswith("# The admin's own note")
    assert TOKEN not in node.api("peers").text


def test_metrics_are_valid_and_neither_they_nor_the_log_name_a_patient(node, delivered):
    metrics = requests.get(f"{node.url}/metrics").text
    assert "dicomnode_ready 1.0" in metrics
    run("promtool", "check", "metrics", input=metrics)
    assert 'dicomnode_device_marks_per_image{device="unknown",week="this"}' in metrics
    assert requests.get(f"{node.url}/healthz").ok
    for text in (metrics, node.log(), node.api("audit").text):
        assert not any(word in text.lower() for word in ("ller", "secret77"))


def test_https_and_a_pause_after_wrong_passwords(tmp_path):
    public, private = certificate(tmp_path, "web")
    with Node(tmp_path, [], web={"certificate": public, "private_key": private}) as node:
        url = f"https://127.0.0.1:{node.web_port}/login"
        assert "no password yet" in requests.get(url, verify=public).text
        credentials.set_password(node.ledger, "test", "admin", PASSWORD)
        answers = [
            requests.post(url, {"user": "admin", "password": password}, verify=public, allow_redirects=False)
            for password in (PASSWORD, *[""] * 10, PASSWORD)
        ]
        assert "Secure" in answers[0].headers["set-cookie"]
        assert [answer.status_code for answer in answers] == [303, *[403] * 10, 429]
        assert [event.detail[:9] for event in node.rows(Event, action="locked out")] == ["127.0.0.1"]

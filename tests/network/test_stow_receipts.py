"""What the node answers to STOW-RS."""

import io

import requests
from pydicom import Dataset

from tests.harness import images
from tests.harness.node import Node, peer

TOKEN = "a STOW token for this test"


def encoded(image):
    image.save_as(buffer := io.BytesIO(), enforce_file_format=True)
    return buffer.getvalue()


def post(node, files, path="studies", ending=b"--edge--\r\n"):
    body = b"".join(b"--edge\r\nContent-Type: application/dicom\r\n\r\n" + file + b"\r\n" for file in files) + ending
    headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "multipart/related; boundary=edge"}
    response = requests.post(f"{node.url}/dicom-web/{path}", body, headers=headers, timeout=60)
    return response.status_code, Dataset.from_json(response.text)


def named(items):
    return [(item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID, item.FailureReason) for item in items]


def test_every_failure_names_its_object_if_it_has_a_name(tmp_path):
    study, other = images.study(), images.study()[0]
    without_series = images.changed(study[0], SeriesInstanceUID=None)
    with Node(tmp_path, [peer(token=TOKEN, outputs=[])], node={"min_free_mb": 2**40}) as node:
        files = [encoded(other), encoded(without_series), b"no DICOM", encoded(study[1])[:-5000]]
        status, answer = post(node, files, f"studies/{study[0].StudyInstanceUID}", ending=b"")
    assert status == 503
    reasons = zip((other, study[0], study[1]), (0xC000, 0xA700, 0xC000), strict=True)
    assert named(answer.FailedSOPSequence) == [(each.SOPClassUID, each.SOPInstanceUID, why) for each, why in reasons]
    assert [list(item.keys()) for item in answer.OtherFailuresSequence] == [[0x00081197]]

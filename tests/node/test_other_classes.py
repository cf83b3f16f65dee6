"""The other storage classes, and unusual encodings, on their way through a node."""

import io

import numpy as np
import pydicom
import pynetdicom
import pytest
import requests
from pydicom import uid
from pynetdicom import build_context

from dicomnode.kinds import SOP_CLASSES
from dicomnode.network.contexts import contexts_to_fetch
from dicomnode.network.receiving import Spool
from tests.harness import classes, images, judges, scu
from tests.harness.images import L_CC, changed
from tests.harness.node import Node, peer
from tests.harness.pacs import MockPacs, Orthanc
from tests.harness.programs import dicomnode

TOKEN = "a token for this test"
LARGE = (1797, 1353)  # more than a spool keeps of an object whose pixels are not needed


@pytest.fixture(scope="module")
def running_node(tmp_path_factory, pacs):
    with Node(tmp_path_factory.mktemp("node"), [peer(pacs.port)], node={"max_images_per_study": 4}) as running:
        yield running


def in_four_classes(study):
    forms = (classes.radiograph, classes.capture, classes.synthetic_in_tomosynthesis, classes.raw_radiograph)
    return [form(image) for form, image in zip(forms, study, strict=True)]


def last_report(node, pacs, image):
    node.wait_until(image, "delivered")
    return judges.cad_reports(pacs.of(image))[-1]


def test_large_mammograms_of_other_classes_are_analysed(node, pacs):
    study = in_four_classes(images.study(LARGE))
    assert node.send(study) == [0] * 4
    report = last_report(node, pacs, study[0])
    assert judges.summary_code(report) == "111242"
    assert judges.library(report) == {image.SOPInstanceUID for image in study}


def test_tomosynthesis_is_named_until_2d_images_come_and_takes_none_of_their_room(node, pacs):
    study, files = images.normal_study(images.FINE), set(node.ledger.files.iterdir())
    volumes = [*map(classes.tomosynthesis, study), *map(classes.projection, study * 2)]
    assert node.send(volumes) == [0] * 12
    report = last_report(node, pacs, study[0])
    assert (judges.summary_code(report), judges.statements(report).count("(tomosynthesis)")) == ("111245", 4)
    assert len(set(node.ledger.files.iterdir()) - files) == 2  # the two reports

    assert node.send(study) == [0] * 4
    report = last_report(node, pacs, study[0])
    assert (judges.summary_code(report), judges.library(report)) == ("111241", {each.SOPInstanceUID for each in study})
    count = len(pacs.of(study[0]))
    assert node.send([classes.projection(study[0])]) == [0]
    node.wait_until(study[0], "delivered")
    assert len(pacs.of(study[0])) == count


@pytest.mark.parametrize(
    ("form", "is_kept"),
    [
        (classes.synthetic_in_tomosynthesis, True),
        (classes.tomosynthesis, False),
        (classes.like_cbis_ddsm, False),
        (lambda image: classes.radiograph(image, BodyPartExamined="CHEST"), False),
    ],
)
def test_only_pixels_that_are_needed_reach_the_disk(tmp_path, form, is_kept):
    [path] = images.save([changed(form(images.study()[0]), PixelData=bytes(8 * 2**20))], tmp_path)
    spool = Spool(tmp_path / "spooled")
    for piece in np.array_split(np.fromfile(path, np.uint8), 64):
        spool.write(piece.data)
    spool.flush()
    assert (spool.path.stat().st_size == path.stat().st_size) == is_kept
    spool.close()


def test_a_class_that_may_hold_a_view_is_taken_in_what_decodes_or_else_in_anything(node):
    offers = ([uid.MPEG4HP41, uid.JPEGBaseline8Bit, uid.RLELossless], [uid.MPEG4HP41])
    contexts = [build_context(uid.SecondaryCaptureImageStorage, syntaxes) for syntaxes in offers]
    with scu.association(node.port, contexts=contexts) as opened:
        assert [each.transfer_syntax[0] for each in opened.accepted_contexts[1:]] == [uid.RLELossless, uid.MPEG4HP41]


@pytest.mark.parametrize("declared", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
def test_data_in_the_other_vr_encoding_is_analysed_by_both_ways_in(node, pacs, tmp_path, monkeypatch, declared):
    monkeypatch.setattr(pynetdicom._config, "STORE_SEND_CHUNKED_DATASET", True)  # the file's bytes as they are
    node.apply_peers([peer(pacs.port, token=TOKEN)])
    stored, posted = (images.encoded(images.study()[L_CC], declared) for _ in range(2))
    with scu.association(node.port, [stored]) as opened:
        assert opened.send_c_store(classes.save_in_the_other_encoding(stored, declared, tmp_path / "1")).Status == 0
    data = classes.save_in_the_other_encoding(posted, declared, tmp_path / "2").read_bytes()
    headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "multipart/related; boundary=edge"}
    body = b"--edge\r\nContent-Type: application/dicom\r\n\r\n" + data + b"\r\n--edge--"
    assert requests.post(f"{node.url}/dicom-web/studies", body, headers=headers, timeout=60).status_code == 200
    assert [judges.summary_code(last_report(node, pacs, image)) for image in (stored, posted)] == ["111242"] * 2


def test_a_peer_that_takes_only_implicit_vr_gets_the_patients_bytes(node):
    name = "Müller^Åsa".encode("latin-1")
    image = changed(images.study()[L_CC], SpecificCharacterSet="ISO_IR 192", PatientName=name, PatientID=name)
    sent = io.BytesIO()
    image.save_as(sent, enforce_file_format=True)
    assert sent.getvalue().count(name) == 2
    with MockPacs(classes=[]) as archive:
        for sop_class in set(SOP_CLASSES.values()):
            archive._entity.add_supported_context(sop_class, uid.ImplicitVRLittleEndian)
        archive._entity._servers[0].contexts = archive._entity.supported_contexts
        node.apply_peers([peer(archive.port)])
        node.send([pydicom.dcmread(io.BytesIO(sent.getvalue()))])
        for result in archive.await_results(image, 3):
            assert result.file_meta.TransferSyntaxUID == uid.ImplicitVRLittleEndian
            assert [result.get_item(keyword).value for keyword in ("PatientName", "PatientID")] == [name] * 2


def test_c_get_fetches_every_class_that_may_hold_a_view(node, tmp_path):
    assert len(contexts_to_fetch()) < 128
    study = in_four_classes(images.study(AccessionNumber="CLASSES"))
    study[2] = images.encoded(study[2], uid.JPEG2000Lossless)
    orthanc = Orthanc(tmp_path)
    node.apply_peers([peer(orthanc.port, "ORTHANC")])
    with orthanc.running(DicomModalities={"dicomnode": ["MAMMOCAD", "127.0.0.1", node.port]}):
        orthanc.upload(study)
        pulled = dicomnode("pull", "ORTHANC", "--config", node.config, "--method", "get", "--accession", "CLASSES")
        assert pulled.returncode == 0, pulled.stdout
    node.wait_until(study[0], "not sent")
    assert node.studies(study[0])[0]["views_analysed"] == 4

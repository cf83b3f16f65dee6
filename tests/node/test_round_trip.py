from collections import Counter
from datetime import date, timedelta

import pytest
from pydicom import uid
from pynetdicom import build_context

from dicomnode.ledger.schema import Image
from dicomnode.reading.decoders import DECODED_SYNTAXES
from dicomnode.reading.triage import FOR_PRESENTATION
from tests.harness import images, judges, scu
from tests.harness.images import L_CC, L_MLO, another, changed
from tests.harness.node import peer
from tests.harness.pacs import MockPacs
from tests.harness.programs import wait_for


def uids(datasets):
    return {each.SOPInstanceUID for each in datasets}


def test_a_study_comes_back_as_four_segmentations_and_two_reports(node, pacs):
    study = images.study()
    assert node.send(study) == [0] * 4
    node.wait_until(study[0], "delivered")
    results = pacs.of(study[0])
    assert Counter(result.Modality for result in results) == {"SEG": 4, "SR": 2}
    assert {(result.PatientID, result.AccessionNumber) for result in results} == {("PHANTOM", "DEMO")}
    assert judges.library(judges.cad_reports(results)[0]) == uids(study)
    [seg] = [result for result in results if "L MLO" in result.SeriesDescription]
    assert list(judges.segments(seg))[:2] == ["Pectoral muscle", "Candidate 1"]
    assert node.closing_reasons(study[0]) == ["the four standard views are in"]


def test_answers_echo(node):
    with scu.association(node.port) as opened:
        assert opened.send_c_echo().Status == 0


def test_for_processing_is_analysed_only_without_a_twin(node, pacs):
    study = images.study()
    twin, lone = images.raw_twin(study[L_CC]), images.raw_twin(study[L_MLO])
    node.send([twin, lone, study[L_CC]])
    node.wait_until(twin, "delivered")
    assert judges.library(judges.cad_reports(pacs.of(twin))[0]) == uids([study[L_CC], lone])
    assert len(pacs.of(twin)) == 4


def test_for_processing_stands_in_for_a_twin_that_fails(node, pacs):
    shown = images.study()[L_CC]
    raw = images.raw_twin(shown)
    node.send([raw, images.with_pixels(shown, images.pixels(shown) * 0)])
    node.wait_until(raw, "delivered")
    [report] = judges.cad_reports(pacs.of(raw))
    assert (judges.library(report), judges.summary_code(report)) == (uids([raw]), "111242")


def test_other_objects_are_accepted_in_any_syntax_and_leave_no_pixels(node, pacs):
    image = images.study()[0]
    video = another(images.encoded(image, uid.JPEGLSLossless), SOPClassUID=uid.VideoEndoscopicImageStorage)
    video.file_meta.TransferSyntaxUID = uid.MPEG4HP41
    others = [
        video,
        another(images.encoded(image, uid.JPEG2000Lossless), SOPClassUID=uid.UltrasoundImageStorage),
        another(image, SOPClassUID=uid.XRayRadiationDoseSRStorage, PixelData=None),
        another(image, SOPClassUID="1.2.840.113619.4.30"),
    ]
    files = set(node.ledger.files.iterdir())
    assert node.send(others) == [0] * 4
    assert set(node.ledger.files.iterdir()) == files
    details = node.details(image)
    assert (details["progress"], details["results"]) == ("no mammogram", [])
    assert details["images"][1]["reason"] == "not a digital mammogram: Ultrasound Image Storage"


def test_its_own_results_and_the_same_study_routed_back_start_no_loop(node, pacs):
    study = images.study()
    node.send(study)
    node.wait_until(study[0], "delivered")
    assert node.send([*pacs.of(study[0]), *study]) == [0] * 10
    details = node.details(study[0])
    assert (details["progress"], len(details["results"])) == ("delivered", 6)
    assert details["images"][-1]["reason"] == "one of this node's own results"


def test_mammograms_are_accepted_only_in_what_decodes(node):
    contexts = [build_context(FOR_PRESENTATION, syntax) for syntax in uid.AllTransferSyntaxes]
    with scu.association(node.port, contexts=contexts) as opened:
        accepted = {cx.transfer_syntax[0] for cx in opened.accepted_contexts if cx.abstract_syntax == FOR_PRESENTATION}
    assert accepted == set(DECODED_SYNTAXES)


def test_a_sender_is_never_made_to_compress_with_loss(node):
    context = build_context(FOR_PRESENTATION, [uid.JPEGBaseline8Bit, uid.ImplicitVRLittleEndian])
    with scu.association(node.port, contexts=[context]) as opened:
        assert opened.accepted_contexts[-1].transfer_syntax == [uid.ImplicitVRLittleEndian]


@pytest.mark.parametrize("syntax", [*uid.UncompressedTransferSyntaxes, uid.JPEGLosslessSV1])
def test_the_transfer_syntax_does_not_matter(node, syntax):
    image = images.encoded(images.study()[L_CC], syntax)
    assert node.send([image]) == [0]
    wait_for(lambda: node.rows(Image, sop_uid=image.SOPInstanceUID, state="analysed"))
    assert node.studies(image)[0]["marks"] >= 1


def test_each_peer_gets_its_own_outputs(node, pacs):
    with MockPacs() as viewer:
        modality = peer(title="UNIT", reply_to=["PACS", "VIEWER"])
        archive = peer(pacs.port, outputs=["cad_sr"], optional_marks=True)
        node.apply_peers([modality, archive, peer(viewer.port, "VIEWER", outputs=["gsps", "capture"])])
        study = images.study()
        node.send(study, title="UNIT")
        node.wait_until(study[0], "delivered")
        [report] = pacs.of(study[0])
        assert judges.find(report, "111072")
        assert sorted(result.Modality for result in viewer.received) == ["OT", "PR"]


def test_trial_mode_analyses_and_sends_nothing(node, pacs):
    node.apply_peers([peer(pacs.port, outputs=[])])
    study = images.study()
    node.send(study)
    node.wait_until(study[0], "not sent")
    assert node.studies(study[0])[0]["views_analysed"] == 4
    assert not any(result["deliveries"] for result in node.details(study[0])["results"])


def test_priors_get_no_results(node, pacs):
    node.apply_peers([peer(pacs.port, max_study_age_days=7)])
    recent, prior = (images.study(StudyDate=f"{date.today() - timedelta(days):%Y%m%d}") for days in (7, 8))
    node.send([*prior, *recent])
    node.wait_until(recent[0], "delivered")
    node.wait_until(prior[0], "not sent")
    assert pacs.of(prior[0]) == []


def test_a_skipped_view_is_named_and_does_not_complete_the_study(node, pacs):
    study = images.study()
    study[L_MLO] = changed(study[L_MLO], EstimatedRadiographicMagnificationFactor=1.8)
    assert node.send(study) == [0] * 4
    node.wait_until(study[0], "delivered")
    [report] = judges.cad_reports(pacs.of(study[0]))
    assert "NOT ANALYSED: L MLO (magnified view)" in judges.statements(report)
    assert judges.summary_code(report) == "111244"
    assert node.closing_reasons(study[0]) == ["no image for 1 s"]

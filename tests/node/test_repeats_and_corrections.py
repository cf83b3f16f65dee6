import pytest
from pydicom import uid

from dicomnode.ledger.schema import Delivery, Image
from tests.harness import images, judges
from tests.harness.images import L_CC, R_CC, changed
from tests.harness.node import Node, peer
from tests.harness.pacs import MockPacs
from tests.harness.programs import wait_for


def timeline(node, study_id):
    return [f"{event['action']} {event['detail']}" for event in node.api(f"studies/{study_id}").json()["timeline"]]


def test_the_same_image_in_another_encoding_gives_no_new_results(node, pacs):
    image = images.study()[L_CC]
    node.send([image])
    node.wait_until(image, "delivered")
    for syntax in (uid.ImplicitVRLittleEndian, uid.JPEGLSLossless):
        assert node.send([images.encoded(image, syntax)]) == [0]
        node.wait_until(image, "delivered")
    assert len(pacs.of(image)) == 3
    assert [row.state for row in node.rows(Image, sop_uid=image.SOPInstanceUID)] == ["analysed"]
    assert not node.orphans()


def test_the_same_image_from_a_second_peer_sends_it_the_same_results(node, pacs):
    with MockPacs() as second:
        node.apply_peers([peer(pacs.port), peer(second.port, "SECOND")])
        study = images.study()
        node.send(study)
        first_results = pacs.await_results(study[0], 6)
        node.send(study, title="SECOND")
        assert {each.SOPInstanceUID for each in second.await_results(study[0], 6)} == {
            each.SOPInstanceUID for each in first_results
        }


def test_other_pixels_cancel_what_is_unsent(node, pacs):
    study = images.study()
    pacs.misbehave = lambda event: 0xA700
    node.send([study[L_CC]])
    node.wait_until(study[0], "sending")
    node.send([images.with_pixels(study[L_CC], images.pixels(study[R_CC])[:, ::-1])])
    wait_for(lambda: len(node.details(study[0])["results"]) == 6)
    cancelled = {result["sop_uid"] for result in node.details(study[0])["results"] if not result["is_current"]}
    pacs.misbehave = None
    node.wait_until(study[0], "delivered")
    assert len(cancelled) == len(pacs.of(study[0])) == 3
    assert cancelled.isdisjoint(result.SOPInstanceUID for result in pacs.of(study[0]))
    assert "PredecessorDocumentsSequence" not in judges.cad_reports(pacs.of(study[0]))[0]


@pytest.mark.parametrize("correction", [{"ImageLaterality": "R"}, {"ViewCodeSequence": images.code("399260004")}])
def test_a_corrected_view_gets_new_results_and_the_admin_sees_the_old(node, pacs, correction):
    image = images.study()[L_CC]
    node.send([image])
    node.wait_until(image, "delivered")
    node.send([changed(image, **correction)])
    old, new = judges.cad_reports(pacs.await_results(image, 6))
    assert "analysed: L CC" in judges.statements(old)
    assert "analysed: L CC" not in judges.statements(new)
    assert new.PredecessorDocumentsSequence
    assert sum(line.startswith("had sent") for line in timeline(node, node.studies(image)[0]["id"])) == 3


def test_a_corrected_patient_takes_the_results_along(node, pacs):
    study = images.study(PatientID="WRONG")
    pacs.misbehave = lambda event: 0xA700
    node.send(study)
    node.wait_until(study[0], "sending")
    node.send([changed(image, PatientID="RIGHT") for image in study])
    pacs.misbehave = None
    node.wait_until(study[0], "delivered", "replaced")
    assert [result.PatientID for result in pacs.of(study[0])] == ["RIGHT"] * 6


def test_a_correction_before_the_analysis_leaves_no_study_waiting(node, pacs):
    study, [worker] = images.study(PatientID="WRONG"), node.workers()
    worker.suspend()
    node.send(study)
    node.wait_until(study[0], "analysing")
    node.send([changed(image, PatientID="RIGHT") for image in study])
    worker.resume()
    wait_for(lambda: node.api("status").json()["open_studies"] == 0)
    assert {result.PatientID for result in pacs.await_results(study[0], 6)} == {"RIGHT"}


def test_two_patients_under_one_study_uid_never_share_a_report(node, pacs):
    study = images.study()
    for image, patient in zip(study, "AABB", strict=True):
        image.PatientID = patient
    node.send(study)
    reports = judges.cad_reports(pacs.await_results(study[0], 8))
    assert {report.PatientID: judges.library(report) for report in reports} == {
        patient: {image.SOPInstanceUID for image in study if image.PatientID == patient} for patient in "AB"
    }


def test_a_purge_spares_what_is_owed_and_remembers_what_it_took(tmp_path, pacs):
    with Node(tmp_path, [peer(pacs.port)], node={"keep_days": 1 / 86400}) as node:
        owed, done = images.study(), images.study(PatientName="Purged^Person")
        pacs.misbehave = lambda event: 0xA700 if event.dataset.StudyInstanceUID == owed[0].StudyInstanceUID else None
        node.send(owed)
        node.send(done)
        wait_for(lambda: len(pacs.of(done[0])) == 6 and not node.progress(done[0]))
        assert len(node.rows(Delivery, state="waiting")) == 6
        wait_for(lambda: not any(b"Purged^" in path.read_bytes() for path in node.ledger.folder.glob("ledger*")))
        assert not node.orphans()

        assert node.send(done) == [0] * 4
        node.send([images.encoded(done[0], uid.JPEGLSLossless)])
        pacs.misbehave = None
        wait_for(lambda: not node.rows(Image) and not node.progress(done[0]))
        assert (len(pacs.of(done[0])), len(pacs.of(owed[0]))) == (6, 6)
        assert "Purged" not in node.log()

import pytest
from pydicom import uid

from dicomnode.ledger import alerts
from dicomnode.ledger.schema import Image, StoredOutcome
from tests.harness import images
from tests.harness.images import L_CC, L_MLO, changed
from tests.harness.node import peer
from tests.harness.rig import FAINT, NORMAL, UNREADABLE, filled, tiny_study
from tests.results.test_same_tissue import lookup_table


def test_ways_of_writing_one_name_are_one_exam(rig):
    names = ["Doe^Jane", "Doe^Jane^M", "Doe^ Jane", "DOE^JANE"]
    rig.send([changed(image, PatientName=name) for image, name in zip(tiny_study(), names, strict=True)])
    assert ([len(report.library) for report in rig.finish().reports()], rig.alerts()) == ([4], "")


@pytest.mark.parametrize("is_late", [False, True])
def test_two_patients_in_one_study_each_get_a_partial_report_and_raise_an_alert(rig, is_late):
    study = tiny_study(PatientID="A")
    rig.send(study[::2])
    rig.run(200 if is_late else 0).send([changed(image, PatientID="B") for image in study[1::2]])
    newest = {report.patient: report for report in rig.finish().reports()}
    assert {patient: report.code for patient, report in newest.items()} == {"A": "111243", "B": "111244"}
    assert all("PARTIAL: this report lacks 2 images" in report.text for report in newest.values())
    assert "name another patient" in rig.alerts()
    with rig.ledger.write() as session:
        assert len(alerts.dismiss(session, "test")) == 2
    assert rig.alerts() == ""


@pytest.mark.parametrize(
    "correction",
    [
        {"WindowCenter": 1800},
        {"RescaleSlope": 2},
        {"VOILUTFunction": "SIGMOID"},
        {"PixelIntensityRelationshipSign": 1},
        {"IssuerOfPatientID": "HOSPITAL"},
        {"VOILUTSequence": lookup_table(tiny_study()[0]).VOILUTSequence},
    ],
    ids=lambda correction: next(iter(correction)),
)
def test_a_corrected_header_is_analysed_again(rig, correction):
    rig.send(study := tiny_study())
    rig.run().send([changed(image, **correction) for image in study])
    first, second = rig.run().reports()
    assert (second.predecessors, len(rig.rows(StoredOutcome, analysis="masses")), rig.alerts()) == (
        [first.sop_uid],
        8,
        "",
    )


@pytest.mark.parametrize("is_purged", [False, True])
@pytest.mark.parametrize("correction", [{"IssuerOfPatientID": "RIGHT"}, {"PatientID": "RIGHT"}])
def test_results_that_went_out_under_another_patient_raise_an_alert(rig, correction, is_purged):
    rig.send(study := tiny_study(IssuerOfPatientID="WRONG"))
    rig.run()
    if is_purged:
        rig.purge()
    rig.send([changed(image, **correction) for image in study])
    assert rig.alerts().count("results went to PACS under another patient") == 1
    _, right = rig.finish().reports()
    assert (right.code, right.predecessors) == ("111242", [])


def test_a_patient_corrected_before_anything_went_out_raises_no_alert(rig):
    rig.send(study := tiny_study(PatientID="WRONG"))
    rig.work()
    rig.deliver(outcome="busy")
    rig.send([changed(image, PatientID="RIGHT") for image in study])
    assert ([report.patient for report in rig.finish().reports()], rig.alerts()) == (["RIGHT"], "")


@pytest.mark.parametrize("is_analysed", [False, True])
@pytest.mark.parametrize("harm", [lambda path: path.unlink(), lambda path: path.write_bytes(path.read_bytes()[:-99])])
def test_an_image_whose_file_was_lost_is_taken_again(rig, harm, is_analysed):
    rig.send(study := tiny_study())
    rig.work(1000 * is_analysed)
    harm(rig.ledger.files / rig.rows(Image, sop_uid=study[L_CC].SOPInstanceUID)[0].file)
    rig.send(study)
    assert [report.code for report in rig.finish().reports()] == ["111242"]
    assert [row.state for row in rig.rows(Image, sop_uid=study[L_CC].SOPInstanceUID)] == ["replaced", "analysed"]


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.JPEGLSLossless])
def test_a_failed_image_that_comes_again_unchanged_starts_no_loop(rig, syntax):
    study = tiny_study()
    study[0] = filled(study[0], UNREADABLE)
    rig.send(study)
    rig.run().send([images.encoded(image, syntax) for image in study])
    assert (rig.finish().count(), rig.progress()) == (5, ["delivered"])


def test_a_mark_that_rested_on_a_wrong_image_is_taken_back_and_other_segs_stay(rig):
    study = tiny_study()
    study[L_CC] = filled(study[L_CC], FAINT)
    rig.send(study)
    rig.run().send([filled(study[L_MLO], NORMAL)])
    assert [len(report.exam.marks()) for report in rig.finish().reports()] == [2, 0]
    assert [each.exam.views[0].name for each in rig.received["PACS"][6:] if each.kind == "seg"] == ["L CC", "L MLO"]


def test_a_study_whose_images_move_to_another_one_by_one_gets_no_report_of_the_rest(rig):
    rig.send(study := tiny_study())
    rig.finish().finish()
    right_uid = uid.generate_uid()
    for image in study:
        rig.run(40).send([changed(image, StudyInstanceUID=right_uid)])
    assert [len(report.library) for report in rig.finish().reports()] == [4, 4]


def test_two_archives_get_results_under_their_own_patient_ids(rig):
    rig.set_peers(peer(1), peer(2, "SECOND"))
    rig.send(study := tiny_study(PatientID="A"))
    rig.work()
    rig.send([changed(image, PatientID="B") for image in study], "SECOND")
    rig.finish()
    reports = [(report.patient, report.code) for title in ("PACS", "SECOND") for report in rig.reports(title)]
    assert (reports, rig.alerts()) == ([("A", "111242"), ("B", "111242")], "")


def test_one_archives_correction_leaves_the_other_its_results(rig):
    rig.set_peers(peer(1), peer(2, "SECOND"))
    rig.send(study := tiny_study(PatientID="A"))
    rig.send(study, "SECOND")
    rig.work()
    rig.send([changed(image, PatientID="B") for image in study], "SECOND")
    rig.finish()
    assert [[report.patient for report in rig.reports(title)] for title in ("PACS", "SECOND")] == [["A"], ["B"]]

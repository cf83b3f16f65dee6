import pytest
from pydicom import uid

from tests.harness import images
from tests.harness.images import L_CC, L_MLO, R_CC, R_MLO, another
from tests.harness.rig import tiny_study


def test_a_lone_breast_is_reported_with_the_missing_views_first_and_never_as_clean(rig):
    study = tiny_study()
    rig.send([study[R_CC], study[R_MLO]])
    [report] = rig.finish().reports()
    assert (report.text.split(". ")[0], report.code) == ("MISSING VIEWS: L CC, L MLO", "111243")


def test_a_refused_view_counts_as_not_analysed_until_it_comes_again(rig):
    study = tiny_study()
    rig.send([study[R_CC], study[R_MLO]])
    assert rig.send([study[L_CC], study[L_MLO]], problem="the disk is nearly full") == [0xA700] * 2
    [report] = rig.finish().reports()
    assert report.text.startswith("MISSING VIEWS: L CC, L MLO. NOT ANALYSED: L CC (the node refused it: the disk is")
    assert report.code == "111243"
    rig.send(study)
    assert [(each.code, each.predecessors) for each in rig.run().reports()[1:]] == [("111242", [report.sop_uid])]


@pytest.mark.parametrize("gap", [40, 120])
def test_views_that_come_minutes_apart_give_one_report(rig, gap):
    for image in tiny_study():
        rig.run(gap).send([image])
    assert [len(report.library) for report in rig.run().reports()] == [4]
    assert rig.finish().count() == 6


@pytest.mark.parametrize("sop_class", [uid.BreastTomosynthesisImageStorage, uid.XRayRadiationDoseSRStorage])
def test_any_object_keeps_the_study_open_while_it_arrives_and_afterwards(rig, sop_class):
    study = tiny_study()
    rig.send(study[:2])
    transfer = rig.run(100).begin()
    spool = rig.spool(transfer, another(study[0], SOPClassUID=sop_class))
    rig.run(600).intake.store(transfer, spool)
    rig.intake.end(transfer)
    rig.run(100).send(study[2:])
    assert [report.exam.missing_views for report in rig.finish().reports()] == [[]]


@pytest.mark.parametrize(("count", "seconds"), [(2, 150), (4, 10)])
def test_a_transfer_that_stays_open_does_not_keep_the_study_open(rig, count, seconds):
    transfer = rig.begin()
    for image in tiny_study()[:count]:
        rig.intake.store(transfer, rig.spool(transfer, image))
    assert not rig.run(seconds - 1).reports()
    assert len(rig.run(1).reports()) == 1


def test_time_in_which_the_node_was_down_is_not_quiet(rig):
    rig.send(tiny_study()[:2])
    rig.seconds += 3600
    rig.restart()
    assert not rig.run(149).reports()


def test_late_images_of_a_whole_exam_gather_into_one_more_report(rig):
    rig.send(study := tiny_study())
    for image in study[:3]:
        rig.run(40).send([another(image)])
    first, second = rig.finish().reports()
    assert (len(second.library), second.predecessors) == (7, [first.sop_uid])


def test_twins_and_synthetic_views_that_follow_neither_delay_nor_renew_the_results(rig):
    study = tiny_study()
    twins = list(map(images.raw_twin, study))
    rig.send(study)
    rig.send([*twins, *map(images.synthetic, study)])
    assert rig.run().count() == rig.finish().count() == 6


def test_four_for_processing_views_wait_half_a_minute_for_their_twins(rig):
    rig.send([images.changed(each, SOPClassUID=images.FOR_PROCESSING) for each in tiny_study()])
    assert (rig.run(29).count(), rig.run(1).count()) == (0, 6)


@pytest.mark.parametrize("note_is_first", [False, True])
def test_a_rejected_image_is_left_out_and_named_whenever_the_note_comes(rig, note_is_first):
    study = tiny_study()
    objects = [[*study, blurred := another(study[L_CC])], [images.rejection_note(blurred)]]
    for each in objects[:: -1 if note_is_first else 1]:
        rig.finish().send(each)
    report = rig.finish().reports()[-1]
    assert report.library == {image.SOPInstanceUID for image in study}
    assert report.text.startswith("REJECTED and left out: L CC (rejected for quality reasons).")


def test_a_note_on_an_expired_retention_period_changes_nothing(rig):
    rig.send(study := tiny_study())
    rig.run().send([images.rejection_note(*study, reason="113039")])
    assert (rig.finish().count(), rig.progress()) == (6, ["delivered"])


def test_rejecting_a_whole_study_after_its_results_went_out_raises_an_alert(rig):
    rig.send(study := tiny_study())
    rig.run().send([images.rejection_note(*study, reason="113038")])
    assert (rig.finish().count(), rig.progress()) == (6, ["rejected"])
    assert "all its images were rejected" in rig.alerts()

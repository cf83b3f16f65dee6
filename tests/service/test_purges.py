import pytest
from pydicom import uid
from sqlalchemy import update

from dicomnode.ledger.schema import Study
from dicomnode.service import retention
from tests.harness import images
from tests.harness.images import L_CC, another, changed
from tests.harness.node import peer
from tests.harness.rig import FAINT, filled, tiny_study


@pytest.fixture
def purged(rig):
    """A study with twins and a spot view, reported and purged."""
    study = tiny_study(PatientName="Purged^Person", PatientID="SECRET")
    study += [*map(images.raw_twin, study), another(study[L_CC], PaddleDescription="SPOT")]
    rig.send(study)
    rig.run().purge()
    assert (rig.count(), rig.progress()) == (6, [])
    return study


def test_a_purge_leaves_no_patient_details_and_no_file(rig, purged):
    stored = b"".join(path.read_bytes() for path in rig.folder.rglob("*") if path.is_file())
    assert not any(word in stored for word in (b"Purged", b"SECRET", purged[0].SOPInstanceUID.encode()))


@pytest.mark.parametrize("part", [slice(None), slice(1), slice(8, 9), slice(None, None, -1)])
@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.JPEGLSLossless])
def test_the_same_study_or_any_part_of_it_gives_nothing_new(rig, purged, syntax, part):
    for _ in range(2):
        for image in purged[part]:
            rig.send([images.encoded(image, syntax)])
        assert (rig.finish().count(), rig.progress()) == (6, ["delivered"])
        rig.purge()


def test_a_repeat_that_is_refused_gives_nothing_new(rig, purged):
    rig.send(purged, problem="the disk is nearly full")
    assert rig.finish().count() == 6


@pytest.mark.parametrize("pause", [0, 200])
def test_one_more_view_gives_a_report_of_the_whole_exam_that_names_the_earlier_one(rig, purged, pause):
    rig.send(purged)
    rig.run(pause).send([another(purged[0], SourceImageSequence=None)])
    rig.finish().send(purged)
    first, second = rig.finish().reports()
    assert (len(second.library), second.predecessors, len(second.exam.marks())) == (6, [first.sop_uid], 2)
    assert rig.count() == 6 + 3  # the SEGs that the peer has still hold


def test_a_late_view_alone_gives_a_report_that_says_what_it_lacks(rig, purged):
    rig.send([another(purged[0])])
    first, second = rig.finish().reports()
    assert "lacks 4 images that an earlier report covered" in second.text
    assert (second.code, second.predecessors) == ("111243", [first.sop_uid])


def test_a_partial_report_gives_way_when_the_whole_study_comes_again_after_a_second_purge(rig, purged):
    rig.send([late := another(purged[0], SourceImageSequence=None)])
    rig.finish().purge()
    rig.send([*purged, late])
    assert [len(report.library) for report in rig.finish().reports()] == [5, 1, 6]


@pytest.mark.parametrize(
    "correct", [lambda image: changed(image, WindowWidth=3000), lambda image: filled(image, FAINT)]
)
def test_a_correction_after_a_purge_is_reported(rig, purged, correct):
    rig.send([*purged[1:], correct(purged[0])])
    assert len(rig.finish().reports()) == 2


def test_resend_and_a_second_peer_get_results_after_a_purge(rig, purged):
    rig.set_peers(peer(1), peer(2, "SECOND"))
    for title in ("PACS", "SECOND"):
        rig.send(purged, title)
    assert (rig.finish().count(), rig.count("SECOND")) == (6, 6)
    rig.act("resend")
    assert rig.run().count() == 12


def test_after_delete_the_reports_name_the_earlier_ones(rig):
    study = tiny_study()
    for _ in range(3):
        rig.send(study)
        rig.run().act("delete")
    uids = [report.sop_uid for report in rig.reports()]
    assert [report.predecessors for report in rig.reports()] == [[], uids[:1], uids[:2]]


def test_a_full_disk_takes_the_oldest_finished_studies_first_and_spares_the_rest(rig):
    rig.set_peers(peer(1), peer(2, "REFUSES"), peer(3, "DOWN"))
    rig.config = rig.config.model_copy(
        update={"node": rig.config.node.model_copy(update={"undeliverable_after_days": -1})}
    )
    for title in ("REFUSES", "DOWN", *["PACS"] * 13):
        rig.send(tiny_study()[:1], title)
    rig.wait(150)
    rig.work()
    rig.deliver()
    rig.deliver("REFUSES", "refused")
    with rig.ledger.write() as session:  # the last one is too recent to go
        session.execute(update(Study).where(Study.id < 15).values(last_image_at=Study.id))

    def left_after(has_room):
        retention.make_room(rig.ledger, has_room)
        return sorted(study.id for study in rig.rows(Study))

    assert len(left_after(lambda: True)) == 15
    assert left_after(lambda: len(rig.rows(Study)) < 10) == [1, 2, 13, 14, 15]
    assert left_after(lambda: len(rig.rows(Study)) < 4) == [1, 2, 15]
    assert left_after(lambda: False) == [2, 15]
    assert len(list(rig.ledger.files.iterdir())) == 2 * 4

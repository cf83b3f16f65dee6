"""When the other view of a breast has its say in an image's marks."""

import pytest

from dicomnode.analyses.masses.scoring import score
from dicomnode.findings import Findings
from dicomnode.ledger.database import Ledger
from dicomnode.ledger.schema import Image, Study
from dicomnode.service import closing
from tests.analyses.test_scoring import PAIRING, candidate, view

FAINT, CLEAR = candidate(0.3, (80, 100)), candidate(0.9, (82, 108))  # one lesion, which FAINT alone does not mark


class Case:
    def __init__(self, session):
        self.session = session
        texts = ("study_uid", "patient_key", "sender", "patient_id", "patient_name", "search_name", "accession")
        self.study = Study(
            **dict.fromkeys((*texts, "study_date"), ""),
            is_trial=False,
            is_background=False,
            operating_point="balanced",
            routes={"PACS": ["seg", "cad_sr"]},
        )
        session.add(self.study)

    def receive(self, view_name, laterality="L"):
        texts = dict.fromkeys(("sop_uid", "header_digest", "encoded_digest"), "")
        image = Image(**texts, is_view=True, for_processing=False, exposures=[], header=b"", state="queued")
        image.laterality, image.view = laterality, view_name
        self.study.images.append(image)
        closing.reopen(self.study)
        self.session.flush()
        return image

    def analysed(self, image, *candidates):
        image.state, image.findings = "analysed", score(view(*candidates), PAIRING).model_dump_json()
        closing.advance(self.session, self.study)
        return image

    def close(self):
        self.study.state = "closing"
        closing.advance(self.session, self.study)

    def segs(self, image):
        """Whether each that was planned is still current."""
        return [each.is_current for each in self.study.results if (each.kind, each.image_ids) == ("seg", [image.id])]


@pytest.fixture
def case(tmp_path):
    with Ledger(tmp_path).write() as session:
        yield Case(session)


def is_marked(image):
    return bool(Findings.model_validate_json(image.findings).marks("balanced"))


def test_a_segmentation_waits_for_the_other_view_but_not_for_the_study(case):
    cc = case.analysed(case.receive("CC"), FAINT)
    case.analysed(case.receive("MLO", "R"), CLEAR)
    assert (case.segs(cc), is_marked(cc)) == ([], False)
    mlo = case.analysed(case.receive("MLO"), CLEAR)
    assert (case.segs(cc), case.segs(mlo), is_marked(cc)) == ([True], [True], True)


@pytest.mark.parametrize(("view_name", "laterality"), [("ML", "L"), ("CC", "")])
def test_a_view_that_can_have_no_partner_does_not_wait(case, view_name, laterality):
    assert case.segs(case.analysed(case.receive(view_name, laterality), CLEAR)) == [True]


def test_a_view_whose_partner_failed_is_reported_on_its_own_evidence(case):
    cc = case.analysed(case.receive("CC"), candidate(0.41))
    case.receive("MLO").state = "failed"
    case.close()
    assert (case.segs(cc), is_marked(cc)) == ([True], True)


def test_reported_marks_stay_when_the_other_view_comes_late(case):
    cc = case.analysed(case.receive("CC"), CLEAR)
    case.close()
    reported, mlo = cc.findings, case.analysed(case.receive("MLO"), FAINT)
    case.close()
    assert (case.segs(cc), cc.findings, is_marked(mlo)) == ([True], reported, True)


@pytest.mark.parametrize(("corrected", "segs"), [([CLEAR], [True]), ([], [False, True]), (None, [False, True])])
def test_a_mark_that_rested_on_a_wrong_image_is_withdrawn(case, corrected, segs):
    """The other view comes again with the same lesion, with none, or under another patient."""
    cc, mlo = case.analysed(case.receive("CC"), FAINT), case.analysed(case.receive("MLO"), CLEAR)
    case.close()
    closing.replace(case.session, mlo, "it was corrected")
    if corrected is not None:
        case.analysed(case.receive("MLO"), *corrected)
    case.close()
    assert (case.segs(cc), is_marked(cc)) == (segs, bool(corrected))
    assert [each.is_current for each in case.study.results if each.kind == "cad_sr"] == [False, True]

"""A new analysis needs a class and a place in the tuple, and nothing else."""

import pytest
from pydicom import uid

from dicomnode.analyses import catalogue
from dicomnode.analyses.analysis import Analysis, Marking
from dicomnode.analyses.anatomy.analysis import Anatomy
from dicomnode.errors import NotAnalysable
from dicomnode.findings import Concept, Grading, Outcome
from dicomnode.results.build import build
from dicomnode.results.summary import summary
from tests.harness import images, judges
from tests.harness.views import THRESHOLDS, candidate

CLUSTER = Concept("129769006", "SCT", "Calcification Cluster")


class MarksEveryCc(Analysis):
    name = subject = algorithm = "calcifications"
    marking = Marking("Calcifications", "calcifications", CLUSTER, CLUSTER, (0, 200, 255))

    def prepare(self, image, models):
        if image.is_mlo:
            raise NotAnalysable("the image is too coarse")

    def find(self, prepared, predictors, earlier):
        centre = (40 if Anatomy.of(earlier).chest_wall_on_left else 140, 100)
        return Outcome(findings=[candidate(0.5, centre)], grading=Grading(thresholds=THRESHOLDS))


@pytest.fixture(scope="module")
def exam(exam_of):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(catalogue, "ANALYSES", (*catalogue.ANALYSES[:2], MarksEveryCc()))
        yield exam_of(images.study())


def test_its_marks_are_numbered_with_the_others_in_every_result(exam):
    assert sorted({mark.label for mark in exam.marks()}) == ["Calcifications 2", "Calcifications 3", "Candidate 1"]
    assert "Calcifications 2" in judges.segments(build("seg", exam, uid.generate_uid(), images.R_CC))
    for kind, name in (("cad_sr", "111059"), ("measurement_sr", "121071")):
        findings = judges.find(build(kind, exam, uid.generate_uid()), name)
        assert [each.ConceptCodeSequence[0].CodeValue for each in findings].count(CLUSTER.value) == 2
    assert [len(image["calcifications"] or ()) for image in summary(exam)["images"]] == [1, 1, 0, 0]


def test_where_it_fails_the_masses_are_still_reported_and_the_gap_is_named(exam, tmp_path):
    report = build("cad_sr", exam, uid.generate_uid())
    assert judges.statements(report).startswith("NOT ANALYSED for calcifications: R MLO (the image is too coarse).")
    assert "Calcifications were not searched for" not in judges.statements(report)
    assert judges.summary_code(report) == "111244"
    assert judges.errors(report, tmp_path, templates=False) == []
    left_mlo = summary(exam)["images"][images.L_MLO]
    assert (left_mlo["analysed"], len(left_mlo["candidates"]), left_mlo["calcifications"]) == (False, 1, None)

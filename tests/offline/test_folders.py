import json

import pytest
from pydicom import uid

from dicomnode.exam.assembly import assemble
from dicomnode.offline.folders import FINDINGS, folders_for
from dicomnode.offline.studies import survey
from dicomnode.results.build import build
from dicomnode.results.summary import summary
from tests.harness import classes, images
from tests.harness.images import another, changed

NOBODY = {"PatientID": "", "PatientName": "Anonymous"}


@pytest.fixture
def run(tmp_path_factory):
    """Writes reports as `analyze` does, on images that need no models, and gives the folders' names."""
    out = tmp_path_factory.mktemp("out")

    def write(*stored):
        studies = survey(images.save(stored, tmp_path_factory.mktemp("in"))).studies
        for study, folder in zip(studies, folders := folders_for(studies, out), strict=True):
            folder.mkdir(exist_ok=True)
            exam = assemble(study.views, "balanced")
            build("cad_sr", exam, uid.generate_uid()).save_as(folder / "cad_sr.dcm", enforce_file_format=True)
            (folder / FINDINGS).write_text(json.dumps(summary(exam)))
        return [folder.name for folder in folders]

    return write


@pytest.fixture
def image():
    return classes.projection(images.study(StudyInstanceUID="1.2")[0])


def test_each_patient_keeps_her_folder_from_run_to_run(run, image):
    other, third = changed(image, PatientID="OTHER"), another(image, PatientName="Someone^Else")
    assert [run(image), run(other), run(third, other, another(image))] == [
        ["1.2"],
        ["1.2-2"],
        ["1.2-3", "1.2-2", "1.2"],
    ]


def test_patients_with_no_id_are_told_apart_by_their_images(run, image):
    first, second = another(image, **NOBODY), another(image, **NOBODY)
    assert [run(first), run(second), run(first)] == [["1.2"], ["1.2-2"], ["1.2"]]


def test_a_numbered_folder_is_not_taken_by_a_study_of_that_name(run, image):
    namesake = another(image, StudyInstanceUID="1.2-2")
    assert run(image, another(image, PatientID="OTHER"), namesake) == ["1.2", "1.2-2", "1.2-2-2"]

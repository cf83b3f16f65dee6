"""Results on mammograms of the other classes, and the patient's name and ID in all results."""

import io

import pydicom
import pytest
from pydicom import uid

from dicomnode.api import StudyResult
from tests.harness import classes, images, judges
from tests.harness.images import L_CC, L_MLO, R_CC, R_MLO, changed

OUTPUTS = ["cad_sr", "measurement_sr", "seg", "gsps", "capture"]


def test_results_on_every_class_are_valid_and_refer_to_the_images_as_stored(exam_of, tmp_path):
    study = images.study()
    stored = [
        classes.radiograph(study[R_CC]),
        classes.raw_radiograph(study[R_MLO]),
        classes.capture(study[L_CC]),
        classes.synthetic_in_tomosynthesis(study[L_MLO]),
        classes.capture(study[L_CC], SOPClassUID=uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage),
        classes.tomosynthesis(study[R_CC], ViewCodeSequence=None, ViewPosition="ML"),
    ]
    exam = exam_of(stored)
    assert {mark.view.uid for mark in exam.marks()} == {image.SOPInstanceUID for image in stored[2:5]}
    class_of = {image.SOPInstanceUID: image.SOPClassUID for image in stored}
    for result in StudyResult(exam).datasets(OUTPUTS):
        assert judges.errors(result, tmp_path, templates=result.SOPClassUID == uid.MammographyCADSRStorage) == []
        references = [item for each in result.iterall() if each.VR == "SQ" for item in each.value]
        referenced = {(item.get("ReferencedSOPInstanceUID"), item.get("ReferencedSOPClassUID")) for item in references}
        assert {(None, None)} < referenced | {(None, None)} <= {(None, None), *class_of.items()}


def test_an_exam_of_tomosynthesis_alone_gets_valid_reports_that_name_each_view_once(exam_of, tmp_path):
    study = images.study()
    exam = exam_of([*map(classes.tomosynthesis, study), *map(classes.projection, study * 2)])
    for result in StudyResult(exam).datasets(OUTPUTS):
        assert judges.errors(result, tmp_path, templates=False) == []
    [report] = StudyResult(exam).datasets(["cad_sr"])
    assert judges.summary_code(report) == "111245"
    assert judges.statements(report).count("(tomosynthesis)") == 4


@pytest.mark.parametrize(
    ("character_set", "name"),
    [
        ("ISO_IR 13", "ﾔﾏﾀﾞ ﾊﾅｺ^A1".encode("shift_jis")),
        ("ISO_IR 192", "Müller^Åse".encode("latin-1")),
        ("ISO_IR 100", "Dvořák^Žofie".encode()),
        ("", "山田^表".encode("shift_jis")),  # a second byte is a backslash
        ("GBK", b"\xcd\xf5^\x81"),
        ("\\ISO 2022 IR 87", b"Yamada=\x1b$B;3ED\x1b(J^\x1b$B2V;R\x1b(J="),
        ("ISO_IR 999", b"\xa1\xff^^"),
    ],
)
def test_results_carry_the_name_and_the_id_byte_for_byte(exam_of, character_set, name):
    name += b" " * (len(name) % 2)
    keywords = ("PatientName", "PatientID", "IssuerOfPatientID", "AccessionNumber")
    image = changed(images.study()[L_CC], SpecificCharacterSet=character_set, **dict.fromkeys(keywords, name))
    exam = exam_of([image])
    for result in StudyResult(exam).datasets(OUTPUTS):
        assert result.PatientName.original_string
        result.save_as(file := io.BytesIO(), enforce_file_format=True)
        written = pydicom.dcmread(io.BytesIO(file.getvalue()))
        assert [written.get_item(keyword).value for keyword in keywords] == [name] * 4


def test_the_api_gives_the_name_and_the_id_as_text(exam_of):
    image = changed(images.study()[L_CC], SpecificCharacterSet="ISO_IR 192", PatientName="王^芳", PatientID="Å1")
    [result] = StudyResult(exam_of([image])).datasets(["cad_sr"])
    assert (str(result.PatientName), result.PatientID) == ("王^芳", "Å1")

import re
from itertools import product

import cv2
import numpy as np
import pytest
from pydicom import uid

from dicomnode.errors import UserError
from dicomnode.reading.geometry import Geometry
from dicomnode.reading.mammogram import read_mammogram
from dicomnode.results.build import build
from dicomnode.training.data.cases import Case, read_cases
from dicomnode.training.data.examples import as_served
from dicomnode.training.data.labelled_image import load
from tests.harness import images
from tests.results.test_same_tissue import turned


def rewritten(table, change):
    (path := table.with_name("other.csv")).write_bytes(change(table.read_text()).encode())
    return path


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(",", ";").replace("0.2", "0,2"),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(",", ", ").replace("train", "Train").replace("row_mm", "Row mm"),
        lambda text: "Our images,,,\n\n" + text + ",,,,\n",
    ],
)
def test_a_table_as_spreadsheets_save_it_reads_the_same(table, change):
    clean, other = (
        [case.model_dump(exclude={"where"}) for case in read_cases(path)] for path in (table, rewritten(table, change))
    )
    assert other == clean


def test_a_patient_is_one_patient_in_upper_and_lower_case(table):
    cases = read_cases(rewritten(table, lambda text: text.replace("P1", "p0")))
    assert (cases[1].patient, cases[1].is_of_normal_exam) == ("P0", False)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("P7", "P0", "row 9: patient P0 is in val here and in train at other.csv row 2"),
        ("P7", "p0", "row 9: patient p0 is in val"),
        ("3.png", "33.png", 'row 5, image "33.png"'),
        ("P1,L,MLO,0.2", "P1,L,MLO,200", 'row 3, row_mm "200"'),
        ("lesion,2-mass.png", "lesion,", 'row 4: a row whose finding is "lesion" needs a lesion_mask'),
        ("patient", "person", "no column named patient"),
        ("1.png,train", "0.png,train", "row 3: the image is listed already"),
    ],
)
def test_a_mistake_names_its_row(table, old, new, words):
    with pytest.raises(UserError, match=re.escape(words)):
        read_cases(rewritten(table, lambda text: text.replace(old, new)))


def test_a_mask_of_another_size_names_its_row(table):
    cv2.imwrite(str(table.with_name("small.png")), np.ones((5, 5), np.uint8))
    with pytest.raises(UserError, match=r"row 2: small\.png has"):
        load(read_cases(rewritten(table, lambda text: text.replace("0-mass", "small")))[0])


def test_training_and_evaluation_see_the_pixels_that_a_node_sees(detector, tmp_path):
    """A steep window makes the order of reducing and windowing matter."""
    image = images.changed(images.study((2400, 1800))[images.L_CC], VOILUTFunction="SIGMOID", WindowWidth=1500)
    [path] = images.save([image], tmp_path)
    (tmp_path / "table.csv").write_text(f"image,split,patient,finding\n{path.name},train,1,none")
    [loaded] = as_served(read_cases(tmp_path / "table.csv"), detector.models.settings["lesion"].preprocessing)
    assert np.array_equal(loaded.pixels, read_mammogram(path, detector.models.coarsest_input_mm).pixels)
    assert loaded.mask_spacing == pytest.approx((0.1, 0.1))


def test_the_further_columns_are_checked_only_by_the_commands_that_use_them(fine_table):
    cases = read_cases(rewritten(fine_table, lambda text: text.replace("none,b,1", "some,dense,1")))
    assert (cases[0].density_level, cases[0].assessment) == (2, 4)
    with pytest.raises(UserError, match='row 3, density "dense": it must be one of a, b'):
        _ = cases[1].density_level
    with pytest.raises(UserError, match='row 3, calcifications "some"'):
        Case.for_clusters(cases)


@pytest.mark.parametrize("turns", list(product([False, True], repeat=3)))
def test_points_of_a_table_come_upright_as_its_image_does(turns):
    geometry, points = Geometry((300, 200), (0.1, 0.2), *turns), np.array([[5.0, 7.0], [20.0, 11.0]])
    assert geometry.to_upright(geometry.to_stored(points)) == pytest.approx(points)


def test_a_rotated_dicom_image_with_a_seg_gives_upright_labels(exam_of, tmp_path):
    image, _, _ = turned(images.study()[images.L_MLO], np.zeros(2), True, True, False, False)
    exam = exam_of([image])
    image.save_as(tmp_path / "image.dcm", enforce_file_format=True)
    build("seg", exam, uid.generate_uid()).save_as(tmp_path / "seg.dcm")
    header = "image,split,patient,finding,lesion_mask,pectoral_mask\n"
    (tmp_path / "table.csv").write_text(header + "image.dcm,train,1,lesion,seg.dcm,seg.dcm")
    loaded = load(*read_cases(tmp_path / "table.csv"))
    assert loaded.lesions()[0].centre == pytest.approx(exam.marks()[0].finding.centre, abs=0.5)
    assert loaded.is_mlo
    assert loaded.muscle[10, 10]
    images.another(image).save_as(tmp_path / "image.dcm", enforce_file_format=True)
    with pytest.raises(UserError, match="segments another image"):
        load(*read_cases(tmp_path / "table.csv"))

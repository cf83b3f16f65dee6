import io

import cv2
import highdicom as hd
import numpy as np
import pydicom
import pytest
from pydicom import uid

from dicomnode.exam.assembly import assemble
from dicomnode.imaging.outlines import fill
from dicomnode.results.build import build
from dicomnode.results.parts import parts
from dicomnode.results.segmentation import set_frames
from tests.harness import images, judges
from tests.harness.images import L_CC, L_MLO, R_CC, changed
from tests.harness.programs import run
from tests.results.test_same_tissue import lookup_table, monochrome1

KINDS = ("seg", "cad_sr", "measurement_sr", "gsps", "capture")


def written(kind, exam, part=0):
    build(kind, exam, uid.generate_uid(), part, predecessors=[uid.generate_uid()]).save_as(
        buffer := io.BytesIO(), enforce_file_format=True
    )
    return pydicom.dcmread(io.BytesIO(buffer.getvalue()))


@pytest.fixture(scope="module")
def exams(exam_of):
    study = images.study()
    implant = changed(study[L_CC], BreastImplantPresent="YES")
    anonymous = dict.fromkeys(
        ("PatientName", "PatientID", "StudyDate", "StudyID", "AccessionNumber", "ImageLaterality")
    )
    anonymous |= dict.fromkeys(("ViewPosition", "ViewCodeSequence", "PatientOrientation", "SeriesInstanceUID"))
    anonymous |= {
        "PatientBirthDate": "00000000",
        "PatientSex": "U",
        "StudyTime": "12:00:00",
        "SpecificCharacterSet": "",
    }
    return {
        "marked": exam_of([lookup_table(study[0]), *study[1:]]),
        "clean": exam_of(images.normal_study(images.FINE), "specific"),
        "partial": exam_of([study[R_CC], implant], "specific"),
        "none": exam_of([implant]),
        "anonymous": exam_of([changed(study[L_MLO], **anonymous)]),
    }


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["marked", "clean", "partial", "none", "anonymous"])
def test_validators_find_no_errors(exams, tmp_path, name, kind):
    exam, templates = exams[name], name in ("marked", "clean") or (name, kind) == ("partial", "cad_sr")
    assert len(parts(kind, exam)) or not exam.analysed
    for part in range(len(parts(kind, exam))):
        assert judges.errors(written(kind, exam, part), tmp_path, templates) == []


@pytest.mark.parametrize("kind", ["cad_sr", "measurement_sr"])
@pytest.mark.parametrize(
    ("name", "code"), [("marked", "111242"), ("clean", "111241"), ("partial", "111243"), ("none", "111245")]
)
def test_a_partly_analysed_exam_never_reads_as_clean(exams, kind, name, code):
    report = written(kind, exams[name])
    text = judges.statements(report)
    assert judges.summary_code(report) == code
    assert ("NOT ANALYSED: L CC (implant in the view)" in text) == (name in ("partial", "none"))
    assert "research use" in text
    assert ("Calcifications were not searched for" in text) == (name in ("marked", "partial"))


def test_a_clean_cad_report_has_no_findings_at_all(exams):
    assert judges.find(written("cad_sr", exams["clean"]), "111059") == []


@pytest.mark.parametrize("kind", KINDS)
def test_each_result_names_the_model(exams, detector, kind):
    assert detector.models.version in written(kind, exams["marked"]).SoftwareVersions


def test_both_views_of_the_mass_are_tracked_as_one_lesion(exams):
    cad, measurements = (written(kind, exams["marked"]) for kind in ("cad_sr", "measurement_sr"))
    for report in (cad, measurements):
        identifiers = [item.TextValue.split(":")[-1] for item in judges.find(report, "112039")]
        assert identifiers == ["Candidate 1 in L CC and L MLO"] * 2
    assert [len({item.UID for item in judges.find(report, "112040")}) for report in (cad, measurements)] == [1, 2]


def test_the_line_under_the_long_axis_has_its_length(exams):
    axes = judges.find(written("measurement_sr", exams["marked"]), "103339001")
    assert len(axes) == 2
    for axis in axes:
        start, end = judges.points(axis.ContentSequence[0]) * exams["marked"].views[0].geometry.stored_spacing
        assert np.linalg.norm(end - start) == pytest.approx(axis.MeasuredValueSequence[0].NumericValue, abs=0.1)


def test_a_view_with_nothing_to_segment_gets_one_empty_segment(exams):
    [(label, frame)] = judges.segments(written("seg", exams["clean"], R_CC)).items()
    assert (label, frame.any()) == ("No marks", False)


def test_weaker_marks_are_optional_with_their_operating_point(exam_of, tmp_path):
    exam = exam_of([images.study()[L_MLO]], "specific")
    masses = exam.views[0].outcomes["masses"]
    strong, thresholds = masses.findings[0], masses.grading.thresholds
    weaker = [
        strong.model_copy(update={"certainty": thresholds[point] + 0.001}) for point in ("balanced", "candidates")
    ]
    masses.findings = [strong, *weaker]
    exam = assemble(exam.views, "specific")
    report = written("cad_sr_optional", exam)
    intents = [item.ContentSequence[0].ConceptCodeSequence[0].CodeValue for item in judges.find(report, "111059")]
    assert intents[:3] == ["111150", "111151", "111151"]
    numbers = [
        item.MeasuredValueSequence[0].NumericValue
        for code in ("111071", "111072")
        for item in judges.find(report, code)
    ]
    assert numbers == [1, 2, 2]
    assert judges.errors(report, tmp_path) == []
    assert len(judges.find(written("cad_sr", exam), "111010")) == 1


@pytest.mark.parametrize(("name", "count"), [("marked", 2), ("clean", 0)])
def test_results_read_back_in_highdicom(exams, name, count):
    exam = exams[name]
    groups = hd.sr.ComprehensiveSR.from_dataset(
        written("measurement_sr", exam)
    ).content.get_planar_roi_measurement_groups()
    assert len(groups) == len(exam.marks()) == count
    for group, mark in zip(groups, sorted(exam.marks(), key=lambda mark: -mark.finding.certainty), strict=True):
        assert group.get_measurements()[0].value == mark.finding.long_axis_mm
        assert len(group.roi.value) == len(mark.finding.outline) + 1
    for part, view in enumerate(exam.views):
        seg = hd.seg.Segmentation.from_dataset(written("seg", exam, part))
        masks = seg.get_pixels_by_source_instance([view.uid])[0]
        assert np.array_equal(np.moveaxis(masks, -1, 0), list(judges.segments(seg).values()))
    assert hd.Image.from_dataset(written("capture", exam)).get_stored_frame(1).shape[2] == 3


@pytest.mark.parametrize(
    ("shape", "count", "kind"),
    [((40, 35), 4, "BINARY"), ((36, 50), 3, "BINARY"), ((37, 51), 1, "BINARY"), ((37, 51), 3, "FRACTIONAL")],
)
def test_frames_hold_exactly_their_polygons_and_begin_on_a_byte(exams, shape, count, kind):
    seg = written("seg", exams["marked"])
    seg.NumberOfFrames = count
    polygons = [
        np.random.default_rng(seed).uniform(-0.2, 1.2, (4, 2)).clip(0, 1) * shape[::-1] for seed in range(count)
    ]
    set_frames(seg, [[each] for each in polygons], shape)
    assert seg.SegmentationType == kind
    assert np.array_equal(seg.pixel_array.reshape(-1, *shape), [fill(polygon, shape) for polygon in polygons])


def test_dcmtk_reads_frames_of_an_odd_size_unshifted(exams, tmp_path):
    seg = written("seg", exams["marked"], L_MLO)
    assert seg.Rows * seg.Columns % 8
    seg.save_as(tmp_path / "seg.dcm")
    run("dcm2pnm", "--all-frames", "--write-png", tmp_path / "seg.dcm", tmp_path / "frame")
    for index, frame in enumerate(seg.pixel_array):
        assert np.array_equal(cv2.imread(str(tmp_path / f"frame.{index}.png"), 0) > 0, frame > 0)


@pytest.mark.parametrize("store", [changed, monochrome1, lookup_table])
def test_dcmtk_shows_the_presentation_state_with_its_mark_on_the_mass(exam_of, tmp_path, store):
    plain = images.study()[L_CC]
    exam = exam_of([store(plain)])
    written("gsps", exam).save_as(state := tmp_path / "state.dcm")
    assert "Test passed" in (checked := run("dcmpschk", state)).stdout + checked.stderr
    listing = run("dcmp2pgm", "-v", "--pstate", state, exam.views[0].path, tmp_path / "shown.pgm")
    shown = cv2.imread(str(tmp_path / "shown.pgm"), 0)
    assert np.abs(shown - images.pixels(plain) / 16).mean() < 2
    lines = (listing.stdout + listing.stderr).split("type=polyline")[1].split("coordinates:")[1].splitlines()[0]
    outline = np.array([pair.split("\\") for pair in lines.strip(" ,").split(", ")], float)
    inside = fill(outline, shown.shape)
    assert shown[inside > 0].mean() > 1.2 * shown[cv2.dilate(inside, np.ones((25, 25))) > inside].mean()


def test_views_of_opposite_polarity_get_a_presentation_state_each(exam_of):
    study = images.study()
    exam = exam_of([study[L_CC], monochrome1(study[L_MLO])])
    assert [written("gsps", exam, part).PresentationLUTShape for part in range(len(parts("gsps", exam)))] == [
        "IDENTITY",
        "INVERSE",
    ]


NAMES = {
    "ISO_IR 100": "Müller^Åse", "ISO_IR 101": "Dvořák^Žofie", "ISO_IR 109": "Ġużeppa", "ISO_IR 110": "Ķēniņa",
    "ISO_IR 144": "Иванова^Анна", "ISO_IR 127": "قباني^ليلى", "ISO_IR 126": "Διονυσία", "ISO_IR 138": "שרון^דבורה",
    "ISO_IR 148": "Çavuşoğlu", "ISO_IR 166": "นามสกุล", "ISO_IR 13": "ﾔﾏﾀﾞ^ﾊﾅｺ", "ISO_IR 192": "Wang^Fang=王^芳",
    "GB18030": "Wang^Fang=王^芳", "GBK": "王^芳", "\\ISO 2022 IR 87": "Yamada^Hanako=山田^花子=やまだ^はなこ",
    "ISO 2022 IR 13\\ISO 2022 IR 87": "ﾔﾏﾀﾞ^ﾊﾅｺ=山田^花子", "\\ISO 2022 IR 149": "Hong^Gilsun=洪^吉順=홍^길순",
    "ISO 2022 IR 149": "홍^길순", "\\ISO 2022 IR 58": "Zhang^Li=张^丽", "ISO 2022 IR 100": "Müller", "": "Müller",
}  # fmt: skip


@pytest.mark.parametrize("character_set", NAMES)
def test_results_name_the_patient_as_the_image_does(exam_of, character_set):
    name = NAMES[character_set]
    image = images.study(SpecificCharacterSet=character_set, PatientName=name, PatientID=name[:2])[L_CC]
    exam = exam_of([image])

    def as_stored(dataset):
        """Read before anything decodes them, which would hide a loss on both sides."""
        return [dataset.get_item(keyword).value for keyword in ("PatientName", "PatientID")]

    source = as_stored(pydicom.dcmread(exam.views[0].path))
    assert b"?" not in b"".join(source)
    for kind in KINDS:
        assert as_stored(written(kind, exam)) == source


def test_results_on_unmeasured_kinds_of_image_say_so(exam_of):
    study = images.study()
    synthetic = changed(study[L_CC], ImageType=["DERIVED", "PRIMARY", "", "GENERATED_2D"])
    text = judges.statements(written("cad_sr", exam_of([synthetic, images.raw_twin(study[L_MLO])])))
    assert "For Processing images is unmeasured" in text
    assert "synthetic 2D images is unmeasured" in text

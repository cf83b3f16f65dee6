"""Results in the OHIF viewer, judged by what it draws. Set SCREENSHOTS to a folder to keep the pictures."""

from functools import partial

import cv2
import numpy as np
import pytest
from pydicom import uid

from dicomnode.imaging.outlines import circle, fill
from dicomnode.results.build import build
from dicomnode.results.parts import parts
from tests.harness import classes, exams, images, judges, ohif
from tests.harness.images import L_CC, L_MLO, R_CC, R_MLO, changed
from tests.harness.pacs import Orthanc, with_dicomweb
from tests.harness.programs import wait_for
from tests.results.test_same_tissue import monochrome1, sigmoid, turned

GE = (2294, 1914)  # no whole number of bytes at one bit a pixel
WHOLE_BYTES = (600, 456)


def ge_in_one_series(exam_of):
    study = images.study(GE, SeriesInstanceUID=uid.generate_uid(), FrameOfReferenceUID=uid.generate_uid())
    return study, exam_of(study)


def stored_every_way(exam_of):
    """With a mark on the muscle, and marks that overlap."""
    study = images.study(WHOLE_BYTES)
    study[L_CC] = turned(monochrome1(study[L_CC]), np.zeros(2), True, False, True, False)[0]
    study[L_MLO] = turned(study[L_MLO], np.zeros(2), True, True, False, False)[0]
    study[R_MLO] = changed(study[R_MLO], ImageOrientationPatient=[0, -1, 0, 1, 0, 0])
    study[R_CC] = classes.synthetic_in_tomosynthesis(study[R_CC])
    findings = {
        "L CC": [exams.disc(50, 90, 0.98)],
        "L MLO": [exams.disc(15, 30, 0.61), exams.disc(50, 130, 0.55), exams.disc(57, 134, 0.34)],
        "R MLO": [exams.disc(130, 150, 0.42)],
    }
    return study, exams.with_findings(exam_of(study), findings)


@pytest.fixture(scope="module")
def orthanc(tmp_path_factory):
    with Orthanc(tmp_path_factory.mktemp("orthanc")).running(**with_dicomweb()) as running:
        yield running


@pytest.fixture(scope="module")
def viewer(orthanc, tmp_path_factory):
    with ohif.site(orthanc) as url, ohif.Viewer(tmp_path_factory.mktemp("browser"), url) as opened:
        yield opened


class Stored:
    """A study and its results, in the archive."""

    def __init__(self, orthanc, name, study, exam):
        self.name, self.exam = name, exam
        self.images = {image.SOPInstanceUID: image for image in study}
        self.segs = {
            view: build("seg", exam, uid.generate_uid(), part) for part, [view] in enumerate(parts("seg", exam))
        }
        self.report = build("measurement_sr", exam, uid.generate_uid())
        self.instances = [*study, *self.segs.values(), self.report]
        orthanc.upload(self.instances)


@pytest.fixture(scope="module", params=[ge_in_one_series, stored_every_way])
def stored(request, orthanc, exam_of):
    return Stored(orthanc, request.param.__name__, *request.param(exam_of))


def on_screen(viewer, view, points_mm):
    return viewer.on_screen(view.geometry.to_stored(points_mm))


def misplaced(viewer, view, shown, outlines):
    """How many pixels of the screen's mask lie on the wrong side of the outlines, by more than a line's width."""
    expected = np.zeros(shown.shape, np.uint8)
    for outline in outlines:
        expected |= fill(on_screen(viewer, view, outline), shown.shape)
    border = cv2.morphologyEx(expected, cv2.MORPH_GRADIENT, np.ones((9, 9)), borderValue=0)
    return np.count_nonzero((shown != expected) & (border == 0))


def shows_segments(viewer, stored, view):
    """Masses are amber, specks are blue, the muscle is green, and all else is grey."""
    pixels, own = viewer.pixels(), stored.exam.marks(view)
    marks = [mark.finding.outline for mark in own if not mark.finding.specks]
    specks = [circle(2 * radius) + np.array([x, y]) for mark in own for x, y, radius in mark.finding.specks]
    muscle = [view.anatomy.muscle] if view.anatomy.muscle else []
    blue, _, red = np.moveaxis(pixels.astype(int), 2, 0)
    return (
        viewer.image_uid() == view.uid
        and not misplaced(viewer, view, np.ptp(pixels, axis=2) > 12, [*marks, *specks, *muscle])
        and (blue - red > 12).sum() >= len(specks) / 2
        and not misplaced(viewer, view, red - blue > 12, marks)
    )


def assert_shows_segs(viewer, stored):
    viewer.open_study(stored.instances)
    for view, seg in stored.segs.items():
        viewer.open(seg)
        viewer.question()
        wait_for(partial(shows_segments, viewer, stored, view))
        viewer.load()
        wait_for(partial(shows_segments, viewer, stored, view))
        viewer.keep(f"ohif-{stored.name}-seg-{view.name}")


def assert_shows_marks(viewer, stored, view):
    """Each has its label, and a line that spans it."""
    viewer.show(stored.images[view.uid])
    marks = stored.exam.marks(view)
    expected = sorted(f"{mark.marking.label} {mark.caption}" for mark in marks)
    wait_for(lambda: sorted(text for text, _ in viewer.annotations()["labels"]) == expected)
    viewer.keep(f"ohif-{stored.name}-report-{view.name}")
    drawn = viewer.annotations()
    for mark in marks:
        outline = on_screen(viewer, view, mark.finding.outline)
        ends = np.reshape(drawn["lines"], (-1, 2, 1, 2))
        on_outline = ends[(np.linalg.norm(ends - outline, axis=3).min(2) < 1.5).all(1)]
        assert np.linalg.norm(on_outline[:, 0] - on_outline[:, 1], axis=2).max() > 0.9 * np.ptp(outline, axis=0).max()
    judges.assert_apart_and_inside([box for _, box in drawn["labels"]], viewer.pixels().shape[1::-1])


def test_every_seg_tints_its_segments_on_its_own_view_and_nothing_else(viewer, stored):
    assert len(stored.segs) == 4
    assert_shows_segs(viewer, stored)


def test_a_seg_fits_pixels_that_are_not_square(viewer, orthanc, exam_of):
    study = [turned(images.study()[L_MLO], np.zeros(2), False, False, False, True)[0]]
    assert_shows_segs(viewer, Stored(orthanc, "stretched", study, exam_of(study)))


def test_every_mark_of_the_report_shows_on_its_view_with_its_certainty(viewer, stored):
    first = max(stored.exam.marks(), key=lambda mark: mark.finding.certainty)
    assert any(len(mark.lesion) > 1 for mark in stored.exam.marks())
    viewer.open_study(stored.instances)
    viewer.open(stored.report)
    viewer.question()
    certainty = f"Certainty of Finding: {round(100 * first.finding.certainty, 1):.2f} %"
    wait_for(lambda: any(certainty in text for text, _ in viewer.annotations()["labels"]))
    assert viewer.image_uid() == first.view.uid
    outline = on_screen(viewer, first.view, first.finding.outline)
    assert any(
        len(drawn) == len(outline) + 1 and np.allclose(drawn[:-1], outline, atol=1)
        for drawn in viewer.annotations()["outlines"]
    )
    viewer.keep(f"ohif-{stored.name}-preview")
    viewer.load()
    for view in stored.exam.views:
        assert_shows_marks(viewer, stored, view)


def test_labels_of_crowded_marks_stay_apart(viewer, orthanc, exam_of):
    study = [images.study()[R_MLO]]
    stored = Stored(orthanc, "crowded", study, exams.crowded(exam_of(study)))
    viewer.open_study(stored.instances)
    viewer.open(stored.report)
    viewer.load()
    assert_shows_marks(viewer, stored, stored.exam.views[0])


def test_a_report_with_no_marks_says_so_and_names_what_was_not_analysed(viewer, orthanc, exam_of):
    study = images.study()
    study[R_CC] = changed(study[R_CC], BreastImplantPresent="YES")
    stored = Stored(orthanc, "no marks", study, exams.with_findings(exam_of(study), {}))
    viewer.open_study(stored.instances)
    viewer.open(stored.report)
    wait_for(lambda: "No candidate marks" in viewer.one("[data-cy=viewport-pane]").text)
    viewer.keep("ohif-no-marks")
    assert "NOT ANALYSED: R CC (implant in the view)" in viewer.one("[data-cy=viewport-pane]").text
    assert "PARTIAL CAD" in viewer.one("[data-cy=study-browser-thumbnail-no-image]").text


def test_the_capture_shows_the_marks_of_an_image_that_ohif_cannot_draw(viewer, orthanc, exam_of):
    image = sigmoid(images.study()[L_CC])
    capture = build("capture", exam_of([image]), uid.generate_uid())
    orthanc.upload([image, capture])
    viewer.open_study([image, capture])
    viewer.show(capture)
    row, column = np.nonzero((capture.pixel_array == (255, 190, 0)).all(2))
    x, y = viewer.on_screen(np.column_stack([column, row]) + 0.5).astype(int).T
    wait_for(lambda: np.median(np.ptp(viewer.pixels()[y, x], axis=1)) > 100)
    viewer.keep("ohif-capture")

"""No caption covers another, and none is cut off."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import ImageDraw
from pydicom import uid

from dicomnode.results import pictures
from dicomnode.results.build import build
from dicomnode.results.captions import place_captions
from tests.harness import exams, images, judges
from tests.harness.images import L_MLO, R_CC
from tests.results.test_same_tissue import turned

SQUARE = np.array([(0, 0), (20, 0), (20, 20), (0, 20)], float)


@pytest.fixture(scope="module")
def crowded(exam_of):
    study = images.study()
    study[L_MLO] = turned(study[L_MLO], np.zeros(2), True, True, False, True)[0]
    exam = exams.crowded(exam_of(study))
    unread = replace(exam.views[R_CC], state="failed", reason="WIDE WORDS " * 30 + "W" * 90, outcomes={})
    return replace(exam, views=[*exam.views, unread])


def test_a_lone_caption_stands_under_its_outline():
    [caption] = place_captions([SQUARE + 100], [60], 10, (0, 0, 300, 300))
    assert caption.box == pytest.approx((80, 120, 140, 130), abs=3)


@pytest.mark.parametrize("seed", range(10))
def test_captions_keep_off_each_other_and_off_the_outlines(seed):
    rng = np.random.default_rng(seed)
    outlines = [SQUARE + corner for corner in rng.normal((140, 280), 60, (12, 2)).clip(0, (280, 580))]
    captions = place_captions(outlines, rng.uniform(60, 120, 12), 18, (0, 0, 300, 600))
    for outline, caption in zip(outlines, captions, strict=True):
        assert list(caption.anchor) in outline.tolist()
        judges.assert_apart_and_inside([(*outline[0], *outline[2]), *(each.box for each in captions)], (300, 600))


def test_captions_go_on_below_an_area_that_is_full():
    captions = place_captions([SQUARE] * 5, [60] * 5, 10, (0, 0, 60, 20))
    judges.assert_apart_and_inside([each.box for each in captions], (60, 50))


@pytest.mark.parametrize("name", ["overlay", "capture", "too many marks"])
def test_text_in_pictures_is_whole_and_apart(crowded, exam_of, monkeypatch, name):
    written, write = {}, ImageDraw.ImageDraw.text

    def recording(draw, at, text, fill, font, **options):
        box = draw.textbbox(at, text, font, options.get("anchor"), stroke_width=options.get("stroke_width", 0))
        written.setdefault(id(draw.im), (draw.im, []))[1].append((text, box))
        write(draw, at, text, fill, font, **options)

    monkeypatch.setattr(ImageDraw.ImageDraw, "text", recording)
    exam = crowded
    if name == "too many marks":
        exam = exams.with_findings(exam_of([images.study()[L_MLO]]), {"L MLO": [exams.disc(50, 100, 0.5)] * 90})
    pictures.hanging(exam) if name == "capture" else [pictures.overlay(exam, view) for view in exam.views]
    assert {mark.caption for mark in exam.marks()} <= {text for _, each in written.values() for text, _ in each}
    for picture, texts in written.values():
        judges.assert_apart_and_inside([box for _, box in texts], picture.size)


def test_text_in_the_presentation_state_is_apart_and_anchored_to_its_outline(crowded, tmp_path):
    state = build("gsps", crowded, uid.generate_uid())
    for view, annotation in zip(crowded.analysed, state.GraphicAnnotationSequence, strict=True):
        size = view.geometry.stored_shape[::-1]
        notice, *captions = texts = annotation.TextObjectSequence
        boxes = np.array(
            [[*each.BoundingBoxTopLeftHandCorner, *each.BoundingBoxBottomRightHandCorner] for each in texts]
        )
        boxes[0] *= size * 2
        judges.assert_apart_and_inside(boxes, size)
        line_height = boxes[1, 3] - boxes[1, 1]
        assert boxes[0, 3] - boxes[0, 1] > 0.99 * line_height * len(notice.UnformattedTextValue.splitlines())
        for caption, outline in zip(captions, annotation.GraphicObjectSequence, strict=True):
            assert np.abs(judges.points(outline) - caption.AnchorPoint).sum(1).min() < 0.01
    assert judges.errors(state, tmp_path) == []

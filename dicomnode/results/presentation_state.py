"""A Grayscale Softcopy Presentation State that draws the marks over the original images."""

import textwrap
from datetime import datetime

import highdicom as hd
import numpy as np
from pydicom import Dataset, uid
from pydicom.valuerep import format_number_as_ds

from dicomnode.exam import statements
from dicomnode.reading.dicom_view import DicomExam, DicomView
from dicomnode.results import instance
from dicomnode.results.captions import place_captions
from dicomnode.results.elements import dataset, reference
from dicomnode.results.parts import parts

_LAYER = "CAD"
_LONGEST_TEXT = 1024  # the limit of the attribute
_LINES_DOWN, _CHARACTERS_ACROSS, _MARGIN = 40, 70, 0.01
_CHARACTER_WIDTH = 0.5  # as a share of a line's height
_VOI = ("VOILUTSequence", "WindowCenter", "WindowWidth", "VOILUTFunction")


def presentation_state(exam: DicomExam, sop_uid: str, group: int = 0) -> Dataset:
    now, views = datetime.now(), parts("gsps", exam)[group]
    state = hd.SOPClass(
        study_instance_uid=views[0].header.StudyInstanceUID,
        sop_class_uid=uid.GrayscaleSoftcopyPresentationStateStorage,
        modality="PR",
        transfer_syntax_uid=uid.ExplicitVRLittleEndian,
        **instance.identifiers(sop_uid, 9004),
        **instance.equipment(exam),
    )
    state.ContentLabel, state.ContentCreatorName = "CAD_RESEARCH", None
    state.ContentDescription = instance.content_description(exam)
    state.PresentationCreationDate, state.PresentationCreationTime = f"{now:%Y%m%d}", f"{now:%H%M%S}"
    series = {view.header.SeriesInstanceUID: None for view in views}
    state.ReferencedSeriesSequence = [
        dataset(
            SeriesInstanceUID=each,
            ReferencedImageSequence=[_reference(view) for view in views if view.header.SeriesInstanceUID == each],
        )
        for each in series
    ]
    state.BodyPartExamined = "BREAST"
    sides = {view.header.ImageLaterality for view in views}
    state.Laterality = sides.pop() if len(sides) == 1 else None
    state.DisplayedAreaSelectionSequence = [_displayed_area(view) for view in views]
    state.GraphicLayerSequence = [
        dataset(
            GraphicLayer=_LAYER,
            GraphicLayerOrder=1,
            GraphicLayerRecommendedDisplayGrayscaleValue=0xFFFF,
            GraphicLayerRecommendedDisplayCIELabValue=list(hd.color.CIELabColor.from_rgb(255, 190, 0).value),
        )
    ]
    state.GraphicAnnotationSequence = [_annotation(exam, view) for view in views]
    _copy_greyscale(state, views)
    return instance.finish(state, exam, "CAD marks")


def _reference(view: DicomView) -> Dataset:
    return reference(view.header.SOPClassUID, view.header.SOPInstanceUID)


def _displayed_area(view: DicomView) -> Dataset:
    return dataset(
        ReferencedImageSequence=[_reference(view)],
        DisplayedAreaTopLeftHandCorner=[1, 1],
        DisplayedAreaBottomRightHandCorner=[view.header.Columns, view.header.Rows],
        PresentationSizeMode="SCALE TO FIT",
        PresentationPixelSpacing=[format_number_as_ds(mm) for mm in view.geometry.stored_spacing],
    )


def _notice(exam: DicomExam) -> list[str]:
    """If all of it is too long, the sentences after the first give way from the end."""
    *sentences, notice = statements.statements(exam)
    shortened = ([*sentences[:kept], "See the report for the rest."] for kept in range(len(sentences) - 1, 0, -1))
    for kept in (sentences, *shortened, [sentences[0][:200], "See the report for the rest."]):
        lines = [line for sentence in (*kept, notice) for line in textwrap.wrap(sentence, _CHARACTERS_ACROSS)]
        if len("\r\n".join(lines)) <= _LONGEST_TEXT:
            break
    return lines


def _annotation(exam: DicomExam, view: DicomView) -> Dataset:
    """The viewer chooses the font, so each text gets a box of its own. Boxes are laid out in mm of the stored image."""
    notice, marks = _notice(exam), exam.marks(view)
    pixel_mm = np.array(view.geometry.stored_spacing[::-1])
    width, height = pixel_mm * view.geometry.stored_shape[::-1]
    line_height = min(height / _LINES_DOWN, (1 - 2 * _MARGIN) * width / (_CHARACTERS_ACROSS * _CHARACTER_WIDTH))
    notice_top = 1 - _MARGIN - len(notice) * line_height / height
    notice_box = (_MARGIN, notice_top, 1 - _MARGIN, 1 - _MARGIN)
    texts = [hd.pr.TextObject("\r\n".join(notice), "DISPLAY", notice_box, text_justification="LEFT")]
    outlines = [view.geometry.to_stored([*mark.finding.outline, mark.finding.outline[0]]) for mark in marks]
    captions = place_captions(
        [outline * pixel_mm for outline in outlines],
        [(len(mark.caption) + 1) * _CHARACTER_WIDTH * line_height for mark in marks],
        line_height,
        (_MARGIN * width, _MARGIN * height, (1 - _MARGIN) * width, notice_top * height),
    )
    for mark, caption in zip(marks, captions, strict=True):
        box, anchor = tuple(caption.box / np.tile(pixel_mm, 2)), tuple(caption.anchor / pixel_mm)
        texts.append(hd.pr.TextObject(mark.caption, "PIXEL", box, anchor, anchor_point_visible=True))
    graphics = [hd.pr.GraphicObject("POLYLINE", outline, "PIXEL", is_filled=False) for outline in outlines]
    annotation = dataset(ReferencedImageSequence=[_reference(view)], GraphicLayer=_LAYER, TextObjectSequence=texts)
    if graphics:
        annotation.GraphicObjectSequence = graphics
    return annotation


def _copy_greyscale(state: Dataset, views: list[DicomView]) -> None:
    """A viewer ignores the image's own greyscale attributes once a state applies."""
    windows = []
    for view in views:
        rule = view.header
        window = dataset(ReferencedImageSequence=[_reference(view)])
        window.update({rule[keyword].tag: rule[keyword] for keyword in _VOI if keyword in rule})
        if len(window) > 1:
            windows.append(window)
    if windows:
        state.SoftcopyVOILUTSequence = windows
    if "ModalityLUTSequence" in rule:
        state.ModalityLUTSequence = rule.ModalityLUTSequence
        state.ModalityLUTSequence[0].ModalityLUTType = "US"
    elif (rule.RescaleSlope, rule.RescaleIntercept) != (1, 0):
        state.RescaleSlope, state.RescaleIntercept, state.RescaleType = rule.RescaleSlope, rule.RescaleIntercept, "US"
    state.PresentationLUTShape = "INVERSE" if rule.PhotometricInterpretation == "MONOCHROME1" else "IDENTITY"

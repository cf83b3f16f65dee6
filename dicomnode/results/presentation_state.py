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
from dicomnode.results.instance import dataset
from dicomnode.results.parts import parts

_LAYER = "CAD"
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
    return instance.reference(view.header.SOPClassUID, view.header.SOPInstanceUID)


def _displayed_area(view: DicomView) -> Dataset:
    return dataset(
        ReferencedImageSequence=[_reference(view)],
        DisplayedAreaTopLeftHandCorner=[1, 1],
        DisplayedAreaBottomRightHandCorner=[view.header.Columns, view.header.Rows],
        PresentationSizeMode="SCALE TO FIT",
        PresentationPixelSpacing=[format_number_as_ds(mm) for mm in view.geometry.stored_spacing],
    )


def _annotation(exam: DicomExam, view: DicomView) -> Dataset:
    notice = "\r\n".join(line for each in statements.statements(exam) for line in textwrap.wrap(each, 70))
    if len(notice) > 1024:  # the limit of the attribute
        notice = "\r\n".join(
            [statements.statements(exam)[0][:200], "See the report for the rest.", statements.notice(exam.searches)]
        )
    texts = [hd.pr.TextObject(notice, "DISPLAY", bounding_box=(0.02, 0.88, 0.98, 0.99), text_justification="LEFT")]
    graphics = []
    for mark in exam.marks(view):
        outline = view.geometry.to_stored([*mark.finding.outline, mark.finding.outline[0]])
        graphics.append(hd.pr.GraphicObject("POLYLINE", outline, "PIXEL", is_filled=False))
        column, row = outline[np.argmax(outline[:, 1])]
        texts.append(hd.pr.TextObject(mark.caption, "PIXEL", anchor_point=(column, row), anchor_point_visible=False))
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

"""Objects of the multi-frame classes keep in functional groups what a mammogram has at its top level."""

import numpy as np
from pydicom import Dataset

from dicomnode.reading.attributes import items, numbers, terms, values

_NESTED = {
    "PixelMeasuresSequence": ("PixelSpacing",),
    "FrameVOILUTSequence": ("WindowCenter", "WindowWidth", "VOILUTFunction", "VOILUTSequence"),
    "PixelValueTransformationSequence": ("RescaleSlope", "RescaleIntercept"),
    "FrameAnatomySequence": ("FrameLaterality", "AnatomicRegionSequence"),
    "PlaneOrientationSequence": ("ImageOrientationPatient",),
    "XRay3DFrameTypeSequence": ("FrameType",),
    "XRay3DAcquisitionSequence": ("PaddleDescription",),
}
_AXES = ("RL", "AP", "FH")  # the patient's x, y and z, from negative to positive (PS3.3 C.7.6.2.1.1)
_SMALLEST_COSINE = 0.35  # an oblique view leans by 30 degrees or more, and a tilted CC view by less than 20


def lift_first_frame(header: Dataset) -> None:
    """Copies the first frame's attributes to the top level, so that one reader serves every class."""
    groups = items(header, "SharedFunctionalGroupsSequence")[:1] + items(header, "PerFrameFunctionalGroupsSequence")[:1]
    if not groups:
        return
    for holder in (header, *groups):
        for sequence, keywords in _NESTED.items():
            for item in items(holder, sequence)[:1]:
                header.update({item[keyword].tag: item[keyword] for keyword in keywords if values(item, keyword)})
    cosines = numbers(header, "ImageOrientationPatient")
    if len(cosines) == 6 and len(list(filter(None, terms(header, "PatientOrientation")))) != 2:
        header.add_new("PatientOrientation", "CS", [_direction(cosines[:3]), _direction(cosines[3:])])


def _direction(cosines: list[float]) -> str:
    strongest_first = np.argsort(-np.abs(cosines), kind="stable")
    return "".join(_AXES[axis][cosines[axis] > 0] for axis in strongest_first if abs(cosines[axis]) > _SMALLEST_COSINE)

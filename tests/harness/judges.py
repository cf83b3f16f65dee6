"""Outside validators, and reading results as a viewer would."""

from itertools import combinations
from pathlib import Path

import numpy as np
from pydicom import uid

from tests.harness.programs import missing, run

_PIXELMED = Path("/usr/share/java/pixelmed.jar")
_REPORTS = (uid.MammographyCADSRStorage, uid.ComprehensiveSRStorage)


def errors(result, folder, templates=True):
    path = folder / f"{result.SOPInstanceUID}.dcm"
    result.save_as(path, enforce_file_format=True)
    checked = run("dciodvfy", path, check=False)
    lines = (checked.stdout + checked.stderr).splitlines()
    assert lines, "dciodvfy said nothing"
    if result.SOPClassUID in _REPORTS:
        lines += run("dsrdump", path).stderr.splitlines()
        if templates:
            lines += _pixelmed(path)
    return [line for line in lines if line.startswith(("Error", "E:", "F:"))]


def _pixelmed(path):
    if not _PIXELMED.exists():
        missing("PixelMed")
    limits = [f"-Djdk.xml.xpath{name}Limit=0" for name in ("ExprOp", "ExprGrp", "TotalOp")]
    validator = [
        "-cp",
        _PIXELMED,
        "com.pixelmed.validate.DicomSRValidator",
        "-checkcontentitemorder",
        "-checktemplateid",
    ]
    output = run("java", "-XX:TieredStopAtLevel=1", *limits, *validator, path).stdout
    assert "Root Template Validation Complete" in output
    return output.splitlines()


def find(item, code_value):
    """The content items of this concept, at any depth."""
    found = []
    for child in item.get("ContentSequence", ()):
        if "ConceptNameCodeSequence" in child and child.ConceptNameCodeSequence[0].CodeValue == code_value:
            found.append(child)
        found += find(child, code_value)
    return found


def summary_code(report):
    return find(report, "111017")[0].ConceptCodeSequence[0].CodeValue


def statements(report):
    return " ".join(item.TextValue for item in find(report, "111033") + find(report, "121106"))


def library(report):
    series = report.CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence
    return {item.ReferencedSOPInstanceUID for each in series for item in each.ReferencedSOPSequence}


def points(item):
    return np.reshape(item.GraphicData, (-1, 2))


def segments(seg):
    frames = seg.pixel_array.reshape(-1, seg.Rows, seg.Columns)
    numbers = [
        each.SegmentIdentificationSequence[0].ReferencedSegmentNumber for each in seg.PerFrameFunctionalGroupsSequence
    ]
    return {seg.SegmentSequence[number - 1].SegmentLabel: frame for number, frame in zip(numbers, frames, strict=True)}


def assert_apart_and_inside(boxes, size):
    """Boxes are (left, top, right, bottom), and may touch."""
    boxes = np.reshape(boxes, (-1, 4))
    assert (boxes[:, :2] >= 0).all() and (boxes[:, 2:] <= np.add(size, 0.01)).all(), boxes
    for one, other in combinations(boxes, 2):
        assert (np.minimum(one[2:], other[2:]) - np.maximum(one[:2], other[:2])).min() < 0.01, (one, other)


def of_class(results, sop_class):
    return [result for result in results if result.SOPClassUID == sop_class]


def cad_reports(results):
    return of_class(results, uid.MammographyCADSRStorage)

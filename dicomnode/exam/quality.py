"""What the views' positioning says of the exam."""

from dicomnode.exam.assembly import Exam
from dicomnode.exam.pairing import is_other_view
from dicomnode.exam.views import View

NIPPLE_LINE_TOLERANCE_MM = 10


def shortfall_mm(exam: Exam, view: View) -> float | None:
    """How much shorter a CC view's nipple line is than the longest of that breast's MLO views."""
    if view.projection != "CC" or not view.positioning:
        return None
    lines = [each.positioning.nipple_line_mm for each in exam.views if is_other_view(view, each) and each.positioning]
    return round(max(lines) - view.positioning.nipple_line_mm, 1) if lines else None


def is_within_tolerance(shortfall: float | None) -> bool | None:
    return None if shortfall is None else abs(shortfall) <= NIPPLE_LINE_TOLERANCE_MM


def faults(exam: Exam, view: View) -> list[str]:
    if not (own := view.positioning):
        return []
    found = [f"tissue cut off at the {edge}" for edge in own.tissue_cut_off]
    if own.muscle_reaches_nipple_line is False:
        found.append("muscle short of the nipple line" if view.anatomy.muscle else "no muscle")
    if (shortfall := shortfall_mm(exam, view)) and not is_within_tolerance(shortfall):
        found.append(f"nipple line {abs(shortfall):.0f} mm {'shorter' if shortfall > 0 else 'longer'} than the MLO's")
    return found

"""Exams with marks wherever a test needs them."""

import numpy as np

from dicomnode.exam.assembly import assemble
from dicomnode.findings import Finding, Grading


def disc(x, y, certainty, radius=6.0):
    angles = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    outline = np.column_stack([x + radius * np.cos(angles), y + radius * np.sin(angles)]).tolist()
    area = round(np.pi * radius**2, 1)
    return Finding(certainty=certainty, centre=(x, y), outline=outline, long_axis_mm=2 * radius, area_mm2=area)


def with_findings(exam, by_view):
    """These take the place of what the search found, and every one is marked."""
    for view in exam.analysed:
        update = {"findings": by_view.get(view.name, []), "grading": Grading(thresholds={"specific": 0.0})}
        view.outcomes["masses"] = view.outcomes["masses"].model_copy(update=update)
    return assemble(exam.views, exam.operating_point)


def crowded(exam):
    """Every view gets a heap of marks, and one in each corner."""
    by_view = {}
    for view in exam.analysed:
        across, height = [x for x, _ in view.anatomy.breast], view.geometry.upright_size_mm()[1]
        places = [(np.mean(across) + 3 * step, height / 2 + 2 * step) for step in range(5)]
        places += [(x, y) for x in (min(across) + 7, max(across) - 7) for y in (7, height - 7)]
        by_view[view.name] = [disc(x, y, 0.95 - 0.07 * index) for index, (x, y) in enumerate(places)]
    return with_findings(exam, by_view)

"""Views with made-up findings, for the exam's rules."""

from dicomnode.analyses.anatomy.analysis import Anatomy
from dicomnode.analyses.scoring import score
from dicomnode.exam.assembly import assemble
from dicomnode.exam.views import View
from dicomnode.findings import Finding
from dicomnode.inference.settings import Scoring

THRESHOLDS = {"specific": 0.7, "balanced": 0.4, "candidates": 0.0}
PAIRING = Scoring(pairing_weight=2, neutral_support=0.2, thresholds=THRESHOLDS)


def candidate(certainty=0.5, centre=(0, 0), area=100, **more):
    outline = [(centre[0] + x, centre[1] + y) for x, y in ((-5, -5), (5, -5), (0, 5))]
    return Finding(certainty=certainty, centre=centre, outline=outline, long_axis_mm=10, area_mm2=area, **more)


def outcomes(*candidates, scoring=PAIRING):
    """The nipple is at (100, 100)."""
    anatomy = Anatomy([(0, 0), (100, 100), (0, 200)], None, True)
    return {"anatomy": anatomy.as_outcome(), "masses": score(list(candidates), scoring)}


def view(name, *candidates, uid=None, state="analysed", **more):
    side, _, projection = name.rpartition(" ")
    found = outcomes(*candidates) if state == "analysed" else {}
    return View(uid=uid or name, laterality=side, projection=projection, state=state, outcomes=found, **more)


def marked(found, point):
    """The findings of a lone image that this operating point marks."""
    return [
        mark.finding for mark in assemble([View(uid="", laterality="", projection="", outcomes=found)], point).marks()
    ]

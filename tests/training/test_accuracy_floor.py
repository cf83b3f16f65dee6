"""The shipped models on real digital mammograms. The floors lie a little under the figures in docs/accuracy.md."""

import numpy as np
import pytest

from dicomnode.training.data.cases import read_cases
from dicomnode.training.metrics.detections import collect
from dicomnode.training.metrics.froc import Froc
from dicomnode.training.pectoral.evaluation import measure, muscle_finder
from tests.harness.images import SHARED, needs_shared

pytestmark = needs_shared


@pytest.fixture(scope="module")
def cases():
    table = read_cases(SHARED / "mammograms/images.csv")
    return [case for case in table if (case.source, case.split) == ("inbreast", "val")]


def test_the_default_point_finds_and_outlines_the_masses_with_few_false_marks(detector, cases):
    detections = collect(detector.detect, [case for case in cases if case.finding != "unsure"])
    curve, threshold = Froc(detections), detector.models.settings["lesion"].scoring.thresholds["balanced"]
    assert curve.sensitivity_above(threshold) >= 0.9
    assert curve.false_marks_above(threshold) <= 0.65
    hits = [(each, lesion, hit) for each in detections for lesion in each.lesions if (hit := each.best_hit(lesion))]
    assert np.mean([each.dice[lesion.label, hit.centre] for each, lesion, hit in hits]) >= 0.85


def test_the_muscle_is_outlined(detector, cases):
    assert np.mean([each.measures["Dice"] for each in measure(muscle_finder(detector), cases)]) >= 0.95

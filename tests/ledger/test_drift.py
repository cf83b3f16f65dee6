from datetime import date, timedelta

import numpy as np
import pytest

from dicomnode.ledger import alerts, drift
from dicomnode.ledger.database import Ledger
from tests.harness.records import add_records


def exams(rng, count, marks=0.8, score=30, dense=0.4, failed=0.01, faults=0.2):
    return [
        {
            "marks": int(rng.poisson(marks)),
            "exam_score": float(rng.normal(score, 15)),
            "density": "bc"[int(rng.random() < dense)],
            "views_analysed": 4 - int(rng.binomial(4, failed)),
            "views_with_positioning_faults": int(rng.binomial(4, faults)),
        }
        for _ in range(count)
    ]


def alerts_after(folder, this_week, seed=0, **fixed):
    ledger, rng = Ledger(folder), np.random.default_rng(seed)
    for weeks in (2, 3):
        add_records(ledger, exams(rng, 60), date.today() - timedelta(weeks=weeks))
    add_records(ledger, exams(rng, 60, marks=3), device="another, with no past")
    add_records(ledger, this_week(rng), **fixed)
    texts = []
    for _ in range(2):  # once dismissed, it is not raised again
        drift.raise_alerts(ledger)
        with ledger.write() as session:
            texts += alerts.dismiss(session, "test")
    return texts


@pytest.mark.parametrize("seed", range(4))
def test_chance_raises_no_alert(tmp_path, seed):
    assert alerts_after(tmp_path, lambda rng: exams(rng, 60), seed) == []


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"marks": 2.5}, "Marks an image"),
        ({"marks": 0}, "Marks an image: 0.00"),
        ({"score": 48}, "Mean score"),
        ({"dense": 0.9}, "Dense"),
        ({"failed": 0.2}, "Views not analysed"),
        ({"faults": 0.5}, "Views with a positioning fault"),
    ],
)
def test_a_device_that_departs_from_its_past_raises_one_alert(tmp_path, change, words):
    [text] = alerts_after(tmp_path, lambda rng: exams(rng, 60, **change))
    assert text.startswith("Device A departs") and words in text


@pytest.mark.parametrize("fixed", [{"operating_point": "0.1"}, {"model_version": "models-2"}, {"origin": "pull"}])
def test_new_settings_and_pulled_exams_are_no_drift(tmp_path, fixed):
    assert alerts_after(tmp_path, lambda rng: exams(rng, 60, marks=3), **fixed) == []


def test_a_weeks_figures_are_the_means_of_its_exams(tmp_path):
    add_records(
        ledger := Ledger(tmp_path),
        [{"marks": 2}, {"marks": 0, "exam_score": None, "views_analysed": 3, "density": "d"}],
    )
    with ledger.read() as session:
        [week] = drift.latest_weeks(session)
    assert (week.exams, list(map(week.means.get, drift.MEASURES))) == (2, [0.25, 30, 0.5, 0.125, 0])

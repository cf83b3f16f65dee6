"""Measuring against outcomes, and setting a site's own threshold."""

import csv
import json
import time

import numpy as np
import pytest

from dicomnode.analyses.model_set import ModelSet
from dicomnode.config import AnalysisSettings, load_config
from dicomnode.errors import UserError
from dicomnode.ledger.database import Ledger
from dicomnode.training.exams.evaluation import evaluate
from dicomnode.training.exams.outcomes import join, read_scores
from dicomnode.training.exams.site_threshold import site_thresholds
from dicomnode.training.metrics.estimates import auc_with_interval
from tests.harness.programs import dicomnode
from tests.harness.records import add_records

SCORES = """study_uid,accession,patient_id,exam_score,marks,device,density
1.1,00101,P1,90.5,2,A,b
1.2,00102,P2,40,0,A,c
1.3,'-x3,P3,60,1,B,c
1.4,00104,P4,10,0,B,b
1.5,00105,P5,,,B,
1.6,00106,P6,20,0,B,b
"""
OUTCOMES = "accession,name,cancer\n00101,Müller,yes\n00102,B,yes\n-x3,C,no\n00104,D,no\n00105,E,yes\n00999,F,no\n"


@pytest.fixture
def joined(tmp_path):
    def of(outcomes, scores=SCORES, key_of=None):
        (tmp_path / "scores.csv").write_text(scores)
        (tmp_path / "outcomes.csv").write_bytes(outcomes if isinstance(outcomes, bytes) else outcomes.encode())
        return join(read_scores(tmp_path / "scores.csv"), tmp_path / "outcomes.csv", key_of)

    return of


def pairs(found):
    return [(exam.study_uid, has_cancer) for exam, has_cancer in found.exams]


def test_the_figures_and_the_rows_that_did_not_match(joined, tmp_path):
    tables = evaluate(joined(OUTCOMES), tmp_path)
    [whole] = tables["All exams"]
    assert (whole["exams"], whole["cancers"], whole["AUC"].value, whole["cancers with a mark"].value) == (
        4,
        2,
        0.75,
        0.5,
    )
    at_a_third = next(row for row in tables["Sensitivity against recall rate"] if row["recall rate"] == 0.3)
    assert (at_a_third["exams recalled"], at_a_third["sensitivity"].value, at_a_third["specificity"].value) == (
        1,
        0.5,
        1,
    )
    assert [(row["device"], row["cancers"], row["AUC"]) for row in tables["By device"]] == [
        ("A", 2, None),
        ("B", 0, None),
    ]
    assert [row["AUC"].value for row in tables["By density"]] == [1, 0]
    with (tmp_path / "unmatched.csv").open() as file:
        assert [(row["accession"], row["reason"][:20]) for row in csv.DictReader(file)] == [
            ("00999", "there is no such exa"),
            ("00105", "the exam has no scor"),
            ("00106", "no outcome names thi"),
        ]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(",", ";").encode("cp1252"),
        lambda text: "sep=;\nCancers, 2026\n\n" + text.replace(",", ";") + ";;\n",
        lambda text: text.replace(",", "\t").replace("yes", "TRUE").replace("no", " False "),
        lambda text: text.replace("accession", "Accession No.").replace("cancer", "Cancer (yes/no)"),
        lambda text: text.replace("\n00", "\n").replace("yes", "1.0").replace("no", "0"),
        lambda text: text.replace("00101", "101.0").replace("-x3", "-X3"),
        lambda text: text + text,
    ],
)
def test_outcomes_as_people_save_them_match_the_same(joined, saved):
    assert pairs(joined(saved(OUTCOMES))) == pairs(joined(OUTCOMES)) != []


@pytest.mark.parametrize(
    ("outcomes", "words"),
    [
        ("accession,cancer\n00101,maybe", 'row 2, cancer "maybe"'),
        ("accession,result\n00101,yes", "no column named cancer"),
        ("patient,cancer\nP1,yes", "no column named accession or study_uid"),
        (OUTCOMES.encode("utf-16"), 'save it as "CSV UTF-8"'),
    ],
)
def test_an_unusable_file_is_refused_with_the_cause(joined, outcomes, words):
    with pytest.raises(UserError, match=words):
        joined(outcomes)


@pytest.mark.parametrize(
    ("rows", "more_scores", "words"),
    [
        ("00101,yes\n101,no", "", "its rows disagree"),
        ("00101,", "", "does not say"),
        ("1.23457E+11,yes", "", "has rounded"),
        ("00101,yes", "1.7,00101,P7,5,0,A,b", "several patients"),
    ],
)
def test_an_ambiguous_row_is_left_out_with_the_cause(joined, rows, more_scores, words):
    found = joined(f"accession,cancer\n{rows}", SCORES + more_scores)
    assert not found.exams and words in found.unmatched_outcomes[0].reason


def test_one_patients_studies_under_one_accession_number_are_one_exam(joined):
    assert pairs(joined("accession,cancer\n00104,no", SCORES + "1.8,00104,P4,15,0,B,b")) == [("1.8", False)]


def test_purged_exams_match_by_uid_or_with_the_nodes_key(joined, tmp_path):
    ledger = Ledger(tmp_path / "data")
    scores = f"study_uid,accession,accession_key,exam_score\n1.1,,{ledger.identifier_key('00101')},50"
    assert pairs(joined("Study Instance UID,cancer\n1.1,y", scores)) == [("1.1", True)]
    assert pairs(joined("accession,cancer\n101,y", scores, ledger.identifier_key)) == [("1.1", True)]
    assert "give --config" in joined("accession,cancer\n101,y", scores).unmatched_outcomes[0].reason


def test_the_aucs_interval_covers_the_truth_and_has_a_width_at_one():
    rng, is_positive = np.random.default_rng(0), np.arange(300) < 15
    found = [auc_with_interval(rng.normal(size=300) + 1.19 * is_positive, is_positive) for _ in range(200)]
    assert 0.92 <= np.mean([each.low <= 0.8 <= each.high for each in found]) <= 0.995
    assert 0.5 < auc_with_interval(is_positive * 1.0, is_positive).low < 0.99


@pytest.fixture
def unit(tmp_path):
    """Device B's certainties are twice A's, and C has too few exams."""
    ledger, version = Ledger(tmp_path / "data"), ModelSet.read(None).version
    for device, count, top in (("A", 50, 0.45), ("B", 50, 0.9), ("C", 2, 0.1)):
        levels = [{"highest_certainty": top * (index + 1) / count} for index in range(count)]
        add_records(ledger, levels, device=device, model_version=version)
    left_out = [
        {"origin": "upload"},
        {"model_version": "other"},
        {"views_analysed": 3},
        {"received_at": time.time() - 1e8},
    ]
    add_records(ledger, left_out * 20, model_version=version, highest_certainty=0.99)
    return ledger


def test_each_devices_threshold_marks_the_chosen_share_of_its_routine_exams(unit):
    found = site_thresholds(unit, AnalysisSettings(), 0.2, 90, is_by_device=True)
    assert found.by_device == pytest.approx({"A": 0.3645, "B": 0.729})
    assert [(row["exams"], getattr(row["exams that it marks"], "value", None)) for row in found.rows] == [
        (50, 0.2),
        (50, 0.2),
        (2, None),
    ]


def test_too_few_images_set_no_threshold(tmp_path):
    add_records(ledger := Ledger(tmp_path), [{}] * 14, model_version=ModelSet.read(None).version)
    with pytest.raises(UserError, match=r"at least 60 images.* have 56"):
        site_thresholds(ledger, AnalysisSettings(), 0.5, 90, is_by_device=False)


def test_calibrate_writes_the_points_into_the_config_and_keeps_its_comments(unit, tmp_path):
    (config := tmp_path / "config.toml").write_text('[analysis]\noperating_point = "balanced"  # our choice\n')
    done = dicomnode("calibrate", "--marked", 0.2, "--by-device", "--config", config)
    assert "| A | 50 | 200 | balanced: 0." in done.stdout and "0.20 (0.11 to 0.33)" in done.stdout
    assert [load_config(config).analysis.point_for(device) for device in "AC"] == [0.3645, "balanced"]
    point = json.loads(dicomnode("calibrate", "--marked", 0.5, "--config", config, "--json").stdout)["operating_point"]
    assert config.read_text().strip() == f"[analysis]\noperating_point = {point}  # our choice"

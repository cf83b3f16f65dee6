"""How well the exam's score, and its marks, pick out the exams with cancer."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

from dicomnode.errors import UserError
from dicomnode.results.exam_table import as_csv
from dicomnode.training.exams.outcomes import Joined, ScoredExam, Unmatched
from dicomnode.training.metrics.estimates import Cell, Tables, auc_with_interval, proportion
from dicomnode.training.metrics.plots import plain

INTERVALS = "Wilson's for shares, and Newcombe's for the AUC. They take the exams as independent"
_RECALL_RATES = (0.01, 0.02, 0.03, 0.05, 0.1, 0.2, 0.3, 0.5)
_MOST_CURVES = 8

Outcomes = Sequence[tuple[ScoredExam, bool]]


def evaluate(joined: Joined, out: Path) -> Tables:
    unscored = [(exam, has_cancer) for exam, has_cancer in joined.exams if exam.score is None]
    scored = [(exam, has_cancer) for exam, has_cancer in joined.exams if exam.score is not None]
    why = "the exam has no score, since it was not searched whole"
    left_out = [
        *joined.unmatched_outcomes,
        *(
            Unmatched("the exams", each.accession, each.study_uid, "yes" if is_ else "no", why)
            for each, is_ in unscored
        ),
        *joined.exams_with_no_outcome,
    ]
    with (out / "unmatched.csv").open("w", encoding="utf-8", newline="") as file:
        file.writelines(as_csv(left_out, Unmatched._fields))
    cancers = sum(has_cancer for _, has_cancer in scored)
    if not 0 < cancers < len(scored):
        raise UserError(
            f"the figures need scored exams both with and without cancer, and {cancers} and {len(scored) - cancers} "
            f"matched. {out / 'unmatched.csv'} lists the other rows, with the reasons"
        )
    groups = {name: _grouped(scored, name) for name in ("device", "density", "model_version")}
    _plot({"all": scored} | (groups["device"] if 1 < len(groups["device"]) <= _MOST_CURVES else {}), out / "roc.png")
    tenth = _threshold(scored, 0.1)
    return {
        "All exams": [_summary(scored, tenth)],
        "Sensitivity against recall rate": [_at_recall_rate(scored, rate) for rate in _RECALL_RATES],
        **{
            f"By {name.replace('_', ' ')}": [{name: value} | _summary(own, tenth) for value, own in group.items()]
            for name, group in groups.items()
        },
        "Left out, and listed in unmatched.csv": [
            {
                "outcomes with no usable match": len(joined.unmatched_outcomes),
                "exams with no outcome": len(joined.exams_with_no_outcome),
                "exams with no score": len(unscored),
                "of those with cancer": sum(has_cancer for _, has_cancer in unscored),
            }
        ],
    }


def _grouped(outcomes: Outcomes, attribute: str) -> dict[str, Outcomes]:
    groups = defaultdict(list)
    for exam, has_cancer in outcomes:
        groups[getattr(exam, attribute)].append((exam, has_cancer))
    return dict(sorted(groups.items()))


def _arrays(outcomes: Outcomes) -> tuple[np.ndarray, np.ndarray]:
    return np.array([exam.score for exam, _ in outcomes]), np.array([has_cancer for _, has_cancer in outcomes])


def _threshold(outcomes: Outcomes, rate: float) -> float:
    """At most this share of the exams has a higher score."""
    return float(np.sort(_arrays(outcomes)[0])[::-1][int(rate * len(outcomes) + 1e-9)])


def _summary(outcomes: Outcomes, tenth: float) -> dict[str, Cell]:
    """One threshold serves for all groups, as it would in the unit."""
    scores, has_cancer = _arrays(outcomes)
    marked = [(exam.is_marked, is_cancer) for exam, is_cancer in outcomes if exam.is_marked is not None]
    return {
        "exams": len(outcomes),
        "cancers": int(has_cancer.sum()),
        "AUC": auc_with_interval(scores, has_cancer),
        "exams in the top tenth of all scores": proportion(scores > tenth),
        "cancers in that tenth": proportion(scores[has_cancer] > tenth),
        "exams with a mark": proportion([is_marked for is_marked, _ in marked]),
        "cancers with a mark": proportion([is_marked for is_marked, is_cancer in marked if is_cancer]),
    }


def _at_recall_rate(outcomes: Outcomes, rate: float) -> dict[str, Cell]:
    scores, has_cancer = _arrays(outcomes)
    is_recalled = scores > (threshold := _threshold(outcomes, rate))
    return {
        "recall rate": rate,
        "score above": threshold,
        "exams recalled": int(is_recalled.sum()),
        "sensitivity": proportion(is_recalled[has_cancer]),
        "specificity": proportion(~is_recalled[~has_cancer]),
        "recalls with cancer": proportion(has_cancer[is_recalled]),
    }


def _plot(groups: dict[str, Outcomes], path: Path) -> None:
    figure = Figure(figsize=(10, 5.2), layout="constrained")
    roc, recall = figure.subplots(1, 2)
    for name, outcomes in groups.items():
        scores, has_cancer = _arrays(outcomes)
        if auc := auc_with_interval(scores, has_cancer):
            false_rate, sensitivity, _ = roc_curve(has_cancer, scores)
            style = {"color": "black", "linewidth": 2} if outcomes is groups["all"] else {"linewidth": 1}
            roc.plot(false_rate, sensitivity, label=plain(f"{name[:50]}: AUC {auc}"), **style)
            recall.plot(false_rate + has_cancer.mean() * (sensitivity - false_rate), sensitivity, **style)
    roc.set(title="ROC of the exam's score", xlabel="1 - specificity")
    recall.set(title="Sensitivity against recall rate", xlabel="Share of exams recalled")
    for axes in (roc, recall):
        axes.plot((0, 1), (0, 1), color="grey", linestyle=":")
        axes.set(ylabel="Sensitivity", xlim=(-0.01, 1), ylim=(0, 1.02))
        axes.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=2, fontsize=9)
    figure.savefig(path, dpi=110)

"""Cross-validating the pectoral network by patient."""

from collections.abc import Callable, Sequence
from pathlib import Path

from sklearn.model_selection import GroupKFold

from dicomnode.analyses.detector import Detector
from dicomnode.errors import UserError
from dicomnode.training.data.cases import Case
from dicomnode.training.metrics.estimates import publish
from dicomnode.training.pectoral import evaluation


def split_by_patient(cases: Sequence[Case], folds: int, seed: int) -> list[tuple[list[Case], list[Case]]]:
    """The fitted and the held-out cases of each fold, from the train split alone."""
    labelled = [case for case in cases if case.pectoral_mask and case.split == "train"]
    patients = [case.patient for case in labelled]
    if len(set(patients)) < folds:
        raise UserError(f"{folds} folds need {folds} patients with a pectoral_mask in the train split")
    splits = GroupKFold(folds, shuffle=True, random_state=seed).split(labelled, groups=patients)
    return [([labelled[i] for i in fitted], [labelled[i] for i in held_out]) for fitted, held_out in splits]


def cross_validate(
    fit: Callable[[list[Case], Path], object], cases: Sequence[Case], folds: int, out: Path, device: str, seed: int
) -> str:
    """Each fold keeps its last epoch, so that its held-out patients choose nothing. Returns the tables."""
    groups = {}
    for number, (fitted, held_out) in enumerate(split_by_patient(cases, folds, seed), 1):
        fit(fitted, folder := out / f"fold-{number}")
        find = evaluation.muscle_finder(detector := Detector(folder, device))
        groups[f"fold {number}"] = evaluation.measure(find, held_out, detector.models.coarsest_input_mm)
    groups["all folds"] = [each for group in groups.values() for each in group]
    return publish(evaluation.summarise(groups), out / "cross-validation", folds=str(folds))[1]

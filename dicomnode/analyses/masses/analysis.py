"""The search for masses: one network finds candidates, and three more judge and outline the strongest."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from dicomnode.analyses.analysis import NO_UNIT, OWN_SCHEME, Analysis, DecodedImage, Marking
from dicomnode.analyses.anatomy.analysis import Anatomy
from dicomnode.analyses.anatomy.breast_proper import breast_proper
from dicomnode.analyses.masses.candidates import find_candidates
from dicomnode.analyses.masses.outlining import outline_finely
from dicomnode.analyses.masses.second_look import look_again
from dicomnode.analyses.masses.suspicion import with_suspicion
from dicomnode.analyses.scoring import score
from dicomnode.findings import Concept, Finding, Measure, Outcome, Outcomes
from dicomnode.imaging import outlines
from dicomnode.imaging.preprocessing import Breast
from dicomnode.inference.model_files import ModelFiles
from dicomnode.inference.predictor import Predictor
from dicomnode.inference.settings import ModelSettings

_SUSPICION = Concept("SUSPICION", OWN_SCHEME, "Suspicion")


class Tissue(NamedTuple):
    breast: Breast
    fine: Breast
    is_mlo: bool


class MassAnalysis(Analysis):
    name = "masses"
    subject = "soft-tissue lesions"
    algorithm = "dicomnode soft-tissue lesion detection"
    model = "lesion"
    marking = Marking(
        label="Candidate",
        key="candidates",
        in_reports=Concept("129793001", "SCT", "Mammography breast density"),  # the standard's mass in one view
        in_segmentations=Concept("4147007", "SCT", "Mass"),
        colour=(255, 190, 0),
    )

    def read_models(self, folder: Path | None) -> dict[str, ModelFiles]:
        files = super().read_models(folder)
        if files["lesion"].settings.scoring.second_look_share:
            files["second-look"] = ModelFiles.read(folder, "second-look", calibrated_with="lesion")
        return files | {task: ModelFiles.read(folder, task) for task in ("outline", "suspicion")}

    def coarsest_mm(self, models: Mapping[str, ModelSettings]) -> float:
        return min(super().coarsest_mm(models), models["outline"].preprocessing.spacing_mm)

    def prepare(self, image: DecodedImage, models: Mapping[str, ModelSettings]) -> Tissue:
        fine = image.refined(models["outline"].preprocessing.spacing_mm)
        return Tissue(image.breast(models["lesion"].preprocessing), fine, image.is_mlo)

    def find(self, prepared: Tissue, predictors: Mapping[str, Predictor], earlier: Outcomes) -> Outcome:
        first, breast, muscle = predictors["lesion"], prepared.breast, Anatomy.of(earlier).muscle
        scoring, logits = first.settings.scoring, first.logits(breast.pixels)
        searched = breast_proper(breast, prepared.is_mlo) if scoring.breast_proper_only else None
        candidates = find_candidates(logits, breast, scoring.outline_level, searched)
        if second := predictors.get("second-look"):
            candidates = look_again(candidates, logits[0], breast, second, scoring.second_look_share)
        candidates = with_suspicion(candidates, prepared.fine, predictors["suspicion"])
        candidates = outline_finely(candidates, prepared.fine, predictors["outline"])
        for candidate in candidates:
            candidate.over_muscle = muscle is not None and outlines.contains(muscle, candidate.centre)
        return score(candidates, scoring)

    def measures(self, finding: Finding) -> list[Measure]:
        judged = [] if finding.suspicion is None else [round(finding.suspicion, 3)]
        return super().measures(finding) + [Measure("suspicion", _SUSPICION, each, NO_UNIT) for each in judged]

"""The search for masses: one network finds candidates, and a second one looks again at the strongest."""

from collections.abc import Mapping
from pathlib import Path

from dicomnode.analyses.analysis import Analysis, DecodedImage, Marking
from dicomnode.analyses.anatomy.analysis import Anatomy
from dicomnode.analyses.masses.candidates import find_candidates
from dicomnode.analyses.masses.scoring import score
from dicomnode.analyses.masses.second_look import look_again
from dicomnode.findings import Concept, Outcome, Outcomes
from dicomnode.imaging import outlines
from dicomnode.imaging.preprocessing import Breast
from dicomnode.inference.model_files import ModelFiles
from dicomnode.inference.predictor import Predictor
from dicomnode.inference.settings import ModelSettings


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
        return files

    def prepare(self, image: DecodedImage, models: Mapping[str, ModelSettings]) -> Breast:
        return image.breast(models["lesion"].preprocessing)

    def find(self, prepared: Breast, predictors: Mapping[str, Predictor], earlier: Outcomes) -> Outcome:
        first, muscle = predictors["lesion"], Anatomy.of(earlier).muscle
        scoring, logits = first.settings.scoring, first.logits(prepared.pixels)
        candidates = find_candidates(logits, prepared, scoring.outline_level)
        if second := predictors.get("second-look"):
            candidates = look_again(candidates, logits[0], prepared, second, scoring.second_look_share)
        for candidate in candidates:
            candidate.over_muscle = muscle is not None and outlines.contains(muscle, candidate.centre)
        return score(candidates, scoring)

"""Where the breast, its muscle and its nipple are, which every other analysis and every picture builds on."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from dicomnode.analyses.analysis import Analysis, DecodedImage
from dicomnode.analyses.anatomy.muscle import find_muscle
from dicomnode.analyses.anatomy.nipple import find_nipple, guess_nipple
from dicomnode.findings import Outcome, Outcomes, Outline, Point
from dicomnode.imaging import outlines
from dicomnode.imaging.preprocessing import Breast
from dicomnode.inference.model_files import ModelFiles
from dicomnode.inference.predictor import Predictor
from dicomnode.inference.settings import ModelSettings


class Anatomy(NamedTuple):
    breast: Outline
    muscle: Outline | None
    chest_wall_on_left: bool
    nipple: Point | None = None

    @classmethod
    def by_shape(cls, breast: Breast) -> "Anatomy":
        """All that needs no network."""
        skin_line = outlines.trace(breast.mask, 0.5, zoom=1, tolerance=1.0)
        assert skin_line is not None
        return cls(breast.to_image_mm(skin_line), None, not breast.mirrored)

    @classmethod
    def of(cls, outcomes: Outcomes) -> "Anatomy":
        outcome = outcomes[AnatomyAnalysis.name]
        regions, on_left = outcome.regions, bool(outcome.facts["chest_wall_on_left"])
        return cls(regions["breast"], regions.get("muscle"), on_left, outcome.points.get("nipple"))

    def guessed_nipple(self, is_mlo: bool) -> Point:
        return guess_nipple(self.breast, self.chest_wall_on_left, is_mlo)

    def nipple_in(self, is_mlo: bool) -> Point:
        """A guess serves until the network has found it."""
        return self.nipple or self.guessed_nipple(is_mlo)

    def as_outcome(self) -> Outcome:
        regions = {"breast": self.breast} | ({"muscle": self.muscle} if self.muscle else {})
        points = {"nipple": self.nipple} if self.nipple else {}
        return Outcome(regions=regions, points=points, facts={"chest_wall_on_left": self.chest_wall_on_left})


class Inputs(NamedTuple):
    by_shape: Anatomy
    for_nipple: Breast
    for_muscle: Breast | None  # of an MLO view


class AnatomyAnalysis(Analysis):
    name = subject = "anatomy"
    algorithm = "dicomnode breast and muscle segmentation"
    model = "pectoral"
    is_essential = True

    def read_models(self, folder: Path | None) -> dict[str, ModelFiles]:
        return super().read_models(folder) | {"nipple": ModelFiles.read(folder, "nipple")}

    def prepare(self, image: DecodedImage, models: Mapping[str, ModelSettings]) -> Inputs:
        settings = models["pectoral"].preprocessing
        for_muscle = image.breast(settings) if image.is_mlo else None
        return Inputs(Anatomy.by_shape(image.cropped()), image.breast(models["nipple"].preprocessing), for_muscle)

    def find(self, prepared: Inputs, predictors: Mapping[str, Predictor], earlier: Outcomes) -> Outcome:
        anatomy, for_nipple, breast = prepared
        muscle = find_muscle(predictors["pectoral"].logits(breast.pixels), breast) if breast else None
        nipple = find_nipple(for_nipple, anatomy.nipple_in(bool(breast)), bool(breast), predictors["nipple"])
        return anatomy._replace(muscle=muscle, nipple=nipple).as_outcome()

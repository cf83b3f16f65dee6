"""Where the breast and its muscle are, which every other analysis and every picture builds on."""

from collections.abc import Mapping
from typing import NamedTuple

from dicomnode.analyses.analysis import Analysis, DecodedImage
from dicomnode.analyses.anatomy.muscle import find_muscle
from dicomnode.findings import Outcome, Outcomes, Outline
from dicomnode.imaging import outlines
from dicomnode.imaging.preprocessing import Breast
from dicomnode.inference.predictor import Predictor
from dicomnode.inference.settings import ModelSettings


class Anatomy(NamedTuple):
    breast: Outline
    muscle: Outline | None
    chest_wall_on_left: bool

    @classmethod
    def of(cls, outcomes: Outcomes) -> "Anatomy":
        outcome = outcomes[AnatomyAnalysis.name]
        return cls(outcome.regions["breast"], outcome.regions.get("muscle"), bool(outcome.facts["chest_wall_on_left"]))

    def as_outcome(self) -> Outcome:
        regions = {"breast": self.breast} | ({"muscle": self.muscle} if self.muscle else {})
        return Outcome(regions=regions, facts={"chest_wall_on_left": self.chest_wall_on_left})


class AnatomyAnalysis(Analysis):
    name = subject = "anatomy"
    algorithm = "dicomnode breast and muscle segmentation"
    model = "pectoral"
    is_essential = True

    def prepare(self, image: DecodedImage, models: Mapping[str, ModelSettings]) -> tuple[Anatomy, Breast | None]:
        """All but the muscle, and the network's input if the view shows one."""
        settings = models["pectoral"].preprocessing
        breast = image.cropped(settings.spacing_mm)
        skin_line = outlines.trace(breast.mask, 0.5, zoom=1, tolerance=1.0)
        assert skin_line is not None
        anatomy = Anatomy(breast.to_image_mm(skin_line), None, not breast.mirrored)
        return anatomy, image.breast(settings) if image.is_mlo else None

    def find(
        self, prepared: tuple[Anatomy, Breast | None], predictors: Mapping[str, Predictor], earlier: Outcomes
    ) -> Outcome:
        anatomy, breast = prepared
        muscle = find_muscle(predictors["pectoral"].logits(breast.pixels), breast) if breast else None
        return anatomy._replace(muscle=muscle).as_outcome()

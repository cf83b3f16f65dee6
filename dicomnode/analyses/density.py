"""How dense one view looks, on a scale where the BI-RADS compositions a to d are 0 to 3."""

from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np

from dicomnode.analyses.analysis import Analysis, DecodedImage
from dicomnode.findings import Concept, Outcome, Outcomes
from dicomnode.imaging.preprocessing import Breast
from dicomnode.imaging.resampling import resize
from dicomnode.inference.predictor import Predictor
from dicomnode.inference.settings import ModelSettings

COMPOSITIONS = {
    "a": Concept("129716005", "SCT", "Almost entirely fat"),
    "b": Concept("129717001", "SCT", "Scattered fibroglandular densities"),
    "c": Concept("129718006", "SCT", "Heterogeneously dense"),
    "d": Concept("129719003", "SCT", "Extremely dense"),
}


class DensityAnalysis(Analysis):
    name = subject = model = "density"
    algorithm = "dicomnode breast composition"
    in_reports = Concept("133890006", "SCT", "Breast composition analysis")

    def prepare(self, image: DecodedImage, models: Mapping[str, ModelSettings]) -> np.ndarray:
        settings = models["density"]
        assert settings.input_size
        return overview(image.breast(settings.preprocessing), settings.input_size)

    def find(self, prepared: np.ndarray, predictors: Mapping[str, Predictor], earlier: Outcomes) -> Outcome:
        predictor = predictors["density"]
        level = predictor.settings.scoring.slope * raw_level(prepared, predictor) + predictor.settings.scoring.offset
        return Outcome(facts={"level": round(level, 3)})


def overview(breast: Breast, size: tuple[int, int]) -> np.ndarray:
    return resize(breast.pixels, size)


def raw_level(view: np.ndarray, predictor: Predictor) -> float:
    return float(predictor.coarse_logits(view[None]).mean())


def level_of(outcome: Outcome) -> float:
    return cast(float, outcome.facts["level"])


def composition(levels: Sequence[float]) -> str:
    """Of an exam, from the levels of its views."""
    return list(COMPOSITIONS)[int(np.clip(np.rint(np.mean(levels)), 0, 3))]

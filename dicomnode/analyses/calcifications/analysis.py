"""The search for clusters of microcalcifications."""

from collections.abc import Mapping
from dataclasses import replace

from dicomnode.analyses.analysis import NO_UNIT, Analysis, DecodedImage, Marking
from dicomnode.analyses.anatomy.analysis import Anatomy
from dicomnode.analyses.calcifications.clusters import find_clusters
from dicomnode.analyses.calcifications.contrast import contrast, inner_mask, usual_noise
from dicomnode.analyses.scoring import score
from dicomnode.errors import NotAccepted
from dicomnode.findings import Concept, Finding, Measure, Outcome, Outcomes
from dicomnode.imaging import outlines
from dicomnode.imaging.preprocessing import Breast
from dicomnode.inference.predictor import Predictor
from dicomnode.inference.settings import ModelSettings

COARSEST_MM = 0.15  # in coarser pixels most specks are lost, and the search would only reassure
_CLUSTER = Concept("129769006", "SCT", "Calcification Cluster")
_COUNT = Concept("111038", "DCM", "Number of calcifications")


class CalcificationAnalysis(Analysis):
    name = subject = model = "calcifications"
    algorithm = "dicomnode calcification cluster detection"
    marking = Marking(
        label="Calcifications",
        key="calcifications",
        in_reports=_CLUSTER,
        in_segmentations=_CLUSTER,
        colour=(80, 200, 255),
    )

    def coarsest_mm(self, models: Mapping[str, ModelSettings]) -> float:
        return COARSEST_MM

    def prepare(self, image: DecodedImage, models: Mapping[str, ModelSettings]) -> Breast:
        if max(image.spacing) > COARSEST_MM + 1e-6:
            raise NotAccepted(f"the pixels are coarser than {COARSEST_MM} mm")
        fine = image.refined(models["calcifications"].preprocessing.spacing_mm)
        inner = inner_mask(fine)
        return replace(fine, pixels=contrast(fine.pixels, inner, usual_noise(fine.pixels, inner)))

    def find(self, prepared: Breast, predictors: Mapping[str, Predictor], earlier: Outcomes) -> Outcome:
        predictor, muscle = predictors["calcifications"], Anatomy.of(earlier).muscle
        clusters = find_clusters(predictor.coarse_logits(prepared.pixels[None])[0], prepared)
        for cluster in clusters:
            cluster.over_muscle = muscle is not None and outlines.contains(muscle, cluster.centre)
        return score(clusters, predictor.settings.scoring)

    def measures(self, finding: Finding) -> list[Measure]:
        return [*super().measures(finding), Measure("count", _COUNT, len(finding.specks), NO_UNIT)]

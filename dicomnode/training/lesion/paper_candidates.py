"""The lesion paper's own candidate rule, for comparison."""

import numpy as np
from scipy.special import expit

from dicomnode.analyses.detector import Detector
from dicomnode.analyses.masses.candidates import cluster, component_outline
from dicomnode.findings import Finding, Outcome, Outcomes, Spacing
from dicomnode.imaging.outlines import describe
from dicomnode.imaging.preprocessing import preprocess


def detect(detector: Detector, pixels: np.ndarray, spacing: Spacing, is_mlo: bool) -> Outcomes:
    """Every point of the outline map above 0.5, clustered within 15 mm, with no muscle rule and no limit."""
    breast = preprocess(pixels, spacing, detector.models.settings["lesion"].preprocessing)
    probability = expit(detector.predictors["lesion"].logits(breast.pixels)[0])
    above = (probability > 0.5) & (breast.mask > 0)
    candidates: list[Finding] = []
    for row, column, height in cluster(np.argwhere(above), probability[above], breast.spacing[0]):
        [centre] = breast.to_image_mm(np.array([[column + 0.5, row + 0.5]]))
        outline = breast.to_image_mm(component_outline(probability, breast, row, column, 0.5 / height))
        candidates.append(describe(outline, height, centre).model_copy(update={"centre": centre}))
    return {"masses": Outcome(findings=candidates)}

"""Both networks and everything around them: the one path that every command takes."""

from pathlib import Path

import numpy as np
import torch

from dicomnode.detection import outlines
from dicomnode.detection.candidates import find_candidates, score
from dicomnode.detection.findings import Findings, Outline, Spacing
from dicomnode.detection.inference import Predictor, choose_device, load_network
from dicomnode.detection.model_files import ModelFiles, model_version
from dicomnode.detection.muscle import find_muscle
from dicomnode.detection.preprocessing import Breast, preprocess


class Detector:
    def __init__(self, models: Path | None = None, device: str = "auto", precision: torch.dtype | None = None) -> None:
        self.device = choose_device(device)
        self.lesion, self.pectoral = (
            Predictor(load_network(files), files.settings, self.device, precision)
            for files in (ModelFiles.read(models, "lesion"), ModelFiles.read(models, "pectoral"))
        )
        self.model_version = model_version(self.lesion.settings, self.pectoral.settings)

    @property
    def coarsest_input_mm(self) -> float:
        """How far a caller may reduce an image first."""
        settings = [each.settings.preprocessing for each in (self.lesion, self.pectoral)]
        return min(0.0 if each.normalise_before_resampling else 0.75 * each.spacing_mm for each in settings)

    def warm_up(self) -> None:
        for predictor in (self.lesion, self.pectoral):
            predictor.logits(np.zeros((512, 320), np.float32))

    def detect(self, pixels: np.ndarray, spacing: Spacing, is_mlo: bool) -> Findings:
        """Pixels are bright where dense, with the chest wall on the left or the right."""
        findings = self.detect_unscored(pixels, spacing, is_mlo)
        return findings.model_copy(update={"candidates": score(findings.candidates, self.lesion.settings.scoring)})

    def detect_unscored(self, pixels: np.ndarray, spacing: Spacing, is_mlo: bool) -> Findings:
        settings = self.lesion.settings
        breast = preprocess(pixels, spacing, settings.preprocessing)
        shares_input = self.pectoral.settings.preprocessing == settings.preprocessing
        muscle = self.find_muscle(pixels, spacing, breast if shares_input else None) if is_mlo else None
        candidates = find_candidates(self.lesion.logits(breast.pixels), breast, settings.scoring.outline_level)
        for candidate in candidates:
            candidate.over_muscle = muscle is not None and outlines.contains(muscle, candidate.centre)
        skin_line = outlines.trace(breast.mask, 0.5, zoom=1, tolerance=1.0)
        assert skin_line is not None
        return Findings(
            breast=breast.to_image_mm(skin_line),
            muscle=muscle,
            chest_wall_on_left=not breast.mirrored,
            candidates=candidates,
            model_version=self.model_version,
        )

    def find_muscle(self, pixels: np.ndarray, spacing: Spacing, breast: Breast | None = None) -> Outline | None:
        breast = breast or preprocess(pixels, spacing, self.pectoral.settings.preprocessing)
        return find_muscle(self.pectoral.logits(breast.pixels), breast)

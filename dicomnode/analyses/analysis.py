"""What every analysis declares. Its `prepare` runs beside the image, and its `find` wherever the networks are."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from dicomnode.errors import NotAccepted, NotAnalysable
from dicomnode.findings import Concept, Finding, Measure, Outcome, Outcomes, Spacing
from dicomnode.imaging.energy_bands import Bands
from dicomnode.imaging.preprocessing import BREAST_MM, Breast, Preprocessing, crop_whole_breast, preprocess, refine
from dicomnode.inference.model_files import ModelFiles
from dicomnode.inference.predictor import Predictor
from dicomnode.inference.settings import ModelSettings

MILLIMETRE = Concept("mm", "UCUM", "millimeter")
NO_UNIT = Concept("1", "UCUM", "no units")
OWN_SCHEME = "99DICOMNODE"  # for what the standard has no code for
_SQUARE_MILLIMETRE = Concept("mm2", "UCUM", "square millimeter")


@dataclass(frozen=True)
class DecodedImage:
    """Bright where dense, with the chest wall on the left or the right."""

    pixels: np.ndarray
    spacing: Spacing
    is_mlo: bool
    # Analyses that ask for the same thing share it.
    _crops: dict[float, Breast] = field(default_factory=dict)
    _bands: dict[float, Bands] = field(default_factory=dict)
    _normalised: dict[Preprocessing, Breast] = field(default_factory=dict)

    def cropped(self, spacing_mm: float = BREAST_MM) -> Breast:
        """Its pixels may hold lettering beside the breast."""
        if spacing_mm not in self._crops:
            self._crops[spacing_mm] = crop_whole_breast(self.pixels, self.spacing, spacing_mm)
        return self._crops[spacing_mm]

    def breast(self, settings: Preprocessing) -> Breast:
        """Normalised for a network, with nothing outside the skin line."""
        if settings not in self._normalised:
            cropped = self.cropped(spacing_mm := settings.spacing_mm)
            if spacing_mm not in self._bands:
                self._bands[spacing_mm] = Bands(cropped.pixels, cropped.mask, spacing_mm)
            self._normalised[settings] = preprocess(
                self.pixels, self.spacing, settings, cropped, self._bands[spacing_mm]
            )
        return self._normalised[settings]

    def refined(self, spacing_mm: float) -> Breast:
        """With finer pixels than the breast was found at, and its own grey levels."""
        return refine(self.pixels, self.spacing, self.cropped(), spacing_mm)


@dataclass(frozen=True)
class Marking:
    """The words and codes of an analysis whose findings become marks."""

    label: str  # before a lesion's number
    key: str  # of an image's list in findings.json
    in_reports: Concept
    in_segmentations: Concept
    colour: tuple[int, int, int]


class Analysis(ABC):
    name: str  # stored with its outcomes
    subject: str  # completes "not analysed for ..."
    algorithm: str
    model: str | None = None  # the name of its files in a model folder
    marking: Marking | None = None
    in_reports: Concept | None = None  # of an analysis that gives no marks
    is_essential = False  # without its outcome, the image counts as not analysed at all

    def read_models(self, folder: Path | None) -> dict[str, ModelFiles]:
        return {self.model: ModelFiles.read(folder, self.model)} if self.model else {}

    def coarsest_mm(self, models: Mapping[str, ModelSettings]) -> float:
        """How far an image may be reduced before `prepare` sees it."""
        return models[self.model].preprocessing.coarsest_input_mm if self.model else np.inf

    @abstractmethod
    def prepare(self, image: DecodedImage, models: Mapping[str, ModelSettings]) -> Any:
        """All that may leave this machine for a cluster. Raises NotAnalysable for a view that it does not accept."""

    @abstractmethod
    def find(self, prepared: Any, predictors: Mapping[str, Predictor], earlier: Outcomes) -> Outcome:
        """`earlier` holds the outcomes of the analyses that stand before this one."""

    def given_up(self, error: NotAnalysable) -> Outcome:
        if self.is_essential:
            raise error
        return Outcome(reason=str(error), is_declined=isinstance(error, NotAccepted))

    def measures(self, finding: Finding) -> list[Measure]:
        return [
            Measure("long_axis_mm", Concept("103339001", "SCT", "Long axis"), finding.long_axis_mm, MILLIMETRE),
            Measure("area_mm2", Concept("42798000", "SCT", "Area"), finding.area_mm2, _SQUARE_MILLIMETRE),
        ]

"""The settings that are stored beside a network's weights."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from dicomnode.findings import Grading, NamedPoint
from dicomnode.imaging.preprocessing import Preprocessing


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Architecture(Settings):
    encoder: Literal["efficientnet", "shallow", "convnext", "plain", "specks"] = "efficientnet"
    width: int = Field(default=64, gt=0)  # filters in the first block of the plain U-Net
    maps: int = Field(default=1, ge=1, le=2)  # the outline's map, then a map of lesion centres
    has_decoder: bool = True  # without one, the map has the encoder's last stride, and its mean is the answer


class Scoring(Settings):
    """From a map's peak to a mark: certainty = sigmoid(slope * logit(peak) + offset - penalty)."""

    slope: float = 1.0
    offset: float = 0.0
    muscle_penalty: float = 0.0
    second_look_share: float = Field(default=0.0, ge=0, le=1)  # of the peak's logit; at 0 there is no such network
    pairing_weight: float = Field(default=0.0, ge=0)
    neutral_support: float = 0.0
    breast_proper_only: bool = False  # leaves out the skin, the nipple and the abdominal wall
    outline_level: float = Field(default=0.5, gt=0, lt=1)
    thresholds: dict[NamedPoint, float] = {}

    @property
    def grading(self) -> Grading:
        return Grading.model_validate(self, from_attributes=True)


class ModelSettings(Settings):
    format: Literal[1] = 1
    task: str  # the name of its files
    architecture: Architecture
    preprocessing: Preprocessing
    input_size: tuple[int, int] | None = None  # rows and columns that the breast's box is resized to
    chest_wall_zoom: float = Field(default=1.0, ge=1)  # how much that input magnifies the columns at the chest wall
    flip_average: bool = False
    scoring: Scoring = Scoring()
    weights_sha256: str = ""

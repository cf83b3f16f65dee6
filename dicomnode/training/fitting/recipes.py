"""The settings of the one trainer."""

from dataclasses import dataclass, field, replace
from typing import Literal

from dicomnode.imaging.preprocessing import Preprocessing
from dicomnode.inference.settings import Architecture, Scoring

Task = Literal["lesion", "second-look", "outline", "suspicion", "calcifications", "pectoral", "nipple", "density"]


@dataclass(frozen=True)
class Augmentation:
    rotation_degrees: float = 0.0
    scale: float = 0.0
    stretch: float = 0.0
    shift: float = 0.0  # of the patch's side
    flips: bool = False
    appearance: bool = False  # contrast curve, sharpness and noise


@dataclass(frozen=True)
class Recipe:
    task: Task
    architecture: Architecture
    preprocessing: Preprocessing
    augmentation: Augmentation
    epochs: int
    batches: tuple[tuple[int, int], ...]  # (samples, side in pixels): one is drawn for each step
    learning_rate: float
    optimiser: Literal["adamw", "adam", "sgd"] = "adamw"
    schedule: Literal["cosine", "plateau", "steps"] = "cosine"
    loss: Literal["overlap", "logistic"] = "overlap"
    negative_weight: float = 1.0
    input_size: tuple[int, int] | None = None
    chest_wall_zoom: float = 1.0
    repeats: int = 1  # how often an epoch shows each image
    normalises_bands: bool = True  # or else its analysis levels the input itself
    self_training: bool = False  # on the MLO views that have no labelled muscle
    malignant_only: bool = False
    negatives: Literal["mined", "normals"] = "mined"
    average_weights: bool = False
    flip_average: bool = False  # these two are for the finished model, and play no part in the fit
    scoring: Scoring = field(default_factory=Scoring)
    second_look: "Recipe | None" = None
    folds: int = 1
    tight_sources: tuple[str, ...] = ()  # whose outlines follow the lesion's edge; none stands for all

    def is_tight(self, source: str) -> bool:
        return not self.tight_sources or source in self.tight_sources


_SECOND_LOOK = Recipe(
    task="second-look",
    architecture=Architecture(encoder="convnext", maps=2),
    preprocessing=Preprocessing(),
    augmentation=Augmentation(rotation_degrees=90, scale=0.25, stretch=0.12, shift=0.04, flips=True, appearance=True),
    epochs=40,
    batches=((24, 128),),
    learning_rate=4e-4,
    average_weights=True,
    flip_average=True,
)
RECIPES: dict[tuple[Task, str], Recipe] = {
    ("lesion", "default"): Recipe(
        task="lesion",
        architecture=Architecture(maps=2),
        preprocessing=Preprocessing(),
        augmentation=Augmentation(rotation_degrees=40, scale=0.3, stretch=0.12, shift=0.3, flips=True, appearance=True),
        epochs=48,
        batches=((24, 128), (16, 160), (16, 160), (8, 224)),
        learning_rate=1e-3,
        average_weights=True,
        scoring=Scoring(
            muscle_penalty=0.5, second_look_share=0.45, pairing_weight=2.0, neutral_support=0.1, breast_proper_only=True
        ),
        second_look=_SECOND_LOOK,
    ),
    ("lesion", "paper"): Recipe(
        task="lesion",
        architecture=Architecture(encoder="plain", width=128),
        preprocessing=Preprocessing(spacing_mm=0.2, normalise_before_resampling=True, unit_range=True),
        augmentation=Augmentation(flips=True),
        epochs=100,
        batches=((4, 344),),
        optimiser="sgd",
        learning_rate=0.005,
        schedule="plateau",
        loss="logistic",
        negative_weight=0.25,
        malignant_only=True,
        negatives="normals",
    ),
    ("outline", "default"): Recipe(
        task="outline",
        architecture=Architecture(encoder="shallow", maps=2),
        preprocessing=Preprocessing(spacing_mm=0.2),
        normalises_bands=False,
        augmentation=Augmentation(
            rotation_degrees=180, scale=0.3, stretch=0.15, shift=0.06, flips=True, appearance=True
        ),
        epochs=10,
        batches=((18, 128),),
        learning_rate=1.5e-3,
        average_weights=True,
        flip_average=True,
    ),
    ("suspicion", "default"): Recipe(
        task="suspicion",
        architecture=Architecture(encoder="convnext", has_decoder=False),
        preprocessing=Preprocessing(spacing_mm=0.2),
        normalises_bands=False,
        augmentation=Augmentation(
            rotation_degrees=90, scale=0.2, stretch=0.08, shift=0.05, flips=True, appearance=True
        ),
        epochs=24,
        batches=((24, 128),),
        learning_rate=4e-5,
        average_weights=True,
        flip_average=True,
    ),
    ("calcifications", "default"): Recipe(
        task="calcifications",
        architecture=Architecture(encoder="specks", maps=2),
        preprocessing=Preprocessing(spacing_mm=0.133),
        normalises_bands=False,
        augmentation=Augmentation(),
        epochs=24,
        batches=((16, 160),),
        repeats=40,
        learning_rate=4e-3,
        average_weights=True,
        scoring=Scoring(slope=2.0, pairing_weight=1.5, neutral_support=0.1),  # real clusters are too few to fit it
    ),
    ("nipple", "default"): Recipe(
        task="nipple",
        architecture=Architecture(encoder="shallow"),
        preprocessing=Preprocessing(),
        augmentation=Augmentation(rotation_degrees=25, scale=0.25, stretch=0.1, shift=0.15, appearance=True),
        epochs=10,
        batches=((12, 128),),
        repeats=10,
        learning_rate=1.5e-3,
        average_weights=True,
    ),
    ("density", "default"): Recipe(
        task="density",
        architecture=Architecture(encoder="convnext", has_decoder=False),
        preprocessing=Preprocessing(),
        augmentation=Augmentation(
            rotation_degrees=15, scale=0.12, stretch=0.1, shift=0.05, flips=True, appearance=True
        ),
        epochs=8,
        batches=((16, 0),),
        input_size=(192, 128),
        learning_rate=6e-5,
        average_weights=True,
        flip_average=True,
        scoring=Scoring(offset=1.5),
    ),
    ("pectoral", "default"): Recipe(
        task="pectoral",
        architecture=Architecture(),
        preprocessing=Preprocessing(),
        augmentation=Augmentation(rotation_degrees=10, scale=0.2, stretch=0.2, shift=0.1, appearance=True),
        epochs=16,
        batches=((8, 0),),
        learning_rate=1.5e-3,
        input_size=(256, 160),
        chest_wall_zoom=4.0,
        repeats=5,
        self_training=True,
        average_weights=True,
    ),
    ("pectoral", "paper"): Recipe(
        task="pectoral",
        architecture=Architecture(encoder="plain"),
        preprocessing=Preprocessing(unit_range=True),
        augmentation=Augmentation(rotation_degrees=15, stretch=0.15, shift=0.1, flips=True),
        epochs=300,
        batches=((8, 0),),
        optimiser="adam",
        learning_rate=1e-3,
        schedule="steps",
        loss="logistic",
        input_size=(256, 160),
        repeats=20,
        folds=5,
    ),
}


def for_fine_tuning(recipe: Recipe) -> Recipe:
    second_look = recipe.second_look and for_fine_tuning(recipe.second_look)
    return replace(recipe, epochs=8, learning_rate=recipe.learning_rate / 5, second_look=second_look)


def with_epochs(recipe: Recipe, epochs: int) -> Recipe:
    return replace(recipe, epochs=epochs, second_look=recipe.second_look and with_epochs(recipe.second_look, epochs))

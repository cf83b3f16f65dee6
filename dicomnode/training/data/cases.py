"""The CSV table of labelled images."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, ValidationError, ValidationInfo, field_validator

from dicomnode.errors import UserError
from dicomnode.training.data.spreadsheet import read_rows

Lower = BeforeValidator(str.lower)
Upper = BeforeValidator(str.upper)
Split = Literal["train", "val", "test"]
Decimal = BeforeValidator(lambda text: str(text).replace(",", "."))
Millimetres = Annotated[float, Decimal, Field(ge=0.01, le=1)]
Pixels = Annotated[float, Decimal, Field(ge=0, le=2**16)]
_CALCIFICATIONS = ("cluster", "none", "benign", "unsure")


class Row(BaseModel):
    where: str
    image: Path

    @field_validator("image", "lesion_mask", "pectoral_mask", "ignore_mask", mode="before", check_fields=False)
    @classmethod
    def _find_beside_table(cls, name: str, info: ValidationInfo) -> Path:
        assert info.context
        path: Path = info.context["folder"] / name.replace("\\", "/")
        if not path.is_file():
            raise ValueError(f"there is no file {path}")
        return path


class Case(Row):
    split: Annotated[Split, Lower]
    patient: str
    finding: Annotated[Literal["lesion", "none", "unsure"], Lower]
    source: str = "all"
    exam: str = ""
    laterality: Annotated[Literal["L", "R"], Upper] | None = None
    view: Annotated[str, Upper] = ""
    row_mm: Millimetres | None = None
    column_mm: Millimetres | None = None
    lesion_mask: Path | None = None
    lesion_label: Annotated[Literal["outline", "circle"], Lower] = "outline"
    pectoral_mask: Path | None = None
    ignore_mask: Path | None = None  # where a mark is neither true nor false
    calcifications: Annotated[str, Lower] = ""  # these three are checked by the commands that use them
    density: Annotated[str, Lower] = ""
    birads: str = ""
    nipple_row: Pixels | None = None
    nipple_column: Pixels | None = None
    cluster_boxes: list[tuple[float, float, float, float]] = []  # from clusters.csv: left, top, right, bottom
    malignant_labels: set[int] | None = None  # from lesions.csv
    is_of_normal_exam: bool = False  # every image of the exam has the finding "none"

    @property
    def teaches_lesions(self) -> bool:
        """An unsure image does once its doubtful parts are masked, since the rest is then known to be normal."""
        return self.finding != "unsure" or bool(self.ignore_mask)

    @property
    def density_level(self) -> int:
        return self._choice("density", self.density, "abcd1234") % 4

    @property
    def assessment(self) -> int:
        """4a, 4b and 4c are all 4."""
        return self._choice("birads", self.birads.lower().rstrip("abc"), "0123456")

    @staticmethod
    def for_clusters(cases: Sequence["Case"]) -> list["Case"]:
        """The rows that are sure about clusters, with the finding "lesion" for a cluster and "none" for none.

        A table without the column is taken at its word that an image with no finding is normal.
        """
        sure, is_stated = [], any(case.calcifications for case in cases)
        for case in cases:
            word = case.calcifications or ("none" if case.finding == "none" and not is_stated else "unsure")
            finding = ("lesion", "none", "none", "unsure")[case._choice("calcifications", word, _CALCIFICATIONS)]
            if finding == "lesion" and not case.cluster_boxes:
                raise UserError(f"{case.where}: an image with a cluster needs a box in clusters.csv")
            if finding != "unsure":
                sure.append(case.model_copy(update={"finding": finding, "lesion_mask": None}))
        return sure

    def _choice(self, column: str, value: str, choices: Sequence[str]) -> int:
        if value not in list(choices):
            raise UserError(f'{self.where}, {column} "{value}": it must be one of {", ".join(choices)}')
        return choices.index(value)


class LesionRow(Row):
    label: int
    malignant: bool = False


class BoxRow(Row):
    top: Pixels
    left: Pixels
    bottom: Pixels
    right: Pixels


def read_cases(path: Path) -> list[Case]:
    """The table's rows, with malignancy from a `lesions.csv` and boxes from a `clusters.csv` beside it."""
    cases = _read_rows(path, Case)
    first_of_patient: dict[str, Case] = {}
    by_image: dict[Path, Case] = {}
    for case in cases:
        first = first_of_patient.setdefault(case.patient.casefold(), case)
        if first.split != case.split:
            raise UserError(
                f"{case.where}: patient {case.patient} is in {case.split} here and in {first.split} at {first.where}"
            )
        case.patient = first.patient  # one spelling from here on
        if (earlier := by_image.setdefault(case.image, case)) is not case:
            raise UserError(f"{case.where}: the image is listed already, at {earlier.where}")
        if (case.nipple_row is None) != (case.nipple_column is None):
            raise UserError(f"{case.where}: a nipple needs both nipple_row and nipple_column")
        if (case.finding == "lesion") != bool(case.lesion_mask) and case.finding != "unsure":
            needs = "no" if case.lesion_mask else "a"
            raise UserError(f'{case.where}: a row whose finding is "{case.finding}" needs {needs} lesion_mask')
    not_normal = {(case.patient, case.exam) for case in cases if case.finding != "none"}
    for case in cases:
        case.is_of_normal_exam = (case.patient, case.exam) not in not_normal
    if (lesions := path.with_name("lesions.csv")).is_file() and lesions != path:
        for lesion in _read_rows(lesions, LesionRow):
            if owner := by_image.get(lesion.image):
                owner.malignant_labels = (owner.malignant_labels or set()) | (
                    {lesion.label} if lesion.malignant else set()
                )
    if (clusters := path.with_name("clusters.csv")).is_file() and clusters != path:
        for box in _read_rows(clusters, BoxRow):
            if owner := by_image.get(box.image):
                owner.cluster_boxes.append((box.left, box.top, box.right, box.bottom))
    return cases


def _read_rows(path: Path, model: type[Any]) -> list[Any]:
    required = {name for name, field in model.model_fields.items() if field.is_required()} - {"where"}
    rows = []
    for where, cells in read_rows(path, required):
        values = {name: cell for name, cell in cells.items() if cell}
        try:
            rows.append(model.model_validate(values | {"where": where}, context={"folder": path.parent}))
        except ValidationError as error:
            problem = error.errors()[0]
            column = str(problem["loc"][0])
            raise UserError(f'{where}, {column} "{values.get(column, "")}": {problem["msg"]}') from error
    return rows

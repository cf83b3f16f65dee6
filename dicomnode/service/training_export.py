"""Reviewed exams as a training table, with masks, and with pictures that hold no patient details."""

import shutil
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image
from sqlalchemy import select

from dicomnode.errors import NotAnalysable, UserError
from dicomnode.findings import Spacing
from dicomnode.imaging.outlines import fill_outline
from dicomnode.ledger.database import Ledger, record
from dicomnode.ledger.schema import ExamRecord, ImageReview, Verdict
from dicomnode.results.exam_table import as_csv
from dicomnode.results.training_picture import write_training_picture
from dicomnode.service.exam_export import Selection
from dicomnode.service.feedback import Reading

_COLUMNS = (
    *("image", "source", "split", "patient", "exam", "laterality", "view", "row_mm", "column_mm"),
    *("finding", "lesion_mask", "lesion_label", "ignore_mask", "calcifications"),
)
_PSEUDONYM = 16  # characters of a keyed digest


@dataclass
class Exported:
    images: Counter[str] = field(default_factory=Counter)  # by split
    with_a_mass: Counter[str] = field(default_factory=Counter)
    left_out: Counter[str] = field(default_factory=Counter)  # by reason


def export_training_table(ledger: Ledger, selection: Selection, out: Path, actor: str) -> Exported:
    reviewed = select(ExamRecord.id).where(ExamRecord.split.is_not(None), ExamRecord.reviews.any())
    with ledger.read() as session:
        record_ids = sorted(session.scalars(reviewed.where(*selection.conditions(ledger))), reverse=True)
    if not record_ids:
        raise UserError("no such exam has been reviewed: finish some reviews in the console's viewer first")
    if out.exists() and any(out.iterdir()):
        raise UserError(f"{out} is not empty: name a new folder")
    with ledger.write() as session:
        record(session, None, actor, "exported", f"reviewed exams for training: {len(record_ids)}")
    out.mkdir(0o700, parents=True, exist_ok=True)
    for name in ("images", "masks"):
        (out / name).mkdir()
    writer = _Writer(ledger, out)
    rows = [row for record_id in record_ids for row in writer.rows_of(record_id)]
    _write_csv(out / "clusters.csv", ("image", "left", "top", "right", "bottom"), writer.boxes)
    _write_csv(out / "images.csv", _COLUMNS, [[row.get(column) for column in _COLUMNS] for row in rows])
    return writer.exported


@dataclass
class _Writer:
    ledger: Ledger
    out: Path
    exported: Exported = field(default_factory=Exported)
    boxes: list[list[Any]] = field(default_factory=list)

    def rows_of(self, record_id: int) -> Iterator[dict[str, Any]]:
        with self.ledger.read() as session:
            if not (exam := session.get(ExamRecord, record_id)):
                return
            keys = Reading.of(session, self.ledger, exam.study).keys if exam.study else {}
            views = {key: view for view, key in keys.items()}
            for review in exam.reviews:
                path = self.out / f"images/{review.image_key[:_PSEUDONYM]}.png"
                try:
                    if path.exists():
                        raise NotAnalysable("a later copy of it was reviewed too")
                    if review.kept_file and review.kept_spacing:
                        shutil.copyfile(self.ledger.files / review.kept_file, path)
                        spacing = review.kept_spacing[0], review.kept_spacing[1]
                    elif review.image_key in views:
                        spacing = write_training_picture(views[review.image_key], path)
                    else:
                        raise NotAnalysable("it was purged, and no reader had kept it")
                except (NotAnalysable, FileNotFoundError) as error:
                    self.exported.left_out[str(error) if isinstance(error, NotAnalysable) else "its file is lost"] += 1
                else:
                    yield self._row(exam, review, path, spacing)

    def _row(self, exam: ExamRecord, review: ImageReview, path: Path, spacing: Spacing) -> dict[str, Any]:
        verdicts = [each for each in exam.verdicts if each.image_key == review.image_key and each.judgement != "false"]
        row = {
            "image": f"images/{path.name}",
            "source": exam.device,
            "split": exam.split,
            "patient": f"p{exam.patient_key[:_PSEUDONYM]}",
            "exam": f"e{self.ledger.keyed_digest('exam', exam.study_uid)[:_PSEUDONYM]}",
            "laterality": review.laterality,
            "view": review.view if review.view.isalnum() else "",
            "row_mm": spacing[0],
            "column_mm": spacing[1],
        }
        with Image.open(path) as picture:
            shape = picture.height, picture.width
        row |= self._masses([each for each in verdicts if each.analysis == "masses"], path.stem, shape, spacing)
        clusters = [each for each in verdicts if each.analysis == "calcifications"]
        for cluster in (sure := [each for each in clusters if each.judgement != "unsure"]):
            corners = np.divide(cluster.outline, spacing[::-1]).clip(0, shape[::-1]).round(1)
            self.boxes.append([row["image"], *corners.min(0), *corners.max(0)])
        self.exported.images[str(exam.split)] += 1
        self.exported.with_a_mass[str(exam.split)] += row["finding"] == "lesion"
        return row | {"calcifications": "cluster" if sure else "unsure" if clusters else "none"}

    def _masses(self, verdicts: list[Verdict], name: str, shape: tuple[int, int], spacing: Spacing) -> dict[str, str]:
        lesions, ignored, label = np.zeros(shape, np.uint8), np.zeros(shape, np.uint8), "outline"
        # A mark's outline comes before a reader's circle around the same lesion.
        for verdict in sorted(verdicts, key=lambda each: each.judgement == "missed"):
            region = fill_outline(verdict.outline, shape, spacing) > 0
            if verdict.judgement == "unsure":
                ignored[region] = 255
            elif region.any() and not lesions[region].any():
                lesions[region] = lesions.max() + 1
                label = "circle" if verdict.judgement == "missed" else label
        cells = {"finding": "lesion" if lesions.any() else "unsure" if ignored.any() else "none", "lesion_label": label}
        for kind, mask in (("lesion", lesions), ("ignore", ignored)):
            if mask.any():
                cells[f"{kind}_mask"] = f"masks/{name}-{kind}.png"
                (self.out / cells[f"{kind}_mask"]).write_bytes(cv2.imencode(".png", mask)[1].tobytes())
        return cells


def _write_csv(path: Path, header: tuple[str, ...], rows: list[list[Any]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(as_csv(rows, header))

"""What an exam is assembled from, with its outcomes still as text. It passes to a worker far quicker than the exam."""

from dataclasses import dataclass, replace
from functools import lru_cache

from dicomnode.exam.assembly import Elsewhere, assemble
from dicomnode.findings import OperatingPoint, Outcome
from dicomnode.reading.dicom_view import DicomExam, DicomView

# A study's exam is put together again for each result and page. Nothing changes an outcome.
_parsed = lru_cache(64)(Outcome.model_validate_json)


@dataclass(frozen=True)
class StoredExam:
    outcomes: dict[DicomView, dict[str, str]]  # by view and analysis
    operating_point: OperatingPoint
    elsewhere: Elsewhere
    model_version: str = "none"
    only_image_ids: list[int] | None = None  # the views that a result shows, if not all. The others still weigh in

    def assembled(self) -> DicomExam:
        views = [
            replace(view, outcomes={analysis: _parsed(text) for analysis, text in own.items()})
            for view, own in self.outcomes.items()
        ]
        exam = assemble(views, self.operating_point, self.elsewhere, self.model_version)
        if self.only_image_ids is None:
            return exam
        return replace(exam, views=[view for view in exam.views if view.image_id in self.only_image_ids])

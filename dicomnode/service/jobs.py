"""The two jobs of a worker: analysing an image, and building a result."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

from sqlalchemy import Select, bindparam, select
from sqlalchemy.orm import Session

from dicomnode.config import Config
from dicomnode.errors import NotAnalysable
from dicomnode.ledger import transitions
from dicomnode.ledger.database import Ledger, discard, record
from dicomnode.ledger.digests import seal_of
from dicomnode.ledger.schema import Image, Result, Study
from dicomnode.service.exams import stored_exam_of
from dicomnode.service.intake import sync_folder
from dicomnode.service.planning import advance
from dicomnode.workers import tasks
from dicomnode.workers.pool import Worker

CurrentConfig = Callable[[], Config]


@dataclass(frozen=True)
class AnalysisJob:
    id: int

    def run(self, ledger: Ledger, config: CurrentConfig, worker: Worker) -> None:
        with ledger.read() as session:
            if not (image := self._image(session)):
                return
            path = ledger.files / str(image.file)
        try:
            analysed = worker.run(tasks.analyse, path)
        except NotAnalysable as error:
            self.fail(ledger, config, str(error), is_final=True)
            return
        with ledger.write() as session:
            if not (image := self._image(session)):
                return
            study, digest = image.study, ledger.keyed_digest(analysed.pixel_digest)
            if not _proves_a_repeat(session, image, digest):
                transitions.finish_image(image, analysed.outcomes, digest)
                record(session, study, "node", "analysed", f"image {image.id}")
            advance(session, ledger, config(), study)

    def fail(self, ledger: Ledger, config: CurrentConfig, reason: str, is_final: bool = False) -> None:
        with ledger.write() as session:
            if not (image := self._image(session)):
                return
            study = image.study
            image.attempts += 1
            record(session, study, "node", "failed", f"image {image.id}, attempt {image.attempts}: {reason}")
            if is_final or image.attempts >= config().analysis.attempts:
                if not _proves_a_repeat(session, image, None):
                    transitions.fail_image(image, f"the analysis failed: {reason}")
                advance(session, ledger, config(), study)

    def _image(self, session: Session) -> Image | None:
        """None if it was replaced or deleted meanwhile."""
        image = session.get(Image, self.id)
        return image if image and image.state == "queued" else None


@dataclass(frozen=True)
class ResultJob:
    id: int

    def run(self, ledger: Ledger, config: CurrentConfig, worker: Worker) -> None:
        with ledger.read() as session:
            if not (result := self._result(session)) or result.study.state != "closed":
                return
            exam = replace(
                stored_exam_of(result.study, ledger.files),
                model_version=worker.info.model_version if worker.info else "none",
                only_image_ids=result.image_ids if result.kind == "seg" else None,
            )
            path = ledger.files / result.file
            arguments = (exam, result.kind, result.sop_uid, result.part, path, result.predecessors)
        worker.run(tasks.write_stored_result, *arguments)
        sync_folder(ledger.files)
        with ledger.write() as session:
            if not (result := self._result(session)):
                discard(session, path.name)
            elif seal := seal_of(path):
                transitions.finish_result(result, seal)
            else:
                raise NotAnalysable("its file cannot be read back")

    def fail(self, ledger: Ledger, config: CurrentConfig, reason: str) -> None:
        with ledger.write() as session:
            if not (result := self._result(session)):
                return
            result.attempts += 1
            record(session, result.study, "node", "failed", f"to build {result.kind}: {reason}")
            if result.attempts >= config().analysis.attempts:
                transitions.fail_result(session, result, reason)

    def _result(self, session: Session) -> Result | None:
        result = session.get(Result, self.id)
        return result if result and result.state == "pending" else None


Job = AnalysisJob | ResultJob


_RESULTS = select(Result.id).join(Study).where(Result.state == "pending", Study.state == "closed").order_by(Result.id)
_IMAGES = select(Image.id).join(Study).where(Image.state == "queued").order_by(Image.id)
# Live studies before pulled ones, and results before images, so that studies leave in the order they came.
_QUEUES: list[tuple[type[Job], Select[int]]] = [
    (job_type, rows.where(Study.is_background == is_background).limit(bindparam("most")))
    for is_background in (False, True)
    for job_type, rows in ((ResultJob, _RESULTS), (AnalysisJob, _IMAGES))
]


def next_job(session: Session, passed_over: Collection[Job]) -> Job | None:
    for job_type, queue in _QUEUES:
        for row_id in session.connection().scalars(queue, {"most": len(passed_over) + 1}).all():
            if job_type(row_id) not in passed_over:
                return job_type(row_id)
    return None


def _proves_a_repeat(session: Session, image: Image, pixel_digest: str | None) -> bool:
    """Settles an image that was in doubt. Of two that are the same, the earlier row stays, with the newer file."""
    if not image.is_in_doubt:
        return False
    study = image.study
    [earlier] = (each for each in study.views if each.sop_uid == image.sop_uid)
    if earlier.pixel_digest != pixel_digest or earlier.state == "queued":
        transitions.replace_image(session, earlier, "it was sent again with other pixels")
        transitions.open_study(study)
        return False
    discard(session, earlier.file)
    earlier.file = image.file
    study.images.remove(image)
    record(session, study, "node", "dropped", f"image {image.id}: the same pixels in another encoding")
    return True

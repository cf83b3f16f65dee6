"""The two jobs of a worker: analysing an image, and building a result."""

import time
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from dicomnode.kinds import SOP_CLASSES
from dicomnode.ledger.database import Ledger, discard, record
from dicomnode.ledger.schema import Image, Result, Study
from dicomnode.results.exam import Predecessor
from dicomnode.service import closing
from dicomnode.service.intake import sync_folder
from dicomnode.service.planning import exam_of
from dicomnode.workers import tasks
from dicomnode.workers.pool import Worker


@dataclass(frozen=True)
class AnalysisJob:
    id: int

    def run(self, ledger: Ledger, worker: Worker) -> None:
        with ledger.read() as session:
            if not (image := self._image(session)):
                return
            path = ledger.files / str(image.file)
        analysis = worker.run(tasks.analyse, path)
        with ledger.write() as session:
            if not (image := self._image(session)):
                return
            study, digest = image.study, ledger.keyed_digest(analysis.pixel_digest)
            if digest == image.earlier_pixel_digest:
                discard(session, image.file)
                study.images.remove(image)
                record(session, study, "node", "dropped", f"image {image.id}: the same pixels in another encoding")
            else:
                _replace_earlier(session, image)
                image.state, image.reason, image.pixel_digest = "analysed", None, digest
                image.findings = analysis.findings.model_dump_json()
                record(session, study, "node", "analysed", f"image {image.id}")
            closing.advance(session, study)

    def fail(self, ledger: Ledger, reason: str, attempts: int) -> None:
        with ledger.write() as session:
            if not (image := self._image(session)):
                return
            image.attempts += 1
            record(session, image.study, "node", "failed", f"image {image.id}, attempt {image.attempts}: {reason}")
            if image.attempts >= attempts:
                _replace_earlier(session, image)
                image.state, image.reason = "failed", f"the analysis failed: {reason}"
                closing.advance(session, image.study)

    def _image(self, session: Session) -> Image | None:
        """None if it was replaced or deleted meanwhile."""
        image = session.get(Image, self.id)
        return image if image and image.state == "queued" else None


@dataclass(frozen=True)
class ResultJob:
    id: int

    def run(self, ledger: Ledger, worker: Worker) -> None:
        with ledger.read() as session:
            if not (result := self._result(session)):
                return
            images = [session.get_one(Image, image_id) for image_id in result.image_ids]
            exam = exam_of(result.study, images, ledger.files, worker.info.model_version if worker.info else "none")
            if result.predecessor_uid:
                exam.predecessors = [Predecessor(SOP_CLASSES[result.kind], result.predecessor_uid)]
            path: Path = ledger.files / result.file
            arguments = (result.kind, exam, result.sop_uid, result.part, path)
        worker.run(tasks.write_result, *arguments)
        sync_folder(ledger.files)
        with ledger.write() as session:
            if result := self._result(session):
                result.state = "written"
            else:
                discard(session, path.name)

    def fail(self, ledger: Ledger, reason: str, attempts: int) -> None:
        with ledger.write() as session:
            if not (result := self._result(session)):
                return
            result.attempts += 1
            record(session, result.study, "node", "failed", f"to build {result.kind}: {reason}")
            if result.attempts >= attempts:
                result.state = "failed"
                for delivery in result.deliveries:
                    delivery.state, delivery.ended_at = "undeliverable", time.time()
                    delivery.error = f"it could not be built: {reason}"

    def _result(self, session: Session) -> Result | None:
        result = session.get(Result, self.id)
        return result if result and result.state == "pending" else None


Job = AnalysisJob | ResultJob


def next_job(session: Session, taken: set[Job]) -> Job | None:
    """Live studies before pulled ones, and results before images, so that studies leave in the order they came."""
    for is_background in (False, True):
        queues: list[tuple[type[Job], Select[int]]] = [
            (ResultJob, select(Result.id).join(Study).where(Result.state == "pending").order_by(Result.id)),
            (AnalysisJob, select(Image.id).join(Study).where(Image.state == "queued").order_by(Image.id)),
        ]
        for job_type, queue in queues:
            for row_id in session.scalars(queue.where(Study.is_background == is_background).limit(len(taken) + 1)):
                if job_type(row_id) not in taken:
                    return job_type(row_id)
    return None


def _replace_earlier(session: Session, image: Image) -> None:
    image.earlier_pixel_digest = None
    for other in image.study.views:
        if other.sop_uid == image.sop_uid and other is not image:
            closing.replace(session, other, "it was sent again with other pixels")

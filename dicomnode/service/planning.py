"""Bringing a study's results and deliveries into line with its exam. Running it again changes nothing."""

from typing import NamedTuple

from pydicom import uid
from sqlalchemy import select
from sqlalchemy.orm import Session

from dicomnode.config import Config
from dicomnode.exam.statements import statements
from dicomnode.kinds import DEFAULT_OUTPUTS, SOP_CLASSES, Kind
from dicomnode.ledger import transitions
from dicomnode.ledger.alerts import raise_alert
from dicomnode.ledger.database import Ledger, new_file_name, record
from dicomnode.ledger.digests import content_digest
from dicomnode.ledger.schema import Result, Study
from dicomnode.reading.dicom_view import DicomExam, device_of
from dicomnode.results.parts import parts
from dicomnode.service import records, routing
from dicomnode.service.exams import choice_of, counted_images, exam_of, view_of
from dicomnode.service.memory import Memory

_MOST_PREDECESSORS = 20


class _Content(NamedTuple):
    """What one object is made of."""

    part: int
    image_ids: list[int]
    digest: str


def advance(session: Session, ledger: Ledger, config: Config, study: Study) -> None:
    """Take the study as far as it can go now. Called after anything that may have changed it."""
    if study.state == "closing":
        for image in counted_images(study):
            if image.state == "held":
                transitions.queue_image(image)
        if all(image.state != "queued" for image in study.images):
            _close(session, ledger, config, study)
    elif study.state == "closed" and any(sender.is_waiting for sender in study.senders):
        _route(session, ledger, config, study, exam_of(study, ledger.files))


def serve_again(study: Study) -> None:
    """Those who were sent results get whatever takes their place. Nobody else gets any unasked."""
    for sender in study.senders:
        sender.is_waiting |= sender.is_served


def _close(session: Session, ledger: Ledger, config: Config, study: Study) -> None:
    transitions.close_study(study)
    alike = select(Study).filter_by(study_uid=study.study_uid, is_trial=study.is_trial)
    others = [each for each in session.scalars(alike) if each is not study]
    earlier_count, study.views_of_others = study.views_of_others, _views_lacking(study, others)
    if study.views_of_others and not earlier_count:
        raise_alert(session, study, "some of its images name another patient, so its report is partial.")
    study.views_purged = Memory(session, ledger, study).views_absent()
    study.operating_point = config.analysis.point_for(device_of(map(view_of, study.views)))

    exam = exam_of(study, ledger.files)
    records.write(session, ledger, study, exam)
    if exam.rejected and not exam.views and any(result.holders for result in study.current_results):
        raise_alert(session, study, "all its images were rejected after results went out. Remove those from the PACS.")
    contents = {kind: _contents(study, exam, kind) for kind in {result.kind for result in study.current_results}}
    for result in study.current_results:
        if (result.part, result.image_ids, result.content_digest) not in contents[result.kind]:
            transitions.supersede(session, result)
    serve_again(study)
    if not _route(session, ledger, config, study, exam):
        for kind in DEFAULT_OUTPUTS:  # for the console to offer
            _ensure_results(study, exam, kind, Memory(session, ledger, study))

    for other in others:
        lacking = _views_lacking(other, [each for each in (study, *others) if each is not other])
        if other.state == "closed" and other.views_of_others != lacking:
            transitions.begin_closing(other)
            advance(session, ledger, config, other)


def _views_lacking(study: Study, others: list[Study]) -> int:
    """Two archives may send the same images under their own patient IDs. Neither then lacks any."""
    if not others or not choice_of(study).counted:
        return 0
    theirs = {view.uid for other in others for view in choice_of(other).counted}
    return len(theirs - {image.sop_uid for image in study.views})


def _route(session: Session, ledger: Ledger, config: Config, study: Study, exam: DicomExam) -> bool:
    """Whether any peer is owed anything. A sender that the config lacks keeps waiting, which raises an alert."""
    owed: set[tuple[str, Kind]] = set()
    for sender in study.senders:
        if not exam.views:
            sender.is_waiting = False
        elif sender.is_waiting and config.peer(sender.title):
            owed |= (own := routing.owed_for(sender, study, config))
            sender.is_waiting, sender.is_served = False, bool(own)
            if not own:
                record(session, study, "node", "withheld", f"results: the settings for {sender.title} exclude them all")
    memory = Memory(session, ledger, study)
    for peer, kind in sorted(owed):
        for result in _ensure_results(study, exam, kind, memory):
            if not (delivery := next((each for each in result.deliveries if each.peer == peer), None)):
                transitions.add_delivery(result, peer, is_withheld=peer in memory.holders_of_the_same(result))
            elif delivery.state == "cancelled":
                transitions.owe(delivery)
    return bool(owed)


def _ensure_results(study: Study, exam: DicomExam, kind: Kind, memory: Memory) -> list[Result]:
    current = [result for result in study.current_results if result.kind == kind]
    for part, image_ids, digest in _contents(study, exam, kind):
        if not any(each.image_ids == image_ids if kind == "seg" else each.part == part for each in current):
            result = Result(
                kind=kind,
                part=part,
                image_ids=image_ids,
                content_digest=digest,
                sop_uid=str(uid.generate_uid(None)),
                predecessors=[] if kind == "seg" else _predecessors(study, kind, memory),
                file=new_file_name(),
            )
            transitions.add_result(study, result)
            current.append(result)
    return current


def _contents(study: Study, exam: DicomExam, kind: Kind) -> list[_Content]:
    """The digests hold nothing of the ledger's own, so that they are the same when a purged study comes again."""
    sources = {
        each.id: (each.sop_uid, each.header_digest, each.details_digest, each.pixel_digest) for each in study.views
    }
    if kind == "seg":
        shown = {
            view: [(mark.label, mark.percent, mark.finding.centre) for mark in exam.marks(view)]
            for view in exam.analysed
        }
        return [
            _Content(0, [view.image_id], content_digest(sources[view.image_id], marks)) for view, marks in shown.items()
        ]
    image_ids = [view.image_id for view in exam.views]
    marks = [(mark.identity, mark.label, mark.percent, mark.strictest_point) for mark in exam.candidates]
    digest = content_digest([sources[each] for each in image_ids], marks, statements(exam))
    return [_Content(part, image_ids, digest) for part, views in enumerate(parts(kind, exam)) if views]


def _predecessors(study: Study, kind: Kind, memory: Memory) -> list[str]:
    """All the earlier ones that may have reached a peer, since not every peer has each."""
    past = [(each.kind, each.sop_uid) for each in sorted(memory.results(), key=lambda each: each.id)]
    past += [(each.kind, each.sop_uid) for each in study.results if each.holders and not each.is_current]
    alike = dict.fromkeys(sop_uid for its_kind, sop_uid in past if SOP_CLASSES[its_kind] == SOP_CLASSES[kind])
    return list(alike)[-_MOST_PREDECESSORS:]

"""The viewer: its page, its pixels, and the verdicts that come back from it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, HTTPException, Path, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import FiniteFloat

from dicomnode.errors import NotAnalysable, UserError
from dicomnode.findings import Spacing
from dicomnode.ledger import queries
from dicomnode.ledger.database import new_file_name, record
from dicomnode.ledger.schema import Image
from dicomnode.results.training_picture import write_training_picture
from dicomnode.service.exams import exam_of, view_of
from dicomnode.service.feedback import Reading
from dicomnode.service.intake import sync_folder
from dicomnode.service.node import Node
from dicomnode.web import studies
from dicomnode.web.login import User
from dicomnode.web.rendering import RowId, TheNode, page, redirect
from dicomnode.web.viewer_data import Json, viewer_data
from dicomnode.workers import picture_worker

router = APIRouter()
Index = Annotated[int, Path(ge=0, le=255)]


@router.get("/studies/{study_id}/viewer")
def viewer_page(request: Request, node: TheNode, user: User, study_id: RowId) -> Response:
    with _reading(node, study_id) as reading:
        record(reading.session, reading.study, user, "viewed", "the images")
        return page(request, "viewer", study=reading.study, data=viewer_data(reading))


@router.get("/review")
def next_to_review(request: Request, node: TheNode, _: User) -> Response:
    with node.ledger.read() as session:
        for study in queries.search(session, queries.Search(unreviewed=True)):
            return RedirectResponse(f"/studies/{study.id}/viewer", 303)
    return redirect(request, "/studies", "Every exam on this node has been reviewed.")


@router.get("/studies/{study_id}/overview.jpg")
def overview(node: TheNode, _: User, study_id: RowId) -> Response:
    with node.ledger.read() as session:
        exam = exam_of(studies.find(session, study_id), node.ledger.files)
    if not exam.views:
        raise HTTPException(404, "This study has no view.")
    return Response(_in_the_worker(node, picture_worker.overview, exam), media_type="image/jpeg")


@router.get("/images/{image_id}/tiles/{level}/{column}/{row}")
def tile(
    node: TheNode, _: User, image_id: RowId, level: Annotated[int, Path(ge=0, le=8)], column: Index, row: Index
) -> Response:
    with node.ledger.read() as session:
        if not (image := session.get(Image, image_id)) or not image.file:
            raise HTTPException(404, "This image is no longer on the node.")
        view = view_of(image, node.ledger.files)
    pixels = _in_the_worker(node, picture_worker.tile, view.path, view.geometry.stored_spacing, level, column, row)
    return Response(pixels, headers={"Content-Encoding": "deflate"}, media_type="application/octet-stream")


@router.post("/studies/{study_id}/feedback/judge")
def judge(
    node: TheNode,
    user: User,
    study_id: RowId,
    mark: Annotated[str, Body()],
    judgement: Annotated[Literal["true", "false", "unsure"], Body()],
) -> Json:
    return _after(node, study_id, lambda reading: reading.judge(user, mark, judgement))


@router.post("/studies/{study_id}/feedback/add")
def add_lesion(
    node: TheNode,
    user: User,
    study_id: RowId,
    view: Annotated[str, Body()],
    analysis: Annotated[Literal["masses", "calcifications"], Body()],
    centre: Annotated[tuple[FiniteFloat, FiniteFloat], Body()],
    diameter: Annotated[float, Body(ge=2, le=200)],
) -> Json:
    return _after(node, study_id, lambda reading: reading.add_lesion(user, view, analysis, centre, diameter))


@router.post("/studies/{study_id}/feedback/withdraw")
def withdraw(node: TheNode, user: User, study_id: RowId, verdict: Annotated[int, Body(embed=True)]) -> Json:
    return _after(node, study_id, lambda reading: reading.withdraw(user, verdict))


@router.post("/studies/{study_id}/feedback/reopen")
def reopen(node: TheNode, user: User, study_id: RowId) -> Json:
    return _after(node, study_id, lambda reading: reading.reopen_review(user))


@router.post("/studies/{study_id}/feedback/finish")
def finish(
    node: TheNode, user: User, study_id: RowId, seen: Annotated[list[str], Body()], keep: Annotated[bool, Body()]
) -> Json:
    with _reading(node, study_id) as reading:
        reading.check_review(seen)
    if keep and not node.intake.has_room():
        raise UserError("The node's disk is nearly full, so it cannot keep these images.")
    names = {view: new_file_name("png") for view in reading.keys if keep}
    kept: dict[str, tuple[str, Spacing]] = {}

    def finish_review(now: Reading) -> None:
        now.check_review(seen)
        now.finish_review(user, kept)

    try:
        for view, name in names.items():
            kept[reading.keys[view]] = (
                name,
                _in_the_worker(node, write_training_picture, view, node.ledger.files / name),
            )
        sync_folder(node.ledger.files)
        return _after(node, study_id, finish_review)
    except Exception:
        for name in names.values():
            (node.ledger.files / name).unlink(missing_ok=True)
        raise


@contextmanager
def _reading(node: Node, study_id: int) -> Iterator[Reading]:
    with node.ledger.write() as session:
        yield Reading.of(session, node.ledger, studies.find(session, study_id))


def _after(node: Node, study_id: int, change: Callable[[Reading], None]) -> Json:
    with _reading(node, study_id) as reading:
        change(reading)
        reading.session.flush()
        return viewer_data(reading)


def _in_the_worker(node: Node, task: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return node.pictures.run(task, *arguments)
    except NotAnalysable as error:
        raise HTTPException(404, f"An image cannot be read: {error}.") from error

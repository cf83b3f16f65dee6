"""The console's pages on studies."""

import io
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request, Response

from dicomnode.errors import NotAnalysable
from dicomnode.exam.quality import faults
from dicomnode.exam.statements import gaps, remarks
from dicomnode.ledger import queries
from dicomnode.ledger.schema import Image
from dicomnode.results.pictures import Picture, hanging_rows
from dicomnode.service.exams import view_of
from dicomnode.web import studies
from dicomnode.web.login import User
from dicomnode.web.monitoring import Before
from dicomnode.web.multipart import receive_parts
from dicomnode.web.rendering import RowId, TheNode, page, redirect

router = APIRouter()
SearchText = Annotated[str, Query(max_length=200)]


@router.get("/studies")
def search(
    request: Request, node: TheNode, _: User, q: SearchText = "", before: Before = None, trouble: bool = False
) -> Response:
    found = studies.listing(node, q, before, trouble)
    return page(request, "studies", studies=found, q=q, trouble=trouble, page_size=queries.PAGE_SIZE)


@router.get("/studies/{study_id}")
def study_page(request: Request, node: TheNode, user: User, study_id: RowId) -> Response:
    study, exam = studies.details(node, study_id, user)
    pictures = {view: Picture(view) for view in exam.analysed}
    rows = hanging_rows(exam.views)
    words = {"gaps": gaps(exam), "remarks": remarks(exam), "faults": faults}
    return page(request, "study", study=study, exam=exam, rows=rows, pictures=pictures, **words)


@router.get("/images/{image_id}.jpg")
def picture(node: TheNode, _: User, image_id: RowId) -> Response:
    with node.ledger.read() as session:
        image = session.get(Image, image_id)
        if not image or image.state != "analysed":
            raise HTTPException(404, "There is no such analysed image.")
        view = view_of(image, node.ledger.files)
    try:
        Picture(view).render().save(buffer := io.BytesIO(), "JPEG", quality=92)
    except NotAnalysable as error:
        raise HTTPException(404, f"This image cannot be shown: {error}.") from error
    return Response(buffer.getvalue(), media_type="image/jpeg")


@router.get("/studies/{study_id}/download")
def download(node: TheNode, user: User, study_id: RowId) -> Response:
    return studies.download(node, study_id, user)


@router.post("/studies/{study_id}/{action}")
def act(request: Request, node: TheNode, user: User, study_id: RowId, action: studies.Action) -> Response:
    outcome = studies.act(node, study_id, action, user)
    return redirect(request, "/studies" if action == "delete" else f"/studies/{study_id}", outcome)


@router.get("/upload")
def upload_page(request: Request, _: User) -> Response:
    return page(request, "upload")


@router.post("/upload")
async def upload(request: Request, node: TheNode, user: User) -> Response:
    transfer = node.intake.begin(user, None)
    receipts = await receive_parts(request, node.intake, transfer)
    problems = [receipt.comment for receipt in receipts if receipt.status]
    notice = f"Files taken: {len(receipts) - len(problems)} of {len(receipts)}."
    notice += f" Refused: {'; '.join(dict.fromkeys(problems))}." if problems else " Nothing is sent to a peer."
    ids = list(transfer.study_ids)
    path = f"/studies/{ids[0]}" if len(ids) == 1 else "/studies" if ids else "/upload"
    return redirect(request, path, notice, is_good=not problems)

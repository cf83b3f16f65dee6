"""The console's pages on studies."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request, Response

from dicomnode.exam.quality import faults
from dicomnode.exam.statements import gaps, remarks
from dicomnode.ledger import queries
from dicomnode.web import studies, wording
from dicomnode.web.login import Admin, User
from dicomnode.web.rendering import RowId, TheNode, is_refresh, page, redirect

router = APIRouter(prefix="/studies")
_NOTHING_TO_DO = {
    "retry": "Nothing of this study needs a retry now.",
    "resend": "No peer takes any result of this study, so nothing was sent.",
    "analyse-again": "The study is being analysed already.",
}


@router.get("")
def search(request: Request, node: TheNode, _: User, wanted: Annotated[queries.Search, Query()]) -> Response:
    return page(request, "studies", studies=studies.listing(node, wanted), wanted=wanted, page_size=queries.PAGE_SIZE)


@router.get("/{study_id}")
def study_page(request: Request, node: TheNode, user: User, study_id: RowId) -> Response:
    viewed = request.state.login.viewed
    study, exam = studies.details(node, study_id, None if is_refresh(request) and study_id in viewed else user)
    viewed.add(study_id)
    words = {"gaps": gaps(exam), "remarks": remarks(exam), "faults": faults, "timeline": wording.timeline(study)}
    return page(request, "study", study=study, exam=exam, **words)


@router.get("/{study_id}/download")
def download(node: TheNode, user: Admin, study_id: RowId) -> Response:
    return studies.download(node, study_id, user)


@router.post("/{study_id}/{action}")
def act(request: Request, node: TheNode, user: Admin, study_id: RowId, action: studies.Action) -> Response:
    try:
        outcome, did_something = studies.act(node, study_id, action, user)
    except HTTPException:
        if action == "delete":
            return redirect(request, "/studies", "The study is no longer on this node.")
        raise
    if not did_something:
        return redirect(request, f"/studies/{study_id}", _NOTHING_TO_DO[action], is_good=None)
    return redirect(request, "/studies" if action == "delete" else f"/studies/{study_id}", outcome)

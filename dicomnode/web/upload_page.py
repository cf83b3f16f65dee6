"""The console's page for trying files."""

from fastapi import APIRouter, Request, Response

from dicomnode.web.login import Admin
from dicomnode.web.rendering import TheNode, page, redirect
from dicomnode.web.uploads import receive_uploads

router = APIRouter(prefix="/upload")


@router.get("")
def upload_page(request: Request, _: Admin) -> Response:
    return page(request, "upload", uploads=request.state.login.last_upload)


@router.post("")
async def upload(request: Request, node: TheNode, user: Admin) -> Response:
    request.state.login.last_upload = uploads = await receive_uploads(request, node, node.intake.begin(user, None))
    taken = sum(each.outcome == "taken" for each in uploads)
    notice = f"Files taken for analysis: {taken} of {len(uploads)}."
    return redirect(
        request, "/upload", notice, is_good=taken > 0 and all(each.outcome != "refused" for each in uploads)
    )

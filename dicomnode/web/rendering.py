"""Pages, and what handlers take from a request."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from fastapi import Depends, Request, Response
from fastapi import Path as PathParameter
from fastapi.responses import RedirectResponse, StreamingResponse
from fastapi.templating import Jinja2Templates
from jinja2 import Environment, FileSystemLoader

from dicomnode import __version__
from dicomnode.exam.scores import in_words
from dicomnode.service.node import Node
from dicomnode.times import ago, clock, soon
from dicomnode.web import wording

_environment = Environment(loader=FileSystemLoader(Path(__file__).with_name("templates")), autoescape=True)
_environment.filters.update(
    ago=ago, clock=clock, soon=soon, person=wording.person, kind_names=wording.with_kind_names, score=in_words
)
_environment.filters["day"] = lambda date: date and f"{date[:4]}-{date[4:6]}-{date[6:]}"
_environment.globals["version"] = __version__
_templates = Jinja2Templates(env=_environment)


def _node(request: Request) -> Node:
    node: Node = request.app.state.node
    return node


TheNode = Annotated[Node, Depends(_node)]
Json = dict[str, Any]
RowId = Annotated[int, PathParameter(ge=0, lt=2**63)]


def page(request: Request, name: str, status_code: int = 200, /, **values: Any) -> Response:
    login = getattr(request.state, "login", None)
    if login:
        values |= {"user": login.user, "is_admin": login.role == "admin"}
        if not is_refresh(request):
            values["notice"], login.notice = login.notice, None
    return _templates.TemplateResponse(request, f"{name}.html", values, status_code)


def is_refresh(request: Request) -> bool:
    """A page that keeps itself up to date asks so, and no person has done anything."""
    return "x-refresh" in request.headers


def redirect(request: Request, path: str, notice: str, is_good: bool | None = True) -> Response:
    request.state.login.notice = (notice, is_good)
    return RedirectResponse(path, 303)


def attachment(pieces: Iterable[str | bytes], name: str, media_type: str) -> StreamingResponse:
    return StreamingResponse(pieces, 200, {"Content-Disposition": f'attachment; filename="{name}"'}, media_type)


def address(request: Request) -> str:
    return request.client.host if request.client else "0.0.0.0"


def bearer_token(request: Request) -> str:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""

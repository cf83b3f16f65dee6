"""Pages, and what handlers take from a request."""

from pathlib import Path
from typing import Annotated, Any

from fastapi import Depends, Request, Response
from fastapi import Path as PathParameter
from fastapi.responses import RedirectResponse
from fastapi.templating import Jinja2Templates
from jinja2 import Environment, FileSystemLoader

from dicomnode import __version__
from dicomnode.service.node import Node
from dicomnode.times import ago, clock

_environment = Environment(loader=FileSystemLoader(Path(__file__).with_name("templates")), autoescape=True)
_environment.filters.update(
    ago=ago, clock=clock, person=lambda name: name.rstrip("^").replace("^", ", ", 1).replace("^", " ")
)
_environment.filters["day"] = lambda date: date and f"{date[:4]}-{date[4:6]}-{date[6:]}"
_environment.globals["version"] = __version__
_templates = Jinja2Templates(env=_environment)


def _node(request: Request) -> Node:
    node: Node = request.app.state.node
    return node


TheNode = Annotated[Node, Depends(_node)]
RowId = Annotated[int, PathParameter(ge=0, lt=2**63)]


def page(request: Request, name: str, status_code: int = 200, /, **values: Any) -> Response:
    login = getattr(request.state, "login", None)
    if login:
        values |= {"user": login.user, "notice": login.notice}
        login.notice = None
    return _templates.TemplateResponse(request, f"{name}.html", values, status_code)


def redirect(request: Request, path: str, notice: str, is_good: bool = True) -> Response:
    request.state.login.notice = (notice, is_good)
    return RedirectResponse(path, 303)


def address(request: Request) -> str:
    return request.client.host if request.client else "0.0.0.0"


def bearer_token(request: Request) -> str:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""

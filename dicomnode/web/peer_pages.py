"""The console's pages on peers. Titles travel in queries and forms, since they may hold slashes and dots."""

from typing import Annotated, Any, Literal, get_args

from fastapi import APIRouter, Form, Request, Response
from pydantic import BaseModel

from dicomnode.errors import UserError
from dicomnode.kinds import DEFAULT_OUTPUTS, Output
from dicomnode.web import peers
from dicomnode.web.login import User
from dicomnode.web.rendering import TheNode, page, redirect

router = APIRouter(prefix="/peers")
Text = Annotated[str, Form()]


class PeerForm(BaseModel):
    """As typed, so that a mistake can be shown back."""

    title: str = ""  # before the change; empty for a new peer
    ae_title: str = ""
    host: str = ""
    port: str = ""
    outputs: list[str] = []
    accept_from: str = ""
    reply_to: list[str] = []
    max_study_age_days: str = ""
    optional_marks: bool = False
    tls: bool = False
    storage_commitment: bool = False

    def changes(self) -> dict[str, Any]:
        return self.model_dump(exclude={"title"}) | {
            "ae_title": self.ae_title.strip(),
            "host": self.host.strip(),
            "port": _number(self.port),
            "max_study_age_days": _number(self.max_study_age_days),
            "accept_from": _words(self.accept_from) or None,
        }


@router.get("")
def peers_page(request: Request, node: TheNode, _: User) -> Response:
    rejected = [(each, peers.mends(node.config, each)) for each in node.listener.rejections.newest_first()]
    return page(request, "peers", config=node.config, rejected=rejected)


@router.get("/edit")
def edit_page(
    request: Request, node: TheNode, _: User, title: str = "", ae_title: str = "", host: str = ""
) -> Response:
    form = PeerForm(ae_title=ae_title, host=host, outputs=list(DEFAULT_OUTPUTS))
    if title:
        peer = peers.find(node, title)
        numbers = {
            key: str(value) for key in ("port", "max_study_age_days") if (value := getattr(peer, key)) is not None
        }
        values = peer.model_dump(exclude_none=True) | numbers | {"accept_from": ", ".join(peer.accept_from or ())}
        form = PeerForm.model_validate(values | {"title": title})
    return page(request, "peer", form=form, outputs=get_args(Output), config=node.config)


@router.post("/save")
def save(request: Request, node: TheNode, user: User, form: Annotated[PeerForm, Form()]) -> Response:
    try:
        peers.change(node, user, form.title or None, form.changes())
    except UserError as error:
        return page(request, "peer", 400, form=form, outputs=get_args(Output), config=node.config, problem=error)
    return redirect(request, "/peers", f"Saved {form.ae_title}.")


@router.post("/mend")
def mend(
    request: Request,
    node: TheNode,
    user: User,
    title: Text,
    key: Annotated[Literal["ae_title", "accept_from"], Form()],
    value: Text,
) -> Response:
    peers.change(node, user, title, {key: value if key == "ae_title" else _words(value)})
    return redirect(request, "/peers", f"Changed {key} of {title} to {value}.")


@router.post("/remove")
def remove(request: Request, node: TheNode, user: User, title: Text) -> Response:
    peers.change(node, user, title, None)
    return redirect(request, "/peers", f"Removed {title}.")


@router.post("/echo")
def echo(request: Request, node: TheNode, _: User, title: Text) -> Response:
    return redirect(request, "/peers", *peers.echo(node, title))


def _number(text: str) -> int | str | None:
    return int(text) if text.strip().isdecimal() and len(text) < 12 else text.strip() or None


def _words(text: str) -> list[str]:
    return text.replace(",", " ").split()

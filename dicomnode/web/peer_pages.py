"""The console's pages on peers. Titles travel in queries and forms, since they may hold slashes and dots."""

from typing import Annotated, Any, Literal, get_args

from fastapi import APIRouter, Form, Request, Response
from pydantic import ValidationError

from dicomnode.config import Config, peer_keys_at_fault
from dicomnode.errors import UserError
from dicomnode.kinds import DEFAULT_OUTPUTS, Output
from dicomnode.ledger.status import status_of
from dicomnode.service.node import Node
from dicomnode.service.outbox import count_lost_under
from dicomnode.web import peers
from dicomnode.web.login import Admin, Text
from dicomnode.web.peer_form import LABELS, RULES, PeerFields, PeerForm, words
from dicomnode.web.rendering import TheNode, page, redirect

router = APIRouter(prefix="/peers")


class _NeedsConfirmation(Exception):
    pass


@router.get("")
def peers_page(request: Request, node: TheNode, _: Admin) -> Response:
    config = node.config
    return page(
        request,
        "peers",
        config=config,
        config_problem=node.config_file.problem,
        routes={peer.ae_title: peers.routes(config, peer) for peer in config.peers},
        summaries={each.ae_title: each for each in status_of(node.ledger, config).peers},
        rejected=[(each, peers.mends(config, each)) for each in node.listener.rejections.standing(config)],
    )


@router.get("/edit")
def edit_page(
    request: Request, node: TheNode, _: Admin, title: str = "", ae_title: str = "", host: str = ""
) -> Response:
    if not title:
        return _form_page(request, node, PeerForm(ae_title=ae_title, host=host, outputs=list(DEFAULT_OUTPUTS)))
    fields = PeerFields.of(peers.find(node, title))
    return _form_page(request, node, PeerForm(**dict(fields), title=title, opened_with=fields.model_dump_json()))


@router.post("/save")
def save(request: Request, node: TheNode, user: Admin, form: Annotated[PeerForm, Form()]) -> Response:
    with node.reloading:
        changes = form.values()
        if form.title:
            if not (peer := node.config.peer(form.title)):
                problem = f"Nothing was saved, since {form.title} has been renamed or removed meanwhile."
                return _form_page(request, node, form, 409, problem=problem)
            changes, clashes = _merged(form, PeerFields.of(peer))
            if clashes:
                problem = (
                    "Nothing was saved: someone has changed the marked field meanwhile. Save again to overrule them."
                )
                return _form_page(request, node, form, 409, problem=problem, mistakes=clashes)
        try:
            peers.change(node, user, form.title or None, changes, lambda config: _approve(node, form, config))
        except _NeedsConfirmation as question:
            return _form_page(request, node, form, 409, question=str(question))
        except UserError as error:
            keys = {"tls"} if changes.get("tls") and not node.config.tls else peer_keys_at_fault(error.__cause__)
            if node.config_file.problem or not keys.intersection(RULES):
                return _form_page(request, node, form, 400, problem=f"Nothing was saved: {error}.")
            mistakes = {key: RULES[key] for key in keys.intersection(RULES)}
            return _form_page(
                request, node, form, 400, problem="Nothing was saved. Mend the marked field.", mistakes=mistakes
            )
    return redirect(request, "/peers", f"Saved {form.ae_title}.")


@router.post("/mend")
def mend(
    request: Request,
    node: TheNode,
    user: Admin,
    title: Text,
    key: Annotated[Literal["ae_title", "accept_from"], Form()],
    value: Text,
) -> Response:
    if key == "accept_from":
        peers.change(node, user, title, {key: words(value)})
        return redirect(request, "/peers", f"{title} is now accepted from {value}.")
    if node.config.peer(title) or not node.config.peer(value):
        peers.change(node, user, title, {key: value})
    return redirect(request, "/peers", f"Renamed {title} to {value}.")


@router.post("/remove")
def remove(request: Request, node: TheNode, user: Admin, title: Text) -> Response:
    if senders := [peer.ae_title for peer in node.config.peers if title in peer.reply_to and peer.ae_title != title]:
        notice = f"{title} was not removed, since it gets the results of {', '.join(senders)}. Change that first."
        return redirect(request, "/peers", notice, is_good=False)
    if node.config.peer(title):
        peers.change(node, user, title, None)
    return redirect(request, "/peers", f"Removed {title}.")


@router.post("/echo")
def echo(request: Request, node: TheNode, user: Admin, title: Text) -> Response:
    return redirect(request, "/peers", *peers.echo(node, user, title))


def _merged(form: PeerForm, now: PeerFields) -> tuple[dict[str, Any], dict[str, str]]:
    """This admin's changes, and a remark for each that meets another's. The form takes on the others' changes."""
    try:
        opened_with = PeerFields.model_validate_json(form.opened_with)
    except ValidationError:
        opened_with = now
    own, others = form.changes_from(opened_with), now.changes_from(opened_with)
    clashes = own.keys() & others.keys() & form.changes_from(now).keys()
    for key in others.keys() - own.keys():
        setattr(form, key, getattr(now, key))
    form.opened_with = now.model_dump_json()
    shown = {key: ", ".join(value) if isinstance(value := getattr(now, key), list) else value for key in clashes}
    return own, {key: f"Someone else has set this to: {value or 'none'}." for key, value in shown.items()}


def _approve(node: Node, form: PeerForm, config: Config) -> None:
    if form.is_confirmed:
        return
    if form.title and form.title != (new_title := form.ae_title.strip()):  # the ledger has the old title still
        old_titles = [peer.renamed(new_title, form.title) for peer in config.peers]
        config = config.model_copy(update={"peers": tuple(old_titles)})
    with node.ledger.read() as session:
        if (count := count_lost_under(session, config)) > 0:
            raise _NeedsConfirmation(f"Results that are waiting, and will not be sent after this change: {count}.")


def _form_page(request: Request, node: Node, form: PeerForm, status: int = 200, **values: Any) -> Response:
    values = {"mistakes": {}, "labels": LABELS, "outputs": get_args(Output)} | values
    return page(request, "peer", status, form=form, config=node.config, **values)

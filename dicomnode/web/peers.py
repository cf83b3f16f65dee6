"""What the console and the API do to peers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fastapi import HTTPException

from dicomnode.config import Config, Peer
from dicomnode.config_editing import edit_peer
from dicomnode.errors import UserError
from dicomnode.kinds import KIND_NAMES
from dicomnode.ledger.database import record
from dicomnode.network.admission import Rejection, addresses_of, is_address_of
from dicomnode.network.sending import Unreachable
from dicomnode.service import actions
from dicomnode.service.checks import echo_peer
from dicomnode.service.node import Node


@dataclass(frozen=True)
class Mend:
    """A change of one key that would let a rejected caller in."""

    label: str
    question: str
    title: str
    key: str
    value: str


def find(node: Node, title: str) -> Peer:
    if not (peer := node.config.peer(title)):
        raise HTTPException(404, "There is no such peer.")
    return peer


def change(
    node: Node,
    actor: str,
    title: str | None,
    changes: dict[str, Any] | None,
    approve: Callable[[Config], None] = lambda _: None,
) -> None:
    if changes and changes.get("tls") and not node.config.tls:
        raise UserError("TLS needs a [tls] section in the config, and a restart")
    new_title = str((changes or {}).get("ae_title", title)).strip()
    renamed = (title, new_title) if title and new_title != title else None
    with node.reloading:
        node.apply_peers()  # so that an edit of the file is not put down to this admin
        edit_peer(node.config_file.path, title, changes, approve)
        if renamed:
            with node.ledger.write() as session:
                actions.rename_peer(session, *renamed)
        node.apply_peers(actor, renamed)
    node.publish_state()


def echo(node: Node, actor: str, title: str) -> tuple[str, bool]:
    try:
        answer, is_good = echo_peer(node.config, find(node, title)), True
        node.send_now()
    except Unreachable as error:
        answer, is_good = str(error), False
    with node.ledger.write() as session:
        record(session, None, actor, "echoed", f"{title}: {answer}")
    return f"{title}: {answer}.", is_good


def routes(config: Config, sender: Peer) -> dict[str, list[str]]:
    """What is really sent for a study from this peer, and to whom."""
    return {
        each.ae_title: [KIND_NAMES[kind] for kind in each.kinds_from(sender)] for each in config.destinations(sender)
    }


def mends(config: Config, rejection: Rejection) -> list[Mend]:
    if not rejection.calling:
        return []
    if not (peer := config.peer(rejection.calling)):
        return [
            Mend(
                f"Rename {each.ae_title} to this",
                f"Rename {each.ae_title} to {rejection.calling}? Do so only if its title was mistyped, since anything "
                f"that calls as {each.ae_title} is then rejected. Its studies and history go along.",
                each.ae_title,
                "ae_title",
                rejection.calling,
            )
            for each in config.peers
            if is_address_of(each, rejection.address)
        ]
    if is_address_of(peer, rejection.address):
        return []
    allowed = [*(addresses_of(peer.host) if peer.accept_from is None else peer.accept_from), rejection.address]
    question = f"Accept {peer.ae_title} from {rejection.address} too?"
    return [Mend("Accept it from this address too", question, peer.ae_title, "accept_from", ", ".join(allowed))]

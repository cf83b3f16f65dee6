"""What the console and the API do to peers."""

from dataclasses import dataclass
from typing import Any

from fastapi import HTTPException

from dicomnode.config import Config, Peer
from dicomnode.config_editing import edit_peer
from dicomnode.errors import UserError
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
    title: str
    key: str
    value: str


def find(node: Node, title: str) -> Peer:
    if not (peer := node.config.peer(title)):
        raise HTTPException(404, "There is no such peer.")
    return peer


def change(node: Node, actor: str, title: str | None, changes: dict[str, Any] | None) -> None:
    if changes and changes.get("tls") and not node.config.tls:
        raise UserError("TLS needs a [tls] section in the config, and a restart")
    edit_peer(node.config_path, title, changes)
    new_title = str((changes or {}).get("ae_title", title)).strip()
    with node.ledger.write() as session:
        if title and new_title != title:
            actions.rename_peer(session, title, new_title)
        verb = "removed" if changes is None else "changed" if title else "added"
        record(session, None, actor, verb, f"peer {title or new_title}")
    node.apply_peers()


def echo(node: Node, title: str) -> tuple[str, bool]:
    try:
        return f"{title}: {echo_peer(node.config, find(node, title))}.", True
    except Unreachable as error:
        return f"{title}: {error}.", False


def mends(config: Config, rejection: Rejection) -> list[Mend]:
    if not rejection.calling:
        return []
    if not (peer := config.peer(rejection.calling)):
        at_address = [each.ae_title for each in config.peers if is_address_of(each, rejection.address)]
        return [Mend(f"Rename {title} to this", title, "ae_title", rejection.calling) for title in at_address]
    if is_address_of(peer, rejection.address):
        return []
    allowed = [*(addresses_of(peer.host) if peer.accept_from is None else peer.accept_from), rejection.address]
    return [Mend("Accept it from this address too", peer.ae_title, "accept_from", ", ".join(allowed))]

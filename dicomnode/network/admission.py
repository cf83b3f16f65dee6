"""Who may open an association."""

import ipaddress
import socket
import time
from collections import OrderedDict
from dataclasses import dataclass, field

from dicomnode.config import Config, Peer

_REJECTIONS_KEPT = 50


@dataclass(frozen=True)
class Rejection:
    calling: str
    address: str
    reason: str
    code: tuple[int, int, int] = (1, 1, 3)  # result, source and reason of the A-ASSOCIATE-RJ
    at: float = field(default_factory=time.time)


class Rejections:
    """The latest for each caller, in memory: strangers cannot make the node write to its disk."""

    def __init__(self) -> None:
        self._latest: OrderedDict[tuple[str, str], Rejection] = OrderedDict()
        self.count = 0

    def add(self, rejection: Rejection) -> None:
        key = (rejection.calling, rejection.address)
        self._latest.pop(key, None)
        self._latest[key] = rejection
        self.count += 1
        if len(self._latest) > _REJECTIONS_KEPT:
            self._latest.popitem(last=False)

    def newest_first(self) -> list[Rejection]:
        return list(self._latest.copy().values())[::-1]


def judge(config: Config, calling: str, called: str, address: str, over_tls: bool) -> Peer | Rejection:
    peer = config.peer(calling)
    if not peer:
        return Rejection(calling, address, "no peer has this AE title")
    if not is_address_of(peer, address):
        return Rejection(calling, address, "this address is not the peer's host, nor in its accept_from")
    if called.strip() != config.node.ae_title:
        return Rejection(calling, address, f"it called {called!r}, and this node is {config.node.ae_title}", (1, 1, 7))
    if peer.tls and not over_tls:
        return Rejection(calling, address, "the peer must use TLS", (1, 1, 1))
    return peer


def is_address_of(peer: Peer, address: str) -> bool:
    caller = ipaddress.ip_address(address)
    caller = getattr(caller, "ipv4_mapped", None) or caller
    networks = addresses_of(peer.host) if peer.accept_from is None else peer.accept_from
    return any(caller in ipaddress.ip_network(network) for network in networks)


def addresses_of(host: str) -> list[str]:
    try:
        return sorted({str(found[4][0]) for found in socket.getaddrinfo(host, None)})
    except (OSError, UnicodeError):
        return []

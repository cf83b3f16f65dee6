"""Who may open an association."""

import ipaddress
import socket
import time
from collections import OrderedDict
from dataclasses import dataclass, field, replace

from dicomnode.config import Config, Peer

_REJECTIONS_KEPT = 50


@dataclass(frozen=True)
class Rejection:
    calling: str
    address: str
    reason: str
    code: tuple[int, int, int] = (1, 1, 3)  # result, source and reason of the A-ASSOCIATE-RJ
    at: float = field(default_factory=time.time)
    request: tuple[str, bool] | None = None  # the called title and whether over TLS, if the config is to blame


class Rejections:
    """The latest for each caller, in memory: strangers cannot make the node write to its disk."""

    def __init__(self) -> None:
        self._latest: OrderedDict[tuple[str, str], Rejection] = OrderedDict()
        self.count = 0
        self._standing: tuple[tuple[int, Config | None], list[Rejection]] = (0, None), []

    def add(self, rejection: Rejection) -> None:
        key = (rejection.calling, rejection.address)
        self._latest.pop(key, None)
        self._latest[key] = rejection
        self.count += 1
        if len(self._latest) > _REJECTIONS_KEPT:
            self._latest.popitem(last=False)

    def newest_first(self) -> list[Rejection]:
        return list(self._latest.copy().values())[::-1]

    def standing(self, config: Config) -> list[Rejection]:
        """Newest first, each with today's reason, and without those that a change of the config has mended."""
        if self._standing[0] != (moment := (self.count, config)):  # judging may ask a name server
            verdicts = (
                (
                    judge(config, each.calling, each.request[0], each.address, each.request[1])
                    if each.request
                    else each,
                    each,
                )
                for each in self.newest_first()
            )
            self._standing = moment, [replace(new, at=old.at) for new, old in verdicts if isinstance(new, Rejection)]
        return self._standing[1]

    def forget(self, calling: str, address: str) -> None:
        """The caller has been accepted since."""
        if self._latest.pop((calling, address), None):
            self._standing = (0, None), []


def judge(config: Config, calling: str, called: str, address: str, over_tls: bool) -> Peer | Rejection:
    """A rejection names every fault, so that the admin need not find them one by one."""
    peer, own_title = config.peer(calling), config.node.ae_title
    faults = []  # with the reason's number in the A-ASSOCIATE-RJ
    if not peer:
        faults.append(("no peer has this AE title", 3))
    elif not is_address_of(peer, address):
        faults.append(("this address is not the peer's host, nor in its accept_from", 3))
    if called.strip() != own_title:
        advice = f"on the caller, set the destination's AE title to {own_title}"
        faults.append((f"it called {called!r}, and this node is {own_title}: {advice}", 7))
    if peer and peer.tls and not over_tls:
        faults.append(("the peer must use TLS", 1))
    if peer and not faults:
        return peer
    reason = "; ".join(words for words, _ in faults)
    return Rejection(calling, address, reason, (1, 1, faults[0][1]), request=(called, over_tls))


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

"""The form for a peer, as typed, so that a mistake can be shown back."""

from typing import Any

from pydantic import BaseModel

from dicomnode.config import Peer

LABELS = {
    "ae_title": "AE title",
    "host": "Host",
    "port": "Port",
    "outputs": "Results to send",
    "reply_to": "Send its results to these peers instead",
    "accept_from": "Accept from these addresses",
    "max_study_age_days": "No results for studies older than this many days",
    "catch_up_days": "Fetch missed studies of up to this many days ago",
    "optional_marks": "Add weaker, optional marks to the CAD report",
    "storage_commitment": "Ask for storage commitment",
    "tls": "Only over TLS",
}
RULES = {
    "ae_title": "An AE title has 1 to 16 plain characters and no backslash, and no other peer may have it.",
    "host": "Give a host name or an address alone, with no port or path.",
    "port": "Give a whole number from 1 to 65535. A peer needs one to get results or be asked for missed studies.",
    "outputs": "Choose among these results.",
    "reply_to": "Results can go only to a peer with a port, and such a peer must keep its port.",
    "accept_from": "Give addresses or networks, as 192.0.2.7 or 192.0.2.0/24, with commas between them.",
    "max_study_age_days": "Give a whole number of days, or leave it empty for no limit.",
    "catch_up_days": "Give a whole number from 1 to 365, or leave it empty to fetch nothing.",
    "storage_commitment": "This peer gets its results by STOW-RS, which has no storage commitment.",
    "tls": "The node has no certificate. Add a [tls] section to its config, and restart it.",
}
_NUMBERS = ("port", "max_study_age_days", "catch_up_days")


class PeerFields(BaseModel):
    ae_title: str = ""
    host: str = ""
    port: str = ""
    outputs: list[str] = []
    accept_from: str = ""
    reply_to: list[str] = []
    max_study_age_days: str = ""
    catch_up_days: str = ""
    optional_marks: bool = False
    tls: bool = False
    storage_commitment: bool = False

    @classmethod
    def of(cls, peer: Peer) -> "PeerFields":
        numbers = {key: str(value) for key in _NUMBERS if (value := getattr(peer, key)) is not None}
        texts = numbers | {"accept_from": ", ".join(peer.accept_from or ())}
        return cls.model_validate(peer.model_dump(exclude_none=True) | texts)

    def values(self) -> dict[str, Any]:
        """As the config has them."""
        return {key: getattr(self, key) for key in LABELS} | {
            "ae_title": self.ae_title.strip(),
            "host": self.host.strip(),
            "accept_from": words(self.accept_from) or None,
            **{key: _number(getattr(self, key)) for key in _NUMBERS},
        }

    def changes_from(self, other: "PeerFields") -> dict[str, Any]:
        def plain(value: Any) -> Any:
            return set(value) if isinstance(value, list) else value

        theirs = other.values()
        return {key: value for key, value in self.values().items() if plain(value) != plain(theirs[key])}


class PeerForm(PeerFields):
    title: str = ""  # before the change; empty for a new peer
    opened_with: str = ""  # the fields as JSON, so that only what this admin changed is saved
    is_confirmed: bool = False


def words(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _number(text: str) -> int | str | None:
    return int(text) if text.strip().isdecimal() and len(text) < 12 else text.strip() or None

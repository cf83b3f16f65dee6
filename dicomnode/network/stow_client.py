"""Sending objects by STOW-RS."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import requests
from pydicom import Dataset

from dicomnode.config import Config, Peer
from dicomnode.network.sending import Answer, Unreachable
from dicomnode.reading.attributes import items, number

_REFUSALS_OF_THE_OBJECT = (400, 409, 413, 415, 422)


@dataclass(frozen=True)
class StowLink:
    session: requests.Session
    url: str
    timeout: float

    def store(self, path: Path) -> Answer:
        boundary = secrets.token_hex(16)
        opening, closing = f"--{boundary}\r\nContent-Type: application/dicom\r\n\r\n", f"\r\n--{boundary}--\r\n"
        body = opening.encode() + path.read_bytes() + closing.encode()
        headers = {"Content-Type": f'multipart/related; type="application/dicom"; boundary={boundary}'}
        try:
            response = self.session.post(self.url, body, headers=headers, timeout=self.timeout, allow_redirects=False)
        except requests.ConnectionError as error:
            raise Unreachable(f"no connection to the STOW-RS service ({type(error).__name__})") from error
        except requests.RequestException as error:
            return Answer("lost", f"no answer from the peer ({type(error).__name__})")
        try:
            receipt = Dataset.from_json(response.text)
        except (ValueError, TypeError, AttributeError, KeyError):
            receipt = Dataset()
        for failure in items(receipt, "FailedSOPSequence"):
            return Answer.from_status(int(number(failure, "FailureReason", 0)) or 0x0110)
        # A proxy's login page also answers 200, so only a receipt counts.
        if response.ok and items(receipt, "ReferencedSOPSequence"):
            return Answer("stored")
        detail = f"the peer answered HTTP {response.status_code} without a receipt"
        if response.status_code in _REFUSALS_OF_THE_OBJECT:
            return Answer("refused", detail)
        if response.status_code == 500:
            return Answer("lost", detail)
        raise Unreachable(detail)


@contextmanager
def stow_link(config: Config, peer: Peer) -> Iterator[StowLink]:
    with _session(config, peer) as session:
        yield StowLink(session, _studies_url(peer), config.node.timeout_seconds)


def _studies_url(peer: Peer) -> str:
    return str(peer.stow_url).rstrip("/").removesuffix("/studies") + "/studies"


def probe(config: Config, peer: Peer) -> None:
    """DICOMweb has no echo, so this shows only that the service answers and takes the credentials."""
    try:
        with _session(config, peer) as session:
            response = session.get(_studies_url(peer), params={"limit": 1}, timeout=10)
    except requests.RequestException as error:
        raise Unreachable(f"no connection to the STOW-RS service ({type(error).__name__})") from error
    if response.status_code == 401 or response.status_code >= 502:
        raise Unreachable(f"the STOW-RS service answered HTTP {response.status_code}")


def _session(config: Config, peer: Peer) -> requests.Session:
    session = requests.Session()
    session.trust_env = False  # results go to the configured address, not to a proxy named in the environment
    session.headers["Accept"] = "application/dicom+json"
    if peer.stow_authorization:
        session.headers["Authorization"] = peer.stow_authorization.get_secret_value()
    if peer.tls and config.tls:
        session.verify = str(config.tls.trusted)
        session.cert = (str(config.tls.certificate), str(config.tls.private_key))
    return session

"""Sending objects by STOW-RS."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import requests

from dicomnode.config import Config, Peer
from dicomnode.network.sending import Answer, Unreachable

_REFUSALS_OF_THE_OBJECT = (400, 409, 413, 415, 422)
_STORED, _FAILED, _OTHER_FAILURES, _FAILURE_REASON = "00081199", "00081198", "0008119A", "00081197"  # JSON's keys
_PROCESSING_FAILURE, _DUPLICATE = 0x0110, 0x0111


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
        return _read_answer(response)


def _read_answer(response: requests.Response) -> Answer:
    """To a request with one object in it. Only what decides is read, so an oddity elsewhere spoils nothing."""
    try:
        receipt = response.json()
    except ValueError:
        receipt = None
    for failure in _values(receipt, _FAILED) + _values(receipt, _OTHER_FAILURES):
        reasons = [int(reason) for reason in _values(failure, _FAILURE_REASON) if str(reason).isdecimal()]
        reason = next(filter(None, reasons), _PROCESSING_FAILURE)
        # Whatever else is listed here was not stored, even under a number that C-STORE has for a warning.
        return Answer("stored") if reason == _DUPLICATE else Answer.from_failure(reason)
    # A proxy's login page also answers 200, so only a receipt counts.
    if response.ok and _values(receipt, _STORED):
        return Answer("stored")
    detail = f"the peer answered HTTP {response.status_code} without a receipt"
    if response.status_code in _REFUSALS_OF_THE_OBJECT:
        return Answer("refused", detail)
    if response.status_code == 500:
        return Answer("lost", detail)
    raise Unreachable(detail)


def _values(dataset: Any, tag: str) -> list[Any]:
    """Of an attribute in DICOM's JSON. Some servers put the data set inside an array."""
    if isinstance(dataset, list):
        return [value for each in dataset for value in _values(each, tag)]
    attribute = dataset.get(tag) if isinstance(dataset, dict) else None
    values = attribute.get("Value") if isinstance(attribute, dict) else None
    return values if isinstance(values, list) else []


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

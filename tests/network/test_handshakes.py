"""Odd and refused associations, in both directions. The PDUs are written out here, since pynetdicom makes none such."""

import socket
import ssl
import struct
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest

from dicomnode.config import Config
from dicomnode.network import sending
from dicomnode.network.listener import Listener
from dicomnode.network.receiving import Transfer
from tests.harness.node import peer
from tests.harness.ports import free_port
from tests.harness.programs import server, wait_for

ACCEPTED, REJECTED = 2, 3
VERIFICATION, PRINTING, IMPLICIT = b"1.2.840.10008.1.1", b"1.2.840.10008.5.1.1.9", b"1.2.840.10008.1.2"
ODDITIES = {
    "titles padded with NULs": {"calling": b"PACS".ljust(16, b"\0"), "called": b"MAMMOCAD".ljust(16, b"\0")},
    "junk after a title's NUL": {"calling": b"PACS \0\xcd\xcd\xcd\xcd"},
    "a version name padded with NULs": {"version_name": b"V1".ljust(16, b"\0")},
    "a long version name": {"version_name": b"MORE_THAN_SIXTEEN_CHARACTERS"},
    "a version name beyond ASCII": {"version_name": b"R\xd6NTGEN\\1"},
    "an empty version name": {"version_name": b""},
    "a private user item": {"more": b"\x7f\0\0\2ab"},
    "a second protocol version": {"protocol": 3},
}


class NoStorage:
    """Enough of a receiver for associations that store nothing."""

    def begin(self, actor, peer):
        return Transfer(actor, peer)

    def end(self, transfer):
        pass


@pytest.fixture
def listener():
    config = Config(node={"port": free_port()}, peers=[peer(outputs=[])])
    running = Listener(lambda: config, NoStorage(), print)
    running.start()
    yield running
    running.stop()


def item(kind, value):
    return struct.pack(">BxH", kind, len(value)) + value


def handshake(kind, context, calling=b"PACS", called=b"MAMMOCAD", version_name=b"V1", more=b"", protocol=1):
    user = item(0x51, struct.pack(">I", 16384)) + item(0x52, b"1.2.3") + item(0x55, version_name) + more
    body = struct.pack(">H2x", protocol) + called.ljust(16) + calling.ljust(16) + bytes(32)
    body += item(0x10, b"1.2.840.10008.3.1.1.1") + context + item(0x50, user)
    return struct.pack(">BxI", kind, len(body)) + body


def request(sop_class=VERIFICATION, context_id=1, **oddity):
    return handshake(
        1, item(0x20, bytes([context_id, 0, 0, 0]) + item(0x30, sop_class) + item(0x40, IMPLICIT)), **oddity
    )


def first_byte_of_answer(port, data):
    with socket.create_connection(("127.0.0.1", port), timeout=15) as connection:
        connection.sendall(data)
        return connection.recv(4096)[0]


@contextmanager
def peer_that_answers(data):
    """It then grants a release."""

    def answer():
        with listening.accept()[0] as connection:
            connection.recv(4096)
            connection.sendall(data)
            if data[0] == ACCEPTED and connection.recv(4096):
                connection.sendall(struct.pack(">BxI4x", 6, 4))

    with socket.create_server(("127.0.0.1", 0)) as listening:
        threading.Thread(target=answer, daemon=True).start()
        config = Config(peers=[peer(listening.getsockname()[1])])
        yield config, config.peers[0]


def latest_rejection(listener):
    return wait_for(listener.rejections.newest_first, 15)[0]


@pytest.mark.parametrize("oddity", ODDITIES.values(), ids=ODDITIES)
def test_an_odd_request_that_dcmtk_accepts_is_accepted(listener, oddity):
    port = free_port()
    with server("storescp", "--ignore", port, port=port):
        assert first_byte_of_answer(port, request(**oddity)) == ACCEPTED
    assert first_byte_of_answer(listener.config().node.port, request(**oddity)) == ACCEPTED
    assert listener.rejections.count == 0


@pytest.mark.parametrize("oddity", ODDITIES.values(), ids=ODDITIES)
def test_an_odd_acceptance_is_accepted(oddity):
    acceptance = handshake(ACCEPTED, item(0x21, b"\1\0\0\0" + item(0x40, IMPLICIT)), **oddity)
    with peer_that_answers(acceptance) as (config, pacs), sending.dicom_link(config, pacs, print) as link:
        assert link.association.is_established
    assert link.association.is_released


@pytest.mark.parametrize(("calling", "shown"), [(b"", "?"), (bytes(16), "?"), (b"M\xc4MMO\\1", "M?MMO?1")])
def test_a_title_that_cannot_be_a_peers_is_rejected_and_shown(listener, calling, shown):
    assert first_byte_of_answer(listener.config().node.port, request(calling=calling)) == REJECTED
    assert (latest_rejection(listener).calling, latest_rejection(listener).reason) == (
        shown,
        "no peer has this AE title",
    )


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"GET / HTTP/1.0\r\n\r\n", "did not speak DICOM"),
        (request()[:90], "cut short"),
        (request(more=b"\x55\0\xff\xff"), "malformed"),
        (request(context_id=2), "malformed"),
        (request(protocol=2), "another protocol version"),
        (struct.pack(">BxI", 1, 2**31), "malformed"),
        (request(PRINTING), "Basic Grayscale Print Management"),
    ],
    ids=["HTTP", "half a request", "a wrong length", "an even context ID", "version 2", "2 GB", "printing"],
)
def test_every_refusal_leaves_a_reason(listener, data, words):
    with socket.create_connection(("127.0.0.1", listener.config().node.port)) as connection:
        connection.sendall(data)
        if words == "cut short":
            connection.shutdown(socket.SHUT_WR)
        assert words in latest_rejection(listener).reason
    assert listener.rejections.count == 1


def test_tls_on_the_plain_port_leaves_a_reason(listener):
    with socket.create_connection(("127.0.0.1", listener.config().node.port)) as connection, pytest.raises(OSError):
        ssl.create_default_context().wrap_socket(connection, server_hostname="localhost")
    assert "TLS on the plain port" in latest_rejection(listener).reason


def test_a_connection_that_says_nothing_is_no_refusal(listener):
    socket.create_connection(("127.0.0.1", listener.config().node.port)).close()
    assert first_byte_of_answer(listener.config().node.port, request()) == ACCEPTED
    assert listener.rejections.count == 0


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (struct.pack(">BxIxBBB", REJECTED, 4, 1, 1, 3), "rejected MAMMOCAD: Calling AE title not recognised"),
        (struct.pack(">BxIxBBB", REJECTED, 4, 2, 3, 0), "rejected MAMMOCAD: No reason given"),
        (struct.pack(">BxI4x", 7, 4), "aborted the association"),
        (b"HTTP/1.1 400 Bad Request\r\n\r\n", "did not answer as a DICOM node"),
    ],
    ids=["a reason", "a reserved reason", "an abort", "HTTP"],
)
def test_a_peers_refusal_is_told_with_its_reason(answer, words):
    with peer_that_answers(answer) as (config, pacs), pytest.raises(sending.Unreachable, match=words):
        sending.echo(config, pacs)


def test_importing_the_package_leaves_pynetdicoms_settings_alone():
    program = """
import importlib, pkgutil, pynetdicom, dicomnode.network as network
before = dict(vars(pynetdicom._config))
for module in pkgutil.iter_modules(network.__path__):
    importlib.import_module(f"dicomnode.network.{module.name}")
assert vars(pynetdicom._config) == before
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0

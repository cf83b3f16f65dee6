"""What STOW-RS services answer to one object."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from dicomnode.config import Config
from dicomnode.network.sending import Unreachable
from dicomnode.network.stow_client import stow_link
from tests.harness.node import peer

OBJECT = {"00081155": {"vr": "UI", "Value": ["1.2.3"]}}
RECEIPT = {"00081199": {"vr": "SQ", "Value": [OBJECT]}}


def failure(*reason, sequence="00081198"):
    return {sequence: {"vr": "SQ", "Value": [OBJECT | {"00081197": {"vr": "US", "Value": reason}}]}}


@pytest.fixture
def store(tmp_path):
    def against(status, body):
        class Service(BaseHTTPRequestHandler):
            def do_POST(self):
                self.rfile.read(int(self.headers["Content-Length"]))
                self.send_response(status)
                self.end_headers()
                self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

        (path := tmp_path / "result.dcm").write_bytes(b"an object")
        with HTTPServer(("127.0.0.1", 0), Service) as server:
            threading.Thread(target=server.handle_request, daemon=True).start()
            config = Config(peers=[peer(stow_url=f"http://127.0.0.1:{server.server_port}/dicom-web")])
            with stow_link(config, config.peers[0]) as link:
                return link.store(path)

    return against


ANSWERS = {
    "a receipt": (200, RECEIPT, "stored"),
    "a receipt with warnings": (202, RECEIPT, "stored"),
    "a receipt in an array": (200, [RECEIPT], "stored"),
    "a receipt beside a malformed attribute": (200, RECEIPT | {"00081190": {"Value": 1}}, "stored"),
    "a receipt beside no failures": (200, RECEIPT | {"00081198": {"vr": "SQ"}}, "stored"),
    "a duplicate": (409, failure(0x0111), "stored"),
    "a duplicate in an array, as text": (409, [failure("273")], "stored"),
    "a failure with a warning's number": (409, failure(45071), "refused"),
    "a failure under HTTP 200": (200, RECEIPT | failure(0xB000), "refused"),
    "a failure in an array": (202, [failure(0xC000)], "refused"),
    "a failure with no reason": (409, failure(), "refused"),
    "a failure with reason 0": (409, failure(0), "refused"),
    "a failure of no object": (202, failure(0xC000, sequence="0008119A"), "refused"),
    "a conflict with a receipt": (409, RECEIPT, "refused"),
    "a conflict and nothing else": (409, "", "refused"),
    "a full archive": (503, failure(0xA700), "busy"),
    "a crash": (500, "<h1>Oops</h1>", "lost"),
}


@pytest.mark.parametrize(("status", "body", "outcome"), ANSWERS.values(), ids=ANSWERS)
def test_an_answer_is_read_for_what_it_says(store, status, body, outcome):
    assert store(status, body).outcome == outcome


@pytest.mark.parametrize("body", ["<h1>Log in</h1>", [], {}, None, [[1]]])
def test_success_without_a_receipt_is_no_delivery(store, body):
    with pytest.raises(Unreachable, match="HTTP 200 without a receipt"):
        store(200, body)

"""Strangers and malformed input, against a node whose memory is capped."""

import resource
import socket
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import pynetdicom
import pytest
from pydicom import uid

from tests.harness import images, judges, scu
from tests.harness.images import another, changed
from tests.harness.node import Node, peer
from tests.harness.programs import run, wait_for

CANNOT_UNDERSTAND = 0xC000


@pytest.fixture(scope="module")
def running_node(tmp_path_factory, pacs):
    limits = {"max_associations": 10, "max_images_per_study": 6}
    with Node(tmp_path_factory.mktemp("node"), [peer(pacs.port)], node=limits) as running:
        # Thread stacks count as data, so the cap is far above what is resident.
        running.process.rlimit(resource.RLIMIT_DATA, (2 * 2**30, 2 * 2**30))
        yield running
        assert running.process.poll() is None


@pytest.fixture
def send_bytes(node, monkeypatch):
    """Sends a file's data set as it is, however malformed."""
    monkeypatch.setattr(pynetdicom._config, "STORE_SEND_CHUNKED_DATASET", True)

    def send(image, path):
        with scu.association(node.port, [image]) as opened:
            return opened.send_c_store(path).get("Status")

    return send


def echoes(node, **options):
    with scu.association(node.port, **options) as opened:
        return opened.is_established and opened.send_c_echo().Status == 0


@pytest.mark.parametrize(
    ("caller", "reason"),
    [({"title": "STRANGER"}, "no peer has this AE title"), ({"called": "OTHER"}, "it called 'OTHER'")],
)
def test_wrong_titles_are_rejected_and_shown(node, caller, reason):
    assert not echoes(node, **caller)
    assert reason in node.api("rejected").json()[0]["reason"]


def test_the_right_title_from_a_wrong_address_is_rejected(node, pacs):
    assert not echoes(node, bind_address=("127.0.0.9", 0))
    node.apply_peers([peer(pacs.port, accept_from=["127.0.0.8/29"])])
    assert echoes(node, bind_address=("127.0.0.9", 0))
    assert not echoes(node)


def test_associations_past_the_limit_are_rejected_for_now(node):
    with ExitStack() as stack:
        opened = [stack.enter_context(scu.association(node.port)) for _ in range(11)]
        assert [each.is_established for each in opened] == [True] * 10 + [False]
        assert opened[-1].acceptor.primitive.result == 2
    assert echoes(node)


def test_a_flood_of_idle_connections_keeps_no_peer_out_and_leaks_nothing(node):
    threads, handles = node.process.num_threads(), node.process.num_fds()
    with ExitStack() as stack:
        for index in range(300):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", node.port)))
            with suppress(OSError):
                connection.sendall([b"", b"GET / HTTP/1.0\r\n", b"\x01\x00\x00\x00\x10\x00half"][index % 3])
        assert echoes(node)
    wait_for(lambda: node.process.num_threads() <= threads + 6 and node.process.num_fds() <= handles + 10)


def test_a_pdu_of_4_gb_is_hung_up_on(node):
    with socket.create_connection(("127.0.0.1", node.port), timeout=10) as connection:
        connection.sendall(struct.pack(">BBI", 1, 0, 0xFFFFFFF0))
        assert connection.recv(100) == b""


def test_a_truncated_image_is_refused_and_named_until_it_comes_whole(node, pacs, send_bytes, tmp_path):
    study = images.study()
    [path] = images.save(study[:1], tmp_path)
    path.write_bytes(path.read_bytes()[:-5000])
    assert send_bytes(study[0], path) == CANNOT_UNDERSTAND
    node.send(study[1:])
    node.wait_until(study[0], "delivered")
    assert "R CC (the pixel data is cut short)" in judges.statements(judges.cad_reports(pacs.of(study[0]))[-1])
    assert node.send(study[:1]) == [0]
    node.wait_until(study[0], "delivered")
    assert judges.summary_code(judges.cad_reports(pacs.of(study[0]))[-1]) == "111242"


def test_noise_is_refused(send_bytes, tmp_path):
    image = images.study()[0]
    [path] = images.save([image], tmp_path)
    data = path.read_bytes()
    path.write_bytes(data[: data.index(b"\x08\x00\x08\x00CS")] + zlib.compress(data))
    assert send_bytes(image, path) == CANNOT_UNDERSTAND


@pytest.mark.parametrize("keyword", ["SOPInstanceUID", "StudyInstanceUID", "SeriesInstanceUID"])
def test_uids_that_look_like_paths_are_refused(node, keyword):
    assert node.send([changed(images.study()[0], **{keyword: "../../escaped"})]) == [CANNOT_UNDERSTAND]
    assert not list(node.folder.parent.rglob("escaped*"))


def test_a_pixel_bomb_is_refused(node):
    bomb = changed(images.encoded(images.study()[0], uid.JPEG2000Lossless), Rows=60_000, Columns=60_000)
    assert node.send([bomb]) == [CANNOT_UNDERSTAND]


def test_a_deflate_bomb_is_refused(send_bytes, tmp_path):
    image = images.encoded(images.study()[0], uid.DeflatedExplicitVRLittleEndian)
    [path] = images.save([image], tmp_path)
    data, deflater = path.read_bytes(), zlib.compressobj(wbits=-15)
    start = 144 + int.from_bytes(data[140:144], "little")
    head = deflater.compress(zlib.decompress(data[start:], -15)) + deflater.flush(zlib.Z_FULL_FLUSH)
    zeros = deflater.compress(bytes(2**24)) + deflater.flush(zlib.Z_FULL_FLUSH)
    path.write_bytes(data[:start] + head + zeros * 256 + deflater.flush())  # 4 GiB
    assert send_bytes(image, path) == CANNOT_UNDERSTAND


def test_a_study_past_the_image_limit_is_cut_off_and_says_so(node, pacs):
    first = images.study()[0]
    assert node.send([another(first) for _ in range(8)]) == [0] * 6 + [CANNOT_UNDERSTAND] * 2
    node.wait_until(first, "delivered")
    assert "more than 6 images" in judges.statements(judges.cad_reports(pacs.of(first))[0])


def test_eight_senders_of_1_gb_each_are_streamed(node, tmp_path):
    image = changed(images.study()[0], SOPClassUID=uid.BreastTomosynthesisImageStorage, PixelData=b"")
    [path] = images.save([image], tmp_path)
    with path.open("r+b") as file:
        file.seek(-4, 2)
        file.write(struct.pack("<I", 2**30))
        file.truncate(file.tell() + 2**30)
    with ThreadPoolExecutor(8) as senders:
        arguments = ("-R", "-aet", "PACS", "-aec", "MAMMOCAD", "127.0.0.1", node.port, path)
        list(senders.map(lambda _: run("storescu", *arguments), range(8)))
    peak_kb = int(Path(f"/proc/{node.process.pid}/status").read_text().split("VmHWM:")[1].split()[0])
    assert peak_kb < 600_000
    assert node.details(image)["images"][0]["reason"] == "tomosynthesis"
    assert not node.orphans()

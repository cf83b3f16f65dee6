import csv

import cv2
import pydicom
import pytest
from pydicom import uid

from dicomnode.demo.study import wrap
from tests.harness import images, judges
from tests.harness.certificates import certificate
from tests.harness.images import SHARED, needs_shared
from tests.harness.node import Node, peer
from tests.harness.ports import free_port
from tests.harness.programs import run, server, wait_for


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    return {name: certificate(folder, name) for name in ("node", "pacs", "stranger")}


@pytest.fixture(scope="module")
def node(tmp_path_factory, keys):
    tls = {
        "certificate": keys["node"][0],
        "private_key": keys["node"][1],
        "trusted": keys["pacs"][0],
        "port": free_port(),
    }
    with Node(
        tmp_path_factory.mktemp("node"), [peer(free_port()), peer(free_port(), "SECURE", tls=True)], tls=tls
    ) as running:
        yield running


def storescu(port, *files, title="PACS", options=(), check=True):
    return run("storescu", *options, "-aet", title, "-aec", "MAMMOCAD", "127.0.0.1", port, *files, check=check)


def round_trip(node, files, folder, options=(), receiver_options=()):
    folder.mkdir()
    with server("storescp", *receiver_options, "-od", folder, port := node.peers[0]["port"], port=port):
        storescu(node.port, *files, options=options)
        node.wait_until(pydicom.dcmread(files[0]), "delivered")
    return [pydicom.dcmread(path) for path in folder.iterdir()]


def tls_options(keys, name):
    return ["+tls", keys[name][1], keys[name][0], "+cf", keys["node"][0]]


def test_a_receiver_that_takes_only_implicit_vr_gets_everything(node, tmp_path):
    results = round_trip(node, images.save(images.study(), tmp_path), tmp_path / "back", receiver_options=["+xi"])
    assert [result.file_meta.TransferSyntaxUID for result in results] == [uid.ImplicitVRLittleEndian] * 6


@pytest.mark.parametrize(("encoder", "option"), [("dcmcjpeg", "-xs"), ("dcmcjpls", "-xt"), ("dcmcrle", "-xr")])
def test_dcmtks_own_encodings_are_read(node, tmp_path, encoder, option):
    [path] = images.save([images.study()[images.L_CC]], tmp_path)
    run(encoder, path, tmp_path / "packed.dcm")
    results = round_trip(node, [tmp_path / "packed.dcm"], tmp_path / "back", [option])
    assert judges.summary_code(judges.cad_reports(results)[0]) == "111242"


@needs_shared
def test_the_real_ge_image_comes_back_valid(node, tmp_path):
    results = round_trip(node, [SHARED / "dicom/ge-essential-rmlo.dcm"], tmp_path / "back", ["-xs"])
    assert [judges.errors(result, tmp_path) for result in results] == [[]] * 3
    assert "Pectoral muscle" in judges.segments(judges.of_class(results, uid.SegmentationStorage)[0])


@needs_shared
def test_a_real_exam_with_a_mass_comes_back_valid_and_marked(node, tmp_path):
    folder = SHARED / "mammograms"
    rows = [
        row for row in csv.DictReader((folder / "images.csv").read_text().splitlines()) if row["source"] == "inbreast"
    ]
    exam = next(row["exam"] for row in rows if (row["split"], row["finding"]) == ("val", "lesion"))
    study_uid = uid.generate_uid()
    study = [
        wrap(
            cv2.imread(str(folder / row["image"]), 0) / 255,
            (float(row["row_mm"]), float(row["column_mm"])),
            row["laterality"],
            row["view"],
            study_uid,
        )
        for row in rows
        if row["exam"] == exam
    ]
    results = round_trip(node, images.save(study, tmp_path), tmp_path / "back")
    assert [judges.errors(result, tmp_path) for result in results] == [[]] * (len(study) + 2)
    assert judges.summary_code(judges.cad_reports(results)[0]) == "111242"


def test_tls_in_both_directions(node, keys, tmp_path):
    study, port = images.study(), node.peers[1]["port"]
    files = images.save(study, tmp_path / "out")
    (tmp_path / "back").mkdir()
    with server("storescp", *tls_options(keys, "stranger"), "-od", tmp_path / "back", port, port=port):
        storescu(node.settings["tls"]["port"], *files, title="SECURE", options=tls_options(keys, "pacs"))
        wait_for(lambda: "not trusted" in node.log())
    assert not any((tmp_path / "back").iterdir())
    with server("storescp", *tls_options(keys, "pacs"), "-od", tmp_path / "back", port, port=port):
        node.wait_until(study[0], "delivered")
    assert len(list((tmp_path / "back").iterdir())) == 6


def test_a_tls_peer_needs_tls_and_a_trusted_certificate(node, keys, tmp_path):
    study, tls_port = images.study(), node.settings["tls"]["port"]
    files = images.save(study, tmp_path)
    anonymous = ["+tla", "+cf", keys["node"][0]]
    for port, options in ((node.port, []), (tls_port, tls_options(keys, "stranger")), (tls_port, anonymous)):
        assert storescu(port, *files, title="SECURE", options=options, check=False).returncode != 0
    assert node.progress(study[0]) == set()

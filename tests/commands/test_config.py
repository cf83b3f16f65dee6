import re
from pathlib import Path

import pytest

from dicomnode.config import (
    AnalysisSettings,
    Config,
    NodeSettings,
    Peer,
    TlsSettings,
    WebSettings,
    load_config,
    parse_config,
)
from dicomnode.config_editing import edit_peer
from dicomnode.errors import UserError
from dicomnode.shipped import SHIPPED_CONFIG

PEER = '[[peers]]\nae_title = "PACS"\nhost = "pacs"\n'


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[node]\nquiet_second = 3", 'unknown key "quiet_second": did you mean "quiet_seconds"'),
        ("[nodes]", 'did you mean "node"'),
        ("[node]\nport = 70000", "node port = 70000"),
        ("[node]\nport = true", "port cannot be true or false"),
        ("[node]\nquiet_seconds = nan", "quiet_seconds"),
        ('[node]\nae_title = "MORE THAN 16 LETTERS"', "ae_title"),
        ('[node]\ndata_dir = "C:\\temp"', "single quotes"),
        ('[node]\ndata_dir = "C:\\Users"', "single quotes"),
        ('[analysis]\ndevice = "gpu"', "analysis device = 'gpu'"),
        ('[analysis]\noperating_point = "high"', "screening, specific, balanced, candidates, or a certainty"),
        ('[analysis]\ncluster = "tcp://scheduler:8786"', "tls://HOST:PORT"),
        ('[analysis]\ncluster = "scheduler:8786"', "tls://HOST:PORT"),
        ('[analysis]\ncluster = "tls://scheduler:8786"', "needs cluster_certificate"),
        (PEER, "PACS needs a port"),
        (PEER + "outputs = []\ncatch_up_days = 1", "needs a port for catch_up_days"),
        (PEER + 'port = 1\noutputs = ["sr"]', "peers #1 outputs #1 = 'sr'"),
        (PEER + 'reply_to = ["ARCHIVE"]', "names ARCHIVE"),
        (PEER + 'port = 1\naccept_from = ["pacs"]', "accept_from"),
        (PEER + "port = 1\ntls = true", "[tls]"),
        ((PEER + "port = 1\n") * 2, "two peers"),
        (PEER.replace('"pacs"', '"pacs:104"'), "the port in its own key"),
        ("port = = 1", "line 1"),
    ],
)
def test_a_mistake_is_named(text, words):
    with pytest.raises(UserError, match=re.escape(words)):
        parse_config(text, Path("config.toml"))


def test_a_token_is_not_quoted_back():
    with pytest.raises(UserError) as caught:
        parse_config(PEER + 'port = 1\ntoken = "hunter2"', Path("config.toml"))
    assert "hunter2" not in str(caught.value)


def test_a_file_saved_on_windows_reads_and_edits_the_same(tmp_path):
    path = tmp_path / "config.toml"
    path.write_text(SHIPPED_CONFIG.read_text())
    clean = load_config(path)
    path.write_text(SHIPPED_CONFIG.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert load_config(path) == clean
    edit_peer(path, None, {"ae_title": 'A"B', "host": "b", "port": 104})
    edit_peer(path, "PACS", {"port": 105})
    assert [(peer.ae_title, peer.port) for peer in load_config(path).peers] == [("PACS", 105), ('A"B', 104)]
    assert path.read_text().count("#") == SHIPPED_CONFIG.read_text().count("#")


def test_paths_are_relative_to_the_file(tmp_path):
    assert parse_config("", tmp_path / "config.toml").node.data_dir == tmp_path / "data"


def test_the_environment_overrides_the_file(monkeypatch):
    monkeypatch.setenv("DICOMNODE_NODE__PORT", "104")
    assert parse_config("[node]\nport = 1", Path("config.toml")).node.port == 104
    monkeypatch.setenv("DICOMNODE_NODE__PROT", "104")
    with pytest.raises(UserError, match="DICOMNODE_NODE__PROT"):
        parse_config("", Path("config.toml"))


def test_the_shipped_config_shows_every_key_and_the_defaults():
    text = SHIPPED_CONFIG.read_text()
    for section in (NodeSettings, AnalysisSettings, WebSettings, TlsSettings, Peer):
        assert [key for key in section.model_fields if not re.search(rf"^(# )?{key} = ", text, re.MULTILINE)] == []
    uncommented = re.sub(r"^# (\w+ = )", r"\1", text[: text.index("[analysis]")], flags=re.MULTILINE)
    assert parse_config(uncommented, SHIPPED_CONFIG).node == parse_config("", SHIPPED_CONFIG).node


def test_with_reply_to_either_side_can_narrow_the_outputs():
    def kinds(sender, archive):
        peers = [
            {"ae_title": "UNIT", "host": "a", "reply_to": ["PACS"], **sender},
            {"ae_title": "PACS", "host": "b", "port": 1, **archive},
        ]
        unit, pacs = Config(peers=peers).peers
        return pacs.kinds_from(unit)

    assert kinds({}, {"outputs": ["gsps"]}) == kinds({"outputs": ["gsps"]}, {}) == ["gsps"]
    assert kinds({"outputs": []}, {"outputs": ["gsps"]}) == kinds({"outputs": ["gsps"]}, {"outputs": []}) == []

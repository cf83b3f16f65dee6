import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dicomnode.config import load_config
from dicomnode.config_editing import edit_peer
from dicomnode.errors import UserError
from dicomnode.shipped import SHIPPED_CONFIG

TWO = """# About this file
[node]
port = 104  # the old port

# The first one's comment
[[peers]]
ae_title = "FIRST"
# about its host
host = "a"  # inline
port = 1
# tls = false  # explains a key

# The second one's comment
[[ peers ]]  # on its header
ae_title = "SECOND"
host = "b"
port = 2
outputs = [
  "seg",  # in a list
]
"""
NEW = {"ae_title": "NEW", "host": "c", "port": 3}


def edited(tmp_path, text, *edits):
    (path := tmp_path / "config.toml").write_text(text)
    for title, changes in edits:
        edit_peer(path, title, changes)
    return path.read_text()


def comments(text):
    return [line for line in text.splitlines() if line.startswith("#")]


def test_removing_the_peer_of_init_keeps_every_comment(tmp_path):
    shipped = SHIPPED_CONFIG.read_text()
    assert comments(edited(tmp_path, shipped, ("PACS", None), (None, NEW))) == comments(shipped)


def test_a_removed_peer_takes_its_own_comments_and_no_others(tmp_path):
    second = TWO[TWO.index("# tls") :]
    assert edited(tmp_path, TWO, ("FIRST", None)) == TWO[: TWO.index("# The first")] + second
    assert edited(tmp_path, TWO, ("SECOND", None)) == TWO[: TWO.index("# The second")]


def test_a_change_touches_only_its_own_lines(tmp_path):
    changed = edited(tmp_path, TWO, ("FIRST", {"host": "z", "max_study_age_days": 7, "tls": False}))
    assert changed == TWO.replace('"a"', '"z"').replace("port = 1\n", "port = 1\nmax_study_age_days = 7\n")


@pytest.mark.parametrize(
    "start", ["", "peers = []\n[web]\nport = 1", 'peers = [{ae_title = "OLD", host = "h", port = 9}]']
)
def test_peers_stay_blocks_to_which_one_can_be_added_by_hand(tmp_path, start):
    text = edited(tmp_path, start, (None, NEW), ("NEW", None), (None, NEW))
    by_hand = tomllib.loads(text + '\n[[peers]]\nae_title = "HAND"\n')
    assert [peer["ae_title"] for peer in by_hand["peers"]] == ["OLD"] * ("OLD" in start) + ["NEW", "HAND"]


def test_a_file_with_a_syntax_error_is_left_alone_and_its_line_is_named(tmp_path):
    with pytest.raises(UserError, match="line 3"):
        edited(tmp_path, broken := TWO.replace("104", "10 4"), (None, NEW))
    assert (tmp_path / "config.toml").read_text() == broken


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(["FIRST", "SECOND", 'a"#[b]', "[[peers]]"]), max_size=8))
def test_any_adding_and_removing_gives_just_those_peers(tmp_path_factory, titles):
    folder, expected, edits = tmp_path_factory.mktemp("config"), ["FIRST", "SECOND"], []
    for title in titles:
        edits.append((title, None) if title in expected else (None, NEW | {"ae_title": title}))
        expected = [each for each in expected if each != title] if title in expected else [*expected, title]
    text = edited(folder, TWO, *edits)
    assert [peer.ae_title for peer in load_config(folder / "config.toml").peers] == expected
    assert ("second one's" in text, "explains a key" in text) == ("SECOND" not in titles, True)

"""Changing the peers and operating points in a config file while keeping its comments."""

import os
import shutil
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from dicomnode.config import Config, Peer, parse_config, parse_toml, read_config_text
from dicomnode.errors import UserError
from dicomnode.toml_text import Section, TomlText

_PEERS = "[[peers]]"
_editing = threading.Lock()


def edit_peer(
    path: Path, title: str | None, changes: dict[str, Any] | None, approve: Callable[[Config], None] = lambda _: None
) -> None:
    """No title adds a peer, and no changes removes one. A key set to None returns to its default.

    `approve` sees the config that would result, and may raise to prevent it.
    """
    with _edited(path, approve) as text:
        _turn_inline_peers_into_blocks(text)
        peers = {str(each.values.get("ae_title", "")).strip(): each for each in text.sections(_PEERS)}
        if title is not None and title not in peers:
            raise UserError(f"there is no peer {title}")
        section = text.add(_PEERS) if title is None else peers[title]
        if changes is None:
            text.remove(section)
            return
        _apply(section, changes)
        if title and (new_title := changes.get("ae_title") or title) != title:
            for peer in (peer for peer in peers.values() if title in peer.values.get("reply_to", ())):
                peer.set("reply_to", [new_title if each == title else each for each in peer.values["reply_to"]])


def set_operating_points(path: Path, for_all: float | None, by_device: Mapping[str, float]) -> None:
    """A point for all devices takes the place of any that single devices had."""
    with _edited(path) as text:
        analysis = text.section("[analysis]")
        points = {**analysis.values.get("device_points", {}), **by_device}
        analysis.set("device_points", None)
        if for_all is not None:
            analysis.set("operating_point", for_all)
            for section in text.sections("[analysis.device_points]"):
                text.remove(section)
        else:
            for device, point in points.items():
                text.section("[analysis.device_points]").set(device, point)


@contextmanager
def _edited(path: Path, approve: Callable[[Config], None] = lambda _: None) -> Iterator[TomlText]:
    """The file is replaced only by a valid config."""
    with _editing:
        parse_toml(original := read_config_text(path), path)
        yield (text := TomlText(original))
        approve(parse_config(str(text), path))
        _replace(path.resolve(), str(text))


def _turn_inline_peers_into_blocks(text: TomlText) -> None:
    """A list in one line would keep the admin from appending a block."""
    for peer in text.top.values.get("peers", ()):
        section = text.add(_PEERS)
        for key, value in peer.items():
            section.set(key, value)
    text.top.set("peers", None)


def _apply(section: Section, changes: dict[str, Any]) -> None:
    stated = section.values
    for key, value in changes.items():
        if isinstance(value, dict) or (isinstance(value, list) and not all(isinstance(each, str) for each in value)):
            raise UserError(f"{key} cannot have this value")
        default = Peer.model_fields[key].default if key in Peer.model_fields else None
        is_default = isinstance(value, list) and isinstance(default, tuple) and set(value) == set(default)
        if stated.get(key) != value and (key in stated or not (is_default or value is default)):
            section.set(key, value)


def _replace(path: Path, text: str) -> None:
    draft = path.with_name(f".{path.name}.new")
    try:
        draft.touch(0o600)
        shutil.copymode(path, draft)
        with suppress(PermissionError):  # a file that root has edited must stay the service's own
            shutil.chown(draft, path.stat().st_uid, path.stat().st_gid)
        with draft.open("w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from error

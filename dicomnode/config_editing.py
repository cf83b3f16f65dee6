"""Changing the peers in a config file while keeping its comments."""

import os
import shutil
import threading
from pathlib import Path
from typing import Any

import tomlkit

from dicomnode.config import Peer, parse_config, read_config_text
from dicomnode.errors import UserError

_editing = threading.Lock()


def edit_peer(path: Path, title: str | None, changes: dict[str, Any] | None) -> None:
    """No title adds a peer, and no changes removes one. A key set to None returns to its default."""
    with _editing:
        document = tomlkit.parse(read_config_text(path))
        peers = document.setdefault("peers", tomlkit.aot())
        if title is None:
            peers.append(tomlkit.table() if isinstance(peers, tomlkit.items.AoT) else tomlkit.inline_table())
        titles = [str(peer.get("ae_title", "")).strip() for peer in peers]
        if title is not None and title not in titles:
            raise UserError(f"there is no peer {title}")
        index = -1 if title is None else titles.index(title)
        if changes is None:
            del peers[index]
        else:
            _apply(peers[index], changes)
            if title and (new_title := changes.get("ae_title", title)) != title:
                for peer in (peer for peer in peers if title in peer.get("reply_to", ())):
                    peer["reply_to"] = [new_title if each == title else each for each in peer["reply_to"]]
        text = tomlkit.dumps(document)
        parse_config(text, path)
        _replace(path.resolve(), text)


def _apply(table: Any, changes: dict[str, Any]) -> None:
    for key, value in changes.items():
        default = Peer.model_fields[key].default if key in Peer.model_fields else None
        is_default = isinstance(value, list) and isinstance(default, tuple) and set(map(str, value)) == set(default)
        if value is None:
            table.pop(key, None)
        elif table.get(key) != value and (key in table or not (is_default or value is default)):
            table[key] = value


def _replace(path: Path, text: str) -> None:
    draft = path.with_name(f".{path.name}.new")
    try:
        draft.touch(0o600)
        shutil.copymode(path, draft)
        with draft.open("w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from error

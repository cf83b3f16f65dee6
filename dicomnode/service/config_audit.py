"""Entering each change of the config in the audit trail, whoever made it, and even while the node was stopped."""

import json
import re
from typing import Any

from pydantic import BaseModel, SecretStr

from dicomnode.config import Config
from dicomnode.ledger.database import Ledger, record
from dicomnode.ledger.schema import Fact

_FACT = "settings"
_SECRET = "secret "  # before a digest, by which a change shows


def record_changes(ledger: Ledger, config: Config, actor: str, renamed: tuple[str, str] | None = None) -> None:
    sections = {f"[{name}]": section for name, section in config if isinstance(section, BaseModel)}
    sections |= {f"peer {peer.ae_title}": peer for peer in config.peers}
    now = {name: _shown(section, ledger) for name, section in sections.items()}
    with ledger.write() as session:
        before = json.loads(fact.value) if (fact := session.get(Fact, _FACT)) else now
        if renamed:
            before[f"peer {renamed[1]}"] = before.pop(f"peer {renamed[0]}", {})
        for name in {**before, **now}:
            old, new = before.get(name, {}), now.get(name, {})
            if changes := _differences(old, new):
                record(
                    session,
                    None,
                    actor,
                    "changed" if old and new else "added" if new else "removed",
                    f"{name}: {changes}",
                )
        session.merge(Fact(name=_FACT, value=json.dumps(now)))


def _shown(section: BaseModel, ledger: Ledger) -> dict[str, str]:
    def text(value: Any) -> str:
        if isinstance(value, SecretStr):
            return _SECRET + ledger.keyed_digest(value.get_secret_value())
        if isinstance(value, str):  # a URL may hold a password, or a key in its query
            value = re.sub(r"(?<=//).*@|\?.*", "", value)
        return json.dumps(value, default=str, ensure_ascii=False)

    return {key: text(value) for key, value in section}


def _differences(old: dict[str, str], new: dict[str, str]) -> str:
    def words(value: str) -> str:
        return "a secret" if value.startswith(_SECRET) else "none" if value == "null" else value

    if not old or not new:
        return ", ".join(
            f"{key} {words(value)}" for key, value in (old | new).items() if value not in ("null", "false", "[]")
        )
    # A key that only one of them has came with a release, not with an edit.
    changed = [key for key in new if old.get(key, new[key]) != new[key]]
    return "; ".join(f"{key} from {words(old[key])} to {words(new[key])}" for key in changed)

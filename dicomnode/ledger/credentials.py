"""Passwords and API tokens, stored as hashes."""

import hashlib
import hmac
import re
import secrets

from sqlalchemy import select

from dicomnode.errors import UserError
from dicomnode.ledger.database import Ledger, record
from dicomnode.ledger.schema import Credential, Role

SHORTEST_PASSWORD = 10


def set_password(ledger: Ledger, actor: str, user: str, password: str, role: Role | None = None) -> None:
    """With no role, a user keeps theirs, and a new one is an admin."""
    if len(password) < SHORTEST_PASSWORD:
        raise UserError(f"a password needs at least {SHORTEST_PASSWORD} characters")
    salt = secrets.token_bytes(16)
    role = role or (earlier.role if (earlier := password_of(ledger, user)) else "admin")
    _store(ledger, actor, Credential(kind="password", name=user, salt=salt, digest=_stretch(password, salt), role=role))


def new_token(ledger: Ledger, actor: str, name: str) -> str:
    token = secrets.token_urlsafe(32)
    _store(ledger, actor, Credential(kind="token", name=name, salt=b"", digest=hashlib.sha256(token.encode()).digest()))
    return token


def remove(ledger: Ledger, actor: str, kind: str, name: str) -> None:
    with ledger.write() as session:
        if not (credential := session.get(Credential, (kind, name))):
            raise UserError(f'there is no {kind} for "{name}"')
        session.delete(credential)
        record(session, None, actor, "removed", f"the {kind} of {name}")


def has_users(ledger: Ledger) -> bool:
    with ledger.read() as session:
        return session.scalar(select(Credential).filter_by(kind="password").limit(1)) is not None


def password_of(ledger: Ledger, user: str) -> Credential | None:
    with ledger.read() as session:
        return session.get(Credential, ("password", user))


def is_password(ledger: Ledger, user: str, password: str) -> bool:
    stored = password_of(ledger, user) or Credential(salt=bytes(16), digest=b"")
    return hmac.compare_digest(_stretch(password, stored.salt), stored.digest)


def token_name(ledger: Ledger, token: str) -> str | None:
    digest = hashlib.sha256(token.encode()).digest()
    with ledger.read() as session:
        return session.scalar(select(Credential.name).filter_by(kind="token", digest=digest))


def _store(ledger: Ledger, actor: str, credential: Credential) -> None:
    if not re.fullmatch(r"[\w.@-]{1,64}", credential.name):
        raise UserError("a name has 1 to 64 letters, digits, dots, dashes and @ signs")
    with ledger.write() as session:
        session.merge(credential)
        record(
            session, None, actor, "set", f"the {credential.kind} of {credential.name}, as {credential.role or 'admin'}"
        )


def _stretch(password: str, salt: bytes) -> bytes:
    return hashlib.scrypt(password.encode(), salt=salt, n=2**15, r=8, p=1, maxmem=2**26)

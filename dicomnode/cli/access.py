"""Who may use the console and its API."""

import sys
from enum import StrEnum
from typing import Annotated

import typer

from dicomnode.cli.common import DEFAULT_CONFIG, ConfigPath, actor, open_ledger, say

Remove = Annotated[bool, typer.Option("--remove", help="Remove it instead.")]


class Role(StrEnum):
    admin = "admin"
    reader = "reader"


def password(
    user: Annotated[str, typer.Argument()] = "admin",
    role: Annotated[
        Role | None,
        typer.Option(help="A reader views and gives verdicts, and changes nothing else. New users are admins."),
    ] = None,
    config: ConfigPath = DEFAULT_CONFIG,
    remove: Remove = False,
) -> None:
    """Set a console user's password, which is read from the terminal or standard input."""
    from dicomnode.ledger import credentials

    _, ledger = open_ledger(config)
    if remove:
        credentials.remove(ledger, actor(), "password", user)
    else:
        is_typed = sys.stdin.isatty()
        secret = (
            typer.prompt("Password", hide_input=True, confirmation_prompt=True) if is_typed else sys.stdin.readline()
        )
        credentials.set_password(ledger, actor(), user, secret.rstrip("\r\n"), role.value if role else None)
    say(f"{'Removed' if remove else 'Set'} the password of {user}.")


def token(name: str, config: ConfigPath = DEFAULT_CONFIG, remove: Remove = False) -> None:
    """Print a new token for the JSON API. It replaces any other of that name."""
    from dicomnode.ledger import credentials

    _, ledger = open_ledger(config)
    if remove:
        credentials.remove(ledger, actor(), "token", name)
    else:
        say(credentials.new_token(ledger, actor(), name))

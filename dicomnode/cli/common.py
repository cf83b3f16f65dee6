"""Options and output that several commands share."""

import getpass
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dicomnode.errors import UserError

if TYPE_CHECKING:
    from dicomnode.config import Config
    from dicomnode.ledger.database import Ledger


DEFAULT_CONFIG = Path("config.toml")
ConfigPath = Annotated[Path, typer.Option("--config", "-c", envvar="DICOMNODE_CONFIG", help="The config file.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:1, ...")]
Models = Annotated[Path | None, typer.Option(help="A folder of models to use in place of the shipped ones.")]


def open_ledger(path: Path) -> tuple["Config", "Ledger"]:
    from dicomnode.config import load_config
    from dicomnode.ledger.database import Ledger

    config = load_config(path)
    return config, Ledger(config.node.data_dir)


def open_records(path: Path) -> tuple["Config", "Ledger"]:
    from dicomnode.service.records import write_those_lacking

    config, ledger = open_ledger(path)
    write_those_lacking(ledger)
    return config, ledger


def actor() -> str:
    try:
        return f"{getpass.getuser()} (command line)"
    except (KeyError, OSError):  # a container's user may have no name
        return f"user {os.getuid()} (command line)"


def say(text: str, err: bool = False) -> None:
    """File names and headers may hold terminal control characters."""
    typer.echo("".join(each if each.isprintable() else repr(each)[1:-1] for each in text), err=err)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=1))


def parse_peer(text: str) -> dict[str, Any]:
    title, _, place = text.rpartition("@")
    host, _, port = place.rpartition(":")
    if not (title and host and port.isdecimal()):
        raise UserError(f'"{text}" is not TITLE@HOST:PORT')
    return {"ae_title": title, "host": host.strip("[]"), "port": int(port)}


def validated(model: Any, **values: Any) -> Any:
    from pydantic import ValidationError

    from dicomnode.config import describe_errors

    try:
        return model(**values)
    except ValidationError as error:
        raise UserError(describe_errors(error)) from error

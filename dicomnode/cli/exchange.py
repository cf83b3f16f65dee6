"""Sending files to a node, and fetching studies from a peer."""

import re
import time
from collections import Counter
from datetime import date
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from dicomnode.cli.common import (
    DEFAULT_CONFIG,
    AsJson,
    ConfigPath,
    actor,
    open_ledger,
    parse_peer,
    print_json,
    say,
    validated,
)
from dicomnode.errors import UserError


class Method(StrEnum):
    move = "move"
    get = "get"


def send(
    paths: Annotated[list[Path], typer.Argument(help="DICOM files, or folders of them.")],
    to: Annotated[str | None, typer.Option(help="TITLE@HOST:PORT. By default, the node in the config.")] = None,
    calling: Annotated[
        str | None, typer.Option(help="The AE title to call with. By default, the first peer's.")
    ] = None,
    config: ConfigPath = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Send files by C-STORE, as a PACS would. The node sends its results to the peer that you call as."""
    from dicomnode.config import Config, NodeSettings, Peer, load_config
    from dicomnode.network.file_sender import send_files
    from dicomnode.network.sending import Unreachable
    from dicomnode.offline.walking import find_files

    settings = Config() if to and calling else load_config(config)
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.node.host, settings.node.host)
    target = validated(Peer, **parse_peer(to or f"{settings.node.ae_title}@{host}:{settings.node.port}"))
    if not (calling := calling or next((peer.ae_title for peer in settings.peers), None)):
        raise UserError("the config has no peer to call as: give --calling")
    caller = Config(node=validated(NodeSettings, ae_title=calling))
    try:
        answers = dict(send_files(caller, target, list(find_files(paths))))
    except Unreachable as error:
        raise UserError(str(error)) from error
    problems = {str(path): answer.detail for path, answer in answers.items() if answer.outcome != "stored"}
    if as_json:
        print_json({"stored": len(answers) - len(problems), "not_stored": problems})
    else:
        for path, problem in problems.items():
            say(f"Not stored: {path}: {problem}")
        say(f"{target.ae_title} stored {len(answers) - len(problems)} of {len(answers)} files.")
    raise typer.Exit(bool(problems))


def pull(
    peer: Annotated[str, typer.Argument(help="The AE title of a configured peer.")],
    date: Annotated[str | None, typer.Option(help="A study date, or FIRST..LAST, as YYYY-MM-DD.")] = None,
    accession: Annotated[str | None, typer.Option(help="An accession number.")] = None,
    method: Annotated[Method, typer.Option(help="move needs the peer to know this node's address.")] = Method.move,
    send_results: Annotated[bool, typer.Option("--send-results", help="Send the results back.")] = False,
    config: ConfigPath = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Find studies on a peer, and have the running node fetch and analyse them behind its live work."""
    from rich.console import Console
    from rich.progress import track

    from dicomnode.ledger.database import record
    from dicomnode.ledger.ownership import is_served
    from dicomnode.ledger.schema import Pull
    from dicomnode.network.retrieval import find_studies
    from dicomnode.network.sending import Unreachable

    if not date and not accession:
        raise UserError("give --date or --accession")
    if accession and re.search(r"[*?\\]", accession):
        raise UserError("give one whole accession number, without wildcards")
    settings, ledger = open_ledger(config)
    if not (source := settings.peer(peer)):
        raise UserError(f"{config} has no peer {peer}")
    if not is_served(ledger.folder):
        raise UserError("the node fetches the studies, so start `dicomnode serve` first")
    try:
        study_uids = find_studies(settings, source, _dicom_dates(date) if date else "", accession or "")
    except Unreachable as error:
        raise UserError(str(error)) from error
    pulls = [
        Pull(peer=source.ae_title, study_uid=each, method=method.value, send_results=send_results)
        for each in study_uids
    ]
    with ledger.write() as session:
        session.add_all(pulls)
        record(session, None, actor(), "asked to pull", f"studies from {source.ae_title}: {len(pulls)}")

    errors: Counter[str] = Counter()
    for each in track(pulls, "Fetching", console=Console(stderr=True), transient=True):
        while each.state in ("waiting", "fetching"):
            if not is_served(ledger.folder):
                raise UserError("the node has stopped; it fetches the rest when it starts again")
            time.sleep(0.1)
            with ledger.read() as session:
                each = session.get_one(Pull, each.id)
        errors.update(filter(None, [each.error]))
    if as_json:
        print_json({"found": len(pulls), "fetched": len(pulls) - errors.total(), "errors": errors})
    else:
        say(f"Studies found: {len(pulls)}, fetched: {len(pulls) - errors.total()}. The console shows their results.")
        for error_text, count in errors.items():
            say(f"Not fetched ({count}): {error_text}")
    raise typer.Exit(bool(errors) or not pulls)


def _dicom_dates(text: str) -> str:
    try:
        parts = text.split("-") if re.fullmatch(r"\d{8}-\d{8}", text) else text.split("..", 1)
        days = [date.fromisoformat(part.strip()) for part in parts]
    except ValueError:
        raise UserError(f'"{text}" is not a date as YYYY-MM-DD, nor a range as FIRST..LAST') from None
    return "-".join(f"{day:%Y%m%d}" for day in sorted(days))

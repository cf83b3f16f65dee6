"""Writing a config, and testing it."""

import secrets
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from dicomnode.cli.common import DEFAULT_CONFIG, AsJson, ConfigPath, actor, open_ledger, parse_peer, print_json, say
from dicomnode.errors import UserError


def init(
    config: ConfigPath = DEFAULT_CONFIG,
    peer: Annotated[str | None, typer.Option(help="Your PACS, as TITLE@HOST:PORT.")] = None,
    data_dir: Annotated[Path | None, typer.Option(help="The data folder. By default, beside the config.")] = None,
) -> None:
    """Write a commented config, and make a password for the console."""
    import tomlkit

    from dicomnode.config import parse_config
    from dicomnode.ledger import credentials
    from dicomnode.shipped import SHIPPED_CONFIG

    if config.exists():
        raise UserError(f"{config} exists already; edit it, or name another file with --config")
    document = tomlkit.parse(SHIPPED_CONFIG.read_text())
    if data_dir:
        document["node"]["data_dir"] = str(data_dir.resolve())
    if peer:
        document["peers"][0].update(pacs := parse_peer(peer))
        if pacs["host"] not in ("127.0.0.1", "localhost"):
            document["node"]["host"] = "0.0.0.0"
    parse_config(tomlkit.dumps(document), config)
    config.parent.mkdir(parents=True, exist_ok=True)
    config.touch(0o600)  # it may come to hold tokens
    config.write_text(tomlkit.dumps(document))
    settings, ledger = open_ledger(config)
    say(
        f"Wrote {config}. The node is {settings.node.ae_title}, listening on {settings.node.host}:{settings.node.port}."
    )
    if not credentials.has_users(ledger):
        credentials.set_password(ledger, actor(), "admin", password := secrets.token_urlsafe(12))
        say(f"Console login, shown only now: user admin, password {password}")
    say(f"Next: dicomnode check --config {config}")


def check(config: ConfigPath = DEFAULT_CONFIG, as_json: AsJson = False) -> None:
    """Test the config, ports, disk, device and weights, and echo each peer."""
    from dicomnode.service.checks import run_checks

    results = []
    for result in run_checks(config):
        results.append(result)
        if not as_json:
            say(f"{'ok  ' if result.ok else 'FAIL'} {result.name}: {result.detail}")
            if result.mend:
                say(f"     To mend: {result.mend}")
    if as_json:
        print_json({"ok": all(result.ok for result in results), "checks": list(map(asdict, results))})
    raise typer.Exit(not all(result.ok for result in results))

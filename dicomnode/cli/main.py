"""The `dicomnode` command."""

import gc
import sys
from typing import Annotated

import typer

from dicomnode import __version__
from dicomnode.cli import access, analyze, calibrate, evaluate, exchange, export, operate, setup, training
from dicomnode.errors import UserError
from dicomnode.logs import silence_libraries

app = typer.Typer(
    help="A mammography CAD node. Research software, not a medical device.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for panel, commands in {
    "Try it": (analyze.demo, analyze.analyze),
    "Run a node": (setup.init, setup.check, operate.serve, operate.status, operate.retry, operate.dismiss),
    "Peers and access": (exchange.send, exchange.pull, access.password, access.token),
    "Trials and models": (export.export, evaluate.evaluate, calibrate.calibrate, training.train),
}.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"dicomnode {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    silence_libraries()


def main() -> None:
    """Exits with 0 for success, 1 for a result that is not all well, and 2 for a mistake in the call or set-up."""
    try:
        app()
    except (UserError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    finally:
        gc.freeze()  # or Python spends a tenth of a second on collecting what the exit frees anyway

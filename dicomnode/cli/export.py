"""Taking a node's records out."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from dicomnode.cli.common import DEFAULT_CONFIG, ConfigPath, actor, open_records, say, validated
from dicomnode.errors import UserError


def export(
    out: Annotated[Path | None, typer.Option(help="The CSV file to write. By default, standard output.")] = None,
    training: Annotated[
        Path | None, typer.Option(help="Write the reviewed exams to this new folder instead, as a training table.")
    ] = None,
    since: Annotated[str | None, typer.Option(help="Only exams of this day or later, as 2027-01-31.")] = None,
    until: Annotated[str | None, typer.Option(help="Only exams of this day or earlier.")] = None,
    device: Annotated[str, typer.Option(help="Only exams from this mammography device, as the table names it.")] = "",
    config: ConfigPath = DEFAULT_CONFIG,
) -> None:
    """Write a table with a row for each exam, or the reviewed exams for training."""
    from dicomnode.service.exam_export import Selection, export_csv
    from dicomnode.service.training_export import export_training_table

    if out and training:
        raise UserError("give either --out or --training")
    selection = validated(Selection, since=since, until=until, device=device)
    _, ledger = open_records(config)
    if training:
        exported = export_training_table(ledger, selection, training, actor())
        for split in ("train", "val", "test"):
            say(f"Images in {split}: {exported.images[split]}, and {exported.with_a_mass[split]} of them with a mass.")
        for reason, count in exported.left_out.items():
            say(f"Images left out, since {reason}: {count}.")
        say(f"The table is {training / 'images.csv'}.")
        raise typer.Exit(not exported.images)
    pieces = export_csv(ledger, selection, actor())
    if not out:
        sys.stdout.buffer.writelines(piece.encode() for piece in pieces)
        return
    out.parent.mkdir(parents=True, exist_ok=True)
    out.touch(0o600)
    with out.open("w", encoding="utf-8", newline="") as file:
        file.writelines(pieces)

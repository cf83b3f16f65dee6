"""Setting thresholds: a node's on its own exams, or a model's on labelled images."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dicomnode.cli.common import (
    DEFAULT_CONFIG,
    AsJson,
    ConfigPath,
    Device,
    Models,
    actor,
    open_records,
    print_json,
    say,
)
from dicomnode.cli.training import DATA, read_table, require_train_extra
from dicomnode.errors import UserError

if TYPE_CHECKING:
    from dicomnode.training.metrics.estimates import Cell

Report = tuple[dict[str, Any], list["dict[str, Cell]"], str]  # data for JSON, a table, and a closing remark


def calibrate(
    marked: Annotated[
        float | None, typer.Option(help="Set the node's operating point so that this share of exams is marked, as 0.4.")
    ] = None,
    by_device: Annotated[bool, typer.Option("--by-device", help="With --marked: for each mammography device.")] = False,
    days: Annotated[int, typer.Option(min=1, help="With --marked: take the routine exams of so many days.")] = 90,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="With --marked: leave the config as it is.")] = False,
    config: ConfigPath = DEFAULT_CONFIG,
    data: Annotated[Path | None, DATA] = None,
    out: Annotated[
        Path | None, typer.Option(help="With --data: the model folder to write. A model in it is the one calibrated.")
    ] = None,
    models: Models = None,
    normals_from: Annotated[
        list[str] | None, typer.Option(help="With --data: set thresholds on this source's normals only.")
    ] = None,
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Set a node's operating point on its own exams (--marked), or a model's points on labelled images (--data)."""
    if marked is not None and not (data or out or models or normals_from):
        figures, rows, remark = _on_the_nodes_exams(config, marked, days, by_device, dry_run)
    elif data and out and marked is None and not (by_device or dry_run):
        figures, rows, remark = _on_a_table(data, out, models, normals_from, device)
    else:
        raise UserError("give either --marked, for the node's own exams, or --data and --out, for a model")

    from dicomnode.training.metrics.estimates import as_data, as_markdown

    if as_json:
        print_json(figures | {"report": as_data(rows)})
    else:
        for line in (*as_markdown(rows), "", f"Brackets hold 95% intervals. {remark}"):
            say(line)


def _on_the_nodes_exams(path: Path, marked: float, days: int, by_device: bool, dry_run: bool) -> Report:
    if not 0 < marked < 1:
        raise UserError("--marked is a share between 0 and 1, as 0.4 for 40% of exams")
    require_train_extra()

    from dicomnode.config import load_config
    from dicomnode.config_editing import set_operating_points
    from dicomnode.ledger.database import record
    from dicomnode.training.exams.site_threshold import site_thresholds

    config, ledger = open_records(path)
    found = site_thresholds(ledger, config.analysis, marked, days, by_device)
    figures = {"operating_point": found.for_all, "device_points": found.by_device}
    if dry_run:
        return figures, found.rows, f"{path} was not changed."
    set_operating_points(path, found.for_all, found.by_device)
    with ledger.write() as session:
        record(session, None, actor(), "calibrated", f"for {marked:.0%} of exams: {found.for_all or found.by_device}")
    if found.for_all and load_config(path).analysis.operating_point != found.for_all:
        raise UserError(f"{path} has the new point, but DICOMNODE_ANALYSIS__OPERATING_POINT overrides it: unset that")
    return figures, found.rows, f"The new thresholds are in {path}, and a running node uses them from its next exam."


def _on_a_table(data: Path, out: Path, models: Path | None, normals_from: list[str] | None, device: str) -> Report:
    cases = read_table(data)

    from dicomnode.training.calibration import calibrate_models
    from dicomnode.training.metrics.operating_points import change_rows

    done = calibrate_models(cases, models, out, device, normals_from)
    scorings = {name: each.scoring.model_dump() for name, each in done.items()}
    rows = [
        {"model": name, **row}
        for name, each in done.items()
        for row in change_rows(each.detections, each.earlier.grading, each.scoring.grading)
    ]
    remark = f"Old and new rates are both for the new certainties. The model is in {out}."
    if "calcifications" not in done:
        remark += " The calcification thresholds stay as they are: too few normal images are fine enough to set them."
    return scorings["lesion"] | scorings, rows, remark

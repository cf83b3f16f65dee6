"""Measuring a network on labelled images, or the exams' scores against their outcomes."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dicomnode.cli.common import DEFAULT_CONFIG, AsJson, ConfigPath, Device, Models, open_records, print_json
from dicomnode.cli.training import DATA, Network, read_table, require_train_extra
from dicomnode.errors import UserError

if TYPE_CHECKING:
    from dicomnode.analyses.detector import Detector
    from dicomnode.training.data.cases import Case
    from dicomnode.training.metrics.estimates import Tables

Subject = StrEnum("Subject", [*Network, "exams"])  # type: ignore[misc]


class SplitName(StrEnum):
    train = "train"
    val = "val"
    test = "test"


def evaluate(
    subject: Subject,
    data: Annotated[Path | None, DATA] = None,
    out: Annotated[Path, typer.Option(help="Gets the figures, plots and galleries.")] = Path("runs/evaluation"),
    outcomes: Annotated[
        Path | None, typer.Option(help="For exams: a CSV file with accession or study_uid, and cancer (yes or no).")
    ] = None,
    scores: Annotated[
        Path | None, typer.Option(help="For exams: a table from analyze or export. By default, the node's records.")
    ] = None,
    config: ConfigPath = DEFAULT_CONFIG,
    split: SplitName = SplitName.val,
    source: Annotated[list[str] | None, typer.Option(help="Only rows of this source; repeat for more.")] = None,
    models: Models = None,
    paper_candidates: Annotated[bool, typer.Option("--paper-candidates", help="Use the lesion paper's rule.")] = False,
    stress: Annotated[bool, typer.Option("--stress", help="Repeat as if on other devices.")] = False,
    fp32: Annotated[bool, typer.Option("--fp32", help="Use PyTorch, also on a CPU.")] = False,
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Measure a network through the node's own detection code, or the exams' scores against their outcomes."""
    if subject == "exams" and outcomes and not (data or models or source):
        figures, markdown = _of_exams(scores, outcomes, config, out)
    elif subject != "exams" and data and not (scores or outcomes):
        cases = [case for case in read_table(data) if case.split == split and (not source or case.source in source)]

        from dicomnode.analyses.detector import Detector
        from dicomnode.training.metrics.estimates import publish

        detector = Detector(models, device, in_pytorch=fp32)
        out.mkdir(parents=True, exist_ok=True)
        tables = _of_a_network(Network(subject), detector, cases, out, paper_candidates, stress)
        figures, markdown = publish(tables, out / subject, model_version=detector.models.version, split=split.value)
    else:
        raise UserError("`evaluate exams` takes --outcomes and perhaps --scores, and a network takes --data")
    if as_json:
        print_json(figures)
    else:
        print(markdown)


def _of_a_network(
    network: Network, detector: "Detector", cases: list["Case"], out: Path, paper_candidates: bool, stress: bool
) -> "Tables":
    from dicomnode.training.calcifications import evaluation as of_calcifications
    from dicomnode.training.density import evaluation as of_density
    from dicomnode.training.lesion import evaluation as of_lesions
    from dicomnode.training.nipple import evaluation as of_nipples
    from dicomnode.training.pectoral import evaluation as of_muscles
    from dicomnode.training.suspicion import evaluation as of_suspicion

    match network:
        case Network.lesion | Network.outline:
            return of_lesions.evaluate(detector, cases, out, paper_candidates, stress)
        case Network.suspicion:
            return of_suspicion.evaluate(detector, cases)
        case Network.calcifications:
            return of_calcifications.evaluate(detector, cases, out, stress)
        case Network.pectoral:
            return of_muscles.evaluate(detector, cases, out)
        case Network.nipple:
            return of_nipples.evaluate(detector, cases, out)
        case Network.density:
            return of_density.evaluate(detector, cases)


def _of_exams(scores: Path | None, outcomes: Path, config: Path, out: Path) -> tuple[dict[str, Any], str]:
    require_train_extra()

    from dicomnode.results.exam_table import COLUMNS
    from dicomnode.service.exam_export import Selection, rows
    from dicomnode.training.exams import evaluation
    from dicomnode.training.exams.outcomes import join, read_scores, scored_exam
    from dicomnode.training.metrics.estimates import publish

    exams, key_of = read_scores(scores) if scores else [], None
    if not scores or (any(exam.accession_key for exam in exams) and (config.exists() or config != DEFAULT_CONFIG)):
        _, ledger = open_records(config)
        key_of = ledger.identifier_key
        if not scores:
            exams = [scored_exam(dict(zip(COLUMNS, row, strict=True))) for row in rows(ledger, Selection())]
    joined = join(exams, outcomes, key_of)
    out.mkdir(parents=True, exist_ok=True)
    return publish(evaluation.evaluate(joined, out), out / "exams", evaluation.INTERVALS, outcomes=outcomes.name)

"""Commands that need no config."""

import gc
import logging
from enum import StrEnum
from pathlib import Path
from typing import Annotated, get_args

import typer

from dicomnode.cli.common import AsJson, Models, print_json, say, validated
from dicomnode.kinds import DEFAULT_OUTPUTS, Output

OutputName = StrEnum("OutputName", get_args(Output))  # type: ignore[misc]


def demo(out: Annotated[Path, typer.Option(help="Where the results go.")] = Path("demo-results")) -> None:
    """Send a synthetic study from a stand-in PACS to a node, and keep what comes back."""
    from dicomnode.demo.run import run_demo

    run_demo(out, say)


def analyze(
    paths: Annotated[list[Path], typer.Argument(help="DICOM files, or folders of them.")],
    out: Annotated[Path, typer.Option(help="Gets a folder for each study.")],
    operating_point: Annotated[
        str | None,
        typer.Option(help="screening (the default), specific, balanced, candidates, or a certainty, as 0.4."),
    ] = None,
    output: Annotated[list[OutputName] | None, typer.Option(help="A kind of DICOM result; repeat for more.")] = None,
    spacing: Annotated[
        list[float] | None,
        typer.Option(
            metavar="MM",
            help="The pixel spacing of files that state none. Give it twice if rows and columns differ, rows first.",
        ),
    ] = None,
    device: Annotated[str | None, typer.Option(help="auto (the default), cpu, cuda, cuda:1, ...")] = None,
    models: Models = None,
    workers: Annotated[int | None, typer.Option(help="By default one for each core, up to 8.")] = None,
    config: Annotated[
        Path | None, typer.Option(help="Take the defaults, or a cluster, from its analysis table.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Analyse files, and write DICOM results, JSON, overlay pictures and a table of the exams."""
    from dicomnode.workers.template import Template

    (template := Template()).launch()
    gc.disable()  # the imports make no garbage

    from rich.console import Console
    from rich.progress import Progress

    from dicomnode.analyses.catalogue import ANALYSES
    from dicomnode.config import AnalysisSettings, load_config
    from dicomnode.errors import Unavailable, UserError
    from dicomnode.exam.statements import notice, statements
    from dicomnode.offline.batch import Batch
    from dicomnode.offline.folders import write_exam_table
    from dicomnode.offline.studies import survey
    from dicomnode.offline.walking import find_files
    from dicomnode.reading.spacing import checked_spacing
    from dicomnode.workers.failures import TaskFailed

    gc.freeze()
    gc.enable()
    options = {"device": device, "models": models, "workers": workers, "operating_point": operating_point}
    defaults = load_config(config).analysis.model_dump(exclude_none=True) if config else {}
    if operating_point:
        defaults.pop("device_points", None)
    settings = validated(
        AnalysisSettings, **defaults | {key: each for key, each in options.items() if each is not None}
    )
    kinds = list(dict.fromkeys(each.value for each in output)) if output else DEFAULT_OUTPUTS
    stated_spacing = checked_spacing(spacing) if spacing else None
    reports, analysed, failed = [], 0, 0
    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        found = survey(progress.track(list(find_files(paths)), description="Reading headers"), stated_spacing)
        image_count = sum(len(study.views) for study in found.studies)
        bar = progress.add_task("Analysing", total=image_count)
        try:
            with Batch(settings, template, kinds, image_count) as batch:  # type: ignore[arg-type]
                for study, exam, folder in batch.run(found.studies, out) if found.studies else ():
                    analysed += len(exam.analysed)
                    failed += sum(view.state == "failed" for view in study.views) + bool(exam.elsewhere)
                    reports.append({"folder": str(folder), "statements": statements(exam)[:-1]})
                    progress.advance(bar, len(study.views))
        except Unavailable as error:
            raise UserError(str(error)) from error
        except TaskFailed as error:
            logging.getLogger(__name__).error("a worker failed: %s", error)
            raise UserError(f"a worker failed: {error.reason}") from error
    if reports:
        write_exam_table(out)
    skipped, unreadable = ({str(path): why for path, why in each.items()} for each in (found.skipped, found.unreadable))
    if as_json:
        print_json({"studies": reports, "skipped": skipped, "unreadable": unreadable, "notice": notice(ANALYSES)})
    else:
        for label, files in (("Skipped", skipped), ("CANNOT READ", unreadable)):
            for path, why in files.items():
                say(f"{label} {path}: {why}")
        for report in reports:
            say(f"{report['folder']}: {' '.join(report['statements'])}")
        say(notice(ANALYSES) if analysed else "No mammogram was analysed.")
    raise typer.Exit(1 if failed or unreadable or not analysed else 0)

"""Running a node and seeing to its queue."""

import gc
import os
import signal
import threading
from dataclasses import asdict
from typing import Annotated

import typer

from dicomnode.cli.common import DEFAULT_CONFIG, AsJson, ConfigPath, actor, open_ledger, print_json, say
from dicomnode.errors import UserError
from dicomnode.times import ago


def serve(config: ConfigPath = DEFAULT_CONFIG) -> None:
    """Run the node and its web console."""
    from dicomnode.workers.template import Template

    (template := Template()).launch()

    import logging

    from dicomnode.logs import start_logging
    from dicomnode.service.node import Node
    from dicomnode.tuning import share_one_heap
    from dicomnode.web.server import serving

    share_one_heap()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    node = Node(config, template)
    settings, log = node.config.node, logging.getLogger("dicomnode")
    start_logging(settings.log_format)
    log.info("starting: research software, not a medical device")
    try:
        with node, serving(node) as url:
            gc.freeze()
            state = f"not ready ({why})" if (why := node.why_not_ready()) else "ready"
            log.info("%s: %s at %s:%d, console at %s", state, settings.ae_title, settings.host, settings.port, url)
            threading.Event().wait()
    except KeyboardInterrupt:
        log.info("stopped")
    # All that is owed is in the ledger, so threads that wait on a silent peer need not finish.
    logging.shutdown()
    os._exit(0)


def status(
    config: ConfigPath = DEFAULT_CONFIG,
    ready: Annotated[bool, typer.Option("--ready", help="Exit with 1 only if the node is not ready.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show readiness, the queue and the peers. Exits with 1 if there is an alert."""
    gc.disable()  # nearly all of its time is imports, which make no garbage

    from dicomnode.ledger.status import status_of

    settings, ledger = open_ledger(config)
    now = status_of(ledger, settings)
    if as_json:
        print_json(asdict(now))
    else:
        say(f"Ready on {now.device} with models {now.models}" if now.ready else "Not ready")
        say(f"Open studies: {now.open_studies}; images queued: {now.queued_images}, failed: {now.failed_images}")
        say(f"Disk free: {now.free_mb} MB")
        if now.turnaround_seconds is not None:
            say(f"From last image to report: {now.turnaround_seconds} s")
        for peer in now.peers:
            say(
                f"{peer.ae_title}: {peer.waiting} waiting, {peer.undeliverable} undeliverable; "
                f"last sent to us {ago(peer.received_at)}, last took a result {ago(peer.delivered_at)}"
            )
            if peer.error:
                say(f"  last error, {ago(peer.error_at)}: {peer.error}")
        if now.rejected_callers:
            say(f"Rejected callers: {now.rejected_callers}. The console's Peers page says why.")
        for alert in now.alerts:
            say(f"ALERT: {alert}")
        if now.dismissible_through is not None:
            say("When you have seen to the alerts about studies and devices, clear them with `dicomnode dismiss`.")
    raise typer.Exit(not now.ready if ready else bool(now.alerts))


def dismiss(config: ConfigPath = DEFAULT_CONFIG, as_json: AsJson = False) -> None:
    """Clear the alerts about studies and devices, once you have seen to them."""
    from dicomnode.ledger import alerts

    _, ledger = open_ledger(config)
    with ledger.write() as session:
        dismissed = alerts.dismiss(session, actor())
    if as_json:
        print_json({"dismissed": dismissed})
    else:
        for line in [f"Dismissed: {text}" for text in dismissed] or ["There is no alert to dismiss."]:
            say(line)


def retry(
    study: Annotated[str | None, typer.Argument(help="A study UID or accession number. By default, all.")] = None,
    config: ConfigPath = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Analyse failed images again, and send waiting and undeliverable objects now."""
    from sqlalchemy import select

    from dicomnode.ledger.schema import Study
    from dicomnode.service import actions

    _, ledger = open_ledger(config)
    with ledger.write() as session:
        if study:
            studies = session.scalars(
                select(Study).where((Study.study_uid == study) | (Study.accession == study))
            ).all()
            if not studies:
                raise UserError("no study has this UID or accession number")
        else:
            studies = actions.studies_to_retry(session)
        count = sum(actions.retry(session, each, actor()) for each in studies)
    ledger.nudge()
    if as_json:
        print_json({"studies": len(studies), "retried": count})
    else:
        say(f"Images and objects queued again: {count}" if count else "Nothing needs a retry.")

"""The running node."""

import logging
import threading
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from dicomnode.analyses.model_set import ModelSet
from dicomnode.config import Config
from dicomnode.ledger import drift
from dicomnode.ledger.database import Ledger
from dicomnode.ledger.ownership import own
from dicomnode.ledger.schema import Fact
from dicomnode.network.listener import Listener
from dicomnode.service import outbox, records, retention
from dicomnode.service.catching_up import CatchingUp
from dicomnode.service.chores import recurring
from dicomnode.service.config_audit import record_changes
from dicomnode.service.config_file import ConfigFile
from dicomnode.service.courier import Courier
from dicomnode.service.dispatcher import Dispatcher
from dicomnode.service.intake import Intake
from dicomnode.service.puller import Puller
from dicomnode.service.wakeup import Wakeup
from dicomnode.times import DAY
from dicomnode.workers.picture_worker import PictureWorker
from dicomnode.workers.pool import Pool
from dicomnode.workers.template import Template

log = logging.getLogger(__name__)
_SECONDS_TO_FINISH_SENDING = 3.0


class Node:
    def __init__(self, config_path: Path, template: Template) -> None:
        self.config_file = ConfigFile(config_path)
        self._config = self.config_file.current
        self._applied: Config | None = None
        self.reloading = threading.RLock()
        self._couriers: dict[str, Courier] = {}
        self._jobs, self._deliveries = Wakeup(), Wakeup()
        self._template, self.pictures = template, PictureWorker(template)
        self._cleanup = ExitStack()
        self._published: dict[str, str] = {}

    def __enter__(self) -> "Node":
        """Returns with the models warm and the listener open."""
        with ExitStack() as cleanup:
            self._start(cleanup)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @property
    def config(self) -> Config:
        return self._config()

    def why_not_ready(self) -> str | None:
        if not self.dispatcher.ready:
            return f"no worker is running: {self.dispatcher.problem or 'they are starting'}"
        return None if self.intake.has_room() else f"less than {self.config.node.min_free_mb} MB of disk is free"

    def wake(self) -> None:
        """After an admin's action: peers that were resting are tried at once."""
        self._jobs.ring()
        for courier in list(self._couriers.values()):
            courier.try_now()

    def send_now(self) -> None:
        outbox.make_due(self.ledger)
        self.wake()

    def apply_peers(self, actor: str = "the config file", renamed: tuple[str, str] | None = None) -> None:
        """Bring the deliveries and the couriers into line with the config file."""
        with self.reloading:
            if (config := self.config) is not self._applied:
                record_changes(self.ledger, self.config_file.as_written, actor, renamed)
                outbox.follow_peers(self.ledger, config)
                if self._applied:
                    log.info("applied the peers and operating points of the config; other settings need a restart")
                self._applied = config
                self.wake()
            self._start_missing_couriers()

    def _start(self, cleanup: ExitStack) -> None:
        ModelSet.read(self.config.analysis.models)
        self.ledger = Ledger(self.config.node.data_dir)
        cleanup.callback(self.ledger.engine.dispose)
        cleanup.enter_context(own(self.ledger.folder))
        self._publish({"not ready": "it is starting"})
        retention.remove_orphans(self.ledger)

        pool = Pool(self.config.analysis, self._template)
        self.dispatcher = Dispatcher(self.ledger, self._config, pool, self._jobs, self._deliveries)
        cleanup.callback(self._stop_couriers)
        cleanup.callback(self.dispatcher.stop)
        self.dispatcher.start()
        self.intake = Intake(self.ledger, self._config, self._ring)
        self.listener = Listener(
            self._config, self.intake, lambda report: outbox.apply_commitment(self.ledger, self.config.node, report)
        )
        cleanup.callback(self.listener.stop)
        self.listener.start()
        outbox.resume(self.ledger, self.config.node)
        self.apply_peers()
        puller = Puller(self.ledger, self._config, self.intake)
        cleanup.callback(puller.stopping.set)
        puller.start()
        self.publish_state()

        cleanup.callback(self.pictures.stop)
        threading.Thread(target=records.write_those_lacking, args=(self.ledger,), daemon=True).start()

        node = self.config.node
        housekeeping_seconds = max(min(60, node.keep_days * DAY, node.undeliverable_after_days * DAY), 1)
        chores: list[tuple[Callable[[], None], float]] = [
            (self.intake.close_complete_studies, max(min(node.quiet_seconds / 4, 1), 0.1)),
            (self.listener.sweep, 1),
            (self._notice_changes, 1),
            (self.publish_state, 1),
            (CatchingUp(self.ledger, self._config).ask_peers_that_are_due, 1),
            (self.pictures.stop_if_idle, 60),
            (self._keep_house, housekeeping_seconds),
        ]
        for chore, seconds in chores:
            cleanup.enter_context(recurring(chore, seconds))

    def _ring(self) -> None:
        self._jobs.ring()
        self._deliveries.ring()

    def _start_missing_couriers(self) -> None:
        self._couriers = {title: courier for title, courier in self._couriers.items() if courier.is_alive()}
        for peer in self.config.peers:
            if peer.can_receive and peer.ae_title not in self._couriers:
                self._couriers[peer.ae_title] = Courier(self.ledger, self._config, peer.ae_title, self._deliveries)
                self._couriers[peer.ae_title].start()

    def _stop_couriers(self) -> None:
        for courier in self._couriers.values():
            courier.stopping = True
        self._deliveries.ring()
        for courier in self._couriers.values():
            courier.join(_SECONDS_TO_FINISH_SENDING / len(self._couriers))

    def _notice_changes(self) -> None:
        self.apply_peers()
        if self.ledger.take_nudge():
            self.send_now()

    def _keep_house(self) -> None:
        outbox.follow_receivers(self.ledger, self.config)
        drift.raise_alerts(self.ledger)
        retention.purge_old(self.ledger, self.config.node)
        retention.make_room(self.ledger, lambda: self.intake.free_mb() >= 2 * self.config.node.min_free_mb)

    def publish_state(self) -> None:
        rejected = [each for each in self.listener.rejections.standing(self.config) if each.calling]
        facts = {
            "not ready": self.why_not_ready() or "",
            "config problem": self.config_file.problem or "",
            "GPU problem": self.dispatcher.gpu_problem or "",
            "rejected callers": str(len(rejected)),
        }
        if ready := self.dispatcher.ready:
            facts |= {"device": ", ".join(sorted({info.device for info in ready})), "models": ready[0].model_version}
        self._publish(facts)

    def _publish(self, facts: dict[str, str]) -> None:
        """For `dicomnode status`, which reads the ledger from another process."""
        if facts != self._published:
            with self.ledger.write() as session:
                for name, value in facts.items():
                    session.merge(Fact(name=name, value=value))
                self._published = facts

"""Detection on a Dask cluster, as a worker of the node sees it."""

import contextlib
import logging
import uuid
from collections.abc import Iterator
from concurrent.futures import CancelledError

import dask.config
from distributed import Client, KilledWorker, Security, get_client

from dicomnode.analyses.model_set import ModelSet, Prepared
from dicomnode.config import AnalysisSettings
from dicomnode.errors import Interrupted, NotAnalysable, Unavailable, UserError
from dicomnode.findings import Outcomes
from dicomnode.workers import cluster_worker
from dicomnode.workers.failures import KILLED_THE_CLUSTER, TaskFailed

_SECONDS_TO_CONNECT = 5
_SECONDS_BETWEEN_LOOKS = 1


class Cluster:
    """Tasks ask for a resource named after the software and the models, which only matching workers offer."""

    def __init__(self, settings: AnalysisSettings) -> None:
        self.address = settings.cluster
        self.models = ModelSet.read(settings.models)
        self.resource = cluster_worker.resource_name(self.models.version)
        security = _security(settings)
        logging.getLogger("distributed").setLevel(logging.CRITICAL + 1)  # its troubles are reported as Unavailable
        dask.config.set({"distributed.comm.timeouts.connect": _SECONDS_TO_CONNECT})
        with contextlib.suppress(Exception):
            get_client().close(timeout=1)  # the one from before an outage
        with self._reaching():
            self.client = Client(self.address, security=security, timeout=_SECONDS_TO_CONNECT)
        # One worker's error is raised here after all have answered. `describe` tells whether any is usable.
        with contextlib.suppress(Exception):
            self.client.register_plugin(cluster_worker.WarmModels())

    def find(self, prepared: Prepared) -> Outcomes:
        with self._reaching():
            earlier = self._usable_workers(self._offers())
            key = f"detect-{uuid.uuid4().hex}"
            future = self.client.submit(cluster_worker.find, prepared, key=key, resources={self.resource: 1})
            while True:
                try:
                    return future.result(_SECONDS_BETWEEN_LOOKS)
                except KilledWorker:
                    raise TaskFailed(KILLED_THE_CLUSTER) from None
                except TimeoutError:
                    # The scheduler moves a dead worker's task to another, but not to one that joins later.
                    if self._usable_among(self._offers()).isdisjoint(earlier):
                        raise Interrupted("the cluster's workers have gone") from None

    def describe(self) -> str:
        with self._reaching():
            offers = self._offers()
            usable = len(self._usable_workers(offers))
        refused = len(offers) - usable
        refusals = f", refused for other weights or software: {refused}" if refused else ""
        return f"{self.address} (workers: {usable}{refusals})"

    def _offers(self) -> dict[str, str]:
        """By each worker's address."""
        workers = self.client.sync(self.client.scheduler.identity, n_workers=-1, callback_timeout=_SECONDS_TO_CONNECT)
        return {
            address: name
            for address, worker in workers["workers"].items()
            for name in worker["resources"]
            if name.startswith(cluster_worker.RESOURCE_PREFIX)
        }

    def _usable_among(self, offers: dict[str, str]) -> set[str]:
        return {address for address, name in offers.items() if name == self.resource}

    def _usable_workers(self, offers: dict[str, str]) -> set[str]:
        if usable := self._usable_among(offers):
            return usable
        refused = f"; refused, with other weights or software: {', '.join(sorted(set(offers.values())))}" * bool(offers)
        raise Unavailable(f"no worker of {self.address} has {self.resource}{refused}")

    @contextlib.contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (NotAnalysable, TaskFailed, Unavailable):
            raise
        except (Exception, CancelledError) as error:  # Dask raises many kinds of error while it reconnects
            raise Unavailable(f"cannot use the scheduler {self.address}: {error}") from None


def _security(settings: AnalysisSettings) -> Security:
    try:
        security = Security(
            require_encryption=True,
            tls_ca_file=str(settings.cluster_trusted),
            tls_client_cert=str(settings.cluster_certificate),
            tls_client_key=str(settings.cluster_private_key),
        )
        security.get_connection_args("client")
    except OSError as error:
        raise UserError(f"the cluster needs a PEM certificate, its key and trusted certificates: {error}") from error
    return security

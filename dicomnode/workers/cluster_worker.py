"""What runs inside a `dask worker`."""

import asyncio
import os
import threading
from pathlib import Path
from typing import TYPE_CHECKING

from distributed import Worker, WorkerPlugin

from dicomnode import __version__
from dicomnode.analyses.model_set import Prepared
from dicomnode.errors import NotAnalysable, Unavailable
from dicomnode.findings import Outcomes
from dicomnode.workers.failures import TaskFailed

if TYPE_CHECKING:
    from dicomnode.analyses.detector import Detector

RESOURCE_PREFIX = "dicomnode "
_detector: "Detector | None" = None
_loading = threading.Lock()


def resource_name(model_version: str) -> str:
    return f"{RESOURCE_PREFIX}{__version__} {model_version}"


class WarmModels(WorkerPlugin):
    """A worker loads its own copy of the models, and offers itself only once they are warm."""

    name = "dicomnode"

    async def setup(self, worker: Worker) -> None:
        offer = await asyncio.to_thread(_load)
        if offer not in worker.state.total_resources:
            await worker.set_resources(**{offer: worker.state.nthreads})


def find(prepared: Prepared) -> Outcomes:
    assert _detector
    try:
        return _detector.find(prepared)
    except (NotAnalysable, Unavailable):
        raise
    except Exception as error:
        raise TaskFailed.by(error) from None


def _load() -> str:
    """The resource to offer. A worker that cannot load its models says why, and must not stop the others."""
    global _detector
    models, device = (os.environ.get(f"DICOMNODE_ANALYSIS__{key}") for key in ("MODELS", "DEVICE"))
    with _loading:
        try:
            from dicomnode.analyses.detector import Detector

            if not _detector:
                (loaded := Detector(Path(models) if models else None, device or "auto", threads=1)).warm_up()
                _detector = loaded
        except Exception as error:
            return f"{RESOURCE_PREFIX}without models ({error})"
    return resource_name(_detector.models.version)

"""The workers of a running node, each fed by a thread of its own."""

import logging
import threading
import time

from sqlalchemy.exc import OperationalError

from dicomnode.errors import DeviceFull, Interrupted, NotAnalysable, Unavailable, UserError
from dicomnode.ledger.database import Ledger
from dicomnode.logs import where
from dicomnode.service.jobs import CurrentConfig, Job, next_job
from dicomnode.service.wakeup import Wakeup
from dicomnode.workers import tasks
from dicomnode.workers.failures import KILLED_THE_CLUSTER, TaskFailed
from dicomnode.workers.pool import Pool, Worker
from dicomnode.workers.tasks import WorkerInfo

log = logging.getLogger(__name__)
_PAUSE_SECONDS = 2.0
_SET_ASIDE_SECONDS = 5.0
_LONGEST_BACK_OFF_SECONDS = 60.0


class Dispatcher:
    """Jobs are taken in memory only, so whatever was running at a crash is simply still queued."""

    def __init__(self, ledger: Ledger, config: CurrentConfig, pool: Pool, jobs: Wakeup, deliveries: Wakeup) -> None:
        self.ledger, self.config = ledger, config
        self._pool = pool
        self.workers = self._pool.workers
        self.problem: Exception | None = None  # why the last worker did not start
        self._jobs, self._deliveries = jobs, deliveries
        self._taken: set[Job] = set()
        self._set_aside_until: dict[Job, float] = {}
        self._suspects: set[Job] = set()  # each runs alone, so that a second death of the cluster's workers is its own
        self._shortages = 0  # of the GPU's memory, since an image last succeeded
        self._taking = threading.Lock()
        self._stopping = threading.Event()
        self._has_tried = threading.Semaphore(0)

    @property
    def ready(self) -> list[WorkerInfo]:
        return [info for worker in self.workers if (info := worker.info)]

    @property
    def gpu_problem(self) -> str | None:
        return self._pool.gpus.problem

    def start(self) -> None:
        """Returns when the models are warm. A mistake in the set-up is raised; other trouble is waited out."""
        for worker in self.workers:
            threading.Thread(target=self._feed, args=(worker,), name="dispatcher", daemon=True).start()
        for _ in self.workers:
            self._has_tried.acquire()
        if isinstance(self.problem, UserError):
            raise self.problem

    def stop(self) -> None:
        self._stopping.set()
        self._jobs.ring()
        self._pool.stop()

    def _feed(self, worker: Worker) -> None:
        has_started = self._start(worker)
        self._has_tried.release()
        if not has_started:
            self._stopping.wait(_PAUSE_SECONDS)  # the node may be exiting, and would strand a second process
        while not self._stopping.is_set():
            try:
                if not worker.info and not self._start(worker):
                    self._stopping.wait(_PAUSE_SECONDS)
                else:
                    self._work_or_wait(worker)
            except Exception as error:
                log.error("the queue cannot be read: %s", where(error))
                self._stopping.wait(_PAUSE_SECONDS)
        worker.stop()

    def _start(self, worker: Worker) -> bool:
        if self._stopping.is_set():
            return False
        try:
            worker.start()
        except Exception as error:
            if str(error) != str(self.problem) and not self._stopping.is_set():
                log.error("a worker did not start: %s", error)
            self.problem = error
            return False
        return True

    def _work_or_wait(self, worker: Worker) -> None:
        rings = self._jobs.rings
        if not self._is_well(worker):
            return
        if not (job := self._take_job()):
            self._jobs.wait(rings)
            return
        try:
            self._run(job, worker)
        except Exception as error:
            log.error("a job is set aside, so that others can go on: %s", where(error))
            self._set_aside(job, _SET_ASIDE_SECONDS)
        finally:
            with self._taking:
                self._taken.discard(job)
        self._jobs.ring()
        self._deliveries.ring()

    def _take_job(self) -> Job | None:
        with self._taking, self.ledger.read() as session:
            now = time.monotonic()
            self._set_aside_until = {job: until for job, until in self._set_aside_until.items() if until > now}
            job = next_job(session, {*self._taken, *self._set_aside_until})
            if not job or (self._taken and not self._suspects.isdisjoint({job, *self._taken})):
                return None
            self._taken.add(job)
        return job

    def _set_aside(self, job: Job, seconds: float) -> None:
        with self._taking:
            self._set_aside_until[job] = time.monotonic() + seconds

    def _run(self, job: Job, worker: Worker) -> None:
        try:
            job.run(self.ledger, self.config, worker)
            self._suspects.discard(job)
            self._shortages = 0
        except DeviceFull as error:
            self._back_off(job, error)
        except Interrupted as error:
            log.warning("an image waits: %s", error)
            if job in self._suspects:
                self._fail(job, TaskFailed(KILLED_THE_CLUSTER))
            self._suspects.add(job)
        except NotAnalysable as error:
            job.fail(self.ledger, self.config, str(error))
        except Unavailable as error:
            log.warning("an image waits: %s", error)
        except TaskFailed as error:
            # If no new worker starts either, the machine was at fault and not the image.
            if self._start(worker):
                self._fail(job, error)
        except (OSError, OperationalError):
            raise  # a disk that cannot be written is not the job's fault, so it spends no attempt
        except Exception as error:
            self._fail(job, TaskFailed.by(error))

    def _back_off(self, job: Job, error: DeviceFull) -> None:
        """The worker counts as not ready meanwhile. Other images then go first, in case only this is too large."""
        self.problem, self._shortages = error, self._shortages + 1
        seconds = min(2.0 ** min(self._shortages, 10) / 2, _LONGEST_BACK_OFF_SECONDS)
        log.warning("an image waits %g s: %s", seconds, error)
        self._set_aside(job, 2 * seconds)
        self._stopping.wait(seconds)

    def _fail(self, job: Job, failure: TaskFailed) -> None:
        log.error("%s failed: %s", job, failure)
        job.fail(self.ledger, self.config, failure.reason)

    def _is_well(self, worker: Worker) -> bool:
        try:
            worker.info = worker.run(tasks.check)
        except (TaskFailed, Unavailable) as error:
            log.warning("an idle worker starts again: %s", error)
        return bool(worker.info)

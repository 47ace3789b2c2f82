"""The engine for trackers that are not written in JAX. Each job runs whole, in a worker process."""

from collections.abc import Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from functools import partial
from typing import Any

import loky

from jaxtrack.engine.base import BaseEngine
from jaxtrack.engine.jobs import Job, Track, TrackChunk
from jaxtrack.engine.options import Options
from jaxtrack.errors import InputError
from jaxtrack.protocols.sequential import init_worker, run_sequentially
from jaxtrack.runtime.process import get_core_count
from jaxtrack.tracker import make_key_data

_THREAD_VARIABLES = "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"


def count_workers(options: Options, job_count: int) -> int:
    return min(options.workers or get_core_count(), job_count)


class WorkerEngine(BaseEngine):
    """Each worker is a pool of one process, so that a crash breaks only the job that caused it."""

    def __init__(self, workload: Sequence[Job], options: Options, copies: int = 1) -> None:
        super().__init__(workload, options)
        self.policy = replace(options, executor="per-core").policy
        self._worker_count = count_workers(options, copies * len(workload))
        self._idle_workers: list[Any] = []
        self._waiting: dict[Job, None] = {}
        self._running: dict[Future, tuple[Job, Any]] = {}
        self._canceled: set[Job] = set()

    def __exit__(self, *exception_info: object) -> None:
        for _, worker in self._running.values():
            worker.shutdown(kill_workers=True)
        for worker in self._idle_workers:
            worker.shutdown(wait=False)

    @property
    def idle_slot_count(self) -> int:
        return max(self._worker_count - len(self._running) - len(self._waiting), 0)

    @property
    def is_busy(self) -> bool:
        return bool(self._waiting) or any(job not in self._canceled for job, _ in self._running.values())

    def submit(self, jobs: Sequence[Job]) -> None:
        self._waiting |= dict.fromkeys(sorted(jobs, key=len, reverse=True))

    def cancel(self, jobs: Iterable[Job]) -> None:
        for job in jobs:
            self._waiting.pop(job, None)
            self._canceled.add(job)

    def _create_worker(self) -> Any:
        thread_count = max(get_core_count() // self._worker_count, 1)
        environment = dict.fromkeys(_THREAD_VARIABLES, str(thread_count))
        return loky.ProcessPoolExecutor(1, initializer=init_worker, initargs=(thread_count,), env=environment)

    def _fill_workers(self) -> None:
        while self._waiting and len(self._running) < self._worker_count:
            job = next(iter(self._waiting))
            del self._waiting[job]
            worker = self._idle_workers.pop() if self._idle_workers else self._create_worker()
            assert job.tracker.create_instance is not None
            seed = int(make_key_data(job.seed, job.sequence.name).sum())
            create = partial(job.tracker.create_instance, job.tracker.get_keywords(), seed)
            future = worker.submit(run_sequentially, create, job.sequence, job.frame_range, job.box, job.reset_rule)
            self._running[future] = job, worker

    def advance(self) -> list[TrackChunk]:
        self._fill_workers()
        chunks = []
        for future in wait(self._running, return_when=FIRST_COMPLETED).done:
            job, worker = self._running.pop(future)
            error = future.exception()
            if isinstance(error, loky.BrokenProcessPool):
                worker.shutdown(wait=False)
                error = InputError("its process died, as from a segmentation fault or a lack of memory")
            else:
                self._idle_workers.append(worker)
            if job in self._canceled:
                continue
            if error:
                self.job_errors[job] = InputError(f"{job.tracker.name} failed on {job.sequence.name}: {error}")
            else:
                chunks.append(TrackChunk(job, range(len(job)), Track(*future.result())))
                self._options.statistics.frames_decoded += len(job)
        self._fill_workers()
        return chunks

"""The engine: a pipeline of scheduling, decoding, uploading and computing, to which jobs may be added as it runs."""

from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from threading import Lock
from typing import NamedTuple

import jax
import numpy as np

from jaxtrack.arrays import Floats, PyTree
from jaxtrack.engine.base import BaseEngine
from jaxtrack.engine.compilation import get_sharding
from jaxtrack.engine.executors import (
    BatchExecutor,
    ChunkResult,
    ExecutorContext,
    PerCoreExecutor,
    SlotWork,
    VectorizedExecutor,
)
from jaxtrack.engine.frame_cache import PIPELINE_DEPTH, DeviceFrameCache, FrameIndex, HostFrameCache
from jaxtrack.engine.jobs import Cursor, Job, TrackChunk
from jaxtrack.engine.options import Options
from jaxtrack.engine.prefetch import DecodeErrors, FrameRequest, Prefetcher
from jaxtrack.engine.scan import ChunkScan
from jaxtrack.engine.scheduler import JobSlice, Scheduler
from jaxtrack.engine.sizing import MIN_VECTORIZED_SLOTS, choose_shape, round_up_to_power_of_two
from jaxtrack.errors import InputError
from jaxtrack.runtime.policy import ExecutionPolicy
from jaxtrack.runtime.process import get_core_count

_MAX_FITTED_PROGRAMS = 12  # per tracker


class _Pool(NamedTuple):
    """Identifies the slots of one executor."""

    weights_id: int
    program: Hashable  # None per core, where each slot has its own


class _PendingChunk(NamedTuple):
    frames_ready: Future[DecodeErrors]
    results: list[Future[ChunkResult]]


def make_scan(job: Job, box_size: Floats, diagnostics: bool, policy: ExecutionPolicy) -> ChunkScan:
    """Return the program that runs `job`, with capacity for boxes up to `box_size` (2,)."""
    tracker = job.tracker
    functions = tracker.build(tracker.settings, box_size)
    return ChunkScan(
        functions=functions._replace(init=tracker.deferred_init or functions.init),
        is_init_deferred=tracker.deferred_init is not None,
        reset_rule=job.reset_rule,
        diagnostics=diagnostics,
        policy=policy,
    )


class Engine(BaseEngine):
    """Runs the jobs of JAX trackers. Compiled programs and cached frames last until it is closed.

    Scheduling depends only on the order of calls, never on timing, so it is reproducible.

    Args:
        workload: Jobs that cover every sequence, box and set of weights that will be submitted. They are not run.
        options: How to run.
        copies: How many times each job of `workload` will run, with other settings and at other times.

    Raises:
        InputError: A job cannot be run, or `options.batch` is too large for the frames.
    """

    def __init__(self, workload: Sequence[Job], options: Options, copies: int = 1) -> None:
        super().__init__(workload, options)
        self.policy = options.policy
        is_vectorized = self.policy.is_vectorized
        devices = tuple(jax.local_devices()[: None if is_vectorized else 1])
        self._shape = shape = choose_shape(workload, copies, options, len(devices))
        self._max_box_size = np.max([job.max_box_size for job in workload], axis=0)
        self._fitted_programs: dict[int, set[Hashable]] = defaultdict(set)
        cache_type = DeviceFrameCache if is_vectorized or self.policy.is_accelerator else HostFrameCache
        caches = [cache_type(FrameIndex(shape.cache_pages, shape.window_pages), device) for device in devices]
        self._prefetcher = Prefetcher(caches, options.statistics)
        self._workers = ThreadPoolExecutor(get_core_count(), "compute")
        device_lock = Lock() if is_vectorized else nullcontext()
        self._context = ExecutorContext(
            devices, caches, self._workers, shape.step_count, options.statistics, device_lock
        )
        self._scheduler = Scheduler(shape.max_cursors, len(devices), splits_cohorts=shape.caches_all_frames)
        self._weights: dict[int, PyTree] = {}
        self._executors: dict[Hashable, BatchExecutor] = {}
        self._pending: deque[_PendingChunk] = deque()
        self._scans: dict[Job, ChunkScan] = {}  # of the jobs whose last results have not been returned

    def __exit__(self, *exception_info: object) -> None:
        self._workers.shutdown(cancel_futures=True)
        self._prefetcher.close()

    @property
    def slot_count(self) -> int:
        return sum(self._shape.slot_counts.values())

    @property
    def idle_slot_count(self) -> int:
        """The slots that the next chunk would leave empty."""
        return max(self.slot_count - len(self._scheduler.running) - self._scheduler.waiting_count, 0)

    @property
    def is_busy(self) -> bool:
        return bool(self._scans)

    def submit(self, jobs: Sequence[Job]) -> None:
        scans = self._make_scans(jobs)
        self._scans.update(scans)
        pools = {}
        for job, scan in scans.items():
            program = (scan, jax.tree.structure(job.tracker.settings)) if self.policy.is_vectorized else None
            pools[job] = _Pool(id(job.tracker.weights), program)
        self._add_executors(pools)
        self._scheduler.submit(dict(pools))

    def cancel(self, jobs: Iterable[Job]) -> None:
        unfinished = [job for job in jobs if job in self._scans]
        self._scheduler.cancel(unfinished)
        for job in unfinished:
            del self._scans[job]
            self._partial_tracks.pop(job, None)

    def advance(self) -> list[TrackChunk]:
        """Launch one chunk, and return the results of the oldest if the pipeline is full or has nothing to launch.

        The jobs of a video that cannot be decoded are canceled, and its error is added to `decode_errors`.
        """
        self._scheduler.fill_slots()
        if self._scheduler.running:
            self._pending.append(self._launch_chunk())
            if len(self._pending) < PIPELINE_DEPTH:
                return []
        return self._collect_chunk(self._pending.popleft())

    def _make_scans(self, jobs: Sequence[Job]) -> dict[Job, ChunkScan]:
        """Vectorized slots need one capacity for all boxes. Per core, each job gets its own if that compiles few."""
        diagnostics = self._options.diagnostics
        scans = {}
        if not self.policy.is_vectorized:
            scans = {job: make_scan(job, job.max_box_size, diagnostics, self.policy) for job in jobs}
            for job, scan in scans.items():
                self._fitted_programs[id(job.tracker.weights)].add((scan, jax.tree.structure(job.tracker.settings)))
        for job in jobs:
            if job not in scans or len(self._fitted_programs[id(job.tracker.weights)]) > _MAX_FITTED_PROGRAMS:
                scans[job] = make_scan(job, self._max_box_size, diagnostics, self.policy)
        return scans

    def _add_executors(self, pools: dict[Job, _Pool]) -> None:
        """Create the new pools. The programs of one set of weights share its slots, in proportion to their jobs."""
        devices = self._context.devices
        job_counts = Counter(pools.values())
        totals = Counter(pool.weights_id for pool in pools.values())
        cohort_sizes = Counter((pool, job.get_cursor()) for job, pool in pools.items())
        for job, pool in pools.items():
            if pool in self._executors:
                continue
            max_slots = self._shape.slot_counts[pool.weights_id]
            max_cohort_size = max(size for (own_pool, _), size in cohort_sizes.items() if own_pool == pool)
            requested_count = max(
                max_slots * job_counts[pool] // totals[pool.weights_id], max_cohort_size, MIN_VECTORIZED_SLOTS
            )
            slot_count = min(round_up_to_power_of_two(requested_count), max_slots)
            slot_count += -slot_count % len(devices)
            if pool.weights_id not in self._weights:
                self._weights[pool.weights_id] = jax.device_put(job.tracker.weights, get_sharding(devices, False))
            executor_type = VectorizedExecutor if self.policy.is_vectorized else PerCoreExecutor
            self._executors[pool] = executor_type(self._context, self._weights[pool.weights_id], slot_count)
            self._scheduler.add_pool(pool, slot_count)

    def _launch_chunk(self) -> _PendingChunk:
        running_jobs = list(self._scheduler.running.values())
        request_keys = [(running.device_index, running.job.get_cursor(running.next_row)) for running in running_jobs]
        requests: dict[tuple[int, Cursor], FrameRequest] = {}
        for key, running in zip(request_keys, running_jobs):
            frame_count = len(running.job) - running.next_row
            if key not in requests or frame_count > requests[key].frame_count:
                requests[key] = FrameRequest(*key, frame_count, running.job.sequence.images)
        frames = self._prefetcher.fetch_chunk(list(requests.values()), self._shape.step_count)
        offsets = dict(zip(requests, frames.offsets))
        work: dict[Hashable, dict[int, SlotWork]] = defaultdict(dict)
        step_counts = []
        for key, running in zip(request_keys, running_jobs):
            job = running.job
            rows = range(running.next_row, min(running.next_row + frames.step_count, len(job)))
            work[running.pool][running.slot_index] = SlotWork(self._scans[job], JobSlice(job, rows), offsets[key])
            step_counts.append(len(rows))
        self._scheduler.advance(frames.step_count)
        statistics = self._options.statistics
        statistics.active_slot_steps += sum(step_counts)
        statistics.scan_steps += self._shape.step_count * len(work) if self.policy.is_vectorized else max(step_counts)
        results = [future for pool in work for future in self._executors[pool].submit_chunk(work[pool], frames.ready)]
        return _PendingChunk(frames.ready, results)

    def _collect_chunk(self, chunk: _PendingChunk) -> list[TrackChunk]:
        try:
            errors = chunk.frames_ready.result()
            results = [future.result() for future in chunk.results]
        except jax.errors.JaxRuntimeError as error:
            if "RESOURCE_EXHAUSTED" not in str(error):
                raise
            raise InputError(f"batch {self.slot_count} exceeds the device's memory; use a smaller batch") from None
        if errors:
            self.decode_errors = errors | self.decode_errors
            self.cancel([job for job in self._scans if job.video in errors])
        chunks = [track_chunk for result in results for track_chunk in result.split() if track_chunk.job in self._scans]
        for job, rows, _ in chunks:
            if rows.stop == len(job):
                del self._scans[job]
        return chunks

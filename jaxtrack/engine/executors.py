"""Executors run the chunks of one pool of slots: each slot as its own call, or all slots in one vectorized call."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

from jaxtrack.arrays import Ints, PyTree
from jaxtrack.datasets.status import Status
from jaxtrack.engine.compilation import CompiledScan, ProgramKey, compile_scan, get_sharding, make_program_key
from jaxtrack.engine.frame_cache import FrameCache
from jaxtrack.engine.jobs import Job, Track, TrackChunk
from jaxtrack.engine.options import EngineStatistics
from jaxtrack.engine.scan import BatchSlot, ChunkScan, StepInputs
from jaxtrack.engine.scheduler import JobSlice
from jaxtrack.tracker import cast_settings, make_key_data


class SlotWork(NamedTuple):
    """What one slot does in one chunk."""

    scan: ChunkScan
    job_slice: JobSlice
    offsets: Ints  # (at least rows,): each frame's `Frame.offset`


class ExecutorContext(NamedTuple):
    """What the executors of one engine share."""

    devices: tuple[Any, ...]
    caches: Sequence[FrameCache]  # one per device
    workers: Executor
    step_count: int
    statistics: EngineStatistics
    device_lock: AbstractContextManager[Any] = nullcontext()  # held during a call, so that its time is its own


class ChunkResult(NamedTuple):
    """The results of one call."""

    job_slices: dict[int, JobSlice]  # by slot
    track: Track  # with the leading axes (slots, steps)

    def split(self) -> Iterator[TrackChunk]:
        columns, structure = jax.tree.flatten(self.track)
        for slot_index, (job, rows) in self.job_slices.items():
            yield TrackChunk(
                job, rows, jax.tree.unflatten(structure, [column[slot_index, : len(rows)] for column in columns])
            )


class BatchExecutor(Protocol):
    def submit_chunk(self, work: dict[int, SlotWork], frames_ready: Future) -> list[Future[ChunkResult]]:
        """Run the work of each slot after its earlier chunks, once `frames_ready` is done."""


def make_batch_slot(job: Job) -> BatchSlot:
    frame_size = np.array(job.sequence.images.size, np.int32)
    return BatchSlot(
        cast_settings(job.tracker.settings), make_key_data(job.seed, job.sequence.name), frame_size, np.False_
    )


def make_step_inputs(work: dict[int, SlotWork], slot_count: int, step_count: int, has_resets: bool) -> StepInputs:
    """Return inputs with the leading axes (slots, steps)."""
    shape = (slot_count, step_count)
    inputs = StepInputs(
        is_active=np.zeros(shape, bool),
        offset=np.zeros(shape, np.int32),
        box=np.full((*shape, 4), np.nan, np.float32),
        ground_truth=np.zeros((*shape, 4, 2), np.float32) if has_resets else None,
    )
    for slot_index, (_, (job, rows), offsets) in work.items():
        steps = (slot_index, slice(len(rows)))
        inputs.is_active[steps] = True
        inputs.offset[steps] = offsets[: len(rows)]
        if has_resets:
            sequence = job.sequence
            frame_indices = np.array(job.frame_range[rows.start : rows.stop])
            inputs.box[steps] = np.where(sequence.present[frame_indices, None], sequence.boxes[frame_indices], np.nan)
            # Rounded here, so that float32 cannot round a vertex differently from the scoring code.
            inputs.ground_truth[steps] = np.floor(sequence.regions[frame_indices] + 0.5)
        if rows.start == 0:
            inputs.box[slot_index, 0] = job.box
    return inputs


class VectorizedExecutor:
    """Advances `slot_count` slots in one call per chunk. All must have the same `ChunkScan`."""

    def __init__(self, context: ExecutorContext, weights: PyTree, slot_count: int) -> None:
        self._context = context
        self._weights = weights
        self._slot_count = slot_count
        self._slots: BatchSlot | None = None
        self._program_key: ProgramKey | None = None
        self._program: CompiledScan | None = None
        self._previous: Future | None = None

    def submit_chunk(self, work: dict[int, SlotWork], frames_ready: Future) -> list[Future[ChunkResult]]:
        context = self._context
        scan = next(iter(work.values())).scan
        job_slices = {slot_index: slot_work.job_slice for slot_index, slot_work in work.items()}
        slots = self._update_slots(job_slices)
        inputs = make_step_inputs(work, self._slot_count, context.step_count, scan.reset_rule is not None)
        if scan.policy.is_vectorized:
            arguments = slots, jax.tree.map(lambda x: x.swapaxes(0, 1), inputs)
        else:
            arguments = jax.tree.map(lambda x: x[0], (slots, inputs))
        if self._program_key is None:
            pixels = context.caches[0].pixels_shape
            self._program_key = make_program_key(scan, context.devices, self._weights, pixels, *arguments)
            context.statistics.programs.add(self._program_key)
        self._previous = context.workers.submit(self._run, self._previous, frames_ready, job_slices, inputs, arguments)
        return [self._previous]

    def _update_slots(self, job_slices: dict[int, JobSlice]) -> BatchSlot:
        """Return the inputs of all slots. Earlier results are not modified, since chunks in flight read them."""
        starting = {index: make_batch_slot(job) for index, (job, rows) in job_slices.items() if rows.start == 0}
        if self._slots is None:  # idle slots compute too, and so need valid inputs
            self._slots = jax.tree.map(lambda x: np.repeat(x[None], self._slot_count, 0), next(iter(starting.values())))
        elif starting:
            self._slots = jax.tree.map(np.copy, self._slots)
        is_first_chunk = np.zeros(self._slot_count, bool)
        columns = jax.tree.leaves(self._slots) if starting else []
        for slot_index, slot in starting.items():
            is_first_chunk[slot_index] = True
            for column, value in zip(columns, jax.tree.leaves(slot)):
                column[slot_index] = value
        return self._slots._replace(is_first_chunk=is_first_chunk)

    def _run(
        self,
        previous: Future | None,
        frames_ready: Future,
        job_slices: dict[int, JobSlice],
        inputs: StepInputs,
        arguments: tuple[BatchSlot, StepInputs],
    ) -> ChunkResult:
        assert self._program_key is not None
        if previous:
            previous.result()
        if self._program is None:
            self._program = compile_scan(self._program_key)
            self._carry = self._program.make_carry()
        frames_ready.result()
        with self._context.device_lock:
            start_time = time.perf_counter()
            with ExitStack() as stack:
                shards = [stack.enter_context(cache.open_pixels()) for cache in self._context.caches]
                self._carry, outputs = self._program.run(self._weights, self._join(shards), self._carry, *arguments)
            outputs = jax.device_get(outputs)
            duration = time.perf_counter() - start_time
        is_vectorized = self._program_key.scan.policy.is_vectorized
        estimate, status = jax.tree.map(lambda x: x.swapaxes(0, 1) if is_vectorized else x[None], outputs)
        is_started = status == Status.STARTED
        is_skipped = status == Status.SKIPPED
        track = Track(
            boxes=np.where(is_started[..., None], inputs.box, np.where(is_skipped[..., None], np.nan, estimate.box)),
            confidence=np.where(is_started, 1, estimate.confidence),
            lost=(estimate.lost & ~is_started) | is_skipped,
            status=status,
            seconds=np.full(status.shape, duration / inputs.is_active.sum()),
            diagnostics=estimate.diagnostics,
        )
        return ChunkResult(job_slices, track)

    def _join(self, shards: list[jax.Array]) -> jax.Array:
        """Return one array over the buffers of all devices, without a copy."""
        if len(shards) == 1:
            return shards[0]
        shape = (len(shards) * len(shards[0]), *shards[0].shape[1:])
        return jax.make_array_from_single_device_arrays(shape, get_sharding(self._context.devices, True), shards)


class PerCoreExecutor:
    """Runs each job as a batch of one on the worker threads, so idle slots cost nothing and programs may differ."""

    def __init__(self, context: ExecutorContext, weights: PyTree, slot_count: int) -> None:
        self._context = context
        self._weights = weights
        self._batches: dict[int, VectorizedExecutor] = {}

    def submit_chunk(self, work: dict[int, SlotWork], frames_ready: Future) -> list[Future[ChunkResult]]:
        futures = []
        for slot_index, slot_work in work.items():
            if slot_work.job_slice.rows.start == 0:
                self._batches[slot_index] = VectorizedExecutor(self._context, self._weights, slot_count=1)
            futures += self._batches[slot_index].submit_chunk({0: slot_work}, frames_ready)
        return futures

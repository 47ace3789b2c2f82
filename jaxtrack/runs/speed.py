"""Measures the speed of tracking alone: on decoded frames, after compilation."""

import math
import time
from dataclasses import replace
from typing import NamedTuple

import cv2
import jax
import numpy as np

from jaxtrack.arrays import Floats
from jaxtrack.datasets import Dataset, Sequence
from jaxtrack.engine import Engine, Job, Options, Stream, run_jobs
from jaxtrack.engine.workers import count_workers
from jaxtrack.errors import InputError
from jaxtrack.media.images import InMemoryFrames
from jaxtrack.runs.cost import count_flops, count_parameters
from jaxtrack.runs.evaluation import expand_seeds
from jaxtrack.runtime.process import get_core_count, get_peak_resident_bytes
from jaxtrack.tracker import Tracker

_MAX_DECODED_BYTES = 6e9
_STREAMED_FRAMES = 100  # of each sequence


class Speed(NamedTuple):
    fps_batched: float  # tracked frames over wall-clock time, through the engine
    fps_single: float  # through `Stream.update`, one sequence after another
    frames: int
    warm_up_seconds: float  # tracing, and compiling or reading the compile cache
    latency_median_ms: float  # of `Stream.update`
    latency_p99_ms: float
    peak_memory_bytes: int
    parameters: int | None  # None where unknown
    flops_per_frame: int | None


def load_into_memory(dataset: Dataset) -> list[Sequence]:
    """Decode the sequences. If they exceed 6 GB, the same leading fraction of each is decoded."""
    fraction = min(
        1,
        _MAX_DECODED_BYTES
        / sum(3 * len(sequence) * sequence.size[0] * sequence.size[1] for sequence in dataset.sequences),
    )
    counts = [min(len(sequence), max(int(fraction * len(sequence)), 2)) for sequence in dataset.sequences]
    return [
        Sequence(
            sequence.name,
            sequence.boxes[:count],
            InMemoryFrames([sequence.images.read(index) for index in range(count)]),
        )
        for sequence, count in zip(dataset.sequences, counts)
    ]


def _make_jobs(tracker: Tracker, sequences: list[Sequence], seeds: int) -> list[Job]:
    return [
        Job(tracker, sequence, sequence.boxes[0], seed=seed) for sequence in sequences for seed in expand_seeds(seeds)
    ]


def _measure_batched(tracker: Tracker, sequences: list[Sequence], seeds: int, options: Options) -> float:
    jobs = _make_jobs(tracker, sequences, seeds)
    start_time = time.perf_counter()
    tracks = [track for _, track in run_jobs(jobs, options)]
    seconds = time.perf_counter() - start_time
    if tracker.create_instance:  # the wall clock would include copying the decoded frames to the workers
        seconds = sum(track.seconds[1:].sum() for track in tracks) / count_workers(options, len(jobs))
    return sum(len(track.boxes) - 1 for track in tracks) / seconds


def _measure_latencies(tracker: Tracker, sequences: list[Sequence], max_frames: int) -> Floats:
    """Return the duration of each `Stream.update`, in seconds."""
    stream = Stream(tracker)
    latencies = []
    for sequence in sequences:
        stream.init(sequence.images.read(0), sequence.boxes[0])
        for index in range(1, min(len(sequence), max_frames)):
            start_time = time.perf_counter()
            stream.update(sequence.images.read(index))
            latencies.append(time.perf_counter() - start_time)
    return np.array(latencies)


def _get_peak_memory(sequences: list[Sequence]) -> int:
    """Return the peak bytes in use on an accelerator, or else the resident bytes without the decoded frames."""
    if device_bytes := (jax.local_devices()[0].memory_stats() or {}).get("peak_bytes_in_use"):
        return device_bytes
    return max(get_peak_resident_bytes() - sum(3 * len(item) * math.prod(item.size) for item in sequences), 0)


def measure_speed(tracker: Tracker, sequences: list[Sequence], seeds: int = 1, options: Options = Options()) -> Speed:
    """Time `tracker` on `sequences`, as `load_into_memory` returns them: batched, and as one stream.

    Raises:
        InputError: No sequence has a second frame.
    """
    if max(map(len, sequences)) < 2:
        raise InputError("timing needs a sequence of at least 2 frames")
    start_time = time.perf_counter()
    if not tracker.create_instance:
        warm_up_sequences = [replace(sequence, boxes=sequence.boxes[:2]) for sequence in sequences]
        with Engine(_make_jobs(tracker, sequences, seeds), replace(options, progress=False)) as engine:
            list(engine.run(_make_jobs(tracker, warm_up_sequences, seeds)))  # in the shapes of the timed run
    warm_up_seconds = time.perf_counter() - start_time
    fps_batched = _measure_batched(tracker, sequences, seeds, options)
    thread_count = cv2.getNumThreads()
    if tracker.create_instance:  # one stream may use every core, as a JAX tracker does
        cv2.setNumThreads(get_core_count())
    _measure_latencies(tracker, sequences, 2)
    latencies = _measure_latencies(tracker, sequences, _STREAMED_FRAMES)
    cv2.setNumThreads(thread_count)
    return Speed(
        fps_batched=fps_batched,
        fps_single=float(1 / latencies.mean()),
        frames=seeds * sum(map(len, sequences)),
        warm_up_seconds=warm_up_seconds,
        latency_median_ms=float(1000 * np.median(latencies)),
        latency_p99_ms=float(1000 * np.quantile(latencies, 0.99)),
        peak_memory_bytes=_get_peak_memory(sequences),
        parameters=count_parameters(tracker),
        flops_per_frame=count_flops(tracker, sequences[0]),
    )

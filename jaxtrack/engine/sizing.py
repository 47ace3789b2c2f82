"""Chooses slot counts, the chunk length and buffer sizes. Sizes are rounded so that compiled programs are reused."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import psutil

from jaxtrack.engine.frame_cache import RING_WINDOWS
from jaxtrack.engine.jobs import Job
from jaxtrack.engine.options import Options
from jaxtrack.errors import InputError
from jaxtrack.frame import PAGE_PIXELS, count_pages
from jaxtrack.runtime.limits import MAX_SLOTS
from jaxtrack.runtime.process import get_core_count, get_device_bytes

MIN_VECTORIZED_SLOTS = 16  # this many cost an accelerator little more than one
_SLOT_BYTES = 2**26  # allowance for one slot's state and intermediate values
_CPU_BATCH_BYTES = 2**32  # the memory that the vectorized executor plans with on a CPU
_DEVICE_CACHE_FRACTION = 0.4
_HOST_CACHE_FRACTION = 0.25
_MAX_STEP_PIXELS = 2**30
_MAX_WINDOW_PIXELS = 2**28
_WINDOW_PIXELS_PER_CORE = 2**22
_PER_CORE_CACHE_PIXELS = 2**29
_SLOTS_PER_CORE = 64


@dataclass(frozen=True)
class BatchShape:
    """Page counts are per device."""

    slot_counts: dict[int, int]  # by `Job.tracker`'s `id(weights)`
    max_cursors: int  # distinct video positions in flight
    step_count: int
    window_pages: int  # the most that one chunk decodes
    cache_pages: int
    caches_all_frames: bool


def round_down_to_power_of_two(value: float) -> int:
    return 1 << max(int(value).bit_length() - 1, 0)


def round_up_to_power_of_two(value: int) -> int:
    return 1 << max(value - 1, 0).bit_length()


def _count_vectorized_slots(jobs: Sequence[Job], copies: int, max_slots: int) -> int:
    """As many as stay busy until the longest job ends, and enough for all the jobs that can share a decode."""
    busy_count = copies * sum(map(len, jobs)) / max(map(len, jobs))
    busy_count = max(busy_count, min(copies * len(jobs), MIN_VECTORIZED_SLOTS))
    cohort_size = max(Counter(job.get_cursor() for job in jobs).values())
    slot_count = max(round_down_to_power_of_two(1.25 * busy_count), round_up_to_power_of_two(cohort_size))
    return min(slot_count, round_down_to_power_of_two(max_slots))


def _count_dataset_pages(jobs: Sequence[Job]) -> int:
    pages: dict[object, int] = {}
    for sequence in {job.sequence for job in jobs}:
        images = sequence.images
        page_count = (images.first + len(sequence)) * count_pages(images.size)
        pages[images.video] = max(pages.get(images.video, 0), page_count)
    return sum(pages.values())


def choose_shape(jobs: Sequence[Job], copies: int, options: Options, device_count: int) -> BatchShape:
    """Size the engine for `copies` runs of each of `jobs`, which may be submitted at different times.

    Raises:
        InputError: One frame for each slot exceeds the limit on pixels.
    """
    is_vectorized = options.policy.is_vectorized
    device_bytes = get_device_bytes()
    memory = device_bytes or _CPU_BATCH_BYTES
    frame_pages = [count_pages(job.sequence.images.size) for job in jobs]
    max_frame_pages = max(frame_pages)
    dataset_pages = _count_dataset_pages(jobs)
    jobs_by_weights: dict[int, list[Job]] = {}
    for job in jobs:
        jobs_by_weights.setdefault(id(job.tracker.weights), []).append(job)

    if is_vectorized:
        window_pages = min(_MAX_WINDOW_PIXELS, round_down_to_power_of_two(memory / 64)) // PAGE_PIXELS
        cursor_limit = window_pages // max_frame_pages * device_count
        max_slots = min(memory // _SLOT_BYTES * device_count // len(jobs_by_weights), MAX_SLOTS)
    else:
        # An idle slot costs nothing here. Few videos at a time keep chunks long, and let the longest finish early.
        window_pages = round_up_to_power_of_two(get_core_count()) * _WINDOW_PIXELS_PER_CORE // PAGE_PIXELS
        cursor_limit = min(2 * get_core_count(), 8 * window_pages // max_frame_pages)
    slot_counts = {}
    for weights_id, own_jobs in jobs_by_weights.items():
        if options.batch or not is_vectorized:
            slot_count = options.batch or _SLOTS_PER_CORE * get_core_count()
            slot_counts[weights_id] = min(slot_count, copies * len(own_jobs))
        else:
            slot_counts[weights_id] = _count_vectorized_slots(own_jobs, copies, max_slots)

    total_slots = sum(slot_counts.values())
    cursors = {job.get_cursor() for job in jobs}
    cohort_sizes = Counter((id(job.tracker.weights), job.get_cursor()) for job in jobs)
    is_staggered = copies > 1 or any(size > slot_counts[weights_id] for (weights_id, _), size in cohort_sizes.items())
    rereads_frames = is_staggered or len(cursors) > len({cursor.video for cursor in cursors})
    if device_bytes:
        max_cache_pages = int(_DEVICE_CACHE_FRACTION * device_bytes) // (3 * PAGE_PIXELS)
    else:
        max_cache_pages = int(_HOST_CACHE_FRACTION * psutil.virtual_memory().total) // (3 * PAGE_PIXELS * device_count)
    if not is_vectorized:
        max_cache_pages = round_down_to_power_of_two(min(max_cache_pages, _PER_CORE_CACHE_PIXELS // PAGE_PIXELS))
    is_cacheable = rereads_frames and dataset_pages + RING_WINDOWS * window_pages <= max_cache_pages

    max_cursors = total_slots if options.batch or (is_vectorized and is_cacheable) else max(cursor_limit, 1)
    cursor_count = min(max_cursors, total_slots if is_staggered else min(total_slots, len(cursors)))
    cursor_count = min(cursor_count, -(-total_slots // device_count) + len(slot_counts) - 1)
    step_pages = min(cursor_count * max_frame_pages, dataset_pages)
    if step_pages * PAGE_PIXELS > _MAX_STEP_PIXELS:
        raise InputError(
            f"batch {total_slots}: one frame for each slot has {step_pages * PAGE_PIXELS} pixels, "
            f"and the limit is {_MAX_STEP_PIXELS}; use a smaller batch"
        )
    step_count = options.chunk
    if is_vectorized and not is_cacheable:  # the scheduler shortens a chunk whose frames exceed the window
        step_count = min(step_count, round_down_to_power_of_two(window_pages / (fmean(frame_pages) * cursor_count)))
    window_pages = max(step_pages, min(window_pages, step_pages * step_count, dataset_pages))
    cache_pages = RING_WINDOWS * window_pages
    if rereads_frames:
        cache_pages = max(cache_pages, min(round_up_to_power_of_two(cache_pages + dataset_pages), max_cache_pages))
    caches_all_frames = cache_pages >= dataset_pages + RING_WINDOWS * window_pages
    return BatchShape(slot_counts, max_cursors, step_count, window_pages, cache_pages, caches_all_frames)

"""Decodes and uploads the frames of a chunk in the background, once however many slots and devices read them."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import batched
from typing import NamedTuple

import numpy as np

from jaxtrack.arrays import Ints
from jaxtrack.engine.frame_cache import FrameCache, StagingArea
from jaxtrack.engine.jobs import Cursor
from jaxtrack.engine.options import EngineStatistics
from jaxtrack.errors import InputError
from jaxtrack.frame import count_pages, write_pixels
from jaxtrack.media.source import FrameSource
from jaxtrack.runtime.process import get_core_count

_FRAMES_PER_TASK = 8

type DecodeErrors = dict[Hashable, Exception]  # by video


class FrameRequest(NamedTuple):
    """The frames that the slots of one device read from one cursor on."""

    device_index: int
    cursor: Cursor
    frame_count: int  # until the longest of their jobs ends
    source: FrameSource


class ChunkFrames(NamedTuple):
    step_count: int  # the steps that have frames; less than requested if the frames exceed the cache's window
    offsets: list[Ints]  # for each request, (steps,): each frame's `Frame.offset`
    ready: Future[DecodeErrors]  # done when the frames are in the caches


class _DecodeItem(NamedTuple):
    source: FrameSource
    destinations: list[tuple[Ints, int]]  # host buffer and offset


def _decode_frames(items: Sequence[tuple[int, _DecodeItem]], previous: Future | None) -> Exception | None:
    if previous and previous.result():
        return previous.result()
    try:
        for frame_index, (source, destinations) in items:
            image = source.read(frame_index - source.first)
            for buffer, offset in destinations:
                write_pixels(image, buffer, offset)
    except (InputError, OSError) as error:
        return error
    return None


class Prefetcher:
    def __init__(self, caches: Sequence[FrameCache], statistics: EngineStatistics) -> None:
        self._caches = caches
        self._statistics = statistics
        self._decoders = ThreadPoolExecutor(get_core_count(), "decode")
        self._uploader = ThreadPoolExecutor(1, "upload")
        self._last_sequential_task: dict[Hashable, Future] = {}

    def close(self) -> None:
        self._decoders.shutdown(cancel_futures=True)
        self._uploader.shutdown(cancel_futures=True)

    def fetch_chunk(self, requests: Sequence[FrameRequest], max_steps: int) -> ChunkFrames:
        """Allocate cache space for up to `max_steps` frames of each request, and start decoding those not cached."""
        stagings = [cache.begin_chunk() for cache in self._caches]
        frame_indices = [
            request.cursor.frame_index + request.cursor.direction * np.arange(min(request.frame_count, max_steps))
            for request in requests
        ]
        step_count = self._count_fitting_steps(requests, frame_indices, max_steps)
        items: dict[Hashable, dict[int, _DecodeItem]] = defaultdict(dict)
        page_counts = [0] * len(self._caches)
        offsets = []
        for (device_index, cursor, _, source), indices in zip(requests, frame_indices):
            cache = self._caches[device_index]
            staging = stagings[device_index]
            indices = indices[:step_count]
            frame_pages = count_pages(source.size)
            positions, is_new = cache.index.allocate(cursor.video, indices, frame_pages)
            offsets.append(positions * cache.offsets_per_page)
            for frame_index, position in zip(indices[is_new].tolist(), positions[is_new].tolist()):
                item = items[cursor.video].setdefault(frame_index, _DecodeItem(source, []))
                item.destinations.append((staging.buffer, (position - staging.first_page) * staging.entries_per_page))
                page_counts[device_index] += frame_pages
        tasks = [(video, task) for video in items for task in self._submit_decoding(video, items[video])]
        self._statistics.frames_decoded += sum(map(len, items.values()))
        self._statistics.bytes_uploaded += sum(map(self._caches[0].count_upload_bytes, page_counts))
        return ChunkFrames(step_count, offsets, self._uploader.submit(self._upload, tasks, stagings, page_counts))

    def _count_fitting_steps(self, requests: Sequence[FrameRequest], frame_indices: list[Ints], max_steps: int) -> int:
        missing_pages = np.zeros((len(self._caches), max_steps), np.int64)
        for request, indices in zip(requests, frame_indices):
            is_missing = self._caches[request.device_index].index.is_missing(request.cursor.video, indices)
            missing_pages[request.device_index, : len(indices)] += is_missing * count_pages(request.source.size)
        fits = (missing_pages.cumsum(1) <= self._caches[0].index.window).all(0)
        return max(int(fits.sum()), 1)  # frames that several requests share count repeatedly, but one step always fits

    def _submit_decoding(self, video: Hashable, items: dict[int, _DecodeItem]) -> list[Future]:
        ordered = sorted(items.items())
        if not getattr(ordered[0][1].source, "is_sequential", False):
            return [self._decoders.submit(_decode_frames, part, None) for part in batched(ordered, _FRAMES_PER_TASK)]
        task = self._decoders.submit(_decode_frames, ordered, self._last_sequential_task.get(video))
        self._last_sequential_task[video] = task
        return [task]

    def _upload(
        self, tasks: list[tuple[Hashable, Future]], stagings: list[StagingArea], page_counts: list[int]
    ) -> DecodeErrors:
        errors: DecodeErrors = {}
        for video, task in tasks:
            if error := task.result():
                errors.setdefault(video, error)
        for cache, staging, page_count in zip(self._caches, stagings, page_counts):
            cache.upload(staging, page_count)
        return errors

"""Ring buffers of decoded frames. Frames of any size lie end to end, and the oldest are overwritten first."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import cycle
from threading import Lock
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxtrack.arrays import Flags, Ints
from jaxtrack.frame import PAGE_PIXELS, allocate_aligned

PIPELINE_DEPTH = 3  # chunks in flight: decoding, uploading and computing
RING_WINDOWS = PIPELINE_DEPTH + 1  # the chunks in flight, and the pages that are skipped at the end of the ring
_MIN_HOST_PAGES = 2**21  # one buffer length for nearly all data, and so one compilation
_UPLOAD_PAGE_COUNTS = [8**exponent for exponent in range(6, -1, -1)]  # each length compiles one small copy
_NOT_CACHED = np.iinfo(np.int64).min


class FrameIndex:
    """Where each frame is in a ring of `capacity` pages, to which a chunk adds at most `window` pages.

    Addresses count pages and only grow. The position in the ring is the address modulo `capacity`.
    """

    def __init__(self, capacity: int, window: int) -> None:
        self.capacity = capacity
        self.window = window
        self._addresses: dict[Hashable, Ints] = {}
        self._head = 0
        self._min_valid_address = 0

    def begin_chunk(self) -> int:
        """Make the next window contiguous, evict what chunks in flight may overwrite, and return its position."""
        if self._head % self.capacity + self.window > self.capacity:
            self._head += -self._head % self.capacity
        self._min_valid_address = self._head + RING_WINDOWS * self.window - self.capacity
        return self._head % self.capacity

    def _get_addresses(self, video: Hashable, frame_indices: Ints) -> Ints:
        addresses = self._addresses.get(video, np.empty(0, np.int64))
        required_length = max(frame_indices[0], frame_indices[-1]) + 1
        if len(addresses) < required_length:
            addresses = np.pad(addresses, (0, 2 * required_length - len(addresses)), constant_values=_NOT_CACHED)
            self._addresses[video] = addresses
        return addresses

    def is_missing(self, video: Hashable, frame_indices: Ints) -> Flags:
        """`frame_indices` are monotonic, here and below."""
        return self._get_addresses(video, frame_indices)[frame_indices] < self._min_valid_address

    def allocate(self, video: Hashable, frame_indices: Ints, frame_pages: int) -> tuple[Ints, Flags]:
        """Return the position of each frame, and whether it is new and must be decoded."""
        is_new = self.is_missing(video, frame_indices)
        addresses = self._addresses[video]
        new_count = np.count_nonzero(is_new)
        addresses[frame_indices[is_new]] = self._head + frame_pages * np.arange(new_count)
        self._head += frame_pages * int(new_count)
        return addresses[frame_indices] % self.capacity, is_new


class StagingArea(NamedTuple):
    """Host memory that receives one chunk's new frames."""

    buffer: Ints  # in either layout of `Frame`
    first_page: int  # the position in the ring of the start of `buffer`
    entries_per_page: int  # along the first axis of `buffer`


class HostFrameCache:
    """Packed pixels in host memory, which decoders write and a CPU device reads without a copy."""

    offsets_per_page = PAGE_PIXELS

    def __init__(self, index: FrameIndex, device: Any) -> None:
        self.index = index
        self._device = device
        self._page_count = max(1 << (index.capacity - 1).bit_length(), _MIN_HOST_PAGES)
        self._buffer = allocate_aligned((self._page_count * PAGE_PIXELS,), np.uint32)  # untouched pages cost nothing
        self.pixels_shape = jax.ShapeDtypeStruct(self._buffer.shape, self._buffer.dtype)

    def begin_chunk(self) -> StagingArea:
        first_page = self.index.begin_chunk()
        return StagingArea(self._buffer[first_page * PAGE_PIXELS :], first_page, PAGE_PIXELS)

    def upload(self, staging: StagingArea, page_count: int) -> None:
        """The frames are already in the ring."""

    def count_upload_bytes(self, page_count: int) -> int:
        return 0

    @contextmanager
    def open_pixels(self) -> Iterator[jax.Array]:
        yield jax.device_put(self._buffer, self._device, may_alias=True)


@partial(jax.jit, donate_argnums=0)
def _store_pages(pixels: jax.Array, pages: jax.Array, first_page: jax.Array) -> jax.Array:
    return jax.lax.dynamic_update_slice_in_dim(pixels, pages, first_page, 0)


class DeviceFrameCache:
    """Paged RGB pixels in the memory of one device."""

    offsets_per_page = 1

    def __init__(self, index: FrameIndex, device: Any) -> None:
        self.index = index
        self._device = device
        self._lock = Lock()
        self.pixels_shape = jax.ShapeDtypeStruct((1 << (index.capacity - 1).bit_length(), PAGE_PIXELS, 3), np.uint8)
        if index.capacity > 2 * RING_WINDOWS * index.window:  # rounding up could exceed the memory budget
            self.pixels_shape = self.pixels_shape.update(shape=(index.capacity, PAGE_PIXELS, 3))
        self._pixels = jnp.zeros(self.pixels_shape.shape, np.uint8, device=device)
        staging_shape = (index.window, PAGE_PIXELS, 3)
        self._staging_buffers = cycle([allocate_aligned(staging_shape, np.uint8) for _ in range(PIPELINE_DEPTH)])

    def begin_chunk(self) -> StagingArea:
        return StagingArea(next(self._staging_buffers), self.index.begin_chunk(), 1)

    def upload(self, staging: StagingArea, page_count: int) -> None:
        """Copy exactly the first `page_count` pages of `staging` into the ring, in transfers of few lengths."""
        start = 0
        for length in _UPLOAD_PAGE_COUNTS:
            while start + length <= page_count:
                pages = jax.device_put(staging.buffer[start : start + length], self._device, may_alias=True)
                with self._lock:
                    self._pixels = _store_pages(self._pixels, pages, np.int32(staging.first_page + start))
                start += length

    def count_upload_bytes(self, page_count: int) -> int:
        return 3 * PAGE_PIXELS * page_count

    @contextmanager
    def open_pixels(self) -> Iterator[jax.Array]:
        """The array is valid only within the block, because the next upload donates it."""
        with self._lock:
            yield self._pixels


type FrameCache = HostFrameCache | DeviceFrameCache

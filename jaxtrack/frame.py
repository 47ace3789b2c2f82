"""A frame as trackers see it, and the functions that read pixels from it."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxtrack.arrays import AnyArray, Image, Ints
from jaxtrack.errors import InputError
from jaxtrack.runtime.control_flow import map_batch
from jaxtrack.runtime.limits import check_frame_size

_PAGE_BITS = 4
PAGE_PIXELS = 1 << _PAGE_BITS
_TO_RGBA = {1: cv2.COLOR_GRAY2RGBA, 3: cv2.COLOR_RGB2RGBA, 4: cv2.COLOR_RGB2RGBA}


class Frame(NamedTuple):
    """One row-major image inside a buffer that many frames, of any sizes, may share.

    Batch slots on the same video index one copy, frame sizes never reach the compiler, and the cost of a step does not
    depend on the frame's area. Read it with `read_packed_pixels`, `grey_window` or `crop`, which stay within `size`.

    The buffer has one of two layouts. Packed, uint32 (pixels,) with red in the low byte, is the fastest to read on a
    CPU. Paged, uint8 (pages, PAGE_PIXELS, 3), takes 3 bytes a pixel and lets an int32 offset address 100 GB.
    """

    pixels: AnyArray
    offset: AnyArray  # int32 (): where this frame starts on the first axis of `pixels`
    size: AnyArray  # int32 (2,): width, height


def pack_pixels(image: Image, destination: Ints) -> None:
    """Write a gray, RGB or RGBA image into `destination`, uint32 (height * width,)."""
    height, width = image.shape[:2]
    channel_count = image.shape[2] if image.ndim == 3 else 1
    cv2.cvtColor(image, _TO_RGBA[channel_count], dst=destination.view(np.uint8).reshape(height, width, 4))


def allocate_aligned(shape: tuple[int, ...], dtype: type) -> Ints:
    """Return an uninitialized array, aligned so that JAX's CPU backend uses it without a copy."""
    byte_count = int(np.prod(shape)) * np.dtype(dtype).itemsize
    memory = np.empty(byte_count + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:byte_count].view(dtype).reshape(shape)


def check_image(image: Image) -> Image:
    """Return `image` as an array, or raise InputError unless it is uint8 (H, W) or (H, W, 1|3|4) within the limits."""
    image = np.asarray(image)
    if image.dtype != np.uint8 or image.ndim < 2 or image.shape[2:] not in [(), (1,), (3,), (4,)]:
        raise InputError(f"a frame must be uint8, (H, W) or (H, W, 1|3|4); got {image.dtype} {image.shape}")
    check_frame_size(image.shape[1::-1], "frame")
    return image


def as_rgb(image: Image) -> Image:
    """Return uint8 (H, W, 3) from any image that `check_image` accepts."""
    image = np.atleast_3d(check_image(image))[..., :3]
    return image if image.shape[2] == 3 else np.repeat(image, 3, 2)


def write_pixels(image: Image, buffer: Ints, offset: int) -> None:
    """Copy a gray, RGB or RGBA image to `offset` in a host buffer of either layout."""
    height, width = image.shape[:2]
    if buffer.ndim == 1:
        pack_pixels(image, buffer[offset : offset + height * width])
    else:
        destination = buffer[offset:].reshape(-1, 3)[: height * width].reshape(height, width, 3)
        destination[:] = np.atleast_3d(image)[..., :3]


def count_pages(size: tuple[int, int]) -> int:
    """Return the number of pages that a frame of this width and height occupies."""
    return -(-size[0] * size[1] // PAGE_PIXELS)


def as_frame(image: Image, paged: bool = False) -> Frame:
    """Wrap a uint8 image of shape (H, W), (H, W, 1), (H, W, 3) in RGB order, or (H, W, 4)."""
    image = check_image(image)
    height, width = image.shape[:2]
    if paged:
        pixels = allocate_aligned((count_pages((width, height)), PAGE_PIXELS, 3), np.uint8)
    else:
        pixels = allocate_aligned((height * width,), np.uint32)
    write_pixels(image, pixels, 0)
    return Frame(pixels, np.int32(0), np.array([width, height], np.int32))


def _clip_to_frame(frame: Frame, columns: Array, rows: Array) -> tuple[Array, Array]:
    """Return the nearest columns inside the frame, and the pixel indices at which the nearest rows start."""
    width, height = frame.size
    return jnp.clip(columns, 0, width - 1), jnp.clip(rows, 0, height - 1) * width


def _read_pixels(frame: Frame, indices: Array) -> Array:
    """int32 (W,) of row-major indices into the frame -> int32 (W, 3) of red, green and blue."""
    pixels = jnp.asarray(frame.pixels)
    if pixels.ndim == 1:
        packed = pixels.at[frame.offset + indices].get(mode="promise_in_bounds", wrap_negative_indices=False)
        return jnp.stack([(packed >> shift) & 255 for shift in (0, 8, 16)], -1).astype(jnp.int32)
    # NumPy-style indexing would concatenate the two coordinates, which keeps XLA from fusing a crop into one kernel.
    pages = frame.offset + (indices >> _PAGE_BITS)
    positions = indices & (PAGE_PIXELS - 1)
    coordinates = jnp.where(jnp.arange(2) == 0, pages[:, None], positions[:, None])
    dimensions = jax.lax.GatherDimensionNumbers(offset_dims=(1,), collapsed_slice_dims=(0, 1), start_index_map=(0, 1))
    return jax.lax.gather(pixels, coordinates, dimensions, (1, 1, 3), mode="promise_in_bounds").astype(jnp.int32)


def map_pixels(function: Callable[[Array, Array, Array], Array], frame: Frame, columns: Array, rows: Array) -> Array:
    """int32 (W,), (H,) -> (H, W): `function(red, green, blue)` of each pixel, with int32 channels."""
    columns, row_starts = _clip_to_frame(frame, columns, rows)
    return map_batch(lambda start: function(*jnp.unstack(_read_pixels(frame, start + columns), axis=-1)), row_starts)


def read_packed_pixels(frame: Frame, columns: Array, rows: Array) -> Array:
    """int32 (W,), (H,) -> uint32 (H, W), with red in the low byte. Positions outside the frame repeat its edge."""
    return map_pixels(lambda red, green, blue: (red | green << 8 | blue << 16).astype(jnp.uint32), frame, columns, rows)


def _compute_luminance(red: Array, green: Array, blue: Array) -> Array:
    # 0.299, 0.587 and 0.114 in 16-bit fixed point: identical on every device, and the identity on gray pixels.
    return ((19595 * red + 38470 * green + 7471 * blue + 32768) >> 16).astype(jnp.uint8)


def read_luminance(frame: Frame, columns: Array, rows: Array) -> Array:
    """As `read_packed_pixels`, but uint8 of luminance."""
    return map_pixels(_compute_luminance, frame, columns, rows)


def grey_window(frame: Frame, corner: Array, shape: tuple[int, int]) -> Array:
    """uint8 (H, W) of luminance at native resolution, from the integer top-left `corner` (x, y)."""
    return read_luminance(frame, corner[0] + jnp.arange(shape[1]), corner[1] + jnp.arange(shape[0]))


def compute_mean_color(frame: Frame, samples: int = 32) -> Array:
    """float32 (3,) in [0, 255], from a grid of samples so that the cost does not grow with the frame."""
    columns, rows = ((jnp.arange(samples) + 0.5) / samples * frame.size[:, None]).astype(jnp.int32)
    packed = read_packed_pixels(frame, columns, rows)
    return jnp.stack([((packed >> shift) & 255).mean() for shift in (0, 8, 16)])


def crop(frame: Frame, centre: Array, side: Array, size: int, fill: Array | None = None) -> Array:
    """float32 (size, size, 3) in [0, 255]: the square of `side` pixels about `centre` (x, y), resampled bilinearly.

    Positions outside the frame take the color `fill`, (3,), which defaults to `compute_mean_color(frame)`.
    """
    positions = centre[:, None] + (jnp.arange(size) - (size - 1) / 2) * (side / size)  # (2, size)
    is_inside = (positions >= 0) & (positions <= frame.size[:, None])
    floors = jnp.floor(positions - 0.5)
    fractions = positions - 0.5 - floors
    columns, rows = floors.astype(jnp.int32)
    fill = compute_mean_color(frame) if fill is None else fill

    taps = jnp.arange(2)
    columns, row_starts = _clip_to_frame(frame, columns + taps[:, None], rows[:, None] + taps)
    # The barrier leaves only the gathers and the blend in the kernel, which a GPU then compiles as one.
    left, right, row_starts, fractions, is_inside = jax.lax.optimization_barrier(
        (*columns, row_starts, fractions, is_inside)
    )

    def interpolate_row(arguments: tuple[Array, Array, Array]) -> Array:
        starts, dy, is_row_inside = arguments
        dx = fractions[0][:, None]
        values = sum(
            _read_pixels(frame, start + tap_columns) * (row_weight * column_weight)
            for start, row_weight in zip(starts, (1 - dy, dy))
            for tap_columns, column_weight in zip((left, right), (1 - dx, dx))
        )
        return jnp.where((is_row_inside & is_inside[0])[:, None], values, fill)

    return map_batch(interpolate_row, (row_starts, fractions[1], is_inside[1]))

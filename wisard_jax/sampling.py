"""How the retina samples a frame. The arithmetic is in integers, so that results are identical on every device."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxtrack.frame import Frame, read_luminance
from jaxtrack.runtime.control_flow import map_batch
from jaxtrack.runtime.limits import MAX_BOX_SIDE
from wisard_jax.settings import MAX_RETINA_SIDE, Settings

FIXED_POINT_SCALE = 256  # one pixel of the frame, in the units of a `SamplingGrid`
PLANES = {"mean": 1, "local": 1, "edges": 6, "both": 7}
FILTER_RADIUS = 4  # of the local mean, which is the widest filter


class SamplingGrid(NamedTuple):
    corner: Array  # int32 (2,): the window's top left
    stride: Array  # int32 (): the side of one retina pixel

    def rescale(self, stride: Array, size: Array) -> "SamplingGrid":
        """Return the grid with the same center, for a window of `size` retina pixels."""
        return SamplingGrid(self.corner + (self.stride - stride) * size // 2, stride)


def select_stride_change(
    grid: SamplingGrid, size: Array, divisor: int, cost: Callable[[SamplingGrid], Array], penalty: Array
) -> Array:
    """int32 (): 0, or the stride over `divisor` with either sign, if that lowers `cost` by more than `penalty`."""
    changes = grid.stride // divisor * jnp.array([0, -1, 1])
    costs = map_batch(lambda change: cost(grid.rescale(grid.stride + change, size)), changes)
    return changes[jnp.argmin(costs + penalty * jnp.array([0, 1, 1]))]


def compute_initial_stride(settings: Settings, size: Array) -> Array:
    """int32 (), for a box of this width and height."""
    size = size.astype(jnp.int32)
    side = jnp.maximum(settings.retina, 1)
    mean_side = jnp.sum(jnp.arange(1, MAX_BOX_SIDE + 1) ** 2 <= size.prod())  # square roots vary by device
    fitted = jnp.maximum(mean_side * FIXED_POINT_SCALE // side, size.max() * FIXED_POINT_SCALE // MAX_RETINA_SIDE + 1)
    return jnp.maximum(jnp.round(settings.stride * FIXED_POINT_SCALE), fitted * (settings.retina > 0)).astype(jnp.int32)


def get_sample_positions(grid: SamplingGrid, margin: int, shape: tuple[int, int], taps: int = 1) -> tuple[Array, Array]:
    """The frame's columns and rows under `shape` retina pixels, from `margin` before the corner."""
    columns, rows = (
        (start + (2 * jnp.arange(taps * length) + 1 - 2 * taps * margin) * grid.stride // (2 * taps))
        // FIXED_POINT_SCALE
        for start, length in zip(grid.corner, shape[::-1])
    )
    return columns, rows


def sample_luminance(frame: Frame, grid: SamplingGrid, margin: int, shape: tuple[int, int], resampled: bool) -> Array:
    """uint8 `shape`, at those `get_sample_positions`. A resampled pixel is the mean of four taps."""
    columns, rows = get_sample_positions(grid, margin, shape, 2 if resampled else 1)
    if not resampled:
        return read_luminance(frame, columns, rows)
    quarters = (read_luminance(frame, columns[x::2], rows[y::2]).astype(jnp.int32) for y in (0, 1) for x in (0, 1))
    return (sum(quarters, jnp.asarray(2)) // 4).astype(jnp.uint8)


def _compute_box_sums(values: Array, radius: int) -> Array:
    """(H, W) -> (H - 2 radius, W - 2 radius)."""
    for _ in range(2):
        values = sum(
            (values[tap : len(values) - 2 * radius + tap] for tap in range(1, 2 * radius + 1)), values[: -2 * radius]
        ).T
    return values


def _compute_edge_bits(region: Array) -> list[Array]:
    """Return the sign of the gradient along four directions, and two comparisons of its components."""
    smooth = _compute_box_sums(_compute_box_sums(jnp.pad(region.astype(jnp.int32), 3, "edge"), 1), 1)
    dx = smooth[1:-1, 2:] - smooth[1:-1, :-2]
    dy = smooth[2:, 1:-1] - smooth[:-2, 1:-1]
    return [dx > 0, dy > 0, dx > -dy, dx > dy, abs(dx) > abs(dy), dx * dy > 0]


def compute_planes(binarisation: str, region: Array) -> Array:
    """uint8 (H, W) -> (planes, H, W). The search compares each with its window's mean, so a set bit is 255 here."""
    if binarisation == "mean":
        return region[None]
    if binarisation == "local":
        local_sums = _compute_box_sums(jnp.pad(region.astype(jnp.int32), FILTER_RADIUS, "edge"), FILTER_RADIUS)
        bits = [region.astype(jnp.int32) * (2 * FILTER_RADIUS + 1) ** 2 > local_sums]
    else:
        bits = _compute_edge_bits(region)
    return jnp.stack([region] * (binarisation == "both") + [bit * jnp.uint8(255) for bit in bits])

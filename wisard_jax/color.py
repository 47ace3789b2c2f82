"""Two RAMs that are addressed by a pixel's color: the histograms of the target and of its surroundings.

Unlike a discriminator they ignore a pixel's position, so they can follow a target that deforms.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxtrack.frame import Frame, read_packed_pixels
from wisard_jax.sampling import FIXED_POINT_SCALE, SamplingGrid, get_sample_positions, select_stride_change
from wisard_jax.search import StaticShape, compute_window_means

MAX_RESPONSE = 255  # the response to a color that occurs only in the target
_ADDRESSES = 2**12
_HISTOGRAM_TOTAL = 2**22  # the sum of a RAM's counters
_PRIOR = _HISTOGRAM_TOTAL // 2048  # so that an unseen color counts as background
_SCALE_STEP = 8  # the other scales differ by one part in this many

# A window of any shape is sampled as 16x16 cells, with as many again around it. These masks choose among them.
_CELLS = 16
_CENTER_DISTANCES = np.abs(np.indices((2 * _CELLS,) * 2) - _CELLS + 0.5).max(0) / (_CELLS / 2)
_INSIDE = _CENTER_DISTANCES < 1
_CORE = _CENTER_DISTANCES < 0.75  # a target seldom fills its box, so only the core is learned
_RIM = ~_INSIDE & (_CENTER_DISTANCES < 1.65)


class ColorHistograms(NamedTuple):
    target: Array  # int32 (addresses,)
    surroundings: Array  # int32 (addresses,)


def _compute_addresses(frame: Frame, columns: Array, rows: Array) -> Array:
    """int32 (rows, columns): the four high bits of each channel."""
    pixels = read_packed_pixels(frame, columns, rows)
    return (pixels >> 4 & 0xF | pixels >> 8 & 0xF0 | pixels >> 12 & 0xF00).astype(jnp.int32)


def _sample_cells(frame: Frame, grid: SamplingGrid, size: Array) -> Array:
    """int32 (32, 32): the addresses in and around a window of `size`."""
    half_cells = 2 * jnp.arange(2 * _CELLS) + 1 - _CELLS
    columns, rows = (
        grid.corner[:, None] + half_cells * (size[:, None] * grid.stride) // (2 * _CELLS)
    ) // FIXED_POINT_SCALE
    return _compute_addresses(frame, columns, rows)


def _respond(histograms: ColorHistograms, addresses: Array) -> Array:
    return (MAX_RESPONSE * histograms.target // (histograms.target + histograms.surroundings + _PRIOR))[addresses]


def compute_histograms(frame: Frame, grid: SamplingGrid, size: Array) -> ColorHistograms:
    """Return the histograms of one window."""
    cells = _sample_cells(frame, grid, size)
    return ColorHistograms(
        *(
            jnp.zeros(_ADDRESSES, jnp.int32).at[cells[part]].add(_HISTOGRAM_TOTAL // part.sum())
            for part in (_CORE, ~_INSIDE)
        )
    )


def blend(old: ColorHistograms, new: ColorHistograms, rates: tuple[float, float]) -> ColorHistograms:
    return ColorHistograms(*(a + (b - a) * jnp.int32(rate * 256) // 256 for a, b, rate in zip(old, new, rates)))


def compute_separation(histograms: ColorHistograms) -> Array:
    """int32 (), up to `MAX_RESPONSE`: the total variation distance between the two histograms."""
    return MAX_RESPONSE * (jnp.abs(histograms.target - histograms.surroundings).sum() // 2) // _HISTOGRAM_TOTAL


def compute_responses(
    shape: StaticShape, histograms: ColorHistograms, frame: Frame, grid: SamplingGrid, size: Array
) -> Array:
    """int32 (offsets ** 2,), up to `MAX_RESPONSE`: the mean over each candidate window of `size`."""
    region = _respond(histograms, _compute_addresses(frame, *get_sample_positions(grid, shape.radius, shape.region)))
    return compute_window_means(shape, region.astype(jnp.uint8), size)[: shape.offsets**2].astype(jnp.int32)


def estimate_stride_change(
    histograms: ColorHistograms, frame: Frame, grid: SamplingGrid, size: Array, inertia: float
) -> Array:
    """int32 (): the change to the best of three scales, with target colors inside the window and not on its border."""

    def compute_scale_cost(grid: SamplingGrid) -> Array:
        responses = _respond(histograms, _sample_cells(frame, grid, size))
        return jnp.sum(responses * _RIM) // _RIM.sum() - jnp.sum(responses * _INSIDE) // _INSIDE.sum()

    return select_stride_change(grid, size, _SCALE_STEP, compute_scale_cost, jnp.int32(inertia * MAX_RESPONSE))

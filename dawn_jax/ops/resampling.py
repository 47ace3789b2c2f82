"""Resampling of square feature maps. Positions are in pixels of the crop, measured from its center."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxtrack.arrays import AnyArray, Floats


def get_cell_positions(cells: int, stride: float) -> Floats:
    """(cells,): the positions of the centers of a row of cells."""
    return ((np.arange(cells) - (cells - 1) / 2) * stride).astype(np.float32)


def get_cell_centers(cells: int, stride: float) -> Floats:
    """(cells, cells, 2) of x and y."""
    return np.stack(np.meshgrid(*[get_cell_positions(cells, stride)] * 2), axis=-1)


def _apply_separable(features: Array, row_weights: AnyArray, column_weights: AnyArray) -> Array:
    rows = jnp.einsum("iy,...yxc->...ixc", row_weights.astype(features.dtype), features)
    return jnp.einsum("jx,...ixc->...ijc", column_weights.astype(rows.dtype), rows, preferred_element_type=jnp.float32)


def make_pooling_matrix(cells: int, size: int) -> Floats:
    """(cells - size + 1, cells): each row averages `size` neighbors."""
    return np.sum([np.eye(cells - size + 1, cells, shift, np.float32) for shift in range(size)], axis=0) / size


def average_pool(features: Array, size: int) -> Array:
    """A size x size mean with stride 1 and no padding (Eq. 3)."""
    band = make_pooling_matrix(features.shape[-2], size)
    return _apply_separable(features, band, band)


def resample(features: Array, columns: AnyArray, rows: AnyArray, stride: float) -> Array:
    """(len(rows), len(columns), C): bilinear samples at these positions. Beyond the map, its edge is repeated."""
    cells = get_cell_positions(features.shape[-2], stride)

    def get_weights(positions: AnyArray) -> Array:
        return jnp.maximum(1 - jnp.abs(jnp.clip(positions, cells[0], cells[-1])[:, None] - cells) / stride, 0)

    return _apply_separable(features, get_weights(rows), get_weights(columns))


def upsample_responses(logits: Array, stride: float, factor: int) -> tuple[Array, float]:
    """(B, a, a, ...) -> (B, a * factor + 1, a * factor + 1, ...), bicubically, and the stride of the result.

    With an even `factor` the size is odd, so that one cell has zero displacement.
    """
    grid_size = logits.shape[1] * factor + 1
    responses = jax.image.resize(logits, (len(logits), grid_size, grid_size, *logits.shape[3:]), "cubic")
    return responses, stride * logits.shape[1] / grid_size


def compute_coverage(cells: int, stride: float, box: Array) -> Array:
    """(cells, cells, 1): the fraction of each cell that lies inside `box`."""
    starts = get_cell_positions(cells, stride) - stride / 2
    low, high = box[:2, None], (box[:2] + box[2:])[:, None]
    column_weights, row_weights = jnp.clip(
        (jnp.minimum(starts + stride, high) - jnp.maximum(starts, low)) / stride, 0, 1
    )
    return (row_weights[:, None] * column_weights)[..., None]


def upsample_2x(x: Array, size: int) -> Array:
    """(..., n, n, C) -> (..., size, size, C), bilinearly, with the first cell fixed and the last one repeated."""
    for axis in (-3, -2):
        doubled = jnp.repeat(x, 2, axis)
        if size == doubled.shape[axis]:
            doubled = jnp.concatenate([doubled, jax.lax.slice_in_dim(x, -1, None, axis=axis)], axis)
        before, after = (jax.lax.slice_in_dim(doubled, start, start + size, axis=axis) for start in (0, 1))
        x = (before + after) / 2
    return x

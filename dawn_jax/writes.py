"""The values that are written to the two memories. `box` is the target, in crop pixels from the crop's center."""

import jax.numpy as jnp
from jax import Array

from dawn_jax.architecture import Architecture
from dawn_jax.attention import attention_weights
from dawn_jax.ops.correlation import mix_windows
from dawn_jax.ops.resampling import compute_coverage, get_cell_centers, get_cell_positions, resample
from jaxtrack.boxes import centre, from_center

_SURROUND_WEIGHT = 0.2  # of template cells outside the box
_TARGET_RADIUS = 0.75  # windows within this many box sides of the target are not background


def roi_align(architecture: Architecture, features: Array, box: Array, cells: int, stride: int) -> Array:
    """(cells, cells, C): the context square of `box`, resampled from a search map or a search crop."""
    zoom = architecture.context_side(box[2:]) / architecture.target_size
    columns, rows = centre(box)[:, None] + zoom * get_cell_positions(cells, stride)
    return resample(features, columns, rows, stride)


def make_paper_crops(architecture: Architecture, centered_crop: Array) -> tuple[Array, Array]:
    """Return the center of a search-sized crop around the target, and the crop with that center set to zero."""
    start = (architecture.search_size - architecture.target_size) // 2
    center_slice = (..., *[slice(start, start + architecture.target_size)] * 2, slice(None))
    return centered_crop[center_slice], centered_crop.at[center_slice].set(0)


def _make_shape_mask(architecture: Architecture, box: Array, stride: int) -> Array:
    size = box[2:] * architecture.target_size / architecture.context_side(box[2:])
    inside = compute_coverage(architecture.template_cells, stride, from_center(jnp.zeros(2), size))
    return _SURROUND_WEIGHT + (1 - _SURROUND_WEIGHT) * inside


def extract_target(architecture: Architecture, features: Array, box: Array, stride: int) -> Array:
    """(m, m, C): the target's cells, attenuated outside its box so that the template encodes its shape."""
    return roi_align(architecture, features, box, architecture.template_cells, stride) * _make_shape_mask(
        architecture, box, stride
    )


def extract_background(architecture: Architecture, features: Array, logits: Array, box: Array, stride: int) -> Array:
    """(m, m, C): the mean of the windows off the target, weighted by attention so that distractors dominate.

    With constant logits this is the paper's average pooling of the background.
    """
    is_on_target = (jnp.abs(get_cell_centers(len(logits), stride) - centre(box)) < _TARGET_RADIUS * box[2:]).all(-1)
    weights = attention_weights(jnp.where(is_on_target, logits.min() - 30, logits))
    is_outside = 1 - compute_coverage(len(features), stride, box)[..., 0]
    return mix_windows(features, weights, is_outside) * _make_shape_mask(architecture, box, stride)

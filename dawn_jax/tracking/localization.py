"""Decodes a head's output into one box. Boxes are in pixels of the unscaled search crop, from its center."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from dawn_jax.architecture import Architecture
from dawn_jax.ops.resampling import get_cell_positions, upsample_responses
from dawn_jax.settings import Settings
from jaxtrack.arrays import Floats
from jaxtrack.boxes import centre, from_center, iou

_UPSAMPLING = 16
_SCALE_EXPONENTS = np.array([0, -1, 1], np.float32)  # the unchanged scale comes first, so that it wins a tie
_MIN_RESPONSE_RANGE = 0.01  # a response map with a smaller range is rounding noise, and must not be amplified
_MAX_CORRECTION = 1.35


class Detection(NamedTuple):
    box: Array  # (4,), with its size already smoothed
    confidence: Array  # ()
    scale: Array | int  # the index of its search scale


def _make_hann_window(cells: int) -> Floats:
    return np.outer(*[np.hanning(cells).astype(np.float32)] * 2)


def get_search_scales(settings: Settings) -> Array:
    """(3,): the factors of the previous size at which the search crop is taken."""
    return settings.scale_step ** jnp.asarray(_SCALE_EXPONENTS)


def decode_response_maps(settings: Settings, logits: Array, size: Array, stride: int) -> Detection:
    """SiamFC's search, from response maps (3, a, a) at `get_search_scales` and the previous size (2,)."""
    responses, response_stride = upsample_responses(logits, stride, _UPSAMPLING)
    grid_size = responses.shape[-1]
    peaks = responses.max((1, 2))
    # Subtracted rather than multiplied in, so that it also lowers a peak that is negative.
    penalties = jnp.abs(peaks) * (1 - settings.scale_penalty) * np.abs(_SCALE_EXPONENTS)
    best = jnp.argmax(peaks - penalties + settings.scale_bias * _SCALE_EXPONENTS)
    response = responses[best] - responses[best].min()
    window = _make_hann_window(grid_size)
    total = jnp.maximum(response.sum(), _MIN_RESPONSE_RANGE * response.size)
    mixed = (1 - settings.window) * response / total + settings.window * window / window.sum()
    row, column = jnp.unravel_index(jnp.argmax(mixed), mixed.shape)
    scale = get_search_scales(settings)[best]
    positions = jnp.asarray(get_cell_positions(grid_size, response_stride))
    box = from_center(
        scale * jnp.stack([positions[column], positions[row]]), size * (1 + settings.size_rate * (scale - 1))
    )
    return Detection(box, jax.nn.sigmoid(peaks[best]), best)


def decode_proposals(
    architecture: Architecture, settings: Settings, logits: Array, boxes: Array, size: Array
) -> Detection:
    """SiamRPN's choice among proposals (a, a, anchors) and (a, a, anchors, 4), given the last size (2,)."""
    window = jnp.broadcast_to(_make_hann_window(len(logits) + 2)[1:-1, 1:-1, None], logits.shape).ravel()
    scores = jax.nn.sigmoid(logits).ravel()
    boxes = boxes.reshape(-1, 4)
    growth = architecture.context_side(boxes[:, 2:]) / architecture.context_side(size)
    stretch = boxes[:, 2] / boxes[:, 3] * size[1] / size[0]
    change = jnp.maximum(growth, 1 / growth) * jnp.maximum(stretch, 1 / stretch)
    penalized = scores * jnp.exp(-settings.shape_penalty * (change - 1))
    best = jnp.argmax((1 - settings.window) * penalized + settings.window * window)

    votes = (scores + 1e-6) ** 2 * jnp.maximum(iou(boxes, boxes[best]) - 0.6, 0)
    box = boxes[best] + settings.voting * (votes @ boxes / (votes.sum() + 1e-20) - boxes[best])
    smoothed = size + settings.size_rate * penalized[best] * (box[2:] - size)
    return Detection(from_center(centre(box), smoothed), scores[best], 0)


def estimate_size_correction(settings: Settings, logits: Array, boxes: Array, size: Array) -> Array:
    """(2,): the factor that cancels the head's size error on the first frame, where the true `size` is known.

    Users draw boxes tighter or looser than the training labels, toward which the head would otherwise drift.
    """
    proposed = boxes.reshape(-1, 4)[logits.argmax(), 2:]
    return jnp.clip(size / proposed, 1 / _MAX_CORRECTION, _MAX_CORRECTION) ** settings.calibration

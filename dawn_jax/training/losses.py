"""Losses for one search frame.

`box` is the ground truth, in crop pixels from the crop's center, and `visible` is the target's unoccluded fraction.
"""

import jax
import jax.numpy as jnp
import optax
from jax import Array

from dawn_jax.ops.resampling import compute_coverage, get_cell_centers
from jaxtrack.boxes import centre, from_center, iou

_MIN_VISIBLE_FRACTION = 0.2  # a target counts as absent up to this visible fraction
_IMPOSTOR_BOX_WEIGHT = 0.5


def _weighted_mean(values: Array, weights: Array) -> Array:
    return jnp.sum(values * weights) / jnp.maximum(weights.sum(), 1e-6)


def _balanced_cross_entropy(logits: Array, positive: Array, negative: Array) -> Array:
    losses = optax.sigmoid_binary_cross_entropy(logits, positive)
    return (_weighted_mean(losses, positive) + _weighted_mean(losses, negative)) / 2


def make_gaussian_label(cells: int, stride: float, box: Array) -> Array:
    """(a, a): a Gaussian around the target's center, scaled so that its maximum is 1."""
    sigma = jnp.maximum(box[2:] / 6, 0.7 * stride)
    distances = jnp.sum(((get_cell_centers(cells, stride) - centre(box)) / sigma) ** 2, -1)
    return jnp.exp((distances.min() - distances) / 2)


def response_map_loss(logits: Array, box: Array, visible: Array, stride: int) -> Array:
    """MemTrack's: a cell of (a, a, 1) is positive if the true box, centered there, has an IoU over 0.7 with itself."""
    overlaps = iou(from_center(jnp.asarray(get_cell_centers(len(logits), stride)), box[2:]), box)
    positive = (visible > _MIN_VISIBLE_FRACTION) & ((overlaps > 0.7) | (overlaps == overlaps.max()))
    return _balanced_cross_entropy(logits[..., 0], positive, ~positive)


def anchor_loss(logits: Array, boxes: Array, anchors: Array, box: Array, visible: Array) -> Array:
    """SiamRPN's, over (a, a, anchors): positive above an overlap of 0.6, negative under 0.3, and L1 on the deltas."""
    overlaps = iou(jnp.asarray(anchors), box) * (visible > _MIN_VISIBLE_FRACTION)
    positive = (visible > _MIN_VISIBLE_FRACTION) & ((overlaps > 0.6) | (overlaps == overlaps.max()))
    errors = jnp.abs(centre(boxes) - centre(box)) / anchors[..., 2:] + jnp.abs(jnp.log(boxes[..., 2:] / box[2:]))
    scores = _balanced_cross_entropy(logits, positive, (overlaps < 0.3) & ~positive)
    return scores + 1.2 * _weighted_mean(errors.sum(-1), positive)


def quality_loss(logits: Array, boxes: Array, box: Array, visible: Array, is_impostor: Array, stride: float) -> Array:
    """A focal loss toward the Gaussian label times the IoU, so that scores predict box quality, plus a box loss.

    The target score also falls with occlusion, so that a threshold can keep occluders out of the memories.
    An impostor's score is 0, but its box is regressed, so that the head learns extents that no template shows.
    """
    visibility_weight = jnp.interp(visible, jnp.array([0.1, 0.3, 0.9]), jnp.array([0, 0.4, 1]))
    gaussian_label = make_gaussian_label(len(logits), stride, box)[..., None]
    overlaps = iou(boxes, box)
    target_scores = gaussian_label * visibility_weight * jax.lax.stop_gradient(overlaps)
    focal = optax.sigmoid_binary_cross_entropy(logits, target_scores) * (jax.nn.sigmoid(logits) - target_scores) ** 2
    errors = jnp.abs(centre(boxes) - centre(box)) / box[2:] + jnp.abs(jnp.log(boxes[..., 2:] / box[2:])) / 2
    box_weight = jnp.where(is_impostor, _IMPOSTOR_BOX_WEIGHT, visibility_weight)
    return focal.sum() / 2 + box_weight * _weighted_mean(2 * (1 - overlaps) + errors.sum(-1), gaussian_label)


def attention_loss(logits: Array, box: Array, visible: Array, stride: int) -> Array:
    """The negative logarithm of the attention (a, a) that falls on the target."""
    on_target = jax.nn.logsumexp(logits + jnp.log(make_gaussian_label(len(logits), stride, box) + 1e-12))
    return visible * (jax.nn.logsumexp(logits) - on_target)


def cross_attention_loss(inside_probability: Array, box: Array, visible: Array, stride: int) -> Array:
    """The balanced cross-entropy of (n, n, R) against the fraction of each cell that is inside `box`."""
    coverage = compute_coverage(len(inside_probability), stride, box)
    probability = 0.01 + 0.98 * inside_probability.mean(-1, keepdims=True)
    inside = _weighted_mean(-jnp.log(probability), coverage)
    return visible * (inside + 2 * _weighted_mean(-jnp.log1p(-probability), 1 - coverage)) / 2


def write_loss(skip_gate: Array, write_box: Array, box: Array, visible: Array) -> Array:
    """The cross-entropy of the controller's skip gate against how little of the target `write_box` would store."""
    quality = jnp.clip((iou(write_box, box) * visible - 0.2) / 0.4, 0, 1)
    skip_probability = 0.01 + 0.98 * skip_gate
    return -(1 - quality) * jnp.log(skip_probability) - quality * jnp.log1p(-skip_probability)

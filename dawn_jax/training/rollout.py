"""Closed-loop training: the model's own predictions choose the next crop, and what is written to memory.

A scene is a crop with a margin, rendered where an open-loop clip would have its crop. The tracking error on one frame
shifts and scales the crop within the next scene. The result is an ordinary clip, which the loss replays.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from dawn_jax.model import Memories
from dawn_jax.network import Network
from dawn_jax.ops.resampling import get_cell_positions, resample
from dawn_jax.training.data.clips import Clip
from dawn_jax.training.recipe import Recipe
from jaxtrack.arrays import PyTree
from jaxtrack.boxes import centre, from_center
from jaxtrack.runtime.control_flow import map_batch, select_tree

_MAX_LOG_ZOOM = 0.55
_SIZE_RATE = 0.7  # of the crop's scale, toward a confident prediction
_CONFIDENCE_THRESHOLD_RANGE = 0.1, 0.5  # drawn for each clip; below it the model neither moves nor writes
_SIZE_BIAS_GAIN = 3.0  # multiplies the write noise in the log size of a biased clip
_JITTER_SHIFT = 6.0  # standard deviations, which make each use of a scene a different crop
_JITTER_LOG_ZOOM = 0.04


class CropOffset(NamedTuple):
    """How a crop differs from the center of its scene."""

    shift: Array  # (2,), in pixels of the scene
    log_zoom: Array  # ()


def crop_scene(scene: Array, offset: CropOffset, size: int) -> Array:
    """uint8 (S, S, 3) -> uint8 (size, size, 3). The scene is reflected at its edges."""
    half_extent = (len(scene) - 1) / 2
    positions = offset.shift[:, None] + jnp.exp(offset.log_zoom) * get_cell_positions(size, 1)
    columns, rows = 2 * jnp.clip(positions, -half_extent, half_extent) - positions
    return jnp.round(resample(scene.astype(jnp.float32), columns, rows, 1)).astype(jnp.uint8)


def to_crop_coordinates(box: Array, offset: CropOffset) -> Array:
    return (box - jnp.pad(offset.shift, (0, 2))) / jnp.exp(offset.log_zoom)


def _roll_out_clip(recipe: Recipe, variables: PyTree, closed_loop_share: Array, scenes: Clip, key: Array) -> Clip:
    architecture = recipe.architecture
    network = Network(architecture, variables)
    mode_key, bias_key, threshold_key, jitter_key = jax.random.split(key, 4)
    is_closed_loop = jax.random.bernoulli(mode_key, closed_loop_share)
    is_biased = is_closed_loop & jax.random.bernoulli(bias_key, recipe.clips.size_bias_share)
    low, high = _CONFIDENCE_THRESHOLD_RANGE
    confidence_threshold = jax.random.uniform(threshold_key, minval=low, maxval=high)

    def embed(crop: Array) -> Array:
        return network.embed(crop.astype(jnp.float32))

    def step(
        carry: tuple[Memories, CropOffset], inputs: tuple[Clip, Array]
    ) -> tuple[tuple[Memories, CropOffset], Clip]:
        memories, error = carry
        scene, jitter = inputs
        offset = CropOffset(error.shift + _JITTER_SHIFT * jitter[:2], error.log_zoom + _JITTER_LOG_ZOOM * jitter[2])
        crop = crop_scene(scene.crops, offset, architecture.search_size)
        box, noisy_box = (to_crop_coordinates(box, offset) for box in (scene.boxes, scene.write_boxes))
        features = embed(crop)
        readout = network.recall(memories, features)
        logits, boxes, _ = network.predict_boxes(readout.features[None], readout.template[None], memories.first[None])
        assert boxes is not None, "closed-loop training requires a head that regresses boxes"
        predicted = jnp.where(is_closed_loop, boxes.reshape(-1, 4)[logits.argmax()], box)
        is_confident = jax.nn.sigmoid(logits.max()) > confidence_threshold

        size_noise = (noisy_box[2:] / box[2:]) ** jnp.where(is_biased, _SIZE_BIAS_GAIN, 1)
        write_box = from_center(centre(predicted) + centre(noisy_box) - centre(box), predicted[2:] * size_noise)
        is_written = jnp.where(is_closed_loop, is_confident, scene.writes)
        appearance = network.extract_from_map(features, write_box, readout.attention_logits)
        memories = select_tree(is_written, network.write_memory(readout, appearance), memories)

        margin = recipe.clips.scene_margin
        shift = jnp.clip((centre(predicted) - centre(box)) * jnp.exp(offset.log_zoom), -margin, margin)
        log_zoom = jnp.log(architecture.context_side(write_box[2:]) / architecture.context_side(box[2:]))
        log_zoom = jnp.clip(error.log_zoom + _SIZE_RATE * (log_zoom - error.log_zoom), -_MAX_LOG_ZOOM, _MAX_LOG_ZOOM)
        error = select_tree(is_closed_loop & is_confident, CropOffset(shift, log_zoom), error)
        # A target that is centered beyond the response map cannot be detected, and counts as absent.
        is_in_range = jnp.abs(centre(box)).max() < (logits.shape[1] + 1) * network.stride / 2
        visible = jnp.where(is_in_range, scene.visible, 0)
        return (memories, error), Clip(crop, box, visible, write_box, is_written, is_in_range & scene.is_impostor)

    no_error = CropOffset(jnp.zeros(2), jnp.zeros(()))
    first = jax.tree.map(lambda x: x[0], scenes)
    later = jax.tree.map(lambda x: x[1:], scenes)
    first = first._replace(crops=crop_scene(first.crops, no_error, architecture.search_size))
    memories = network.init_memory(network.extract_from_map(embed(first.crops), first.boxes))
    jitters = jax.random.normal(jitter_key, (len(later.boxes), 3))
    _, later = jax.lax.scan(step, (memories, no_error), (later, jitters))
    return jax.tree.map(lambda head, tail: jnp.concatenate([head[None], tail]), first, later)


def roll_out(recipe: Recipe, variables: PyTree, scenes: Clip, keys: Array, closed_loop_share: Array | float) -> Clip:
    """Return the clips that the model sees when it tracks through `scenes`.

    Args:
        recipe: Its `clips.scene_margin` is the margin of `scenes`.
        variables: The model's current weights.
        scenes: A batch, with the leading axes (clips, frames).
        keys: (clips,) random keys.
        closed_loop_share: The probability that a clip follows the predictions, rather than the noisy ground truth.
    """
    probability = jnp.asarray(closed_loop_share)
    return map_batch(lambda arguments: _roll_out_clip(recipe, variables, probability, *arguments), (scenes, keys))

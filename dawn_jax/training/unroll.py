"""Runs a batch of clips through the model, as tracking would, and computes the loss."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from dawn_jax import writes
from dawn_jax.model import Appearance, Dawn, Memories, MemoryReadout
from dawn_jax.network import Network
from dawn_jax.ops.resampling import get_cell_centers, upsample_responses
from dawn_jax.training import losses
from dawn_jax.training.data.clips import Clip
from dawn_jax.training.recipe import Recipe
from jaxtrack.arrays import PyTree
from jaxtrack.boxes import from_center, iou
from jaxtrack.runtime.control_flow import select_tree
from jaxtrack.runtime.policy import get_policy

_RESPONSE_UPSAMPLING = 4


def _embed_clips(network: Network, is_trunk_frozen: bool, crops: Array) -> Array:
    """(clips, frames, S, S, 3) -> (clips, frames, n, n, C)."""
    flat_crops = jax.lax.collapse(crops, 0, 2)
    if is_trunk_frozen or "trunk" not in network.variables.get("batch_stats", {}):
        variables = jax.lax.stop_gradient(network.variables) if is_trunk_frozen else network.variables

        def compute_levels(crop: Array) -> list[Array]:
            return Network(network.architecture, variables).compute_levels(crop.astype(jnp.float32))

        if get_policy().is_vectorized:
            levels = compute_levels(flat_crops)
        else:  # recomputing a crop's activations in the CPU cache is faster than storing them for the backward pass
            levels = jax.lax.map(jax.checkpoint(compute_levels), flat_crops)
    else:  # the trunk's batch norms need all the crops at once
        levels = network.compute_levels(flat_crops.astype(jnp.float32), training=True)
    features = network.fuse_levels(levels, training=True)
    return features.reshape(*crops.shape[:2], *features.shape[1:])


def _unroll_memories(
    recipe: Recipe, variables: PyTree, features: Array, clip: Clip, crop_appearances: Appearance | None, key: Array
) -> tuple[MemoryReadout, Array]:
    """Return, for each later frame of one clip: the readout, and the first template."""

    def step(memories: Memories, inputs: PyTree) -> tuple[Memories, MemoryReadout]:
        features, write_box, is_written, appearance, dropout_key = inputs
        network = Network(recipe.architecture, variables, dropout_key)
        readout = network.recall(memories, features, training=True)
        appearance = appearance or network.extract_from_map(features, write_box, readout.attention_logits)
        memories = select_tree(is_written, network.write_memory(readout, appearance), memories)
        return memories, readout

    network = Network(recipe.architecture, variables)
    inputs = features, clip.write_boxes, clip.writes, crop_appearances, jax.random.split(key, len(features))
    first = jax.tree.map(lambda x: x[0], crop_appearances) or network.extract_from_map(features[0], clip.boxes[0])
    memories = network.init_memory(first)
    _, readouts = jax.lax.scan(step, memories, jax.tree.map(lambda x: x[1:], inputs))
    return readouts, jnp.broadcast_to(first.target, readouts.template.shape)


def _compute_auxiliary_losses(recipe: Recipe, stride: int, readout: MemoryReadout, frame: Clip) -> dict[str, Array]:
    """Return one frame's losses besides the head's. The recipe's `<key>_loss` is the weight of each."""
    labels = jnp.asarray(frame.boxes), jnp.asarray(frame.visible)
    terms = {"attention": losses.attention_loss(readout.attention_logits, *labels, stride)}
    if recipe.cross_attention_loss and readout.inside_probability is not None:
        terms["cross_attention"] = losses.cross_attention_loss(readout.inside_probability, *labels, stride)
    if recipe.write_loss and readout.foreground:
        terms["write"] = losses.write_loss(readout.foreground.gates[0], jnp.asarray(frame.write_boxes), *labels)
    return terms


def clip_loss(
    recipe: Recipe, variables: PyTree, clips: Clip, keys: Array
) -> tuple[Array, tuple[PyTree, dict[str, Array]]]:
    """Return the mean loss over `clips`, with the new batch statistics and the metrics to log."""
    architecture = recipe.architecture
    network = Network(architecture, variables, updates_statistics=True)
    embed = partial(_embed_clips, network, recipe.optimiser.trunk_rate == 0)
    crop_appearances = None
    if architecture.writes == "crops":
        recenter = partial(writes.roi_align, architecture, cells=architecture.search_size, stride=1)
        centered_crops = jax.vmap(jax.vmap(recenter))(clips.crops.astype(jnp.float32), clips.write_boxes)
        crop_appearances = Dawn(architecture).extract_from_crop(centered_crops, embed)
    features = embed(clips.crops)
    unroll = jax.vmap(partial(_unroll_memories, recipe, variables))
    readouts = unroll(features, clips._replace(crops=None), crop_appearances, keys)

    search_frames = jax.tree.map(lambda x: x[:, 1:], clips._replace(crops=None)), *readouts
    labels, readout, first = jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2), search_frames)
    ground_truth, visible = labels.boxes, labels.visible
    logits, boxes, anchors = network.predict_boxes(readout.features, readout.template, first, training=True)
    stride: float = network.stride
    if boxes is None and recipe.loss == "quality":  # the tracker takes the peak of the interpolated map
        logits, stride = upsample_responses(logits, stride, _RESPONSE_UPSAMPLING)
    positions = jnp.asarray(get_cell_centers(logits.shape[1], stride))[:, :, None]
    if boxes is not None and anchors is None:  # the balanced loss needs anchors to train the boxes
        anchors = from_center(positions, jnp.full(2, architecture.nominal_side))
    if boxes is None:  # the tracker keeps its aspect ratio, and takes the size that the crop's scale implies
        sizes = ground_truth[:, 2:] * architecture.target_size / architecture.context_side(ground_truth[:, 2:])[:, None]
        boxes = from_center(positions, sizes[:, None, None, None])

    def frame_loss(logits: Array, boxes: Array, box: Array, visible: Array, is_impostor: Array) -> Array:
        if recipe.loss == "quality":
            return losses.quality_loss(logits, boxes, box, visible, is_impostor, stride)
        if anchors is None:
            return losses.response_map_loss(logits, box, visible, network.stride)
        return losses.anchor_loss(logits, boxes, jnp.asarray(anchors), box, visible)

    head_loss = jax.vmap(frame_loss)(logits, boxes, ground_truth, visible, labels.is_impostor).mean()
    head_loss *= (stride / network.stride) ** 2  # a sum over cells must not grow with the upsampling
    auxiliary_losses = jax.vmap(partial(_compute_auxiliary_losses, recipe, network.stride))(readout, labels)
    metrics = jax.tree.map(jnp.mean, auxiliary_losses)
    loss = head_loss + sum(getattr(recipe, f"{name}_loss") * value for name, value in metrics.items())
    best_boxes = jax.vmap(lambda logits, boxes: boxes.reshape(-1, 4)[logits.argmax()])(logits, boxes)
    overlap = jnp.sum(iou(best_boxes, ground_truth) * visible) / jnp.maximum(visible.sum(), 1)
    metrics |= {"loss": loss, "overlap": overlap}
    return loss, (network.variables.get("batch_stats", {}), metrics)

"""DAWN's tracking step: select the search region, embed it, read the memories, localize, and write the memories."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from dawn_jax.architecture import Architecture
from dawn_jax.attention import attention_weights
from dawn_jax.model import Gains, Memories, MemoryReadout
from dawn_jax.network import Network
from dawn_jax.settings import Settings
from dawn_jax.tracking import localization, redetection, visibility
from dawn_jax.tracking.state import DawnState
from dawn_jax.tracking.thumbnail import compute_color_histogram, crop_thumbnail
from dawn_jax.tracking.update_gate import Candidate, apply_candidate
from jaxtrack.arrays import AnyArray, PyTree
from jaxtrack.boxes import centre, clip_to_frame, from_center, has_area
from jaxtrack.frame import Frame, compute_mean_color, crop
from jaxtrack.runtime.control_flow import compute_if, map_batch
from jaxtrack.tracker import Estimate

_SIZE_RANGE = 0.1, 10.0  # relative to the first box
_MIN_SIDE = 6.0  # in pixels, unless the first box is smaller


class CropResponse(NamedTuple):
    """The network's outputs for one search crop."""

    features: Array  # (n, n, C)
    readout: MemoryReadout
    logits: Array  # (a, a, anchors)
    boxes: AnyArray  # (a, a, anchors, 4); None from the correlation head


@dataclass(frozen=True)
class Steps:
    """The tracker contract's functions for one architecture."""

    architecture: Architecture

    def init(self, weights: PyTree, settings: Settings, frame: Frame, box: Array, key: Array) -> DawnState:
        state = self.deferred_init(weights, settings, frame, box, key)
        return self.step(weights, settings, state, frame)[0]

    def deferred_init(self, weights: PyTree, settings: Settings, frame: Frame, box: Array, key: Array) -> DawnState:
        """Return a state whose first `step` computes everything that needs the first frame's search map."""
        network = Network(self.architecture, weights)
        fill = compute_mean_color(frame)
        centered_crop = self._crop(frame, box, fill)
        if self.architecture.writes == "crops":
            memories = network.init_memory(network.extract_from_crop(centered_crop))
        else:
            shapes = jax.eval_shape(lambda: _init_memories(network, self._embed(weights, centered_crop), box[2:]))
            memories = jax.tree.map(jnp.zeros_like, shapes)
        thumbnail = crop_thumbnail(frame, box, fill)
        return DawnState(
            box=box,
            velocity=jnp.zeros(2),
            first_size=box[2:],
            size_correction=jnp.ones(2),
            visibility=visibility.init_state(box, compute_color_histogram(thumbnail)),
            thumbnail=thumbnail,
            memories=memories,
            is_initializing=jnp.array(True),
        )

    def step(self, weights: PyTree, settings: Settings, state: DawnState, frame: Frame) -> tuple[DawnState, Estimate]:
        architecture = self.architecture
        network = Network(architecture, weights)
        fill = compute_mean_color(frame)

        search_box, is_redetecting = _select_search_box(architecture, settings, state, frame)
        zoom = architecture.context_side(search_box[2:]) / architecture.target_size  # frame pixels per crop pixel
        size = search_box[2:] / zoom
        scales = jnp.ones(1) if self._regresses_boxes(weights) else localization.get_search_scales(settings)
        features = _map_scales(lambda scale: self._embed(weights, self._crop(frame, search_box, fill, scale)), scales)

        if architecture.writes == "features":
            init_memories = partial(_init_memories, network, features[0], size)
            state = state._replace(memories=compute_if(state.is_initializing, init_memories, state.memories))
        responses = _map_scales(partial(_match_templates, network, settings, state.memories), features)

        state, detection = _localize(network, settings, state, responses, size)
        scale, response = jax.tree.map(lambda x: x[detection.scale], (scales, responses))
        box = _constrain_box(detection.box * zoom + jnp.pad(centre(search_box), (0, 2)), state.first_size, frame)

        readout = response.readout
        if architecture.writes == "crops":
            appearance = network.extract_from_crop(self._crop(frame, box, fill))
        else:
            appearance = network.extract_from_map(response.features, detection.box / scale, readout.attention_logits)
        candidate = Candidate(box, detection.confidence, is_redetecting, readout, appearance)
        state = apply_candidate(network, settings, state, frame, fill, candidate)

        response_side = len(response.logits) * network.stride * zoom * scale
        diagnostics = _get_diagnostics(response, from_center(centre(search_box), jnp.full(2, response_side)))
        reported_box = _get_reported_box(settings, state.box, frame)
        return state, Estimate(reported_box, detection.confidence, state.visibility.lost_frame_count > 0, diagnostics)

    def _regresses_boxes(self, weights: PyTree) -> bool:
        """Return False if the head gives only scores, so that the size must be searched over scales."""
        features = jax.eval_shape(self._embed, weights, jnp.zeros((*[self.architecture.search_size] * 2, 3)))
        template = features.update(
            shape=(1, *[self.architecture.template_cells] * 2, features.shape[-1]), dtype=jnp.float32
        )
        arguments = features.update(shape=(1, *features.shape)), template, template
        return jax.eval_shape(Network(self.architecture, weights).predict_boxes, *arguments).boxes is not None

    def _crop(self, frame: Frame, box: Array, fill: Array, scale: Array | float = 1.0) -> Array:
        side = scale * self.architecture.search_side(box[2:])
        return crop(frame, centre(box), side, self.architecture.search_size, fill)

    @partial(jax.jit, static_argnums=0)  # so that `deferred_init` and `step` share one trace
    def _embed(self, weights: PyTree, pixels: Array) -> Array:
        return Network(self.architecture, weights).embed(pixels)


def _select_search_box(
    architecture: Architecture, settings: Settings, state: DawnState, frame: Frame
) -> tuple[Array, Array]:
    search_side = architecture.search_side(state.visibility.last_seen[2:])
    extrapolated = state.box + jnp.pad(settings.momentum * state.velocity, (0, 2))
    return redetection.select_search_region(settings, state.visibility, extrapolated, search_side, frame.size)


def _map_scales(function: Callable[[Array], PyTree], items: Array) -> PyTree:
    """`map_batch`, without a loop over a single scale."""
    return map_batch(function, items) if len(items) > 1 else jax.tree.map(lambda x: x[None], function(items[0]))


def _init_memories(network: Network, features: Array, size: Array) -> Memories:
    """From the first search map (n, n, C), in whose center the target has this `size` (2,)."""
    return network.init_memory(network.extract_from_map(features, from_center(jnp.zeros(2), size)))


def _match_templates(network: Network, settings: Settings, memories: Memories, features: Array) -> CropResponse:
    """Attend, read both memories, and correlate their difference with `features` (Eq. 1 to 8)."""
    gains = Gains(
        settings.attention_gain, settings.foreground_gain, settings.background_gain, settings.cross_attention_gain
    )
    readout = network.recall(memories, features, gains)
    logits, boxes, _ = network.predict_boxes(readout.features[None], readout.template[None], memories.first[None])
    return CropResponse(features, readout, logits[0], None if boxes is None else boxes[0])


def _localize(
    network: Network, settings: Settings, state: DawnState, responses: CropResponse, size: Array
) -> tuple[DawnState, localization.Detection]:
    """Decode `responses`, which has a leading axis of scales. The first frame also calibrates the proposals' size."""
    if responses.boxes is None:
        return state, localization.decode_response_maps(settings, responses.logits[..., 0], size, network.stride)
    logits = responses.logits[0]
    boxes = responses.boxes[0]
    first_correction = localization.estimate_size_correction(settings, logits, boxes, size)
    correction = jnp.where(state.is_initializing, first_correction, state.size_correction)
    boxes = from_center(centre(boxes), boxes[..., 2:] * correction)
    detection = localization.decode_proposals(network.architecture, settings, logits, boxes, size)
    return state._replace(size_correction=correction), detection


def _constrain_box(box: Array, first_size: Array, frame: Frame) -> Array:
    min_size = jnp.maximum(_SIZE_RANGE[0] * first_size, jnp.minimum(first_size, _MIN_SIDE))
    max_size = jnp.minimum(_SIZE_RANGE[1] * first_size, jnp.maximum(first_size, frame.size))
    return from_center(jnp.clip(centre(box), 0, frame.size), jnp.clip(box[2:], min_size, max_size))


def _get_reported_box(settings: Settings, box: Array, frame: Frame) -> Array:
    """The state keeps the whole box, so that a target that leaves the frame is searched for at its full size."""
    clipped = clip_to_frame(box, frame.size)
    return jnp.where(jnp.logical_and(settings.clip_to_frame, has_area(clipped)), clipped, box)


def _get_diagnostics(response: CropResponse, region: Array) -> dict[str, Array]:
    """The attention and response maps cover `region` of the frame."""
    readout = response.readout
    accesses = {"foreground": readout.foreground, "background": readout.background}
    return {
        "region": region,
        "attention": attention_weights(readout.attention_logits),
        "response": jax.nn.sigmoid(response.logits.max(-1)),
        **{name: access.read_weights for name, access in accesses.items() if access},
    }

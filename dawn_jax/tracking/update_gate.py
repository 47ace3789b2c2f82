"""Decides whether a detection moves the box and is written to the memories (section 3.4 of the paper)."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from dawn_jax.model import Appearance, MemoryReadout
from dawn_jax.network import Network
from dawn_jax.settings import Settings
from dawn_jax.tracking.redetection import should_reject_candidate
from dawn_jax.tracking.state import DawnState
from dawn_jax.tracking.thumbnail import compute_color_histogram, crop_thumbnail
from dawn_jax.tracking.visibility import get_expected_confidence, update_state
from jaxtrack.boxes import centre
from jaxtrack.frame import Frame
from jaxtrack.runtime.control_flow import select_tree

_VELOCITY_RATE = 0.5


class Candidate(NamedTuple):
    box: Array  # (4,), in pixels of the frame
    confidence: Array  # ()
    is_redetecting: Array  # bool (): it comes from a re-detection attempt
    readout: MemoryReadout
    appearance: Appearance


def apply_candidate(
    network: Network, settings: Settings, state: DawnState, frame: Frame, fill: Array, candidate: Candidate
) -> DawnState:
    """Return the state after `candidate`. `fill` (3,) is the color outside `frame`."""
    box, confidence, is_redetecting, readout, appearance = candidate
    thumbnail = crop_thumbnail(frame, box, fill)
    histogram = compute_color_histogram(thumbnail)
    is_rejected = should_reject_candidate(settings, state.visibility, confidence, histogram, is_redetecting)
    visibility = update_state(settings, state.visibility, confidence, box, histogram, is_redetecting, is_rejected)
    is_lost = visibility.lost_frame_count > 0
    was_lost = state.visibility.lost_frame_count > 0

    expected_confidence = get_expected_confidence(settings, state.visibility)
    is_confident = confidence >= jnp.maximum(settings.write_above, settings.write_ratio * expected_confidence)
    memories = network.write_memory(readout, appearance, jnp.where(is_confident & ~is_lost, settings.write_rate, 0))
    motion = jnp.where(was_lost, 0, centre(box) - centre(state.box))
    velocity = state.velocity + _VELOCITY_RATE * (motion - state.velocity)
    moved = state._replace(box=box, velocity=velocity, thumbnail=thumbnail, memories=memories)

    # Updates on static frames accumulate drift, so skip them while the mean absolute pixel change is below
    # `still_below` times the thumbnail's standard deviation.
    change = jnp.abs(crop_thumbnail(frame, state.box, fill) - state.thumbnail).mean()
    has_changed = (change >= settings.still_below * state.thumbnail.std()) | is_redetecting | (is_lost != was_lost)
    next_state = select_tree(is_rejected | ~has_changed | state.is_initializing, state, moved)
    visibility = select_tree(state.is_initializing, state.visibility, visibility)
    return next_state._replace(visibility=visibility, is_initializing=jnp.array(False))

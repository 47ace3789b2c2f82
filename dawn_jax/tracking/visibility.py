"""Decides whether the target is lost (section 3.4 of the paper, which gives no test)."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from dawn_jax.settings import Settings

_CONFIDENCE_RATES = 0.05, 0.003  # while the target is visible, and while it is lost
_RISE_RATE = 0.1
_INITIAL_RISE = 0.04  # confidence counts as noisy until it proves steady
_HISTOGRAM_RATE = 0.05


class VisibilityState(NamedTuple):
    confidence_ema: Array  # (): the running mean of confidence; 0 before the first frame
    last_confidence: Array  # (): the last confidence in the tracked box
    confidence_rise_ema: Array  # (): the running mean of its frame-to-frame increases, while the target is visible
    lost_frame_count: Array  # int32 (): consecutive frames on which the target has been lost
    attempt_count: Array  # int32 (): re-detection attempts in those frames
    is_redetected: Array  # bool (): the tracked box comes from a re-detection
    last_seen: Array  # (4,)
    histogram: Array  # (16, 4): the running mean of the target's color histogram


def init_state(box: Array, histogram: Array) -> VisibilityState:
    return VisibilityState(
        confidence_ema=jnp.zeros(()),
        last_confidence=jnp.ones(()),
        confidence_rise_ema=jnp.float32(_INITIAL_RISE),
        lost_frame_count=jnp.zeros((), jnp.int32),
        attempt_count=jnp.zeros((), jnp.int32),
        is_redetected=jnp.array(False),
        last_seen=box,
        histogram=histogram,
    )


def get_expected_confidence(settings: Settings, state: VisibilityState) -> Array:
    """Return the confidence that the ratio settings refer to.

    It is lowered where confidence is noisy, as on a target that changes fast. Occlusion causes a steady fall instead.
    """
    return state.confidence_ema - settings.tolerance * state.confidence_rise_ema


def update_state(
    settings: Settings,
    state: VisibilityState,
    confidence: Array,
    box: Array,
    histogram: Array,
    is_redetecting: Array,
    is_rejected: Array,
) -> VisibilityState:
    """Update `state` with a detection's `confidence`, `box` and color `histogram`.

    `is_redetecting` is True if it comes from a re-detection attempt, and `is_rejected` if the tracker does not move to
    it. The threshold for recovering the target is higher than for keeping it, because the occluder is still visible.
    """
    confidence_ema = state.confidence_ema
    was_lost = state.lost_frame_count > 0
    is_redetected = state.is_redetected | (is_redetecting & ~is_rejected)
    min_confidence = jnp.where(is_redetected, settings.roam_above, settings.lost_below)
    min_ratio = jnp.maximum(settings.lost_ratio, jnp.where(was_lost, settings.found_ratio, 0))
    threshold = jnp.maximum(min_confidence, min_ratio * get_expected_confidence(settings, state))
    is_lost = is_rejected | (confidence < threshold)
    rise = jnp.maximum(confidence - state.last_confidence, 0)
    visible_rate, lost_rate = _CONFIDENCE_RATES
    ema_rate = jnp.where(confidence_ema > 0, jnp.where(is_lost, lost_rate, visible_rate), 1)
    return VisibilityState(
        confidence_ema=confidence_ema + ema_rate * (confidence - confidence_ema),
        last_confidence=jnp.where(is_redetecting & is_rejected, state.last_confidence, confidence),
        confidence_rise_ema=state.confidence_rise_ema
        + jnp.where(was_lost, 0, _RISE_RATE) * (rise - state.confidence_rise_ema),
        lost_frame_count=jnp.where(is_lost, state.lost_frame_count + 1, 0),
        attempt_count=jnp.where(is_lost, state.attempt_count + is_redetecting, 0),
        is_redetected=is_lost & is_redetected,
        last_seen=jnp.where(is_lost, state.last_seen, box),
        histogram=state.histogram + jnp.where(is_lost, 0, _HISTOGRAM_RATE) * (histogram - state.histogram),
    )

"""Re-detection: where to search for a lost target, and whether to accept the candidate.

While the target is lost, the tracker still follows its best candidate, which is often correct. On some frames it
searches elsewhere instead: at the last known position, on a ring around it, or on a spiral that covers the frame.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from dawn_jax.settings import Settings
from dawn_jax.tracking.thumbnail import compute_bhattacharyya
from dawn_jax.tracking.visibility import VisibilityState
from jaxtrack.boxes import centre

_CYCLE_FRAMES = 3  # the last frame of each cycle is a re-detection attempt
_LOW_CONFIDENCE_RATIO = 0.4  # below this fraction of the mean confidence, the frame before it is one too
_RETURN_PERIOD = 4  # attempts between returns to the last known position
_GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))  # each direction bisects the widest gap between the earlier ones
_COVERED_RADIUS = 0.15  # a position within this many sides of the search crop is already searched
_CONFIDENCE_MARGIN = 0.2  # by which a re-detection must exceed the tracked candidate
_THRESHOLD_DECAY = 0.01  # of the re-detection threshold, per lost frame


def select_search_region(
    settings: Settings, visibility: VisibilityState, box: Array, search_side: Array, frame_size: Array
) -> tuple[Array, Array]:
    """Return the box to search around, and whether that is a re-detection attempt instead of `box`."""
    attempt_index = visibility.attempt_count
    last_center = centre(visibility.last_seen)
    heading = jnp.sin(attempt_index * _GOLDEN_ANGLE + jnp.array([np.pi / 2, 0]))
    # Odd attempts lie on a Fermat spiral, which covers the frame uniformly.
    distance = settings.roam * search_side * jnp.sqrt(1 + settings.roam_growth * attempt_index * (attempt_index % 2))
    displacement = distance * heading / jnp.abs(heading).max()
    # A displacement that leaves the frame is reversed and doubled, because the target can return only inward.
    displacement = jnp.where(
        (last_center + displacement < 0) | (last_center + displacement > frame_size), -2 * displacement, displacement
    )
    is_returning = (attempt_index % _RETURN_PERIOD == 0) & (
        jnp.abs(last_center - centre(box)).max() > _COVERED_RADIUS * search_side
    )
    position = frame_size - jnp.abs(
        (last_center + jnp.where(is_returning, 0, displacement)) % (2 * frame_size) - frame_size
    )  # mirrored into the frame
    is_low_confidence = visibility.last_confidence < _LOW_CONFIDENCE_RATIO * visibility.confidence_ema
    is_redetecting = (settings.roam > 0) & (
        visibility.lost_frame_count % _CYCLE_FRAMES + is_low_confidence >= _CYCLE_FRAMES - 1
    )
    redetection_box = visibility.last_seen + jnp.pad(position - last_center, (0, 2))
    return jnp.where(is_redetecting, redetection_box, box), is_redetecting


def should_reject_candidate(
    settings: Settings, visibility: VisibilityState, confidence: Array, histogram: Array, is_redetecting: Array
) -> Array:
    """Return True if `confidence` is below the acceptance threshold, or a re-detected candidate's `histogram`
    similarity is below `roam_likeness`.
    """
    decayed_threshold = settings.roam_above - _THRESHOLD_DECAY * visibility.lost_frame_count
    redetection_threshold = jnp.clip(
        decayed_threshold, visibility.last_confidence + _CONFIDENCE_MARGIN, settings.roam_above
    )
    tracking_threshold = jnp.maximum(settings.freeze_below, settings.freeze_ratio * visibility.confidence_ema)
    # The color check rejects other people, whom the network confuses with the target.
    is_color_mismatch = (is_redetecting | visibility.is_redetected) & (
        compute_bhattacharyya(histogram, visibility.histogram) < settings.roam_likeness
    )
    return is_color_mismatch | (confidence < jnp.where(is_redetecting, redetection_threshold, tracking_threshold))

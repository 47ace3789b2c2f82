"""Combines the forward and the backward pass between two keyframes."""

import numpy as np

from jaxtrack.arrays import Floats
from jaxtrack.boxes import iou
from jaxtrack.engine.jobs import Track

_FULL_WEIGHT_IOU = 0.9  # the IoU with the far keyframe from which a pass has its full weight and correction
# The IoU between the passes below which one is selected, and above which both are averaged.
_AGREEMENT_OVERLAPS = 0.2, 0.5
_LOST_WEIGHT = 0.2
_ZERO_IOU_WEIGHT = 0.02  # of a pass that ends outside the far keyframe


def _weigh_pass(track: Track, far_keyframe: Floats) -> tuple[Floats, Floats]:
    """Return the boxes with their error at `far_keyframe` spread over the pass, and each row's weight."""
    progress = np.linspace(0, 1, len(track.boxes))
    endpoint_score = np.interp(iou(track.boxes[-1], far_keyframe), (0, _FULL_WEIGHT_IOU), (0, 1))
    # The correction is scaled down for each box that is smaller than the final one.
    relative_size = np.tile((track.boxes[:, 2:] / track.boxes[-1, 2:].clip(min=1)).clip(max=1), 2)
    corrected = track.boxes + endpoint_score * progress[:, None] * relative_size * (far_keyframe - track.boxes[-1])
    corrected[:, 2:] = corrected[:, 2:].clip(min=track.boxes[:, 2:].clip(max=far_keyframe[2:]) / 2)
    reliability = np.interp(endpoint_score, (0, 1), (_ZERO_IOU_WEIGHT, 1)) * np.where(track.lost, _LOST_WEIGHT, 1)
    return corrected, (1 - progress) * reliability * np.maximum(track.confidence, 0.05)


def fuse_passes(forward: Track, backward: Track) -> Track:
    """Return the frames from one keyframe to the next. Both passes include both, each in its running order.

    A pass counts for more near its start, where it is confident, and if it ends on the other keyframe. Where the
    passes disagree the better one is taken, with a lower confidence.
    """
    forward_boxes, forward_weights = _weigh_pass(forward, backward.boxes[0])
    backward_boxes, backward_weights = (column[::-1] for column in _weigh_pass(backward, forward.boxes[0]))
    fraction = forward_weights / (forward_weights + backward_weights)
    agreement = np.interp(iou(forward_boxes, backward_boxes), _AGREEMENT_OVERLAPS, (0, 1))
    fraction = agreement * fraction + (1 - agreement) * np.round(fraction)
    confidence = fraction * forward.confidence + (1 - fraction) * backward.confidence[::-1]
    both_lost = forward.lost & backward.lost[::-1]
    return forward._replace(
        boxes=fraction[:, None] * forward_boxes + (1 - fraction[:, None]) * backward_boxes,
        confidence=confidence * (1 + agreement) / 2,
        lost=np.where(agreement == 1, both_lost, np.where(fraction >= 0.5, forward.lost, backward.lost[::-1])),
        seconds=forward.seconds + backward.seconds[::-1],
    )

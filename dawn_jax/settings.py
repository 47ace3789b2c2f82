"""The tracking settings of a trained DAWN model. None changes a shape, so all can be searched in one batch."""

from dataclasses import dataclass

import jax

from jaxtrack.settings import setting


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Settings:
    window: float = setting(0.27, "weight of the cosine window against large moves", 0, 1, search=(0.05, 0.6))
    momentum: float = setting(
        0.0, "the search region is shifted by this fraction of the recent velocity", 0, 2, search=(0, 1)
    )
    size_rate: float = setting(0.6, "how far the size moves towards each new estimate", 0, 1, search=(0.1, 1))
    scale_step: float = setting(1.05, "correlation head: ratio between the three scales", 1, 1.5)
    scale_penalty: float = setting(0.97, "correlation head: multiplies the peaks of the outer scales", 0, 1)
    scale_bias: float = setting(0.0, "correlation head: logit offset, + for the larger scale, - for the smaller", -1, 1)
    shape_penalty: float = setting(
        0.04, "proposal heads: how much a change of size or aspect lowers a score", 0, 5, search=(0, 0.6)
    )
    voting: float = setting(
        0.0, "proposal heads: fraction of the box taken from the proposals that agree with it", 0, 1
    )
    calibration: float = setting(0.0, "proposal heads: fraction of the first frame's size error that is undone", 0, 2)
    clip_to_frame: bool = setting(False, "report only the part of the box that is inside the frame")

    lost_below: float = setting(0.0, "the target is lost under this confidence, and nothing is written", 0, 1)
    lost_ratio: float = setting(0.0, "it is also lost under this fraction of the running mean of confidence", 0, 1)
    found_ratio: float = setting(0.0, "a lost target stays lost up to this fraction of that mean", 0, 1)
    tolerance: float = setting(0.0, "that mean is first lowered by this many times the mean rise in confidence", 0, 50)
    roam: float = setting(0.0, "re-detection distance, in sides of the search crop; 0 disables it", 0, 2)
    roam_growth: float = setting(0.0, "each attempt adds this fraction to the searched area", 0, 10)
    roam_above: float = setting(0.7, "minimum confidence of a re-detection", 0, 1)
    roam_likeness: float = setting(0.0, "minimum color similarity of a re-detection", 0, 1)
    freeze_below: float = setting(0.0, "below this confidence the box and memories are frozen", 0, 1, search=(0, 0.3))
    freeze_ratio: float = setting(0.5, "they are also frozen below this fraction of the running mean", 0, 1)
    still_below: float = setting(
        0.0, "and while the box's pixels change by less than this fraction of their contrast", 0, 1
    )
    write_above: float = setting(0.0, "write to the memories only from this confidence up", 0, 1, search=(0, 0.7))
    write_ratio: float = setting(0.0, "and only from this fraction of the running mean", 0, 1, search=(0, 0.95))
    write_rate: float = setting(1.0, "multiplies the controllers' write weights", 0, 1, search=(0.01, 1))

    attention_gain: float = setting(1.0, "multiplies the attention logits; 0 switches attention off", 0, 10)
    foreground_gain: float = setting(
        1.0, "multiplies the foreground memory's residual; 0 switches it off", 0, 4, search=(0.3, 1.7)
    )
    background_gain: float = setting(
        1.0, "multiplies what is subtracted; 0 switches the background memory off", 0, 4, search=(0.3, 1.7)
    )
    cross_attention_gain: float = setting(1.0, "multiplies the cross-attention's residual; 0 switches it off", 0, 4)

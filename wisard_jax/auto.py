"""WiSARD with no parameters to tune for each video, which the paper leaves as future work.

The stride, and so the search radius in pixels, follows from the first box. The best learning rate also differs between
videos, so an ensemble of memories with different policies votes on the position. Color RAMs vote too, for targets that
deform.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxtrack.frame import Frame
from jaxtrack.settings import setting
from jaxtrack.tracker import Estimate, Functions, Tracker
from wisard_jax import color
from wisard_jax import step as steps
from wisard_jax.memory import Policy
from wisard_jax.sampling import PLANES
from wisard_jax.search import StaticShape
from wisard_jax.settings import MAX_RETINA_SIDE, Settings
from wisard_jax.tracker import make_weightless_tracker

_SHAPE = StaticShape(MAX_RETINA_SIDE, MAX_RETINA_SIDE, radius=15, slots=3, planes=PLANES["both"], resampled=True)
_FIXED = Settings(bits=2, radius=_SHAPE.radius, binarisation="both", stride=0.75, scaling=True)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class AutoSettings:
    """One configuration for every video."""

    retina: int = setting(28, "inputs along the box's mean side", 8, MAX_RETINA_SIDE, search=(28, 56))
    inertia: float = setting(0.025, "score that a move of the whole radius must gain", 0, 0.5, search=(0, 0.06))
    scale_inertia: float = setting(0.004, "score that a change of size must gain", 0, 1, search=(0, 0.01))
    slow: float = setting(0.02, "fraction of its RAMs that the slow memory retrains a frame", 0, 1, search=(0, 0.05))
    fast: float = setting(0.12, "the same for the fast memory", 0, 1, search=(0.03, 0.4))
    threshold: float = setting(0.36, "the queue adds a discriminator under this score", 0, 1, search=(0.2, 0.6))
    retrain: float = setting(
        0.03, "otherwise this fraction of its best discriminator is retrained", 0, 1, search=(0, 0.1)
    )
    colour_weight: float = setting(4.0, "weight of the color RAMs, relative to all the memories", 0, 16, search=(0, 8))
    colour_rate: float = setting(0.02, "learning rate of the target's color histogram", 0, 1, search=(0, 0.06))
    surroundings_rate: float = setting(0.1, "learning rate of the surroundings' histogram", 0, 1, search=(0.02, 0.3))
    colour_zoom: float = setting(
        0.1, "fraction of the way to their best scale that the box goes", 0, 1, search=(0, 0.3)
    )
    colour_inertia: float = setting(0.01, "contrast that this scale must gain", 0, 1, search=(0, 0.05))
    lost_below: float = setting(0.32, "report the target as lost when the mean score is under this", 0, 1)


def _make_ensemble(auto: AutoSettings) -> Policy:
    members = [
        Policy(threshold=0, memory=1, retrain=0),  # keeps the first frame
        Policy(threshold=0, memory=1, retrain=auto.slow),
        Policy(threshold=0, memory=1, retrain=auto.fast),
        Policy(auto.threshold, _SHAPE.slots, auto.retrain),  # the paper's queue
    ]
    return Policy(*map(jnp.array, zip(*members)))


def _get_base_settings(auto: AutoSettings) -> Settings:
    return replace(
        _FIXED, retina=auto.retina, inertia=auto.inertia, scale_inertia=auto.scale_inertia, lost_below=auto.lost_below
    )


class AutoState(NamedTuple):
    window: steps.WisardState
    histograms: color.ColorHistograms


def init(weights: None, auto: AutoSettings, frame: Frame, box: Array, key: Array) -> AutoState:
    window = steps.init(_SHAPE, len(_make_ensemble(auto).memory), _get_base_settings(auto), frame, box, key)
    return AutoState(window, color.compute_histograms(frame, window.grid, window.retina.size))


def step(weights: None, auto: AutoSettings, state: AutoState, frame: Frame) -> tuple[AutoState, Estimate]:
    (window, histograms) = state
    size = state.window.retina.size
    color_cost = color.MAX_RESPONSE - color.compute_responses(_SHAPE, histograms, frame, window.grid, size)
    color_reliability = color.compute_separation(histograms) ** 2 // color.MAX_RESPONSE
    extra_costs = (
        jnp.int32(auto.colour_weight * steps.count_rams(window))
        * color_reliability
        // color.MAX_RESPONSE
        * color_cost
        // color.MAX_RESPONSE
    )
    window, estimate = steps.step(_SHAPE, _make_ensemble(auto), _get_base_settings(auto), window, frame, extra_costs)

    change = color.estimate_stride_change(histograms, frame, window.grid, size, auto.colour_inertia)
    grid = steps.change_stride(window, window.grid, jnp.int32(auto.colour_zoom * change))
    histograms = color.blend(
        histograms, color.compute_histograms(frame, grid, size), (auto.colour_rate, auto.surroundings_rate)
    )
    return AutoState(window._replace(grid=grid), histograms), estimate


def load_wisard_auto(weights: Path | None = None) -> Tracker:
    return make_weightless_tracker("wisard-auto", lambda *_: Functions(init, step), AutoSettings(), weights)

"""The hierarchic-memory tracker, with the user's parameters."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxtrack.arrays import Floats
from jaxtrack.errors import InputError
from jaxtrack.frame import Frame
from jaxtrack.tracker import Estimate, Functions, Tracker
from wisard_jax import step as steps
from wisard_jax.memory import Policy
from wisard_jax.sampling import FILTER_RADIUS, FIXED_POINT_SCALE, PLANES
from wisard_jax.search import StaticShape
from wisard_jax.settings import MAX_RETINA_SIDE, Settings

_RADII = 6, 12, 16, 24, 32, 48, 64
_MAX_SIDE = 4096
_MAX_STRIP_BYTES = 2**30


@cache
def _make_functions(shape: StaticShape) -> Functions:
    def init(weights: None, settings: Settings, frame: Frame, box: Array, key: Array) -> steps.WisardState:
        return steps.init(shape, 1, settings, frame, box, key)

    def step(
        weights: None, settings: Settings, state: steps.WisardState, frame: Frame
    ) -> tuple[steps.WisardState, Estimate]:
        policy = Policy(*(jnp.atleast_1d(getattr(settings, name)) for name in Policy._fields))
        return steps.step(shape, policy, settings, state, frame)

    return Functions(init, step)


def _round_up_by_doubling(value: float, minimum: int) -> int:
    return minimum << max(int(np.ceil(np.log2(value / minimum))), 0)


def build(settings: Settings, max_box_size: Floats) -> Functions:
    """Return the functions for boxes up to `max_box_size` (2,), any radius and memory up to those of `settings`, and
    any stride from its own.

    Binarizations that read neighboring pixels replicate the region's border, so their results depend on the radius's
    size class.

    Raises:
        InputError: The box and radius exceed the memory limit.
    """
    stride = int(np.round(np.float32(settings.stride) * FIXED_POINT_SCALE))
    margin = 0 if settings.binarisation == "mean" else FILTER_RADIUS  # so that larger boxes in a batch change nothing
    sides = [
        1 if settings.retina else max(int(side) * FIXED_POINT_SCALE // stride, 1) + margin for side in max_box_size
    ]
    width, height = (_round_up_by_doubling(side, MAX_RETINA_SIDE) for side in sides)
    radius = next(radius for radius in _RADII if radius >= settings.radius)
    planes = PLANES[settings.binarisation]
    resampled = stride != FIXED_POINT_SCALE or settings.retina > 0 or settings.scaling
    shape = StaticShape(width, height, radius, _round_up_by_doubling(settings.memory, 6), planes, resampled)
    if max(width, height) > _MAX_SIDE or shape.strip_bytes * settings.mappings > _MAX_STRIP_BYTES:
        box = f"{max_box_size[0]:g}x{max_box_size[1]:g}"
        raise InputError(f"a {box} box with radius {settings.radius} is past wisard's limit; use a larger stride")
    return _make_functions(shape)


def make_weightless_tracker(
    name: str, build: Callable[[Any, Floats], Functions], settings: Any, weights: Path | None
) -> Tracker:
    if weights is not None:
        raise InputError(f"--weights {weights}: {name} has no weights")
    return Tracker(name, build, settings)


def WISARD(weights: Path | None = None) -> Tracker:
    return make_weightless_tracker("wisard", build, Settings(), weights)

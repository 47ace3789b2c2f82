"""Background extraction, which the paper names but does not describe: a running mean, as in Tr-WiSARD.

The model covers the search region and moves with it. It is in fixed point, so that every device agrees.
"""

import jax
import jax.numpy as jnp
from jax import Array

from wisard_jax.search import StaticShape
from wisard_jax.settings import Settings

_FIXED_POINT_SCALE = 256
_UNSEEN = -1
_BLANK = 100


def init_model(shape: StaticShape) -> Array:
    return jnp.full(shape.region, _UNSEEN, jnp.int32)


def _make_box_mask(shape: StaticShape, size: Array, margin: Array | int) -> Array:
    """bool `shape.region`: the last box, grown by `margin`."""
    rows, columns = (jnp.arange(length) - shape.radius for length in shape.region)
    return (
        ((rows >= -margin) & (rows < size[1] + margin))[:, None] & (columns >= -margin) & (columns < size[0] + margin)
    )


def extract(shape: StaticShape, settings: Settings, model: Array, region: Array, size: Array) -> tuple[Array, Array]:
    """Return `region` with static pixels outside the last box blanked, and the updated `model`."""
    is_searched = _make_box_mask(shape, size, settings.radius)
    is_background = is_searched & ~_make_box_mask(shape, size, 0)
    change = region.astype(jnp.int32) * _FIXED_POINT_SCALE - model
    is_static = (
        is_background & (model != _UNSEEN) & (jnp.abs(change) <= settings.background_tolerance * _FIXED_POINT_SCALE)
    )
    static_counts = jax.lax.reduce_window(is_static.astype(jnp.int32), 0, jax.lax.add, (5, 5), (1, 1), "SAME")
    rate = jnp.where(
        model == _UNSEEN, _FIXED_POINT_SCALE, jnp.round(settings.background_rate * _FIXED_POINT_SCALE).astype(jnp.int32)
    )
    updated = jnp.where(is_background, model + change * rate // _FIXED_POINT_SCALE, model)
    blanked = jnp.where(is_background & (static_counts > 12), jnp.uint8(_BLANK), region)  # a 5x5 median cleans the mask
    return blanked, jnp.where(is_searched, updated, _UNSEEN)


def shift_model(shape: StaticShape, model: Array, move: Array) -> Array:
    """Return `model` in the coordinates of a region that has moved by `move` (dx, dy)."""
    padded = jnp.pad(model, shape.radius, constant_values=_UNSEEN)
    return jax.lax.dynamic_slice(padded, shape.radius + move[::-1], shape.region)

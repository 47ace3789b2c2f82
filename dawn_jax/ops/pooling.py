"""Pooling with stride 2."""

from functools import reduce

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from dawn_jax.ops.convolution import pad_spatial, slice_taps
from jaxtrack.runtime.policy import get_policy


def max_pool(x: Array, padding: int = 0) -> Array:
    """3x3, stride 2, of values that are not negative."""
    if get_policy().convolution == "native":
        return nn.max_pool(x, (3, 3), (2, 2), [(padding, padding)] * 2)
    return reduce(jnp.maximum, slice_taps(reduce(jnp.maximum, slice_taps(pad_spatial(x, padding), -3, 3, 2)), -2, 3, 2))


def blur_pool(x: Array) -> Array:
    """(..., 2n - 1, 2n - 1, C) -> (..., n, n, C): blur and keep every second cell."""
    x = pad_spatial(x, 1)
    for axis in (-3, -2):
        before, middle, after = slice_taps(x, axis, 3, 2)
        x = (before + after) / 4 + middle / 2
    return x

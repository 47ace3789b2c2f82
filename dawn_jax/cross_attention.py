"""Cross-attention from each search cell to reference cells in and around earlier boxes, which is not in the paper.

A template matches a rigid arrangement of parts. The attention instead transfers the label "inside the box" cell by
cell, so the head can follow the extent of a target that deforms or turns.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from dawn_jax.ops.resampling import resample
from jaxtrack.boxes import centre

_INSIDE_OFFSETS = np.linspace(-0.4, 0.4, 5, dtype=np.float32)  # from the box's center, in its sides
_OUTSIDE_OFFSETS = np.array([0.13, 0.38, 0.75], np.float32)  # from its edges, in its geometric mean side
_BOX_OFFSETS = np.pad(_INSIDE_OFFSETS, len(_OUTSIDE_OFFSETS), constant_values=(-0.5, 0.5))
_MARGIN_OFFSETS = np.concatenate([-_OUTSIDE_OFFSETS[::-1], np.zeros_like(_INSIDE_OFFSETS), _OUTSIDE_OFFSETS])
_INITIAL_SHARPNESS = 12.0  # multiplies the cosines


def _make_values() -> np.ndarray:
    """(cells, 4): 1; whether a reference cell is inside the box; and if so its x and y in the box."""
    x, y = np.meshgrid(_BOX_OFFSETS, _BOX_OFFSETS)
    is_inside = np.maximum(np.abs(x), np.abs(y)) < 0.5
    return np.stack([np.ones_like(x), is_inside, x * is_inside, y * is_inside], -1).reshape(-1, 4)


def extract_reference(features: Array, box: Array, stride: int) -> Array:
    """(n, n, C) -> (cells, C): a grid over `box`, which is in crop pixels from the center, and its surroundings."""
    columns, rows = centre(box)[:, None] + box[2:, None] * _BOX_OFFSETS + jnp.sqrt(box[2:].prod()) * _MARGIN_OFFSETS
    return jax.lax.collapse(resample(features, columns, rows, stride), 0, 2)


class CrossAttention(nn.Module):
    @nn.compact
    def __call__(self, features: Array, references: Array) -> tuple[Array, Array]:
        """Attend from normalized `features` (n, n, C) to each of `references` (R, cells, C).

        Returns:
            A residual for `features`, and each cell's probability of being inside the box, (n, n, R).
        """
        channels = features.shape[-1]
        sharpness = _INITIAL_SHARPNESS * jnp.exp(self.param("log_sharpness", nn.initializers.zeros, ()))
        keys = references * jax.lax.rsqrt(channels * jnp.sum(references**2, -1, keepdims=True) + 1e-6)
        queries = jax.lax.collapse(features, 0, 2)
        products = jax.lax.collapse(keys * sharpness, 0, 2).astype(features.dtype) @ queries.T
        # A cosine is at most 1, so the softmax needs no maximum, and one product gives its sum and its values.
        weights = jnp.exp(products.astype(jnp.float32) - sharpness).reshape(*keys.shape[:2], -1)
        sums = _make_values().T @ weights  # (R, 4, n * n)
        totals = sums[:, :1] + 1e-30
        values = sums[:, 1:] / totals
        cues = jnp.concatenate([4 * jnp.log(totals) / sharpness, 4 * values], 1)
        cues = jax.lax.collapse(cues, 0, 2).T.reshape(*features.shape[:2], -1)
        residual = nn.Dense(channels, kernel_init=nn.initializers.zeros, name="output")(cues)
        return residual.astype(features.dtype), values[:, 0].T.reshape(*features.shape[:2], -1)

"""3x3 convolution with a quarter of the multiplications: Winograd's F(4x4, 3x3), after Lavin and Gray (2016).

It needs float32 and kernels that were transformed beforehand, so it serves only tracking, on CPUs without bfloat16.
"""

from functools import reduce

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxtrack.arrays import Floats

_TILE = 4
_INPUT_TILE = _TILE + 2  # input cells along a tile's side
_POINTS = np.array([0, 1, -1, 2, -2])  # where the polynomials are evaluated, and then at infinity


def _make_evaluation_matrix(terms: int) -> Floats:
    """(6, terms): from a polynomial's coefficients to its values."""
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])


_INPUT = np.linalg.inv(_make_evaluation_matrix(_INPUT_TILE)).T.round(12)
_OUTPUT = _make_evaluation_matrix(_TILE).T


def transform_kernel(kernel: Floats) -> Floats:
    """(3, 3, I, O) -> (36, I, O)."""
    both_axes = np.kron(_make_evaluation_matrix(3), _make_evaluation_matrix(3)).astype(np.float32)
    return np.tensordot(both_axes, kernel.reshape(9, *kernel.shape[2:]), 1)


def _combine(matrix: Floats, parts: list[Array], axis: int = 0) -> Array:
    """A product with a small matrix, as additions that XLA fuses. The barrier stops it from repeating them."""
    sums = [
        reduce(jnp.add, (float(coefficient) * part for coefficient, part in zip(row, parts) if coefficient))
        for row in matrix
    ]
    return jax.lax.optimization_barrier(jnp.stack(sums, axis))


@jax.jit
def convolve_winograd(x: Array, kernels: Array) -> Array:
    """(..., H, W, I) with transformed kernels (36, I, O) -> (..., H - 2, W - 2, O)."""
    *batch, height, width, inputs = x.shape
    tiles = jnp.pad(x, [(0, 0)] * len(batch) + [(0, (2 - height) % _TILE), (0, (2 - width) % _TILE), (0, 0)])
    for axis in (-2, -3):
        last_start = tiles.shape[axis] - _INPUT_TILE
        cells = [jax.lax.slice_in_dim(tiles, cell, cell + last_start + 1, _TILE, axis) for cell in range(_INPUT_TILE)]
        tiles = _combine(_INPUT, cells)
    y = (tiles.reshape(len(kernels), -1, inputs) @ kernels).reshape(*tiles.shape[:-1], -1)
    y = _combine(_OUTPUT, list(y), -3)  # (6, ..., tile rows, 4, tile columns, O)
    y = _combine(_OUTPUT, list(y), -2)  # (..., tile rows, 4, tile columns, 4, O)
    return y.reshape(*batch, y.shape[-5] * _TILE, -1, y.shape[-1])[..., : height - 2, : width - 2, :]

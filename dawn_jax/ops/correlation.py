"""Correlation of a feature map F, (n, n, C), with a template, (m, m, C). A response is (a, a), where a = n - m + 1."""

import jax.numpy as jnp
from jax import Array


def compute_similarities(features: Array, template: Array) -> Array:
    """(m, m, n, n): the product of every template cell with every cell of F."""
    return jnp.einsum("ijc,yxc->ijyx", template.astype(features.dtype), features)


def align_similarities(products: Array) -> Array:
    """(m, m, n, n) -> (m, m, a, a), whose [i, j, y, x] is the input's [i, j, y + i, x + j].

    Reading the same memory with longer rows shifts each row in turn, which costs less than m * m slices.
    """
    m, n = products.shape[0], products.shape[2]
    a = n - m + 1
    rows = jnp.pad(products.ravel(), (0, m * n)).reshape(m, m * n * n + n)
    maps = rows[:, : m * (n * n + 1)].reshape(m, m, n * n + 1)
    return maps[..., : a * n].reshape(m, m, a, n)[..., :a]


def correlate(features: Array, template: Array) -> Array:
    """(a, a): valid cross-correlation, summed over channels (Eq. 2 and 8)."""
    return align_similarities(compute_similarities(features, template)).sum((0, 1), jnp.float32)


def mix_windows(features: Array, weights: Array, mask: Array | float = 1.0) -> Array:
    """(m, m, C): the sum of the template-sized windows of F * `mask` (n, n), weighted by `weights` (a, a)."""
    n = len(features)
    m = n - len(weights) + 1
    # shifted[i, j, y, x] is weights[y - i, x - j], and 0 outside them.
    padded = jnp.pad(weights, m - 1)
    rows = jnp.stack([padded[m - 1 - shift :][:n] for shift in range(m)])
    shifted = jnp.stack([rows[..., m - 1 - shift :][..., :n] for shift in range(m)], 1) * mask
    mixed = jnp.dot(
        shifted.reshape(m * m, n * n).astype(features.dtype),
        features.reshape(n * n, -1),
        preferred_element_type=jnp.float32,
    )
    return mixed.reshape(m, m, -1)

"""Loops and branches that follow the execution policy, so that a tracker is written once for all executors."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from jaxtrack.arrays import PyTree
from jaxtrack.runtime.policy import get_policy


def map_batch(function: Callable[[PyTree], PyTree], items: PyTree) -> PyTree:
    """Return `jax.vmap(function)(items)`. Per core it is a loop, which keeps each item's work in the CPU cache."""
    return jax.vmap(function)(items) if get_policy().is_vectorized else jax.lax.map(function, items)


def select_tree(mask: Array, on_true: PyTree, on_false: PyTree) -> PyTree:
    """Select between two pytrees leaf by leaf. The axes of `mask` are the leading axes of every leaf."""

    def select_leaf(first: Array, second: Array) -> Array:
        return jnp.where(jnp.expand_dims(mask, range(jnp.ndim(mask), jnp.ndim(first))), first, second)

    return jax.tree.map(select_leaf, on_true, on_false)


def compute_if(condition: Array, compute: Callable[[], PyTree], default: PyTree) -> PyTree:
    """Return `compute()` if the scalar `condition` holds, and else `default`.

    The vectorized executor always computes it, because a branch makes an accelerator wait for the host.
    """
    if get_policy().is_vectorized:
        return select_tree(condition, compute(), default)
    return jax.lax.cond(condition, compute, lambda: default)

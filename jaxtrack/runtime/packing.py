"""Packs a pytree's small arrays into one, because calling a compiled function has a fixed cost for each argument."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxtrack.arrays import AnyArray, PyTree

_MAX_PACKED_SIZE = 1024  # elements; XLA would copy a larger array out of the vector for each matrix product


class PackedTree(NamedTuple):
    vector: AnyArray  # float32 (elements,): the small leaves, concatenated
    other_leaves: list[AnyArray]


class PackingLayout(NamedTuple):
    structure: jax.tree_util.PyTreeDef
    shapes: tuple[tuple[int, ...] | None, ...]  # of each leaf; None for those in `other_leaves`


def pack_tree(tree: PyTree) -> tuple[PackedTree, PackingLayout]:
    """Return the arrays of `tree`, and the hashable layout that `unpack_tree` needs."""
    leaves, structure = jax.tree.flatten(tree)
    shapes = tuple(
        np.shape(leaf) if getattr(leaf, "dtype", None) == np.float32 and leaf.size <= _MAX_PACKED_SIZE else None
        for leaf in leaves
    )
    small_leaves = [np.ravel(leaf) for leaf, shape in zip(leaves, shapes) if shape is not None]
    other_leaves = [leaf for leaf, shape in zip(leaves, shapes) if shape is None]
    vector = np.concatenate([np.empty(0, np.float32), *small_leaves])
    return PackedTree(vector, other_leaves), PackingLayout(structure, shapes)


def unpack_tree(packed: PackedTree, layout: PackingLayout) -> PyTree:
    """The inverse of `pack_tree`, for use under `jax.jit`."""
    sizes = [math.prod(shape) for shape in layout.shapes if shape is not None]
    segments = iter(jnp.split(packed.vector, np.cumsum(sizes, dtype=int)))
    other_leaves = iter(packed.other_leaves)
    leaves = [next(other_leaves) if shape is None else next(segments).reshape(shape) for shape in layout.shapes]
    return jax.tree.unflatten(layout.structure, leaves)

"""A WiSARD discriminator as boolean tables (section 2 of the paper). Every function works under `jit` and `vmap`."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxtrack.errors import InputError

_MAX_CELLS = 2**31


class Discriminator(NamedTuple):
    mapping: Array  # int32 (rams, bits): the inputs that form each RAM's address
    tables: Array  # bool (rams, 2 ** bits): the addresses that occurred in training


def sample_bits(key: Array, count: int) -> Array:
    """uint32 (count,) of random numbers, whose first ones do not depend on `count`."""
    return jax.vmap(lambda index: jax.random.key_data(jax.random.fold_in(key, index))[0])(jnp.arange(count))


def shuffle_inputs(key: Array, count: Array | int, capacity: int) -> Array:
    """int32 (capacity,): a random order of range(count), then the rest. The order does not depend on `capacity`."""
    random_bits = jnp.where(jnp.arange(capacity) < count, sample_bits(key, capacity), jnp.uint32(2**32 - 1))
    return jnp.argsort(random_bits, stable=True)


def new_discriminator(key: Array, inputs: int, bits: int) -> Discriminator:
    """Return an untrained discriminator for patterns of `inputs` bits. Inputs after the last whole RAM are ignored.

    Raises:
        InputError: There would be no RAM, or over 2^31 table cells.
    """
    if not 1 <= bits <= min(inputs, 30) or inputs // bits * 2**bits > _MAX_CELLS:
        raise InputError(f"bits={bits} with {inputs} inputs: need at least one RAM, and at most 2^31 cells in all")
    rams = inputs // bits
    mapping = shuffle_inputs(key, inputs, inputs)[: rams * bits].reshape(rams, bits)
    return Discriminator(mapping, jnp.zeros((rams, 2**bits), bool))


def binarise(windows: Array) -> Array:
    """uint8 (..., h, w) -> bool (..., h * w): where a pixel exceeds the mean of its own window."""
    pixels = jax.lax.collapse(jnp.asarray(windows, jnp.uint32), -2)
    return pixels > pixels.sum(-1, keepdims=True) // pixels.shape[-1]


def _get_table_indices(discriminator: Discriminator, patterns: Array) -> tuple[Array, Array]:
    rams, bits = discriminator.mapping.shape
    tuples = jnp.asarray(patterns, jnp.int32)[..., discriminator.mapping]
    return jnp.arange(rams), jnp.sum(tuples << jnp.arange(bits), axis=-1)


def train(discriminator: Discriminator, patterns: Array) -> Discriminator:
    """Learn any number of patterns, bool (..., inputs), in one shot."""
    return discriminator._replace(tables=discriminator.tables.at[_get_table_indices(discriminator, patterns)].set(True))


def respond(discriminator: Discriminator, patterns: Array) -> Array:
    """bool (..., inputs) -> float32 (...): the fraction of RAMs that have seen their part of each pattern."""
    return discriminator.tables[_get_table_indices(discriminator, patterns)].mean(-1)

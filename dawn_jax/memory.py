"""One external memory: reading and writing (section 3.3 of the paper, with MemTrack's write weights)."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array

from dawn_jax.architecture import Architecture

_EPSILON = 1e-6
_USAGE_DECAY = 0.99


class Bank(NamedTuple):
    slots: Array  # (N, m, m, C)
    usage: Array  # (N,): a decaying sum of each slot's read and write weights
    filled: Array  # (N,): the fraction of each slot that is content, not its initial zeros


class Access(NamedTuple):
    """The controller's read and write signals for one frame."""

    read_weights: Array  # (N,)
    gates: Array  # (3,): skip the write, update the slots that were read, allocate the least used slot
    decay: Array  # ()


def init_bank(first: Array, slots: int) -> Bank:
    first_slot = jax.nn.one_hot(0, slots)
    return Bank(first_slot[:, None, None, None] * first, first_slot, first_slot)


def _compute_norm(vectors: Array) -> Array:
    return jnp.sqrt(jnp.sum(vectors**2, axis=-1) + _EPSILON)  # the epsilon keeps empty slots' gradients finite


def read_weights(bank: Bank, key: Array, strength: Array) -> Array:
    """(C,), () -> (N,): softmax of the cosines between the read key (Eq. 5) and each slot's mean."""
    slot_keys = bank.slots.mean((1, 2))
    return jax.nn.softmax(strength * (slot_keys @ key) / (_compute_norm(slot_keys) * _compute_norm(key) + _EPSILON))


def read(bank: Bank, weights: Array, normalised: bool = False) -> Array:
    """(N,) -> (m, m, C)."""
    if normalised:
        weights = weights / (weights @ bank.filled + _EPSILON)
    return jnp.tensordot(weights, bank.slots, 1)


def write(bank: Bank, access: Access, value: Array, rate: Array | float = 1.0) -> Bank:
    """Blend `value` (m, m, C) into the slots (Eq. 6); `rate` 1 is the paper's."""
    _, update_gate, allocation_gate = access.gates
    weights = update_gate * access.read_weights + allocation_gate * jax.nn.one_hot(
        jnp.argmin(bank.usage), len(bank.usage)
    )
    erase_weights = rate * (access.decay * update_gate + allocation_gate) * weights
    return Bank(
        slots=bank.slots + erase_weights[:, None, None, None] * (value - bank.slots),
        usage=_USAGE_DECAY * bank.usage + access.read_weights + weights,
        filled=bank.filled + erase_weights * (1 - bank.filled),
    )


class WriteFunction(Protocol):
    def __call__(self, bank: Bank, access: Access, value: Array, rate: Array | float) -> Bank:
        """Return `bank` after writing `value` (m, m, C). `rate` is in [0, 1], and 0 must leave the slots unchanged."""


# Each maps the architecture to a function, or to a Flax module if it has parameters. Each memory has its own.
WRITE_RULES: dict[str, Callable[[Architecture], WriteFunction]] = {"gated": lambda architecture: write}

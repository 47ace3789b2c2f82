"""One hierarchic memory: its discriminators, the best response among them, and its update (section 3 of the paper)."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxtrack.arrays import AnyArray
from wisard_jax.queue import Queue, init_queue, insert_slot, promote

INT32_MAX = np.iinfo(np.int32).max


class Policy(NamedTuple):
    """How a memory learns. The fields are the settings of the same names."""

    threshold: AnyArray | float
    memory: AnyArray
    retrain: AnyArray | float


class Memory(NamedTuple):
    discriminators: Array  # uint8 (slots, blocks, groups, bits)
    queue: Queue


def init_memory_slots(first: Array, slots: int) -> Memory:
    return Memory(jnp.zeros((slots, *first.shape), jnp.uint8).at[0].set(first), init_queue(slots))


def select_best_slot(queue: Queue, mismatch_counts: Array) -> tuple[Array, Array]:
    """(slots, candidates) -> for each candidate, the fewest mismatches, and the lowest rank that has them."""
    ranks = queue.ranks[:, None]
    mismatch_counts = jnp.where(ranks < queue.length, mismatch_counts, INT32_MAX)
    min_counts = mismatch_counts.min(0)
    return min_counts, jnp.where(mismatch_counts == min_counts, ranks, INT32_MAX).min(0)


def update_memory(
    policy: Policy, memory: Memory, rank: Array, is_below_threshold: Array, addresses: Array, random_bits: Array
) -> Memory:
    """Promote the discriminator at `rank`. Insert a new one if `is_below_threshold`, or else retrain part of it.

    `addresses` is (blocks, groups, bits). `random_bits`, uint32 (blocks, groups), selects the groups of RAMs to
    retrain.
    """
    best_slot = jnp.argmax(memory.queue.ranks == rank)
    queue = promote(memory.queue, best_slot)
    extended_queue, free_slot = insert_slot(queue, policy.memory)
    slot = jnp.where(is_below_threshold, free_slot, best_slot)
    is_retrained = is_below_threshold | (random_bits >> 8 < policy.retrain * 2**24)
    updated = jnp.where(is_retrained[..., None], addresses, memory.discriminators[slot])
    return Memory(
        memory.discriminators.at[slot].set(updated),
        Queue(*(jnp.where(is_below_threshold, *pair) for pair in zip(extended_queue, queue))),
    )

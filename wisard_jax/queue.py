"""The order of the hierarchic memory (section 3 of the paper): its front is short-term memory, the rest medium-term.

Discriminators stay in their slots. Only their ranks change.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array


class Queue(NamedTuple):
    ranks: Array  # int32 (slots,): each slot's rank, 0 for the most recently used
    length: Array  # int32 (): the slots whose rank is below this hold a discriminator


def init_queue(slots: int) -> Queue:
    """With one discriminator, in slot 0."""
    return Queue(jnp.arange(slots), jnp.ones((), jnp.int32))


def promote(queue: Queue, slot: Array) -> Queue:
    """Move `slot` to the front."""
    shifted_ranks = queue.ranks + (queue.ranks < queue.ranks[slot])
    return queue._replace(ranks=jnp.where(jnp.arange(len(shifted_ranks)) == slot, 0, shifted_ranks))


def insert_slot(queue: Queue, limit: Array | int) -> tuple[Queue, Array]:
    """Move a free slot to the front or, at `limit`, the least recently used one. Return the queue and that slot."""
    length = jnp.minimum(queue.length + 1, limit)
    slot = jnp.argmax(queue.ranks == length - 1)
    return promote(Queue(queue.ranks, length), slot), slot

"""What DAWN keeps between frames."""

from typing import NamedTuple

from jax import Array

from dawn_jax.model import Memories
from dawn_jax.tracking.visibility import VisibilityState


class DawnState(NamedTuple):
    box: Array  # (4,)
    velocity: Array  # (2,): a running mean, in pixels per frame
    first_size: Array  # (2,)
    size_correction: Array  # (2,): multiplies the proposals' width and height
    visibility: VisibilityState
    thumbnail: Array  # (24, 24, 3): the content of the box when it last moved
    memories: Memories
    is_initializing: Array  # bool (): the next step is on the first frame, and completes `deferred_init`

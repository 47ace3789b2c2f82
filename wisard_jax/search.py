"""Scores every stored discriminator at every offset, with the same results as the boolean tables.

The tracker trains a RAM on one window, so it holds one address and responds only to an exact match. Eight RAMs share a
byte: plane j of a group holds bit j of its eight addresses. The values of all candidate windows are contiguous, so one
vector comparison and one xor serve hundreds of them.
"""

from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxtrack.runtime.control_flow import map_batch
from jaxtrack.runtime.policy import get_policy
from wisard_jax.discriminator import shuffle_inputs

_GROUPS_PER_BLOCK = 16  # 128 RAMs, so that a block's count fits a byte


class StaticShape(NamedTuple):
    """The largest box, radius and queue that one compiled program serves."""

    width: int
    height: int
    radius: int
    slots: int
    planes: int = 1
    resampled: bool = False  # whether a retina pixel may be other than one pixel of the frame

    @property
    def offsets(self) -> int:
        """Candidate positions along each axis."""
        return 2 * self.radius + 1

    @property
    def region(self) -> tuple[int, int]:
        """Rows and columns of the pixels that a search sees."""
        return self.height + 2 * self.radius, self.width + 2 * self.radius

    @property
    def strip_bytes(self) -> int:
        return self.planes * self.width * self.region[0] * self.offsets

    @property
    def run(self) -> int:
        """Bytes read for one input of a RAM: all candidates, rounded up to whole vectors."""
        return -(-(self.offsets**2) // 64) * 64


class Retina(NamedTuple):
    """One run's random mapping, which all its discriminators share."""

    size: Array  # int32 (2,): the box's true width and height
    rams: Array  # int32 ()
    starts: Array  # int32 (blocks, groups, bits, 8): where each input's run begins in the strips


def sample_inputs(shape: StaticShape, key: Array, size: Array, bits: int, mappings: int) -> Array:
    """int32 (blocks, groups, bits, 8): each RAM's inputs, as indices into the window's planes; -1 in padding RAMs."""
    count = shape.planes * size.prod()
    per_block = _GROUPS_PER_BLOCK * 8 * bits
    padded_count = -(-mappings * shape.planes * shape.width * shape.height // per_block) * per_block
    is_used = jnp.arange(padded_count) < mappings * count // bits * bits
    inputs = jnp.where(is_used, shuffle_inputs(key, mappings * count, padded_count) % count, -1)
    return inputs.reshape(-1, _GROUPS_PER_BLOCK, 8, bits).swapaxes(-1, -2)


def make_retina(shape: StaticShape, inputs: Array, size: Array) -> Retina:
    plane, pixel = jnp.divmod(inputs, size.prod())
    row, column = jnp.divmod(pixel, size[0])
    starts = ((column * shape.planes + plane) * shape.region[0] + row) * shape.offsets
    # Padding RAMs read the zeros after the strips, so they always match.
    return Retina(size, (inputs[:, :, 0] >= 0).sum(), jnp.where(inputs >= 0, starts, shape.strip_bytes))


def _gather_runs(flat: Array, starts: Array, length: int) -> Array:
    """(...) -> (..., length): slices of `flat`."""
    dimensions = jax.lax.GatherDimensionNumbers(offset_dims=(1,), collapsed_slice_dims=(), start_index_map=(0,))
    runs = jax.lax.gather(flat, starts.reshape(-1, 1), dimensions, (length,), mode="promise_in_bounds")
    return runs.reshape(*starts.shape, length)


def make_strips(shape: StaticShape, planes: Array) -> Array:
    """uint8 (planes, *shape.region) -> flat strips, in which an input's values at all candidates are contiguous."""
    region = jax.lax.collapse(planes, 0, 2)
    # The last strip is of zeros. Padding the strips instead would cost more than the whole search.
    columns = np.r_[: shape.width, region.shape[1]]
    padded = jnp.pad(region, [(0, 0), (0, shape.offsets)])
    return map_batch(lambda column: jax.lax.dynamic_slice_in_dim(padded, column, shape.offsets, 1), columns).ravel()


def compute_window_means(shape: StaticShape, region: Array, size: Array) -> Array:
    """uint8 (run,): each candidate's mean, rounded down. A pixel exceeds that exactly when it exceeds the true mean."""

    def compute_sliding_sums(values: Array, length: Array) -> Array:
        steps = shape.offsets - 1
        first = jnp.where(jnp.arange(len(values))[:, None] < length, values, 0).sum(0, jnp.uint32)
        changes = jax.lax.dynamic_slice_in_dim(values, length, steps).astype(jnp.uint32) - values[:steps]
        return jax.lax.associative_scan(jnp.add, jnp.vstack([first, changes]))

    sums = compute_sliding_sums(compute_sliding_sums(region, size[1]).T, size[0]).T.ravel()
    return jnp.pad((sums // size.prod().astype(jnp.uint32)).astype(jnp.uint8), (0, shape.run - len(sums)))


def _pack_planes(strips: Array, starts: Array, means: Array) -> Array:
    """(..., 8) -> uint8 (..., len(means)): binarise, and pack eight RAMs' bits into a byte."""
    bits = (
        jnp.where(_gather_runs(strips, starts[..., ram], len(means)) > means, np.uint8(1 << ram), np.uint8(0))
        for ram in range(8)
    )
    return reduce(jnp.bitwise_or, bits)


def compute_addresses(retina: Retina, strips: Array, means: Array, candidate: Array) -> Array:
    """uint8 (blocks, groups, bits): a discriminator trained on one candidate window."""
    is_set = (
        strips.at[retina.starts + candidate].get(mode="promise_in_bounds", wrap_negative_indices=False)
        > means[candidate]
    )
    return reduce(jnp.bitwise_or, (is_set[..., ram].astype(jnp.uint8) << ram for ram in range(8)))


def count_window_mismatches(stored: Array, window_addresses: Array) -> Array:
    """Discriminators (..., blocks, groups, bits) and one window's addresses -> (...): the RAMs that do not respond."""
    differences = reduce(jnp.bitwise_or, jnp.unstack(stored ^ window_addresses, axis=-1))
    return jax.lax.population_count(differences).sum((-2, -1), jnp.int32)


def _count_mismatches_vectorized(retina: Retina, stored: Array, strips: Array, means: Array) -> Array:
    """`count_mismatches` as one reduction over words that each hold a bit of 32 RAMs. Returns (slots, run)."""
    bits = retina.starts.shape[2]
    starts = retina.starts.reshape(-1, 4, bits, 8)
    known_bytes = stored.reshape(len(stored), -1, 4, bits).astype(jnp.uint32)
    stored_bits = reduce(jnp.bitwise_or, (known_bytes[:, :, byte] << 8 * byte for byte in range(4)))
    # Scalar indices let XLA fuse each gather into the word, where slices would be transposed through memory.
    indices = starts[..., None] + jnp.arange(len(means))
    is_set = strips.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False) > means
    bit_values = (1 << np.arange(32, dtype=np.uint32)).reshape(4, 1, 8, 1)
    words = jnp.where(is_set, bit_values, 0).sum((1, 3), jnp.uint32)  # (words, bits, run)
    differences = reduce(jnp.bitwise_or, (words[:, bit] ^ stored_bits[:, :, bit, None] for bit in range(bits)))
    return jax.lax.population_count(differences).sum(1, jnp.int32)


def count_mismatches(shape: StaticShape, retina: Retina, stored: Array, strips: Array, means: Array) -> Array:
    """Discriminators (slots, blocks, groups, bits) -> int32 (slots, offsets ** 2): the RAMs that do not respond."""
    if get_policy().is_vectorized:
        return _count_mismatches_vectorized(retina, stored, strips, means)[:, : shape.offsets**2]
    bits = retina.starts.shape[2]

    def add_block(block: Array, total: Array) -> Array:
        planes = _pack_planes(strips, retina.starts[block], means)
        stored_bits = stored[:, block]

        def count_group_mismatches(group: int) -> Array:
            differences = (planes[group, bit] ^ stored_bits[:, group, bit, None] for bit in range(bits))
            return jax.lax.population_count(reduce(jnp.bitwise_or, differences))

        return total + reduce(jnp.add, map(count_group_mismatches, range(_GROUPS_PER_BLOCK)))

    # The loop ends with the true box, so a small box costs little in a large capacity.
    blocks = -(-retina.rams // (8 * _GROUPS_PER_BLOCK))
    total = jax.lax.fori_loop(0, blocks, add_block, jnp.zeros((len(stored), shape.run), jnp.int32))
    return total[:, : shape.offsets**2]

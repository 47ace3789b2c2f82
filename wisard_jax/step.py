"""The tracking step (section 3 of the paper), for one memory or for an ensemble that votes on one position."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxtrack.frame import Frame
from jaxtrack.runtime.control_flow import compute_if
from jaxtrack.tracker import Estimate, wrap_key
from wisard_jax import background, sampling, search
from wisard_jax.discriminator import sample_bits
from wisard_jax.memory import INT32_MAX, Memory, Policy, init_memory_slots, select_best_slot, update_memory
from wisard_jax.sampling import FIXED_POINT_SCALE, SamplingGrid, select_stride_change
from wisard_jax.search import Retina, StaticShape
from wisard_jax.settings import Settings

_SCALE_STEP = 20  # the other scales differ by one part in this many
_SCALE_RANGE = 4


class WisardState(NamedTuple):
    grid: SamplingGrid
    first_stride: Array  # int32 ()
    first_box: Array  # float32 (4,), with its corner measured from the window's
    retina: Retina
    scale_retina: Retina | None  # the same mapping for a search of radius 0, to compare scales with
    memories: Memory  # with a leading axis over the ensemble
    key: Array  # uint32 (2,)
    background: Array | None  # int32 (rows, columns)


def _sample_region(shape: StaticShape, frame: Frame, grid: SamplingGrid) -> Array:
    return sampling.sample_luminance(frame, grid, shape.radius, shape.region, shape.resampled)


def _prepare_search(shape: StaticShape, settings: Settings, region: Array, size: Array) -> tuple[Array, Array]:
    planes = sampling.compute_planes(settings.binarisation, region)
    return search.make_strips(shape, planes), search.compute_window_means(shape, region, size)


def init(
    shape: StaticShape, ensemble_size: int, settings: Settings, frame: Frame, box: Array, key: Array
) -> WisardState:
    corner = jnp.floor(box[:2]).astype(jnp.int32)
    stride = sampling.compute_initial_stride(settings, box[2:])
    grid = SamplingGrid(corner * FIXED_POINT_SCALE, stride)
    size = jnp.maximum(box[2:].astype(jnp.int32) * FIXED_POINT_SCALE // stride, 1)
    inputs = search.sample_inputs(shape, key, size, settings.bits, settings.mappings)
    retina = search.make_retina(shape, inputs, size)
    scale_retina = search.make_retina(shape._replace(radius=0), inputs, size) if settings.scaling else None
    region = _sample_region(shape, frame, grid)
    first = search.compute_addresses(
        retina, *_prepare_search(shape, settings, region, size), jnp.asarray(shape.offsets**2 // 2)
    )
    memories = jax.vmap(lambda: init_memory_slots(first, shape.slots), axis_size=ensemble_size)()
    model = None
    if settings.background:
        _, model = background.extract(shape, settings, background.init_model(shape), region, size)
    return WisardState(
        grid=grid,
        first_stride=stride,
        first_box=box - jnp.pad(corner, (0, 2)),
        retina=retina,
        scale_retina=scale_retina,
        memories=memories,
        key=jax.random.key_data(key),
        background=model,
    )


def count_rams(state: WisardState) -> Array:
    return len(state.memories.discriminators) * state.retina.rams


def _select_candidate(
    shape: StaticShape, settings: Settings, state: WisardState, frame: Frame, mismatch_counts: Array, ranks: Array
) -> tuple[Array, Array]:
    """Return the best candidate and its move, from the ensemble's mismatch counts and ranks, both (candidates,)."""
    moves = np.stack(np.meshgrid(*[np.arange(-shape.radius, shape.radius + 1)] * 2), -1).reshape(-1, 2)
    (corner, stride) = state.grid
    distances = (moves**2).sum(-1)
    # Windows stay inside the frame. One that started outside may move inward only.
    min_move = -jnp.clip(corner // stride, 0, settings.radius)
    max_move = jnp.clip((frame.size * FIXED_POINT_SCALE - corner) // stride - state.retina.size, 0, settings.radius)
    is_allowed = (moves >= min_move) & (moves <= max_move)
    ensemble_size = len(state.memories.discriminators)
    penalty = (settings.inertia * count_rams(state)).astype(jnp.int32) * (distances * 64 // settings.radius**2)
    costs = jnp.where(is_allowed[:, 0] & is_allowed[:, 1], mismatch_counts + penalty // 64, INT32_MAX)
    # Ties go to the smallest move, then to the most recently used discriminator, then to reading order.
    candidate = jnp.argmin(jnp.where(costs == costs.min(), distances * shape.slots * ensemble_size + ranks, INT32_MAX))
    return candidate, jnp.asarray(moves, jnp.int32)[candidate]


def change_stride(state: WisardState, grid: SamplingGrid, change: Array) -> SamplingGrid:
    """Return `grid` with `change` added to its stride, within the limits."""
    limits = state.first_stride // _SCALE_RANGE, state.first_stride * _SCALE_RANGE
    return grid.rescale(jnp.clip(grid.stride + change, *limits), state.retina.size)


def _search_scales(
    shape: StaticShape, settings: Settings, state: WisardState, retina: Retina, frame: Frame, moved: SamplingGrid
) -> SamplingGrid:
    """Return `moved`, rescaled halfway to the best of three scales."""
    window_shape = shape._replace(radius=0)

    def count_mismatches(rescaled: SamplingGrid) -> Array:
        region = _sample_region(window_shape, frame, rescaled)
        addresses = search.compute_addresses(
            retina, *_prepare_search(window_shape, settings, region, retina.size), jnp.asarray(0)
        )
        slot_counts = search.count_window_mismatches(state.memories.discriminators, addresses)
        return jax.vmap(select_best_slot)(state.memories.queue, slot_counts[..., None])[0].sum()

    penalty = (settings.scale_inertia * count_rams(state)).astype(jnp.int32)
    return change_stride(
        state, moved, jax.lax.div(select_stride_change(moved, retina.size, _SCALE_STEP, count_mismatches, penalty), 2)
    )


def _draw_random_bits(state: WisardState, policies: Policy) -> tuple[Array, Array]:
    """The next key, and uint32 (ensemble, blocks, groups) of random numbers if any memory retrains."""
    ensemble_size, _, blocks, groups, _ = state.memories.discriminators.shape

    def draw() -> tuple[Array, Array]:
        step_key, next_key = jax.random.split(wrap_key(state.key))
        random_bits = jax.vmap(lambda key: sample_bits(key, blocks * groups))(jax.random.split(step_key, ensemble_size))
        return jax.random.key_data(next_key), random_bits.reshape(ensemble_size, blocks, groups)

    unused = state.key, jnp.zeros((ensemble_size, blocks, groups), jnp.uint32)
    return compute_if(jnp.any(policies.retrain > 0), draw, unused)


def step(
    shape: StaticShape,
    policies: Policy,
    settings: Settings,
    state: WisardState,
    frame: Frame,
    extra_costs: Array | int = 0,
) -> tuple[WisardState, Estimate]:
    """Track one frame. `policies` has a leading axis over the ensemble, and `extra_costs` adds to each candidate's
    cost.
    """
    retina = state.retina
    model = state.background
    memories = state.memories
    region = _sample_region(shape, frame, state.grid)
    if model is not None:
        region, model = background.extract(shape, settings, model, region, retina.size)
    strips, means = _prepare_search(shape, settings, region, retina.size)
    slot_counts = search.count_mismatches(shape, retina, jax.lax.collapse(memories.discriminators, 0, 2), strips, means)
    mismatch_counts, ranks = jax.vmap(select_best_slot)(
        memories.queue, slot_counts.reshape(-1, shape.slots, slot_counts.shape[-1])
    )
    candidate, move = _select_candidate(
        shape, settings, state, frame, mismatch_counts.sum(0) + extra_costs, ranks.sum(0)
    )

    moved = state.grid._replace(corner=state.grid.corner + move * state.grid.stride)
    if state.scale_retina is not None:
        moved = _search_scales(shape, settings, state, state.scale_retina, frame, moved)
    responses = retina.rams - mismatch_counts[:, candidate]
    rank = ranks[:, candidate]
    is_below_threshold = responses < policies.threshold * retina.rams
    key, random_bits = _draw_random_bits(state, policies)
    is_learning = jnp.any(is_below_threshold | (policies.retrain > 0))
    addresses = compute_if(
        is_learning,
        lambda: search.compute_addresses(retina, strips, means, candidate),
        jnp.zeros(retina.starts.shape[:-1], jnp.uint8),
    )
    memories = jax.vmap(update_memory, (0, 0, 0, 0, None, 0))(
        policies, memories, rank, is_below_threshold, addresses, random_bits
    )

    model = None if model is None else background.shift_model(shape, model, move)
    state = state._replace(grid=moved, memories=memories, key=key, background=model)
    # A flat window binarizes to zeros. The discriminator that learns it would match every later flat window.
    has_texture = (memories.discriminators.any((2, 3, 4)) & (memories.queue.ranks == 0)).any(1)
    has_texture &= addresses.any() | ~is_learning  # a partly retrained discriminator is not yet all zeros
    score = jnp.where(has_texture, responses, 0).mean() / jnp.maximum(retina.rams, 1)
    box = state.first_box * (moved.stride / state.first_stride) + jnp.pad(moved.corner / FIXED_POINT_SCALE, (0, 2))
    return state, Estimate(box, score, score < settings.lost_below, {"rank": rank, "inserted": is_below_threshold})

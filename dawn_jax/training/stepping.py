"""Runs optimizer steps, with rendering, uploading and computing overlapped."""

from collections.abc import Iterator
from itertools import starmap

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from dawn_jax.ops.layers import BATCH_AXIS
from dawn_jax.training.data.clips import Clip
from dawn_jax.training.data.loader import load_batches, prefetch
from dawn_jax.training.data.sampler import ClipSampler
from dawn_jax.training.recipe import Recipe
from dawn_jax.training.train_step import (
    TrainState,
    get_closed_loop_share,
    make_schedule,
    make_train_step,
    update_average,
)
from jaxtrack.errors import InputError
from jaxtrack.tracker import make_key_data


def make_mesh(batch_size: int) -> Mesh:
    """Return a mesh of as many devices of each process as divide its part of the batch.

    Raises:
        InputError: The number of processes does not divide `batch_size`.
    """
    process_count = jax.process_count()
    if batch_size % process_count:
        raise InputError(f"batch {batch_size} cannot be split between {process_count} processes")
    local_size = batch_size // process_count
    device_count = max(count for count in range(1, jax.local_device_count() + 1) if local_size % count == 0)
    devices = [device for process in range(process_count) for device in jax.local_devices(process)[:device_count]]
    return Mesh(np.array(devices), (BATCH_AXIS,))


def run_steps(
    recipe: Recipe, sampler: ClipSampler, mesh: Mesh, state: TrainState, finished_steps: int
) -> Iterator[tuple[int, TrainState, dict[str, jax.Array]]]:
    """Yield each remaining step's number, from 1, with its state and metrics. The next step donates that state."""
    local_size = recipe.batch // jax.process_count()
    clip_indices = range(local_size * jax.process_index(), local_size * (jax.process_index() + 1))
    schedule = make_schedule(recipe)

    def upload(step: int, clips: Clip) -> tuple[int, Clip, jax.Array]:
        keys = np.array([make_key_data(recipe.seed, f"{step} {index}") for index in clip_indices])
        global_clips, global_keys = jax.make_array_from_process_local_data(
            NamedSharding(mesh, PartitionSpec(BATCH_AXIS)), (clips, keys)
        )
        return step, global_clips, global_keys

    state = jax.device_put(state, NamedSharding(mesh, PartitionSpec()))
    metrics = None
    for stage, indices in recipe.list_stages():
        remaining = range(max(indices.start, finished_steps), indices.stop)
        if not remaining:
            continue
        update = make_train_step(stage, mesh)
        host_batches = enumerate(load_batches(stage, sampler, remaining, clip_indices), remaining.start + 1)
        for step, clips, keys in prefetch(starmap(upload, prefetch(host_batches))):
            previous_metrics = metrics
            state, metrics = update(state, clips, keys, schedule(step), get_closed_loop_share(stage, step))
            state = update_average(recipe, state, step)
            jax.block_until_ready(previous_metrics)  # stay at most one step ahead of the device
            yield step, state, metrics

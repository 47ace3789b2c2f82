"""Compiles a `ChunkScan` ahead of time, which keeps compilation out of the reported frame times."""

from collections.abc import Callable
from functools import lru_cache
from threading import Lock
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxtrack.arrays import PyTree
from jaxtrack.engine.scan import BatchSlot, ChunkScan, ScanCarry, StepInputs
from jaxtrack.runtime.policy import use_policy

_SLOT_AXIS = "slots"


class ProgramKey(NamedTuple):
    """Everything that determines an executable."""

    scan: ChunkScan
    devices: tuple[Any, ...]
    structure: Any  # of (weights, pixels, slot, inputs)
    shapes: tuple[tuple[tuple[int, ...], Any], ...]  # shape and dtype of each leaf


class CompiledScan(NamedTuple):
    run: Any  # (weights, pixels, carry, slot, inputs) -> carry, (estimates, statuses)
    make_carry: Callable[[], ScanCarry]


_program_locks: dict[ProgramKey, Lock] = {}  # different programs compile concurrently, and each only once


def get_sharding(devices: tuple[Any, ...], is_split: bool, axis: int = 0) -> NamedSharding:
    """Return a sharding that splits `axis` between `devices` if `is_split`, and else replicates."""
    spec = PartitionSpec(*[None] * axis, _SLOT_AXIS) if is_split else PartitionSpec()
    return NamedSharding(Mesh(np.array(devices), (_SLOT_AXIS,)), spec)


def make_program_key(
    scan: ChunkScan, devices: tuple[Any, ...], weights: PyTree, pixels: Any, slot: BatchSlot, inputs: StepInputs
) -> ProgramKey:
    """The arguments need only shapes and dtypes. `pixels` is the buffer of one device."""
    leaves, structure = jax.tree.flatten((weights, pixels, slot, inputs))
    return ProgramKey(scan, devices, structure, tuple((leaf.shape, leaf.dtype) for leaf in leaves))


def compile_scan(key: ProgramKey) -> CompiledScan:
    with _program_locks.setdefault(key, Lock()):
        return _compile_scan(key)


@lru_cache(maxsize=256)
def _compile_scan(key: ProgramKey) -> CompiledScan:
    scan = key.scan
    devices = key.devices
    weights, pixels, slot, inputs = key.structure.unflatten(jax.ShapeDtypeStruct(*leaf) for leaf in key.shapes)
    is_split = len(devices) > 1
    replicated = get_sharding(devices, is_split=False)
    by_slot = get_sharding(devices, is_split)
    by_step_and_slot = get_sharding(devices, is_split, axis=1)
    in_shardings = (replicated, by_slot, by_slot, by_slot, by_step_and_slot)
    out_shardings = (by_slot, by_step_and_slot)
    function: Callable[..., Any] = scan
    if is_split:  # each device scans its own slots over its own pixels, with no communication
        in_specs, out_specs = jax.tree.map(lambda sharding: sharding.spec, (in_shardings, out_shardings))
        function = jax.shard_map(scan, mesh=by_slot.mesh, in_specs=in_specs, out_specs=out_specs, check_vma=False)
    with use_policy(scan.policy):
        carry = scan.get_carry_shapes(weights, pixels, slot, inputs)
        all_pixels = pixels.update(shape=(len(devices) * pixels.shape[0], *pixels.shape[1:]))
        run = jax.jit(function, in_shardings=in_shardings, out_shardings=out_shardings, donate_argnums=2)
        lowered = run.lower(weights, all_pixels, carry, slot, inputs)
    make_carry = jax.jit(lambda: jax.tree.map(jnp.zeros_like, carry), out_shardings=by_slot)
    return CompiledScan(lowered.compile(scan.policy.compiler_options), make_carry.lower().compile())

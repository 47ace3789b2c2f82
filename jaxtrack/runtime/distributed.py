"""Coordination between processes, through `jax.distributed`. With one process, these functions have no effect."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather

from jaxtrack.errors import InputError


def is_primary_process() -> bool:
    """Return True in the one process that writes shared files."""
    return jax.process_index() == 0


@contextmanager
def sync_processes() -> Iterator[None]:
    """Wait at the end of the block for all processes. An InputError or OSError in one raises in all."""
    try:
        yield
    except (InputError, OSError):
        _all_succeeded(False)
        raise
    if not _all_succeeded(True):
        raise InputError("another process stopped; see its message, and run the same command again to resume")


def _all_succeeded(succeeded: bool) -> bool:
    if jax.process_count() == 1:
        return succeeded
    try:
        return bool(process_allgather(np.array(succeeded)).all())
    except (jax.errors.JaxRuntimeError, ValueError):  # raised when another process has died
        return False


def get_local_shard[T](costs: Mapping[T, float]) -> set[T]:
    """Return this process's items, when each is assigned to the least loaded process, in order of falling cost."""
    loads = np.zeros(jax.process_count())
    local_items = set()
    for item in sorted(costs, key=lambda item: -costs[item]):
        process = loads.argmin()
        loads[process] += costs[item]
        if process == jax.process_index():
            local_items.add(item)
    return local_items

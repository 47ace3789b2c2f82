"""Renders batches ahead of the optimizer, in worker processes because rendering holds the GIL."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import cloudpickle
import cv2
import loky
import numpy as np

from dawn_jax.training.data.clips import Clip, make_clip, mirror_clip
from dawn_jax.training.data.sampler import ClipSampler
from dawn_jax.training.recipe import Recipe
from jaxtrack.runtime.process import exit_with_parent, get_core_count

_CLIPS_AHEAD = 8  # for each worker
_STEPS_BETWEEN_USES = 16

_worker_context: tuple[Recipe, ClipSampler]  # of a worker


def _init_worker(context_path: Path) -> None:
    global _worker_context
    _worker_context = cloudpickle.loads(context_path.read_bytes())
    cv2.setNumThreads(0)
    exit_with_parent()


@contextmanager
def _open_worker_pool(recipe: Recipe, sampler: ClipSampler, worker_count: int) -> Iterator[loky.ProcessPoolExecutor]:
    """Unlike multiprocessing, loky does not run the caller's script again in each worker."""
    with TemporaryDirectory() as directory:
        # As an argument, a large sampler would fill each worker's pipe, and the workers would start one at a time.
        context_path = Path(directory, "context.pickle")
        context_path.write_bytes(cloudpickle.dumps((recipe, sampler)))
        with loky.ProcessPoolExecutor(
            worker_count, initializer=_init_worker, initargs=(context_path,), env={"OMP_NUM_THREADS": "1"}
        ) as pool:
            yield pool


def _render_clip(step: int, index: int) -> Clip:
    recipe, sampler = _worker_context
    return make_clip(sampler, recipe.architecture, recipe.clips, np.random.default_rng([recipe.seed, step, index]))


def _get_clip_key(step: int, index: int, uses: int) -> tuple[int, int]:
    """Return the step and index of the rendered clip at this batch position. Its position falls by 1 with each use."""
    uses_left = index % uses
    return step + uses_left * _STEPS_BETWEEN_USES, index - uses_left


def load_batches(recipe: Recipe, sampler: ClipSampler, steps: range, clip_indices: range) -> Iterator[Clip]:
    """Yield the clips at `clip_indices` for each step. They depend only on recipe and step, so resuming is exact."""
    worker_count = max(get_core_count() - 1, 1)
    uses = recipe.clips.uses
    prefetch_steps = _CLIPS_AHEAD * worker_count * uses // len(clip_indices) + 2
    with _open_worker_pool(recipe, sampler, worker_count) as pool:
        futures: dict[tuple[int, int], Future[Clip]] = {}
        for position, step in enumerate(steps):
            for key in (
                _get_clip_key(later_step, index, uses)
                for later_step in steps[position:][:prefetch_steps]
                for index in clip_indices
            ):
                if key not in futures:
                    futures[key] = pool.submit(_render_clip, *key)
            clips = {index: futures[_get_clip_key(step, index, uses)].result() for index in clip_indices}
            futures = {key: clip for key, clip in futures.items() if key[0] > step}
            batch = (mirror_clip(clip) if index % uses % 2 else clip for index, clip in clips.items())
            yield Clip(*map(np.stack, zip(*batch)))


def prefetch[T](items: Iterator[T]) -> Iterator[T]:
    """Yield `items`, none of which is None, while a thread computes the next one."""
    with ThreadPoolExecutor(1) as thread:
        future = thread.submit(next, items, None)
        while (item := future.result()) is not None:
            future = thread.submit(next, items, None)
            yield item

"""Any number of targets, one frame at a time."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache, partial
from itertools import count
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from jaxtrack.arrays import Floats, Image, PyTree
from jaxtrack.engine.sizing import round_up_to_power_of_two
from jaxtrack.errors import InputError
from jaxtrack.frame import Frame, allocate_aligned, as_frame, as_rgb, check_image, write_pixels
from jaxtrack.runtime.limits import MAX_FRAME_SIDE, MAX_SLOTS, check_first_box
from jaxtrack.runtime.packing import PackedTree, PackingLayout, pack_tree, unpack_tree
from jaxtrack.runtime.policy import ExecutionPolicy, get_policy, select_policy, use_policy
from jaxtrack.runtime.process import get_core_count
from jaxtrack.tracker import Estimate, Functions, Tracker, cast_settings, make_key_data, wrap_key


@partial(jax.jit, static_argnums=(0, 1))
def _init(init: Callable[..., PyTree], layout: PackingLayout, parameters: PackedTree, *arguments: Any) -> PyTree:
    return init(*unpack_tree(parameters, layout), *arguments)


@lru_cache(maxsize=256)
def _jit_step(
    functions: Functions, layout: PackingLayout, diagnostics: bool, policy: ExecutionPolicy
) -> Callable[..., Any]:
    def step(parameters: PackedTree, state: PyTree, frame: Frame) -> tuple[PyTree, Estimate]:
        weights, settings = unpack_tree(parameters, layout)
        with use_policy(policy):
            state, estimate = functions.step(weights, settings, state, frame)
        return state, estimate if diagnostics else estimate._replace(diagnostics=None)

    function = jax.vmap(step, (None, 0, None)) if policy.is_vectorized else step
    return jax.jit(function, donate_argnums=1, compiler_options=policy.compiler_options)


@cache
def _get_threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(get_core_count(), "stream")


def run_key(seed: int = 0, name: str = "") -> jax.Array:
    """Return the key that `evaluate` gives to this seed on the sequence of this name."""
    return wrap_key(make_key_data(seed, name))


class _JaxGroup:
    """Targets that advance in one call: one, or under `vmap` all that share a program."""

    def __init__(self, step: Callable[..., Any], is_batch: bool) -> None:
        self._step = step
        self._is_batch = is_batch
        self.targets: list[int] = []
        self._state: PyTree = None  # with `is_batch`, padded to a power of two, so that few programs are compiled

    def _select_rows(self, state: PyTree, rows: list[int]) -> None:
        indices = np.resize(rows, round_up_to_power_of_two(len(rows)))
        self._state = jax.tree.map(lambda x: x[indices], state)

    def add(self, target: int, state: PyTree) -> None:
        if self._is_batch:
            rows = list(range(len(self.targets)))
            state = jax.tree.map(lambda x: x[None], state)
            if rows:
                state = jax.tree.map(lambda old, new: jnp.concatenate([old, new]), self._state, state)
            self._select_rows(state, [*rows, -1])
        else:
            self._state = state
        self.targets.append(target)

    def remove(self, target: int) -> None:
        if rows := [row for row, other in enumerate(self.targets) if other != target]:
            self._select_rows(self._state, rows)
        self.targets.remove(target)

    def update(self, frame: Frame) -> dict[int, Estimate]:
        self._state, estimate = self._step(self._state, frame)
        leaves, structure = jax.tree.flatten(estimate)
        leaves = [np.asarray(leaf) if self._is_batch else np.asarray(leaf)[None] for leaf in leaves]
        return {
            target: jax.tree.unflatten(structure, [leaf[row, ...] for leaf in leaves])
            for row, target in enumerate(self.targets)
        }


class _InstanceGroup:
    """One target of a tracker that is not written in JAX."""

    def __init__(self, target: int, instance: Any) -> None:
        self.targets = [target]
        self.instance = instance

    def remove(self, target: int) -> None:
        self.targets.remove(target)

    def update(self, image: Image) -> dict[int, Estimate]:
        box, confidence, lost = self.instance.update(image)
        return {self.targets[0]: Estimate(box, np.asarray(confidence), np.asarray(lost))}


class Stream:
    """Runs the same step as the batched engine: `init` or `add` on a target's first frame, then `update` on each later.

    Images are uint8: (H, W), (H, W, 1), (H, W, 3) in RGB order, or (H, W, 4). Their size may change.

    Args:
        tracker: The tracker to run.
        diagnostics: Whether estimates include them.
        executor: As in `Options`.
    """

    def __init__(self, tracker: Tracker, diagnostics: bool = False, executor: str | None = None) -> None:
        self._tracker = tracker
        self._diagnostics = diagnostics
        self._policy = select_policy(executor) if executor else get_policy()
        if not tracker.create_instance:
            parameters, self._layout = pack_tree((tracker.weights, cast_settings(tracker.settings)))
            self._parameters = jax.device_put(parameters)
        # One length for all frame sizes, and so one compilation. Untouched pages cost nothing.
        self._buffer = allocate_aligned((MAX_FRAME_SIDE**2,), np.uint32)
        self._groups: dict[object, _JaxGroup | _InstanceGroup] = {}
        self._identifiers = count()
        self._is_started = False
        self._is_single = False

    @property
    def targets(self) -> list[int]:
        """The identifiers of the current targets, in the order of the rows that `update` returns."""
        return sorted(target for group in self._groups.values() for target in group.targets)

    def _wrap(self, image: Image) -> Any:
        """Return `image` as the tracker takes it. On a CPU the result is valid until the next call."""
        if self._tracker.create_instance:
            return as_rgb(image)
        if self._policy.is_accelerator:
            return as_frame(image, paged=True)
        image = check_image(image)
        write_pixels(image, self._buffer, 0)
        return Frame(self._buffer, np.int32(0), np.array(image.shape[1::-1], np.int32))

    def init(self, image: Image, box: ArrayLike, key: jax.Array | None = None) -> None:
        """Start from `box`, (x, y, w, h) or (targets, 4), and discard any earlier target."""
        boxes = np.asarray(box, float)
        self._groups = {}
        self._identifiers = count()
        for row in boxes if boxes.ndim == 2 else [boxes]:
            self.add(image, row, key)
        self._is_started = True
        self._is_single = boxes.ndim != 2

    def add(self, image: Image, box: ArrayLike, key: jax.Array | None = None) -> int:
        """Start another target from `box` in `image`, the latest frame, and return its identifier."""
        frame = self._wrap(image)
        first_box = np.asarray(box, float)
        check_first_box(first_box, np.shape(image)[1::-1], "init")
        if len(self.targets) >= MAX_SLOTS:
            raise InputError(f"a stream has at most {MAX_SLOTS} targets")
        key = run_key() if key is None else key
        target = next(self._identifiers)
        if self._tracker.create_instance:
            seed = int(np.asarray(jax.random.key_data(key)).sum())
            instance = self._tracker.create_instance(self._tracker.get_keywords(), seed)
            instance.init(frame, first_box)
            self._groups[target] = _InstanceGroup(target, instance)
        else:
            self._add_jax_target(target, frame, first_box.astype(np.float32), key)
        self._is_started = True
        self._is_single = False
        return target

    def _add_jax_target(self, target: int, frame: Frame, box: Floats, key: jax.Array) -> None:
        tracker = self._tracker
        is_batch = self._policy.is_vectorized
        functions = tracker.build(tracker.settings, box[2:])
        step = partial(_jit_step(functions, self._layout, self._diagnostics, self._policy), self._parameters)
        with use_policy(self._policy):
            state = _init(tracker.deferred_init or functions.init, self._layout, self._parameters, frame, box, key)
        if tracker.deferred_init and is_batch:
            batch, _ = step(jax.tree.map(lambda x: x[None], state), frame)
            state = jax.tree.map(lambda x: x[0], batch)
        elif tracker.deferred_init:
            state, _ = step(state, frame)
        group = self._groups.setdefault(functions if is_batch else target, _JaxGroup(step, is_batch))
        assert isinstance(group, _JaxGroup)
        group.add(target, jax.block_until_ready(state))  # the next frame overwrites the buffer

    def remove(self, target: int) -> None:
        """Stop following the target that `add` returned. Those of `init` count from 0."""
        key = next((key for key, group in self._groups.items() if target in group.targets), None)
        if key is None:
            raise InputError(f"the stream has no target {target}; it has {self.targets}")
        self._groups[key].remove(target)
        if not self._groups[key].targets:
            del self._groups[key]
        self._is_single = False

    def update_targets(self, image: Image) -> dict[int, Estimate]:
        """Track into `image`, and return each target's estimate by its identifier."""
        if not self._is_started:
            raise InputError("call init before update")
        frame = self._wrap(image)
        groups = list(self._groups.values())
        is_parallel = len(groups) > 1 and not self._tracker.create_instance
        results = (_get_threads().map if is_parallel else map)(lambda group: group.update(frame), groups)
        return dict(sorted(entry for result in results for entry in result.items()))

    def update(self, image: Image) -> Estimate:
        """Track into `image`. Unless `init` with one box gave the only target, each field has a row per target."""
        estimates = list(self.update_targets(image).values())
        if self._is_single:
            return estimates[0]
        if not estimates:
            return Estimate(np.empty((0, 4)), np.empty(0), np.empty(0, bool))
        return jax.tree.map(lambda *rows: np.stack(rows), *estimates)

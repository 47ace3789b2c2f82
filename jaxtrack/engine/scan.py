"""The compiled program: `lax.scan` over a chunk of frames, for one batch slot or for many under `vmap`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxtrack.arrays import AnyArray, PyTree
from jaxtrack.datasets.status import Status
from jaxtrack.frame import Frame
from jaxtrack.protocols.starts import ResetRule
from jaxtrack.runtime.control_flow import compute_if, select_tree
from jaxtrack.runtime.policy import ExecutionPolicy
from jaxtrack.tracker import Estimate, Functions, wrap_key


class BatchSlot(NamedTuple):
    """A slot's inputs that are constant within a chunk."""

    settings: Any
    key: AnyArray  # uint32 (2,)
    frame_size: AnyArray  # int32 (2,)
    is_first_chunk: AnyArray  # bool (): its job starts on the first step


class StepInputs(NamedTuple):
    """A slot's inputs on one step. A chunk's have a leading axis of steps."""

    is_active: AnyArray  # bool (): False after the last row that the slot runs in this chunk
    offset: AnyArray  # int32 (): of its frame in the pixel buffer
    box: AnyArray  # float32 (4,): to initialize from on this frame; NaN where that is not possible
    ground_truth: AnyArray  # float32 (4, 2); None unless failures cause restarts


class ScanCarry(NamedTuple):
    state: PyTree
    restart_delay: AnyArray  # int32 (): frames until the tracker is initialized; 0 while it runs


@dataclass(frozen=True)
class ChunkScan:
    """Equal instances share one compilation. Trace them under `use_policy(policy)`.

    With a vectorized `policy`, `BatchSlot`, `StepInputs` and `ScanCarry` have an axis of slots.
    """

    functions: Functions
    is_init_deferred: bool  # `functions.init` is a `Tracker.deferred_init`, so `step` also runs on the first frame
    reset_rule: ResetRule | None
    diagnostics: bool
    policy: ExecutionPolicy

    def _map_slots(self, function: Callable[..., Any], *shared_arguments: Any) -> Callable[..., Any]:
        function = partial(function, *shared_arguments)
        return jax.vmap(function) if self.policy.is_vectorized else function

    # These two are jitted so that `eval_shape` does not trace the tracker a second time.
    @partial(jax.jit, static_argnums=0)
    def _init(self, weights: PyTree, pixels: Array, slot: BatchSlot, inputs: StepInputs) -> PyTree:
        box = jnp.where(jnp.isfinite(inputs.box), inputs.box, 1)  # a slot that is not starting discards the result
        frame = Frame(pixels, inputs.offset, slot.frame_size)
        return self.functions.init(weights, slot.settings, frame, box, wrap_key(slot.key))

    @partial(jax.jit, static_argnums=0)
    def _step(
        self, weights: PyTree, pixels: Array, slot: BatchSlot, inputs: StepInputs, state: PyTree
    ) -> tuple[PyTree, Estimate]:
        frame = Frame(pixels, inputs.offset, slot.frame_size)
        state, estimate = self.functions.step(weights, slot.settings, state, frame)
        return state, estimate if self.diagnostics else estimate._replace(diagnostics=None)

    def get_carry_shapes(self, weights: PyTree, pixels: Array, slot: BatchSlot, inputs: StepInputs) -> ScanCarry:
        first_inputs = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[1:], x.dtype), inputs)
        state = jax.eval_shape(
            lambda weights, pixels, *rest: self._map_slots(self._init, weights, pixels)(*rest),
            *(weights, pixels, slot, first_inputs),
        )
        return ScanCarry(state, jax.ShapeDtypeStruct(slot.is_first_chunk.shape, jnp.int32))

    def __call__(
        self, weights: PyTree, pixels: Array, carry: ScanCarry, slot: BatchSlot, chunk_inputs: StepInputs
    ) -> tuple[ScanCarry, tuple[Estimate, Array]]:
        """Return the carry after the chunk, and an estimate and a `Status` for each step."""
        init = self._map_slots(self._init, weights, pixels)
        step = self._map_slots(self._step, weights, pixels)

        def init_where(mask: Array, inputs: StepInputs, state: PyTree) -> PyTree:
            return jax.lax.cond(mask.any(), lambda: select_tree(mask, init(slot, inputs), state), lambda: state)

        def advance(carry: ScanCarry, inputs: StepInputs) -> tuple[ScanCarry, tuple[Estimate, Array]]:
            is_labeled = inputs.is_active & jnp.isfinite(inputs.box[..., 0])
            is_starting = is_labeled & (carry.restart_delay == 1)
            is_tracking = inputs.is_active & (carry.restart_delay == 0)
            state = init_where(is_starting, inputs, carry.state) if self.reset_rule else carry.state
            no_estimate = jax.tree.map(jnp.zeros_like, jax.eval_shape(step, slot, inputs, state)[1])
            is_stepping = is_tracking | is_starting if self.is_init_deferred else is_tracking
            state, estimate = compute_if(is_stepping, partial(step, slot, inputs, state), (state, no_estimate))
            has_failed = jnp.zeros_like(is_tracking)
            if self.reset_rule:
                is_failure = self._map_slots(self.reset_rule.is_failure)(
                    estimate.box, inputs.ground_truth, slot.frame_size
                )
                has_failed = is_tracking & is_labeled & is_failure
            is_waiting = inputs.is_active & (carry.restart_delay > 1)
            restart_delay = jnp.where(is_starting, 0, carry.restart_delay - is_waiting)
            status = jnp.where(is_tracking, Status.TRACKED, jnp.where(is_starting, Status.STARTED, Status.SKIPPED))
            if self.reset_rule:
                restart_delay = jnp.where(has_failed, self.reset_rule.restart_delay, restart_delay)
            return ScanCarry(state, restart_delay), (estimate, jnp.where(has_failed, Status.FAILED, status))

        state = carry.state
        if not self.reset_rule:  # a job can then start only on the first step, so the scan body needs no branch
            state = init_where(slot.is_first_chunk, jax.tree.map(lambda x: x[0], chunk_inputs), state)
        restart_delay = jnp.where(slot.is_first_chunk, 1, carry.restart_delay)
        return jax.lax.scan(advance, ScanCarry(state, restart_delay), chunk_inputs)

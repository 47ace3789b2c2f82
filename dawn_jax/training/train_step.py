"""One optimizer step, with the batch split between the devices."""

from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.sharding import Mesh, PartitionSpec

from dawn_jax.ops.layers import BATCH_AXIS
from dawn_jax.training.data.clips import Clip
from dawn_jax.training.recipe import Recipe
from dawn_jax.training.rollout import roll_out
from dawn_jax.training.unroll import clip_loss
from jaxtrack.arrays import PyTree
from jaxtrack.errors import make_unknown_name_error
from jaxtrack.runtime.policy import get_policy
from jaxtrack.tracker import wrap_key

_ROLLOUT_STREAM = 2**16  # separates the roll-out's random numbers from dropout's
_CLOSED_LOOP_RAMP = 0.25  # fraction of the closed-loop steps


class TrainState(NamedTuple):
    variables: PyTree
    optimizer_state: PyTree
    average: PyTree = None  # of `variables`, with `optimiser.averaged_share`

    def get_model_variables(self) -> PyTree:
        return self.average or self.variables


def _select_trainable(recipe: Recipe, params: PyTree) -> PyTree:
    """Return the parameters that are not frozen. The backward pass ends at the first, so freezing saves time."""
    tuned = dict(params["trunk"])
    for prefix in recipe.optimiser.frozen.split():
        frozen = [name for name in params["trunk"] if fnmatchcase(name, f"{prefix}*")]
        if not frozen:
            raise make_unknown_name_error("layer of the trunk", prefix, params["trunk"])
        tuned = {name: layer for name, layer in tuned.items() if name not in frozen}
    return {**params, "trunk": tuned if recipe.optimiser.trunk_rate else {}}


def _merge_params(params: PyTree, trainable: PyTree) -> PyTree:
    return {**trainable, "trunk": params["trunk"] | trainable["trunk"]}


def _get_muon_dimensions(params: PyTree) -> PyTree:
    """Select the weights that Muon orthogonalizes: kernels with enough inputs and outputs, viewed as matrices."""

    def get_dimensions(weight: Array) -> Any:
        if weight.ndim < 2 or min(weight.shape[-2:]) < 16:
            return None
        return optax.contrib.MuonDimensionNumbers(tuple(range(weight.ndim - 1)), weight.ndim - 1)

    return jax.tree.map(get_dimensions, params)


def make_schedule(recipe: Recipe) -> optax.Schedule:
    """Return the learning rate by step, from 1. It is an input of the step, so runs of any length share a program."""
    peak = recipe.optimiser.learning_rate
    if recipe.optimiser.schedule == "stairs":
        return optax.exponential_decay(peak, 10_000, 0.8, transition_begin=1, staircase=True)
    warm_up_steps = min(100, recipe.steps // 10) + 1
    warm_up = optax.linear_schedule(0.0, peak, warm_up_steps)
    decay = optax.linear_schedule(peak, 0.0, recipe.steps + 1 - warm_up_steps)
    return optax.join_schedules([warm_up, decay], [warm_up_steps])


def get_closed_loop_share(recipe: Recipe, step: int) -> float:
    """It rises from 0, because an untrained model's predictions would teach it to ignore its memories."""
    start = recipe.open_loop_step_count
    return recipe.clips.closed_loop_share * min((step - start) / (_CLOSED_LOOP_RAMP * (recipe.steps - start) or 1), 1.0)


@jax.jit
def _blend(variables: PyTree, average: PyTree, rate: float) -> PyTree:
    """Unlike `optax.incremental_update`, this leaves frozen weights bit-identical."""
    return jax.tree.map(lambda new, old: old + rate * (new - old), variables, average)


def update_average(recipe: Recipe, state: TrainState, step: int) -> TrainState:
    """Add the weights of `step`, from 1, to the running mean. Before the averaged steps it equals the weights."""
    if state.average is None:
        return state
    count = max(step - recipe.steps + round(recipe.optimiser.averaged_share * recipe.steps), 1)
    return state._replace(average=_blend(state.variables, state.average, 1 / count))


def make_optimizer(recipe: Recipe) -> optax.GradientTransformation:
    """Return the optimizer with a learning rate of 1. The step scales its updates."""
    config = recipe.optimiser
    if config.name == "adam":
        transformation = optax.adamw(1.0, weight_decay=config.weight_decay)
    else:
        transformation = optax.contrib.muon(
            1.0,
            weight_decay=config.weight_decay,
            muon_weight_dimension_numbers=_get_muon_dimensions,
            consistent_rms=0.2,
        )
    trunk_scaling = optax.masked(
        optax.scale(config.trunk_rate), lambda params: {name: name == "trunk" for name in params}
    )
    return optax.chain(
        optax.add_decayed_weights(config.l2), optax.clip_by_global_norm(config.clip_norm), transformation, trunk_scaling
    )


def init_train_state(recipe: Recipe, variables: PyTree) -> TrainState:
    optimizer_state = jax.jit(make_optimizer(recipe).init)(_select_trainable(recipe, variables["params"]))
    average = jax.tree.map(jnp.copy, variables) if recipe.optimiser.averaged_share else None
    return TrainState(variables, optimizer_state, average)


def make_train_step(recipe: Recipe, mesh: Mesh) -> Callable[..., tuple[TrainState, dict[str, Array]]]:
    """Return `update(state, clips, keys, learning_rate, closed_loop_share)`; `keys` is (clips, 2)."""
    optimizer = make_optimizer(recipe)

    def update(
        state: TrainState, clips: Clip, keys: Array, rate: float, closed_loop_share: float
    ) -> tuple[TrainState, dict[str, Array]]:
        params = state.variables["params"]
        if recipe.clips.scene_margin:
            rollout_keys = jax.vmap(lambda key: jax.random.fold_in(key, _ROLLOUT_STREAM))(wrap_key(keys))
            clips = roll_out(recipe, state.variables, clips, rollout_keys, closed_loop_share)

        def compute_loss(trainable: PyTree) -> Any:
            return clip_loss(
                recipe, {**state.variables, "params": _merge_params(params, trainable)}, clips, wrap_key(keys)
            )

        trainable = _select_trainable(recipe, params)
        gradient, (batch_statistics, metrics) = jax.grad(compute_loss, has_aux=True)(trainable)
        gradient, metrics = jax.lax.pmean((gradient, metrics), BATCH_AXIS)
        updates, optimizer_state = optimizer.update(gradient, state.optimizer_state, trainable)
        updates = optax.tree.scale(rate, updates)
        variables = {
            "params": _merge_params(params, optax.apply_updates(trainable, updates)),
            "batch_stats": batch_statistics,
        }
        return TrainState(variables, optimizer_state, state.average), {
            **metrics,
            "gradient_norm": optax.tree.norm(gradient),
        }

    replicated = PartitionSpec()
    split = PartitionSpec(BATCH_AXIS)
    sharded = jax.shard_map(
        update,
        mesh=mesh,
        in_specs=(replicated, split, split, replicated, replicated),
        out_specs=replicated,
        check_vma=False,
    )
    # A GPU would otherwise reduce in any order, and a resumed run would diverge from an uninterrupted one.
    compiler_options = get_policy().compiler_options | {"xla_gpu_exclude_nondeterministic_ops": True}
    return jax.jit(sharded, donate_argnums=0, compiler_options=compiler_options)

"""An accelerator keeps activations in bfloat16. These tests only trace, so they run its code on any machine."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from dawn_jax.architecture import Architecture
from dawn_jax.model import init_variables
from dawn_jax.settings import Settings
from dawn_jax.tracking.step import Steps
from dawn_jax.training.data.clips import get_batch_shapes
from dawn_jax.training.recipe import ClipConfig, Recipe
from dawn_jax.training.stepping import make_mesh
from dawn_jax.training.train_step import init_train_state, make_train_step
from jaxtrack.frame import as_frame
from jaxtrack.runtime.policy import select_policy, use_policy
from jaxtrack.tracker import cast_settings

PAPER = Architecture(bfloat16=True)
VARIANTS = {
    "paper": PAPER,
    "rpn": replace(PAPER, head="rpn", attention="additive"),
    "parts": replace(PAPER, head="parts", channels=8, writes="features", cross_attention=True),
}


def get_dtypes(tree):
    return jax.tree.map(lambda leaf: leaf.dtype, tree)


@pytest.mark.parametrize("name", VARIANTS)
def test_steps_keep_the_dtypes_of_their_state_on_an_accelerator(name):
    architecture = VARIANTS[name]
    is_closed_loop = architecture.writes == "features"
    recipe = Recipe(architecture, clips=ClipConfig(frames=2, scene_margin=4 * is_closed_loop), batch=1)

    def track(variables):
        steps = Steps(architecture)
        settings = cast_settings(Settings())
        frame = as_frame(np.zeros((48, 64, 3), np.uint8))
        first_state = steps.deferred_init(variables, settings, frame, jnp.full(4, 16.0), jax.random.key(0))
        return first_state, steps.step(variables, settings, first_state, frame)[0]

    with use_policy(select_policy(backend="gpu")):
        state = jax.eval_shape(lambda: init_train_state(recipe, init_variables(architecture, jax.random.key(0))))
        first_state, second_state = jax.eval_shape(track, state.variables)
        update = make_train_step(recipe, make_mesh(1))
        next_state, _ = update.eval_shape(state, get_batch_shapes(recipe), np.zeros((1, 2), np.uint32), 1e-3, 1.0)
    assert get_dtypes(second_state) == get_dtypes(first_state)
    assert get_dtypes(next_state) == get_dtypes(state)

"""Parts that are registered from outside the package. tests/test_docs.py runs the example plug-in's commands."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from helpers import make_translating_sequence
from tiny_trunk import TinyTrunk

from dawn_jax.architecture import Architecture
from dawn_jax.attention import ATTENTIONS, AdditiveAttention
from dawn_jax.model import init_variables
from dawn_jax.serialization import Model, load_model, save_model
from dawn_jax.settings import Settings
from dawn_jax.tracker import as_tracker
from dawn_jax.training.initialization import make_initial_variables
from dawn_jax.training.job import hold_out_videos, make_fine_tuning_recipe
from dawn_jax.training.recipe import RECIPE_DIRECTORY, Recipe, read_recipe
from dawn_jax.trunks import TRUNKS
from jaxtrack import Dataset, InputError

SMALL = Architecture("tiny", search_size=65, target_size=33, template_cells=3, controller_size=4, writes="features")


class CustomAttention(AdditiveAttention):
    pass


@pytest.fixture(autouse=True)
def register_parts(monkeypatch):
    monkeypatch.setitem(TRUNKS, "tiny", TinyTrunk)
    monkeypatch.setitem(ATTENTIONS, "custom", CustomAttention)


def test_new_layers_are_initialized_and_weights_name_their_plugin(tmp_path, monkeypatch):
    start = Model(SMALL, Settings(), init_variables(SMALL, jax.random.key(1)))
    architecture = replace(SMALL, attention="custom")
    variables, new_layers = make_initial_variables(Recipe(architecture), start)
    assert sorted(new_layers) == [f"custom_attention/{name}" for name in ("query", "score", "windows")]
    jax.tree.map(np.testing.assert_array_equal, variables["params"]["trunk"], start.variables["params"]["trunk"])
    path = tmp_path / "model.safetensors"
    save_model(Model(architecture, Settings(), variables), path)
    assert as_tracker("dawn", load_model(path)).provenance["plugins"] == {"trunk": "tiny_trunk", "attention": __name__}
    monkeypatch.delitem(ATTENTIONS, "custom")
    with pytest.raises(InputError, match=f"needs the attention 'custom' of the plug-in {__name__}; .* --plugin"):
        load_model(path)


@pytest.mark.parametrize(("count", "training", "validation"), [(1, "0", "0"), (2, "0", "1"), (7, "02345", "16")])
def test_fine_tuning_holds_out_every_fifth_video(count, training, validation):
    dataset = Dataset("mine", "own", tuple(make_translating_sequence(str(index)) for index in range(count)))
    (kept,), held_out = hold_out_videos([dataset])
    assert ["".join(sequence.name for sequence in part.sequences) for part in (kept, held_out)] == [
        training,
        validation,
    ]


@pytest.mark.parametrize(("trunk", "frozen"), [("mobilenetv3", "conv_stem"), ("mobilenetv3_small_050", "")])
def test_fine_tuning_keeps_the_architecture_of_weights_of_the_same_kind(trunk, frozen):
    recipe = read_recipe(RECIPE_DIRECTORY / "dawn-lite.toml", ["optimiser.frozen=conv_stem"])
    start = Model(replace(recipe.architecture, trunk=trunk, channels=24), Settings(window=0.4), {})
    fine_tuning = make_fine_tuning_recipe(recipe, start)
    assert (fine_tuning.architecture, fine_tuning.settings) == (start.architecture, start.settings)
    assert fine_tuning.optimiser.frozen == frozen and fine_tuning.steps < recipe.steps
    assert make_fine_tuning_recipe(recipe, load_model("dawn-rpn")) is None

import json
from dataclasses import replace

import jax
import numpy as np
import pytest
from helpers import DAWN_NAMES
from safetensors.numpy import load_file, save_file

from dawn_jax.model import init_variables
from dawn_jax.serialization import PRETRAINED_DIRECTORY, load_model, save_model
from jaxtrack import InputError, load_tracker


@pytest.mark.parametrize("name", DAWN_NAMES)
def test_pretrained_weights_match_their_architecture_and_enable_every_part(name):
    model = load_model(name)
    expected = jax.eval_shape(lambda: init_variables(model.architecture, jax.random.key(0)))
    assert jax.tree.map(np.shape, expected) == jax.tree.map(np.shape, model.variables)
    architecture = model.architecture
    settings = model.settings
    assert (architecture.foreground, architecture.background, architecture.attention, architecture.slots) == (
        True,
        True,
        "memory",
        8,
    )
    assert min(settings.foreground_gain, settings.background_gain, settings.attention_gain, settings.write_rate) > 0
    assert set(model.trained_on) == {"photos", "clips train", "mot15", "coco10k", "davis2017-train"}


def test_pretrained_weights_are_below_30_megabytes():
    assert sum((PRETRAINED_DIRECTORY / f"{name}.safetensors").stat().st_size for name in DAWN_NAMES) < 30e6


def test_missing_corrupt_or_mismatched_weights_are_rejected(tmp_path):
    model = load_model("dawn-lite")
    path = tmp_path / "weights.safetensors"
    with pytest.raises(InputError, match="no such weights"):
        load_tracker("dawn", tmp_path)
    save_model(model, path)
    assert load_model(tmp_path).compute_digest() == model.compute_digest()
    tensors = load_file(path)
    whole = path.read_bytes()
    for damaged in (whole[: len(whole) // 2], b"\x80\x04pickle", whole[:-9] + bytes([whole[-9] ^ 1]) + whole[-8:]):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match="damaged"):
            load_model(path)
    save_file(tensors, path, {"dawn_jax": json.dumps({"format": 99})})
    with pytest.raises(InputError, match="format 99"):
        load_model(path)
    save_model(replace(model, architecture=replace(model.architecture, controller_size=32)), path)
    with pytest.raises(InputError, match="architecture"):
        load_model(path)


def test_weights_given_by_name_record_a_path_that_exists():
    assert load_tracker("dawn-lite", "dawn-lite").provenance["weights"] == str(
        PRETRAINED_DIRECTORY / "dawn-lite.safetensors"
    )

"""Each pretrained trunk, against outputs that experiments/trunk_references.py took from timm and transformers."""

import json
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from trunk_samples import make_crop, sample_level

from dawn_jax.trunks import TRUNKS
from dawn_jax.trunks.pretrained import load_pretrained_params
from jaxtrack import InputError
from jaxtrack.runtime.policy import get_policy, use_policy

REFERENCES = json.loads((Path(__file__).parents[1] / "fixtures" / "trunk_outputs.json").read_text())


def load_params(name, source, crop):
    try:
        path = hf_hub_download(source, "model.safetensors")
    except OSError:
        pytest.skip(f"needs {source} from huggingface.co")
    shapes = jax.eval_shape(lambda: TRUNKS[name](np.float32).init(jax.random.key(0), crop, False))
    return load_pretrained_params(path, shapes["params"])


@pytest.fixture(autouse=True)
def use_native_convolutions():
    """They compile fastest. test_convolutions_match_lax covers the others."""
    with use_policy(replace(get_policy(), convolution="native")):
        yield


@pytest.mark.parametrize("name", REFERENCES)
def test_trunk_matches_its_reference_implementation(name):
    reference = REFERENCES[name]
    crop = make_crop(reference["size"])
    variables = {"params": load_params(name, reference["source"], crop)}
    levels = jax.jit(TRUNKS[name](np.float32).apply, static_argnums=2)(variables, crop, False)
    for level, expected in zip(levels[-len(reference["levels"]) :], reference["levels"]):
        actual = sample_level(level)
        assert actual["shape"] == expected["shape"]
        tolerance = 1e-3 * np.std(expected["projections"])
        np.testing.assert_allclose(actual["projections"], expected["projections"], atol=tolerance)


@pytest.mark.parametrize(
    ("name", "other", "cause"), [("resnet18", "resnet34", "deeper"), ("resnet34", "resnet18", "fit")]
)
def test_weights_of_another_depth_are_rejected(name, other, cause):
    with pytest.raises(InputError, match=cause):
        load_params(name, REFERENCES[other]["source"], make_crop(65))

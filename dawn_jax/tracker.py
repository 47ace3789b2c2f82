"""DAWN models as trackers."""

from functools import cache, partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from dawn_jax.architecture import Architecture
from dawn_jax.ops import winograd
from dawn_jax.parts import hash_plugins, list_plugins
from dawn_jax.serialization import PRETRAINED_DIRECTORY, Model, find_weights, load_model
from dawn_jax.tracking.step import Steps
from jaxtrack.arrays import Floats, PyTree
from jaxtrack.errors import InputError
from jaxtrack.runtime.policy import get_policy
from jaxtrack.tracker import Functions, Tracker

_WINOGRAD_CHANNELS = 32  # the saving grows with the channel count; this excludes stems and depthwise kernels


@cache
def _get_steps(architecture: Architecture) -> Steps:
    """One instance per architecture, because its bound methods are the keys of compiled programs."""
    return Steps(architecture)


def _prepare_variables(model: Model) -> PyTree:
    """Return the variables with their kernels cast or transformed for the execution policy, ahead of tracking."""

    def round_kernel(weight: Floats) -> Floats:
        return weight.astype(jnp.bfloat16) if weight.ndim == 4 and min(weight.shape[2:]) >= 8 else weight

    variables = jax.tree.map(partial(np.asarray, dtype=np.float32), model.variables)
    if get_policy().convolution != "winograd":
        return jax.tree.map(round_kernel, variables) if model.architecture.bfloat16 else variables
    kernels = {
        path: winograd.transform_kernel(weight)
        for path, weight in flatten_dict(variables["params"]).items()
        if weight.ndim == 4 and len(weight) == 3 and min(weight.shape[2:]) >= _WINOGRAD_CHANNELS
    }
    return {**variables, "winograd": unflatten_dict(kernels)}


def as_tracker(name: str, model: Model, path: Path | None = None) -> Tracker:
    """Return `model` as a tracker. `path` is where its weights came from, unless they are shipped."""
    steps = _get_steps(model.architecture)
    provenance = {
        "weights_sha256": model.compute_digest(),
        "trained_on": model.trained_on,
        "plugins": list_plugins(model.architecture) or None,
        "code_sha256": hash_plugins(model.architecture),
        "weights": path and str(path),
    }
    return Tracker(
        name,
        lambda *_: Functions(steps.init, steps.step),
        model.settings,
        _prepare_variables(model),
        stochastic=False,
        provenance=provenance,
        deferred_init=steps.deferred_init,
    )


def get_model_name(architecture: Architecture) -> str:
    """Return the name of the tracker that has this kind of architecture."""
    if architecture.head == "correlation":
        return "dawn"
    return (
        "dawn-lite" if architecture.trunk.startswith("mobilenet") and "large" not in architecture.trunk else "dawn-rpn"
    )


def _load(name: str, weights: Path | None = None) -> Tracker:
    pretrained_path = PRETRAINED_DIRECTORY / f"{name}.safetensors"
    if weights is None and not pretrained_path.exists():
        raise InputError(f"{name} has no shipped weights: train it with `jaxtrack train`, and pass --weights")
    if weights and not weights.exists():  # the name of a shipped model
        weights = find_weights(weights)
    model = load_model(weights or pretrained_path)
    return as_tracker(get_model_name(model.architecture), model, weights and weights.resolve())


load_dawn = partial(_load, "dawn")
load_dawn_rpn = partial(_load, "dawn-rpn")
load_dawn_lite = partial(_load, "dawn-lite")

"""Pretrained weights in the naming of timm or transformers, from huggingface.co or a local safetensors file."""

from pathlib import Path

import jax
import numpy as np
from jax import Array

from jaxtrack.arrays import Floats, PyTree
from jaxtrack.errors import InputError


def normalize_imagenet(crops: Array) -> Array:
    return (crops - np.array([123.675, 116.28, 103.53], np.float32)) * (
        1 / np.array([58.395, 57.12, 57.375], np.float32)
    )


def _read_tensors(source: str) -> dict[str, Floats]:
    from huggingface_hub import hf_hub_download
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    try:
        return load_file(source if Path(source).is_file() else hf_hub_download(source, "model.safetensors"))
    except (OSError, ValueError, SafetensorError) as error:
        raise InputError(f"pretrained trunk {source!r}: {str(error).strip().splitlines()[0]}") from None


def _get_norm_name(convolution: str, tensors: dict[str, Floats]) -> str:
    """In timm, the n-th convolution of a block is followed by its bn<n>, and downsample.0 by downsample.1."""
    block, dot, layer = convolution.rpartition(".")
    if layer == "0":
        return f"{block}.1"
    has_expansion = f"{block}.conv_pwl.weight" in tensors
    inverted_residual = ["conv_pw", "conv_dw", "conv_pwl"] if has_expansion else ["conv_dw", "conv_pw"]
    norm_index = (
        inverted_residual.index(layer) + 1
        if layer in inverted_residual
        else int(layer[-1])
        if layer[-1].isdigit()
        else 1
    )
    return f"{block}{dot}bn{norm_index}"


def _convert_layer(name: str, tensors: dict[str, Floats], epsilon: float) -> dict[str, Floats]:
    """Return a PyTorch layer in Flax's layout. A convolution without a bias absorbs the batch norm after it."""
    weight = tensors[f"{name}.weight"]
    if weight.ndim == 1:
        return {"scale": weight, "bias": tensors[f"{name}.bias"]}
    kernel = weight.T if weight.ndim == 2 else weight.transpose(2, 3, 1, 0)
    if f"{name}.bias" in tensors:
        return {"kernel": kernel, "bias": tensors[f"{name}.bias"]}
    norm = _get_norm_name(name, tensors)
    scale = tensors[f"{norm}.weight"] / np.sqrt(tensors[f"{norm}.running_var"] + epsilon)
    return {"kernel": kernel * scale, "bias": tensors[f"{norm}.bias"] - tensors[f"{norm}.running_mean"] * scale}


def load_pretrained_params(source: str, reference: PyTree) -> PyTree:
    """Return a trunk's parameters, named and shaped as `reference`. Raises InputError if `source` is another model."""
    tensors = _read_tensors(source)
    epsilon = 1e-3 if "tf_mobilenet" in source else 1e-5  # of TensorFlow's batch norm, and of PyTorch's
    params: PyTree = {}
    for name, expected in reference.items():
        try:
            params[name] = tensors[name] if name in tensors else _convert_layer(name, tensors, epsilon)
        except KeyError:
            params[name] = None
        if jax.tree.map(np.shape, params[name]) != jax.tree.map(np.shape, expected):
            raise InputError(f"pretrained trunk {source!r} does not fit this architecture at {name}")
    stages = {name.partition(".")[0] for name in reference if name.startswith("layer")}
    convolutions = (name.removesuffix(".weight") for name in tensors if name.endswith(".conv1.weight"))
    if unused := [name for name in convolutions if name.partition(".")[0] in stages and name not in reference]:
        raise InputError(f"pretrained trunk {source!r} is deeper than this architecture, which lacks {unused[0]}")
    return params

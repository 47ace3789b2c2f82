"""A trained model as one safetensors file, with its architecture, settings and training data as metadata."""

import hashlib
import json
import zlib
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from dawn_jax.architecture import Architecture
from dawn_jax.model import init_variables
from dawn_jax.parts import check_parts, list_plugins
from dawn_jax.settings import Settings
from jaxtrack.arrays import Floats, PyTree
from jaxtrack.errors import InputError
from jaxtrack.settings import override
from jaxtrack.storage.files import write_atomically
from jaxtrack.storage.migration import get_field_defaults, migrate

FORMAT = 1
WEIGHTS_FILE_NAME = "weights.safetensors"
PRETRAINED_DIRECTORY = Path(__file__).with_name("weights")
_VERSION_1_KEYS = (
    "trunk",
    "channels",
    "head",
    "head_channels",
    "response_bias",
    "bfloat16",
    "search_size",
    "target_size",
    "context",
    "template_cells",
    "attention",
    "temperature",
    "foreground",
    "background",
    "slots",
    "controller_size",
    "dropout",
    "writes",
    "normalised_read",
    "gated_subtraction",
)


@dataclass(frozen=True)
class Model:
    architecture: Architecture
    settings: Settings  # the defaults to track with
    variables: PyTree
    trained_on: dict[str, list[str]] = field(default_factory=dict)  # dataset -> its sequence names; empty for photos

    def compute_digest(self) -> str:
        """Return the `weights_sha256` that runs record: a hash of the architecture, then of the variables by name."""
        digest = hashlib.sha256(_format_architecture(self.architecture).encode())
        for leaf in jax.tree.leaves(self.variables):
            digest.update(np.ascontiguousarray(leaf, np.float32).data)
        return digest.hexdigest()


def _format_architecture(architecture: Architecture) -> str:
    """Return the text to hash. Keys added after version 1 appear only if they differ from their default."""
    values = asdict(architecture)
    defaults = get_field_defaults(architecture)
    added_keys = sorted(key for key in values if key not in _VERSION_1_KEYS and values[key] != defaults[key])
    return f"Architecture({', '.join(f'{key}={values[key]!r}' for key in [*_VERSION_1_KEYS, *added_keys])})"


def _compute_checksum(tensors: dict[str, Floats]) -> int:
    return zlib.crc32(b"".join(tensors[name].tobytes() for name in sorted(tensors)))


def save_model(model: Model, path: Path, half_precision: bool = False) -> None:
    """Write `model` atomically. `half_precision` stores the kernels as float16."""
    tensors = {
        name: np.asarray(leaf, np.float16 if half_precision and leaf.ndim > 1 else np.float32, order="C")
        for name, leaf in flatten_dict(model.variables, sep="/").items()
    }
    metadata: dict[str, Any] = {
        "architecture": asdict(model.architecture),
        "settings": asdict(model.settings),
        "trained_on": model.trained_on,
        "plugins": list_plugins(model.architecture),
    }
    metadata |= {"format": FORMAT, "checksum": _compute_checksum(tensors)}
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(save(tensors, {"dawn_jax": json.dumps(metadata)}))


def find_weights(source: str | Path) -> Path:
    pretrained = {path.stem: path for path in PRETRAINED_DIRECTORY.glob("*.safetensors")}
    path = Path(source)
    if not path.exists() and str(source) in pretrained:
        return pretrained[str(source)]
    if path.is_dir():
        path /= WEIGHTS_FILE_NAME
    if not path.is_file():
        options = f"a training run's directory, its {WEIGHTS_FILE_NAME}, or one of {sorted(pretrained)}"
        raise InputError(f"{path}: no such weights; give {options}")
    return path


def load_model(source: str | Path) -> Model:
    """Load a weights file, a training run's directory, or a shipped model by name.

    Raises:
        InputError: There are no such weights, or they are corrupt or do not match their architecture.
    """
    path = find_weights(source)
    try:
        with safe_open(path, "numpy") as file:
            metadata: dict[str, Any] = json.loads(file.metadata()["dawn_jax"])
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        defaults = {"architecture": asdict(Architecture()), "settings": asdict(Settings())}
        metadata = migrate(metadata, FORMAT, "the file", defaults)
        if metadata["checksum"] != _compute_checksum(tensors):
            raise InputError("its checksum does not match")
        tensors = {name: tensor.astype(np.float32) for name, tensor in tensors.items()}
        architecture = override(Architecture(), metadata["architecture"])
        settings = override(Settings(), metadata["settings"])
        model = Model(architecture, settings, unflatten_dict(tensors, sep="/"), metadata["trained_on"])
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: damaged, or not DAWN weights: {error}") from None
    try:
        check_parts(architecture, metadata.get("plugins", {}))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if path.parent != PRETRAINED_DIRECTORY:  # tracing the model is slow, and a test checks the shipped weights
        expected = jax.eval_shape(lambda: init_variables(architecture, jax.random.key(0)))
        if jax.tree.map(np.shape, expected) != jax.tree.map(np.shape, model.variables):
            raise InputError(f"{path}: its weights do not fit the architecture that it states")
    return model

"""The registries of DAWN's replaceable parts, and the plug-ins that fill them."""

import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dawn_jax.architecture import Architecture
from dawn_jax.attention import ATTENTIONS
from dawn_jax.heads import HEADS
from dawn_jax.memory import WRITE_RULES
from dawn_jax.trunks import TRUNKS
from jaxtrack.errors import InputError, make_unknown_name_error
from jaxtrack.storage.files import hash_file

# By the key of `Architecture` that selects from each.
_REGISTRIES: dict[str, Mapping[str, Any]] = {
    "trunk": TRUNKS,
    "head": HEADS,
    "attention": ATTENTIONS,
    "write_rule": WRITE_RULES,
}


def check_parts(architecture: Architecture, plugins: Mapping[str, str] = {}) -> None:
    """Raise InputError if a part of `architecture` is not registered. `plugins` is what `list_plugins` gave for it."""
    for key, registry in _REGISTRIES.items():
        name = getattr(architecture, key)
        if name not in registry and key in plugins:
            advice = "pass its module or file with --plugin, or install it"
            raise InputError(f"needs the {key} {name!r} of the plug-in {plugins[key]}; {advice}")
        if name not in registry:
            raise make_unknown_name_error(key, name, registry)


def _find_plugin_modules(architecture: Architecture) -> dict[str, Any]:
    parts = {key: registry[getattr(architecture, key)] for key, registry in _REGISTRIES.items()}
    modules = {key: inspect.getmodule(getattr(part, "func", part)) for key, part in parts.items()}
    return {key: module for key, module in modules.items() if module and not module.__name__.startswith("dawn_jax.")}


def list_plugins(architecture: Architecture) -> dict[str, str]:
    """Return the import path of each part of `architecture` that is not built in."""
    return {key: module.__name__ for key, module in _find_plugin_modules(architecture).items()}


def hash_plugins(architecture: Architecture) -> dict[str, str] | None:
    """Return the hash of each plug-in's source file, so that work is not resumed with edited code."""
    paths = {key: Path(getattr(module, "__file__", "")) for key, module in _find_plugin_modules(architecture).items()}
    return {key: hash_file(path) for key, path in paths.items() if path.is_file()} or None

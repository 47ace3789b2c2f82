"""The one step through which the metadata of every stored format is read."""

import json
from collections.abc import Mapping
from dataclasses import MISSING, fields
from typing import Any

from jaxtrack.errors import InputError


def get_field_defaults(instance: Any) -> dict[str, Any]:
    """Return the declared default of each field of the dataclass `instance`, whatever its own values are."""
    return {field.name: field.default for field in fields(instance) if field.default is not MISSING}


def _fill_defaults(stored: Any, defaults: Any) -> Any:
    if not (isinstance(stored, dict) and isinstance(defaults, dict)):
        return stored
    return defaults | {key: _fill_defaults(value, defaults.get(key)) for key, value in stored.items()}


def migrate(stored: dict[str, Any], version: int, source: object, defaults: Mapping[str, Any] = {}) -> dict[str, Any]:
    """Return `stored` as this release would have written it.

    A key that `stored` lacks, at any depth, is taken from `defaults`. The default of a new setting or recipe key must
    therefore reproduce the behavior from before it existed.

    Args:
        stored: Parsed JSON, with its version under "format".
        version: The current version of its format.
        source: The name of the file, for the error message.
        defaults: The values of keys that may have been added since.

    Raises:
        InputError: `stored` has another version.
    """
    if stored["format"] != version:
        raise InputError(f"{source}: has format {stored['format']}, and this release reads {version}; upgrade dawn-jax")
    return _fill_defaults(stored, json.loads(json.dumps(defaults)))

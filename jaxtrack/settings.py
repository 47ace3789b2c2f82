"""Settings are frozen dataclasses whose fields carry their own help text and range."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import pydantic

from jaxtrack.errors import InputError, make_unknown_name_error


def setting[T](
    default: T,
    description: str,
    low: float | None = None,
    high: float | None = None,
    *,
    static: bool = False,
    search: tuple[float, float] | list[Any] | None = None,
) -> T:
    """Return a dataclass field whose values must lie in [low, high].

    Args:
        default: The field's default value.
        description: The help text.
        low: The minimum, or None for a field without a range.
        high: The maximum.
        static: True if the value fixes a shape, so that changing it compiles again. Other values are traced.
        search: The range, or the list of values, that `jaxtrack search` samples by default.
    """
    metadata = {"description": description, "low": low, "high": high, "static": static, "search": search}
    return dataclasses.field(default=default, metadata=metadata)


def override[T](base: T, values: Mapping[str, Any], prefix: str = "") -> T:
    """Return the dataclass `base` with `values` validated and applied.

    A mapping overrides a nested dataclass, and strings are converted. `prefix` precedes names in error messages.

    Raises:
        InputError: A name is unknown, or a value has the wrong type or is out of range.
    """
    fields = {field.name: field for field in dataclasses.fields(base)}  # type: ignore[arg-type]
    changes = {}
    for name, value in values.items():
        if name not in fields:
            raise make_unknown_name_error("setting", prefix + name, (prefix + known for known in fields))
        if dataclasses.is_dataclass(getattr(base, name)) and isinstance(value, Mapping):
            changes[name] = override(getattr(base, name), value, f"{prefix}{name}.")
        else:
            changes[name] = _validate_field(fields[name], value, prefix + name)
    return dataclasses.replace(base, **changes)  # type: ignore[type-var]


def _validate_field(field: dataclasses.Field[Any], value: Any, name: str) -> Any:
    try:
        field_type: Any = field.type
        validated = pydantic.TypeAdapter(field_type).validate_python(value)
    except pydantic.ValidationError as error:
        raise InputError(f"setting {name}={value}: {error.errors()[0]['msg'].lower()}") from None
    low, high = field.metadata.get("low"), field.metadata.get("high")
    if low is not None and not low <= validated <= high:
        raise InputError(f"setting {name} must be in [{low:g}, {high:g}], got {value}")
    return validated


def apply_assignments(values: Mapping[str, Any], assignments: Iterable[str]) -> dict[str, Any]:
    """Return `values` with each KEY=VALUE applied. A dotted key addresses a nested table."""
    result = dict(values)
    for assignment in assignments:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals or not key:
            raise InputError(f"--set {assignment}: expected KEY=VALUE")
        table, dot, rest = key.partition(".")
        nested = result.get(table)
        result[table] = (
            apply_assignments(nested if isinstance(nested, Mapping) else {}, [f"{rest}={value}"]) if dot else value
        )
    return result

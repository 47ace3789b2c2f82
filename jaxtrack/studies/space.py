"""The search space: the distribution of each setting."""

from collections.abc import Mapping
from dataclasses import fields
from itertools import product
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from jaxtrack.errors import InputError
from jaxtrack.settings import override

Space = dict[str, BaseDistribution]
_MAX_GRID_POINTS = 100_000


def _make_distribution(settings: Any, name: str, entry: Any) -> BaseDistribution:
    def validate(value: Any) -> Any:
        return getattr(override(settings, {name: value}), name)

    if not isinstance(entry, Mapping):
        choices = tuple(dict.fromkeys(map(validate, entry if isinstance(entry, list | tuple) else [entry])))
        if not choices:
            raise InputError(f"the search space lists no value for {name}")
        return CategoricalDistribution(choices)
    if not {"low", "high"} <= set(entry) <= {"low", "high", "log", "step"}:
        raise InputError(f"the search space of {name}: expected a list, or low and high with an optional log or step")
    bounds = {**entry, "low": validate(entry["low"]), "high": validate(entry["high"])}
    try:
        return (IntDistribution if isinstance(bounds["low"], int) else FloatDistribution)(**bounds)
    except (TypeError, ValueError) as error:
        raise InputError(f"the search space of {name}: {error}") from None


def make_space(settings: Any, entries: Mapping[str, Any] | None = None) -> Space:
    """Return the space of `entries`, which map settings to lists or ranges. By default, the tracker's own ranges.

    Raises:
        InputError: The space is empty, or a name or range is invalid.
    """
    if entries is None:
        ranges = {field.name: field.metadata.get("search") for field in fields(settings)}
        entries = {
            name: values if isinstance(values, list) else {"low": values[0], "high": values[1]}
            for name, values in ranges.items()
            if values
        }
    if not entries:
        raise InputError("the search space is empty; give one with --space")
    return {name: _make_distribution(settings, name, entry) for name, entry in entries.items()}


def list_grid_points(space: Space) -> list[dict[str, Any]]:
    def list_values(name: str, distribution: Any) -> list[Any]:
        if isinstance(distribution, CategoricalDistribution):
            return list(distribution.choices)
        if distribution.step is None or (distribution.high - distribution.low) / distribution.step > _MAX_GRID_POINTS:
            raise InputError(f"a grid needs a list of values or a coarse step for {name}")
        return np.round(
            distribution.low
            + distribution.step * np.arange(round((distribution.high - distribution.low) / distribution.step) + 1),
            10,
        ).tolist()

    axes = [list_values(name, distribution) for name, distribution in space.items()]
    if np.prod([float(len(axis)) for axis in axes]) > _MAX_GRID_POINTS:
        raise InputError(f"the grid has over {_MAX_GRID_POINTS} points")
    points = [dict(zip(space, point)) for point in product(*axes)]
    # Shuffled, so that a prefix of the grid is an unbiased sample of it.
    return [points[index] for index in np.random.default_rng(0).permutation(len(points))]

"""The tracker contract: two pure functions over one target and one frame."""

import zlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxtrack.arrays import AnyArray, Floats, Ints, PyTree
from jaxtrack.frame import Frame
from jaxtrack.settings import override


class Estimate(NamedTuple):
    box: AnyArray  # float32 (4,): x, y, w, h
    confidence: AnyArray  # float32 () in [0, 1]
    lost: AnyArray  # bool ()
    diagnostics: PyTree = None  # not computed unless the caller requests it


class Functions(NamedTuple):
    """`init(weights, settings, frame, box, key) -> state` and `step(weights, settings, state, frame)`."""

    init: Callable[[PyTree, Any, Frame, Array, Array], PyTree]
    step: Callable[[PyTree, Any, PyTree, Frame], tuple[PyTree, Estimate]]


@dataclass(frozen=True, eq=False)
class Tracker:
    """A tracker ready to run.

    `build(settings, largest_box)` fixes the shapes, for boxes up to (width, height). Jobs for which it returns equal
    functions share one compiled program, so it should round its sizes up and cache its result.

    `deferred_init` is optional, and has the signature of `init`. It returns a state from which `step`, on the same
    frame, reaches the state that `init` returns. The engine then compiles a network that both use only once.
    """

    name: str
    build: Callable[[Any, Floats], Functions]
    settings: Any  # a frozen dataclass that is registered as a pytree
    weights: PyTree = None
    stochastic: bool = True  # False declares that the key is ignored, so that one run serves every seed
    provenance: Mapping[str, Any] = field(default_factory=dict)  # what `run.json` records about the weights
    deferred_init: Callable[[PyTree, Any, Frame, Array, Array], PyTree] | None = None
    # Set instead of `build` if the tracker is not written in JAX: (keywords, seed) -> an object with init and update.
    create_instance: Callable[[Mapping[str, Any], int], Any] | None = None
    label: str | None = None  # replaces `name` in reports

    @property
    def display_name(self) -> str:
        return self.label or self.name

    def declare_settings(self, names: Iterable[str]) -> "Tracker":
        """Return a copy that has these settings, if the tracker takes arbitrary keywords."""
        return self

    def get_keywords(self) -> dict[str, Any]:
        """Return the settings for `create_instance`."""
        return {name: value for name, value in vars(self.settings).items() if value is not None}

    def check_box_size(self, size: Floats) -> None:
        """Raise InputError if the tracker cannot run with its settings on boxes up to `size` (2,)."""
        if self.create_instance:
            self.get_keywords()
        else:
            self.build(self.settings, size)

    def with_settings(self, /, **values: Any) -> "Tracker":
        """Return a copy with these settings changed. Raises InputError for an unknown name or an invalid value."""
        return replace(self, settings=override(self.declare_settings(values).settings, values))


# The type of an entry point in the group `jaxtrack.trackers`. Its argument is the path of `--weights`, if any.
Loader = Callable[[Path | None], Tracker]


def make_key_data(seed: int, name: str) -> Ints:
    """Return uint32 (2,): the random key of one run, which depends only on `seed` and the sequence's `name`."""
    return np.array([seed % 2**32, zlib.crc32(name.encode(errors="surrogateescape"))], np.uint32)


def wrap_key(data: AnyArray) -> Array:
    return jax.random.wrap_key_data(data, impl="threefry2x32")


def cast_settings(settings: Any) -> Any:
    """Return `settings` with 32-bit arrays as leaves."""
    return jax.tree.map(lambda value: np.asarray(value, jax.dtypes.result_type(value)), settings)

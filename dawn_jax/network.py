"""Flax's `apply`, wrapped once in typed methods."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Concatenate

from jax import Array

from dawn_jax.architecture import Architecture
from dawn_jax.model import Dawn
from jaxtrack.arrays import PyTree


def _wrap[**P, R](method: Callable[Concatenate[Dawn, P], R]) -> Callable[Concatenate["Network", P], R]:
    def apply(network: "Network", /, *args: P.args, **kwargs: P.kwargs) -> R:
        return network.apply(method, *args, **kwargs)

    return apply


@dataclass(eq=False)
class Network:
    """A `Dawn` with its variables. See `Dawn` for each method."""

    architecture: Architecture
    variables: PyTree
    dropout_key: Array | None = None
    updates_statistics: bool = False  # each call replaces `variables` with ones that have its new batch statistics

    def apply[**P, R](self, method: Callable[Concatenate[Dawn, P], R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        rngs = {} if self.dropout_key is None else {"dropout": self.dropout_key}
        mutable = ["batch_stats"] if self.updates_statistics else []
        model = Dawn(self.architecture, parent=None)  # also when a method of another `Dawn` calls this
        result, updates = model.apply(
            self.variables, method=lambda bound: method(bound, *args, **kwargs), rngs=rngs, mutable=mutable
        )
        self.variables = {**self.variables, **updates}
        return result

    @property
    def stride(self) -> int:
        return Dawn(self.architecture, parent=None).stride

    compute_levels = _wrap(Dawn.compute_levels)
    fuse_levels = _wrap(Dawn.fuse_levels)
    embed = _wrap(Dawn.embed)
    extract_from_crop = _wrap(Dawn.extract_from_crop)
    extract_from_map = _wrap(Dawn.extract_from_map)
    init_memory = _wrap(Dawn.init_memory)
    recall = _wrap(Dawn.recall)
    predict_boxes = _wrap(Dawn.predict_boxes)
    write_memory = _wrap(Dawn.write_memory)

"""Runs a class with `init(image, box)` and `update(image)`. Worker processes import this, so it does not import JAX."""

import random
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import PIL.Image

from jaxtrack.arrays import Floats, Image
from jaxtrack.errors import InputError, describe_exception, make_unknown_name_error
from jaxtrack.runtime.plugins import import_user_module


def resolve_object(path: str) -> Any:
    """Return what `module:Name` or `file.py:Name` refers to."""
    module_name, _, name = path.rpartition(":")
    module = import_user_module(module_name)
    if not hasattr(module, name):
        raise make_unknown_name_error(f"name in {module_name}", name, (key for key in vars(module) if key[0] != "_"))
    return getattr(module, name)


def _seed_global_generators(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    cv2.setRNGSeed(seed)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)


def _parse_output(output: Any) -> tuple[Floats | None, float]:
    """Return the box, or None if the tracker has none, and the confidence."""
    box, confidence = output if isinstance(output, tuple | list) and len(output) == 2 else (output, 1.0)
    if box is None:
        return None, 0.0
    box = np.array(box.tolist() if hasattr(box, "tolist") else box, float).ravel()  # tolist also reads a tensor
    if box.shape != (4,) or not np.isfinite(confidence := float(confidence)):
        raise ValueError(f"update must return x,y,w,h, or that and a finite confidence; got {output!r:.80}")
    return (box, confidence) if np.isfinite(box).all() else (None, 0.0)


class TrackerInstance:
    """One object of a user's class. Its exceptions become InputError."""

    def __init__(self, tracker_class: type, keywords: Mapping[str, Any], seed: int) -> None:
        _seed_global_generators(seed % 2**31)
        self._takes_pil_images = any(base.__module__.startswith("got10k.") for base in tracker_class.__mro__)
        self.tracker = self._call(tracker_class, **keywords)

    @staticmethod
    def _call(function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        try:
            return function(*arguments, **keywords)
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            raise InputError(describe_exception(error)) from error

    def _convert(self, image: Image) -> Any:
        """Return a copy, because a tracker may draw on it."""
        return PIL.Image.fromarray(image) if self._takes_pil_images else np.array(image)

    def init(self, image: Image, box: Floats) -> None:
        self._box = np.array(box, float)
        self._call(self.tracker.init, self._convert(image), self._box.copy())

    def update(self, image: Image) -> tuple[Floats, float, bool]:
        """Return the box, the confidence and the lost flag. A lost target keeps its last box."""
        box, confidence = self._call(_parse_output, self._call(self.tracker.update, self._convert(image)))
        self._box = self._box if box is None else box
        return self._box, confidence, box is None


@dataclass(frozen=True)
class InstanceFactory:
    """It is pickled for worker processes, which import a named class themselves."""

    source: str | type

    def __call__(self, keywords: Mapping[str, Any], seed: int) -> TrackerInstance:
        return TrackerInstance(
            resolve_object(self.source) if isinstance(self.source, str) else self.source, keywords, seed
        )

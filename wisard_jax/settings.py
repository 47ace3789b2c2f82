"""The tracker's parameters. The defaults are the first row of the paper's Table 1."""

from dataclasses import dataclass
from typing import Literal

import jax

from jaxtrack.settings import setting

MAX_RETINA_SIDE = 64  # side of a retina that is fitted to the box


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Settings:
    bits: int = setting(5, "inputs of each RAM", 1, 24, static=True, search=[2, 5])
    threshold: float = setting(
        0.7, "train a new discriminator when the best score is under this", 0, 1, search=[0, 0.2, 0.35, 0.5, 0.7]
    )
    memory: int = setting(6, "discriminators in the queue, the short-term one included", 1, 64, search=(1, 6))
    radius: int = setting(12, "strides searched each way from the last position", 1, 64, search=[6, 12, 16])
    background: bool = setting(False, "blank out static pixels around the target", static=True)
    background_rate: float = setting(0.1, "how fast the background model follows the frames", 0, 1)
    background_tolerance: int = setting(5, "gray levels within which a pixel counts as static", 0, 255)
    lost_below: float = setting(0.3, "report the target as lost when the best score is under this", 0, 1)

    # Beyond the paper, and all off by default.
    binarisation: Literal["mean", "local", "edges", "both"] = setting(
        "mean",
        "against the window's mean or a local one; by the slopes of edges; or both mean and edges",
        static=True,
        search=["mean", "edges"],
    )
    stride: float = setting(1.0, "pixels in one step of the search, and in one input of the retina", 0.5, 512)
    retina: int = setting(
        0,
        "raise the stride until the box's mean side is this many inputs; 0 disables that",
        0,
        MAX_RETINA_SIDE,
        search=(24, 52),
    )
    retrain: float = setting(
        0.0,
        "fraction of the best discriminator's RAMs that learn the new window instead of the old",
        0,
        1,
        search=[0, 0.01, 0.02, 0.05, 0.1, 0.2],
    )
    mappings: int = setting(1, "how many RAMs each input feeds", 1, 8, static=True)
    inertia: float = setting(0.0, "score that a move of the whole radius must gain", 0, 0.5, search=(0, 0.06))
    scaling: bool = setting(False, "let the box grow and shrink", static=True)
    scale_inertia: float = setting(0.005, "score that a change of size must gain", 0, 1)

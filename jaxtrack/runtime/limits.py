"""The documented limits on input, which are checked before anything is allocated."""

from collections.abc import Sequence

import numpy as np

from jaxtrack.arrays import Floats
from jaxtrack.boxes import has_area
from jaxtrack.errors import InputError

MAX_FRAME_SIDE = 8192
MAX_BOX_SIDE = 16384
MAX_SLOTS = 4096
MAX_SEEDS = 1000


def check_frame_size(size: Sequence[int], source: object) -> None:
    if not 1 <= min(size) <= max(size) <= MAX_FRAME_SIDE:
        raise InputError(f"{source}: each side must be in [1, {MAX_FRAME_SIDE}] pixels, got {size[0]}x{size[1]}")


def check_first_box(box: Floats, frame_size: Sequence[int], source: object) -> None:
    """Raise InputError, naming `source`, unless `box` (4,) has area, is within the limit and touches the frame."""
    text = ",".join(f"{value:g}" for value in np.ravel(box))
    if box.shape != (4,) or not has_area(box):
        raise InputError(f"{source}: the first box must be x,y,w,h with w and h above 0; got {text}")
    if box[2:].max() > MAX_BOX_SIDE:
        raise InputError(f"{source}: the first box {text} has a side over the limit of {MAX_BOX_SIDE}")
    if (box[:2] >= frame_size).any() or (box[:2] + box[2:] <= 0).any():
        raise InputError(f"{source}: the first box {text} lies outside the {frame_size[0]}x{frame_size[1]} frame")

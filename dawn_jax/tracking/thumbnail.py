"""A thumbnail of a box's content, and color statistics that need no network."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxtrack.boxes import centre
from jaxtrack.frame import Frame, crop

_SIDE = 24
_LEVELS = 4  # histogram bins per channel


def crop_thumbnail(frame: Frame, box: Array, fill: Array) -> Array:
    """(24, 24, 3). `fill` (3,) is the color outside the frame."""
    return crop(frame, centre(box), box[2:].max(), _SIDE, fill)


def compute_color_histogram(thumbnail: Array) -> Array:
    """(16, 4): the normalized RGB histogram of the center of `thumbnail`, with linear interpolation between bins."""
    center_pixels = thumbnail[_SIDE // 4 : -_SIDE // 4, _SIDE // 4 : -_SIDE // 4].reshape(-1, 3)
    red, green, blue = jnp.maximum(
        1 - jnp.abs(center_pixels.T[..., None] * (_LEVELS - 1) / 255 - np.arange(_LEVELS)), 0
    )
    return (red[:, :, None] * green[:, None]).reshape(len(center_pixels), -1).T @ blue / len(center_pixels)


def compute_bhattacharyya(first: Array, second: Array) -> Array:
    """Return the Bhattacharyya coefficient of two histograms, in [0, 1]."""
    return jnp.sqrt(first * second).sum()
